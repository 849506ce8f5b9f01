/* The user's jobs of a month or a day, from sacct. See cache/ready.h. */
#pragma once

#include "cache/context.h"
#include "remote/slurm/runs.h"

typedef struct {
    gint64 from, to; /* in seconds since 1970 */
    gint64 as_of;    /* when it was fetched */
    GArray *runs;    /* of Run; NULL where the cluster keeps no accounting */
} Period;

/* Whether `name` is a month or a day, as 2026-11 or 2026-11-30, that has begun in this machine's zone. */
bool period_parse(const char *name, gint64 *from, gint64 *to);

int period_need(Cache *cache, const char *name, gint64 since);
/* Borrowed; NULL if it was never fetched. */
const Period *period_peek(Cache *cache, const char *name);

/* For the cache's `periods`. */
GHashTable *periods_new(void);
