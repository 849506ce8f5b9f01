/* What jobs have used, from sacct and, while they run, from sstat. */
#pragma once

#include "remote/slurm/slurm.h"

/* One job, task or component. */
typedef struct {
    guint32 id, raw_id;
    int task;
    gint64 started; /* 0 if only sstat knows it */
    gint64 elapsed; /* seconds; -1 if only sstat knows it */
    gint64 cpu_ms;
    gint64 peak_memory;             /* bytes, of the largest step over all its tasks; 0 if never sampled */
    gint64 peak_task;               /* bytes, of the largest single task */
    gint64 gpu_percent, gpu_memory; /* of the largest step, over its GPUs; -1 where the site records none */
    int cpus;
    bool final;   /* accounting has closed it and all its steps */
    bool sampled; /* sstat answered for it */
} Usage;

typedef struct {
    int error; /* as SlurmReply's, but a cluster without accounting is no error */
    bool accounting;
    GArray *usages; /* of Usage; NULL on error */
} UsageReply;

typedef void (*UsageDone)(const UsageReply *reply, void *data);

/*
 * One sacct for `ids` ("12", "12_3"), and one sstat if there are `running` raw ids. Both lists have commas.
 */
void usage_ask(Link *link, const char *ids, const char *running, UsageDone done, void *data);

/* Of Usage. What cannot be read is passed over. Pure. */
GArray *usage_parse(const char *text);

/* Slurm's "[DAYS-][HOURS:]MINUTES:SECONDS[.FRACTION]" in milliseconds; -1 for anything else. Pure. */
gint64 usage_parse_clock(const char *text);
