/*
 * What the scripted link (lib/link.h) answers from: a few of Slurm's rules, and the staging folders. A test
 * moves jobs along by hand. The same behaviours are tested against real Slurm in the mount tests.
 */
#pragma once

#include "remote/slurm/slurm.h"

typedef struct {
    const char *state;
    int restarts, exit_code;
    gint64 submitted, started, ended;
} ModelTask;

typedef struct ModelJob ModelJob;

typedef struct {
    char *path, *verdict; /* the verdict of whoever took the claim; NULL while it is open */
    gint64 claimed_at;
    ModelJob *job;
    GString *marks;
    Ranges *runs; /* of a piece, the tasks that it was sent with */
    bool holds_secrets, synced;
    const char *refusal; /* sbatch's words */
    int fetches;         /* that began after its job had ended */

    /* What its sbatch will do. */
    int tasks;   /* 0 for a single job */
    bool marked; /* the script writes marks */
    enum {
        SBATCH_WORKS,
        SBATCH_REFUSES,
        SBATCH_DIES_BEFORE, /* without a job or a receipt */
        SBATCH_DIES_AFTER,  /* with a job but no receipt */
    } sbatch;
} ModelFolder;

struct ModelJob {
    guint32 id;
    char *name, *dependency;
    ModelFolder *folder; /* NULL if it was submitted elsewhere */
    bool array;
    int count, cancels;
    ModelTask tasks[8];
};

typedef struct {
    GPtrArray *jobs;     /* of ModelJob, oldest first */
    GHashTable *folders; /* by path */
    guint32 next_id;
    bool accounting;
    int most_tasks, most_live;     /* MaxArraySize and a submit limit; 0 for none */
    int remembers, accounting_lag; /* in seconds */
} ModelSlurm;

extern ModelSlurm slurm;

void model_reset(void);
ModelFolder *model_folder(const char *path);
ModelJob *model_submit(const char *name, int tasks);
/* `task` is NO_TASK for all of them. */
void model_set(ModelJob *job, int task, const char *state);
bool model_has_ended(const ModelJob *job);

/* For the link. These are claim.sh's answer, the rows of squeue or sacct, and scancel or scontrol. */
char *model_claim(const char *verb, const char *path, const char *token, const char *dependency,
                  bool secrets);
GPtrArray *model_rows(bool accounted, const char *ids);
int model_act(Action action, const char *target, const char *argument);
