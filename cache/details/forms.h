/* What the details look like, for the code that makes them and the views that show them. */
#pragma once

#include "cache/jobs/job.h"

/*
 * DETAIL_HIGHLIGHTS, DETAIL_SCRIPT, DETAIL_PROGRESS and DETAIL_CHECK are the file as it is read.
 *
 *     DETAIL_LAST_HIGHLIGHTS  a line "TASK<tab>TEXT" for each task that has one; also an array's `highlights`
 *     DETAIL_USAGE            JSON: sums over the `tasks` that Slurm has figures for (see usage.c)
 *     DETAIL_LOG_END          JSON: {"logs": [{"name", "path", "text", "doubtful"}], "staged"}; `text` is
 *                             null for a missing file, a doubtful one may be another run's, and `staged` says
 *                             that they belong in a staging folder that still exists
 *     DETAIL_GPUS             JSON: {"gpus": [as usage.json has them], "mig"}
 *     DETAIL_METRICS          JSON: for each file {"task", "source", "left_out", "kinds": {NAMES: {"stride",
 * "rows", "last"}}}. A row is its number in its kind, its line, and its values (numbers.h).
 *
 * This reads the JSON ones and DETAIL_PROGRESS. Whatever is no JSON object, and NULL, give JSON's null.
 */
json_t *details_parse(GBytes *detail);

/* Of an array, DETAIL_METRICS covers the first so many. */
enum {
    METRICS_MOST_TASKS = 2000
};

enum {
    DETAILS_SETTLING = 60,  /* seconds by which a shared filesystem may show a job's last lines late */
    DETAILS_CLOCK_SKEW = 5, /* seconds, between Slurm and the file server */
};

bool details_is_staged(const Job *job, const char *path);
/*
 * Runs that share a working directory share its files. If this run wrote `path` last, its time lies between
 * `from` and `to`, where 0 is no bound.
 */
void details_own_times(const Job *job, int task, const char *path, gint64 *from, gint64 *to);

/* The text that marks a line of the job's logs. */
const char *details_tag(const Job *job);
bool details_same_tag(const Job *a, const Job *b);

Ranges *details_failed_tasks(const Job *job);

/* The reverse of details_parse(). Takes `json`. */
GBytes *details_dump(json_t *json);
