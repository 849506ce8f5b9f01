#include "remote/base/readahead.h"

void walk_step(Walk *walk, const WalkRule *rule, const void *target, gint64 now)
{
    if (!walk->batch || now - walk->stepped_at > rule->longest_pause)
        *walk = (Walk){.started_at = now, .batch = 1};
    walk->stepped_at = now;
    walk->last_step = target;
}

guint walk_miss(Walk *walk, const WalkRule *rule, guint most)
{
    if (walk->last_miss && walk->last_miss != walk->last_step)
        walk->batch = MIN(MAX(walk->batch * rule->growth, rule->first), most);
    walk->last_miss = walk->last_step;
    return walk->batch;
}
