/* A job or the cluster as text, JSON or HTML. Pure: the same arguments give the same bytes, the caller's. */
#pragma once

#include "cache/details/details.h"
#include "cache/details/periods.h"
#include "cache/jobs/job.h"

typedef struct {
    const char *name; /* the server's */
    bool online;      /* false also while Slurm does not answer */
    gint64 as_of;     /* when Slurm last answered, in seconds since 1970; 0 for never. Times run up to it. */
    gint64 now;       /* only for the age of the data while not `online`, or `overdue` */
    bool overdue;     /* Slurm is slow, and a newer answer has yet to come */
    Details *details; /* for view_of() */
} ClusterView;

typedef struct {
    const Job *job;
    int task;
    gint64 as_of;
    /* From details_peek(); each may be NULL. A last record of FAILURE in `progress` turns phase done into
     * error. */
    GBytes *progress, *log_end, *usage, *gpus, *metrics, *last_highlights;
} JobView;

/* With all that has been fetched about it. `details` may be NULL. */
JobView view_of(Details *details, Job *job, int task, gint64 as_of);

char *view_info(const JobView *view);
char *view_info_json(const JobView *view);
char *view_usage(const JobView *view);
char *view_usage_json(const JobView *view);
char *view_diagnosis(const JobView *view);
/* Why it failed, in a few words; NULL if it has not. */
char *view_cause(const JobView *view);
char *view_tasks_tsv(const JobView *view);
char *view_tasks_json(const JobView *view);
char *view_metrics_tsv(const JobView *view);
char *view_metrics_svg(const JobView *view);

/* `jobs` is of Job. */
char *view_queue(const ClusterView *cluster, GPtrArray *jobs);
char *view_queue_json(const ClusterView *cluster, GPtrArray *jobs);
/* For so many of the newest failed jobs the overview has the logs read, and for so many running ones the
 * curves. */
enum {
    OVERVIEW_DETAILED_ROWS = 100,
    OVERVIEW_CURVES = 24,
};

/* `gpus` is TOPIC_GPUS, or NULL. */
char *view_overview(const ClusterView *cluster, GPtrArray *jobs, const json_t *gpus);

/* cluster/TOPIC, as a table. */
char *view_topic(const ClusterView *cluster, Topic topic, const json_t *content);

/* From storage_peek(). */
char *view_storage(const json_t *storage);

/* A first spec. `partitions` is TOPIC_PARTITIONS, and `script` a batch script beside it; each may be NULL. */
char *view_starter(const json_t *partitions, const char *script);

/* jobs.tsv and usage, in history/MONTH or history/DAY. */
char *view_period_jobs(const Period *period);
char *view_period_usage(const Period *period);
