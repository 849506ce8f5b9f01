/*
 * What is asked of the cluster only when somebody reads it. A call fetches for many jobs at once, so that a
 * walk of the mount costs no Slurm call per job, and what it learns of an ended job is kept in the journal.
 * See cache/ready.h.
 */
#pragma once

#include "cache/jobs/jobs.h"
#include "remote/link/link.h"

typedef struct Details Details;

/* `max_age_ms` is how long an answer about something live serves. */
Details *details_new(Link *link, Jobs *jobs, unsigned max_age_ms, void (*news)(void *data), void *data);
/* After link_free(). */
void details_free(Details *details);

/* Forgets the answers about what is live. */
void details_expire(Details *details);
/* Drops the answers about jobs that have left memory. */
void details_sweep(Details *details);

typedef enum {
    DETAIL_USAGE,           /* from sacct, or sstat while it runs */
    DETAIL_LOG_END,         /* the end of both logs, for the diagnosis */
    DETAIL_HIGHLIGHTS,      /* the tagged lines */
    DETAIL_LAST_HIGHLIGHTS, /* of an array: each task's last one */
    DETAIL_SCRIPT,          /* of a foreign job */
    DETAIL_PROGRESS,        /* the last valid record of status_file */
    DETAIL_CHECK,           /* the output of custom_check; never fetched for another job, and never kept */
} Detail;

/* 0 once details_peek() is as fresh as can be had. Offline, what was fetched before serves. */
int details_need(Details *details, Job *job, int task, Detail detail, gint64 since);
/* Borrowed; NULL if it was never fetched. The views know each one's form. */
GBytes *details_peek(Details *details, Job *job, int task, Detail detail);
/*
 * The same as a file's content. It is not empty while there is something to fetch, since tar and others do
 * not open a file whose size is 0.
 */
char *details_text(Details *details, Job *job, int task, Detail detail);

/*
 * The forms. DETAIL_HIGHLIGHTS, DETAIL_SCRIPT, DETAIL_PROGRESS and DETAIL_CHECK are the file as it is read.
 *
 *     DETAIL_LAST_HIGHLIGHTS  a line "TASK<tab>TEXT" for each task that has one; also an array's `highlights`
 *     DETAIL_USAGE            JSON: sums over the `tasks` that Slurm has figures for (see usage.c)
 *     DETAIL_LOG_END          JSON: {"logs": [{"name", "path", "text", "doubtful"}], "staged"}; `text` is
 *                             null for a missing file, a doubtful one may be another run's, and `staged` says
 *                             that they belong in a staging folder that still exists
 *
 * This reads the JSON ones and DETAIL_PROGRESS. Whatever is no JSON object, and NULL, give JSON's null.
 */
json_t *details_parse(GBytes *detail);

/* The task whose log stands for an array in DETAIL_LOG_END: the first that failed, else NO_TASK. */
int details_failed_task(const Job *job);

typedef enum {
    TOPIC_PARTITIONS,
    TOPIC_NODES,
    TOPIC_GPUS,
    TOPIC_ACCOUNTS,
    TOPIC_QUEUE,
} Topic;

int details_need_topic(Details *details, Topic topic, gint64 since);
/* The content of cluster/TOPIC.json. Borrowed; NULL if it was never fetched. */
json_t *details_peek_topic(Details *details, Topic topic);
/* When that was fetched, in seconds since 1970, if a later attempt failed or is overdue; else 0. */
gint64 details_topic_outdated(Details *details, Topic topic);
