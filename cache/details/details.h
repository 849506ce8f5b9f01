/*
 * What is asked of the cluster only when somebody reads it. A call fetches for many jobs at once, so that a
 * walk of the mount costs no Slurm call per job, and what it learns of an ended job is kept in the journal.
 * See cache/ready.h.
 */
#pragma once

#include "cache/context.h"
#include "cache/details/forms.h"

typedef struct Details Details;

Details *details_new(Cache *cache);
/* After link_free(). */
void details_free(Details *details);

/* Drops the answers about jobs that have left memory. */
void details_sweep(Details *details);
/* Of the jobs that the journal brought, and then of each change to a job. */
void details_start(Details *details);
void details_notice(Details *details, Job *job);

typedef enum {
    DETAIL_USAGE,           /* from sacct, or sstat while it runs */
    DETAIL_LOG_END,         /* the end of both logs, for the diagnosis */
    DETAIL_HIGHLIGHTS,      /* the tagged lines */
    DETAIL_LAST_HIGHLIGHTS, /* of an array: each task's last one */
    DETAIL_SCRIPT,          /* of a foreign job */
    DETAIL_PROGRESS,        /* the last valid record of status_file */
    DETAIL_CHECK,           /* the output of custom_check; never fetched for another job, and never kept */
    DETAIL_GPUS,            /* sampled inside the job */
    DETAIL_METRICS,         /* the numbers in the tagged lines and in status_file */
} Detail;

/* 0 once details_peek() is as fresh as can be had. Offline, what was fetched before serves. */
int details_need(Details *details, Job *job, int task, Detail detail, gint64 since);
/* Borrowed, in its form (see forms.h); NULL if it was never fetched. A script is read with details_text(). */
GBytes *details_peek(Details *details, Job *job, int task, Detail detail);
/*
 * Any detail as a file's content. It is not empty while there is something to fetch, since tar and others do
 * not open a file whose size is 0.
 */
char *details_text(Details *details, Job *job, int task, Detail detail);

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
