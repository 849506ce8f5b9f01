/* Jobs that have left jobs/, from the journal and from sacct. See cache/ready.h. */
#pragma once

#include "cache/context.h"

/* The days that are known to hold a job, in order. The array is the caller's; it borrows. */
GPtrArray *history_days(Cache *cache);
/* Whether `name` is a day, as 2026-12-25, that has begun. */
bool history_is_day(const char *name);

/* 0 once the day is as whole as can be had. Offline, that is -EHOSTUNREACH if the journal has none of it. */
int history_need_day(Cache *cache, const char *day, gint64 since);
/* NAME-ID -> Job, or NULL. Borrowed. */
GHashTable *history_of_day(Cache *cache, const char *name);

/* The job, wherever it is, borrowed; or -ENOENT. */
int history_find_name(Cache *cache, const char *day, const char *name, gint64 since, Job **job);
int history_find_key(Cache *cache, gint64 key, gint64 since, Job **job);
/* By any id that Slurm uses: 12, 12_3, 12+1, or the id that a task has for itself. */
int history_find_id(Cache *cache, const char *text, gint64 since, Job **job, int *task);
/* The same among the jobs in memory, or NULL. */
Job *history_peek_id(Cache *cache, const char *text, int *task);

/* Forgets old look-ups. */
void history_sweep(Cache *cache);
