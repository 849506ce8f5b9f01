/* A job or the cluster as text, JSON or HTML. Pure: the same arguments give the same bytes, the caller's. */
#pragma once

#include "cache/details/details.h"
#include "cache/jobs/job.h"

typedef struct {
    const char *name; /* the server's */
    bool online;      /* false also while Slurm does not answer */
    gint64 as_of;     /* when Slurm last answered, in seconds since 1970; 0 for never. Times run up to it. */
    gint64 now;       /* only for the age of the data while not `online`, or `overdue` */
    bool overdue;     /* Slurm is slow, and a newer answer has yet to come */
} ClusterView;

typedef struct {
    const Job *job;
    int task;
    gint64 as_of;
    GBytes *progress; /* DETAIL_PROGRESS, or NULL: a last record of FAILURE turns phase done into error */
} JobView;

char *view_info(const JobView *view);
char *view_info_json(const JobView *view);

/* The second arguments are from details_peek(), and may be NULL. */
char *view_usage(const JobView *view, GBytes *usage);
char *view_diagnosis(const JobView *view, GBytes *log_end);
char *view_tasks_tsv(const JobView *view, GBytes *last_highlights);
char *view_tasks_json(const JobView *view, GBytes *last_highlights);

/* `jobs` is of Job. */
char *view_queue(const ClusterView *cluster, GPtrArray *jobs);
char *view_queue_json(const ClusterView *cluster, GPtrArray *jobs);
/* Of each section. The others are folded away, which spares the browser their layout. */
enum {
    OVERVIEW_OPEN_ROWS = 100
};

/* `gpus` is TOPIC_GPUS, or NULL. */
char *view_overview(const ClusterView *cluster, GPtrArray *jobs, const json_t *gpus);

/* cluster/TOPIC, as a table. */
char *view_topic(const ClusterView *cluster, Topic topic, const json_t *content);

/* From storage_peek(). */
char *view_storage(const json_t *storage);
