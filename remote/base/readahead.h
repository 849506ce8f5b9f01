/*
 * Tells a program that walks through many jobs (`grep -r`, a shell's glob) from one that reads a single
 * job, so that the first can be fetched for in growing batches. Each kind of file has a Walk of its own.
 */
#pragma once

#include <glib.h>

enum {
    WALK_MEMORY = 16
};

typedef struct {
    gint64 longest_pause; /* a longer one ends the walk */
    guint alone;          /* reading this many files is no walk yet */
    guint first, growth;  /* the first batch, and the factor from each to the next */
} WalkRule;

/* Starts zeroed. */
typedef struct {
    gint64 started_at, stepped_at;
    const void *last_step, *missed[WALK_MEMORY]; /* only compared */
    guint misses, batch;
} Walk;

/* The file that `target` stands for is being read. After a pause, that starts a new walk. */
void walk_step(Walk *walk, const WalkRule *rule, const void *target, gint64 now);
/*
 * That file must be fetched. Returns how many to fetch: 1 unless this is a walk. A program that returns to
 * the same few files is watching them, so they count once.
 */
guint walk_miss(Walk *walk, const WalkRule *rule, guint most);
