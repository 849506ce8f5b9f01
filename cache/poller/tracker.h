/* Which job a row of squeue or sacct is about, and what it changes there. Unknown jobs are adopted. */
#pragma once

#include "cache/context.h"

typedef enum {
    SOURCE_SQUEUE, /* every job that slurmctld remembers */
    SOURCE_SACCT,  /* some jobs, seconds late */
} Source;

/* `asked_at` is the clock_now() of the query. It sorts `records` by id. */
void tracker_take(Cache *cache, GPtrArray *records, Source source, gint64 asked_at);
/* The job in memory that `row` is about, or NULL. An id alone is not enough, since Slurm uses ids again. */
Job *tracker_job_of(Cache *cache, const Record *row);
/* Whether a job from elsewhere has been over for longer than `keep`, and so belongs in history/. */
bool tracker_has_expired(Cache *cache, const Job *job);
