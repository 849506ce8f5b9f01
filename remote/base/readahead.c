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
    for (guint i = 0; i < MIN(walk->misses, WALK_MEMORY); i++)
        if (walk->missed[i] == walk->last_step)
            return walk->batch;
    walk->missed[walk->misses++ % WALK_MEMORY] = walk->last_step;
    if (walk->misses > rule->alone)
        walk->batch = MIN(MAX(walk->batch * rule->growth, rule->first), most);
    return walk->batch;
}
