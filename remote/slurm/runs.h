/* What each of the user's jobs was given and used, from sacct. */
#pragma once

#include "remote/slurm/slurm.h"

/* One attempt of a job or task. Times are seconds since 1970, and 0 for what has not happened. */
typedef struct {
    char *key; /* the same in every window that has it */
    char *id, *name, *account, *partition, *qos, *state;
    gint64 submitted, started, ended;
    gint64 elapsed; /* seconds, without the time for which it was suspended */
    gint64 cpu_ms;  /* used; -1 if unknown */
    int cpus, gpus;
} Run;

void run_clear(void *data);

/* `runs` is of Run, and NULL with an error. The callback may take their members. */
typedef void (*RunsDone)(const SlurmReply *reply, GArray *runs, void *data);

/* Those that waited or ran between two times. */
void runs_ask(Link *link, gint64 from, gint64 to, RunsDone done, void *data);
