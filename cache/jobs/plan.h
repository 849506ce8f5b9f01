/* A submission, rendered whole: all that the outbox and the views need, so that neither reads a spec. */
#pragma once

#include "remote/base/fields.h"
#include "remote/files/project.h"

typedef enum {
    AFTER_OK,
    AFTER_FAILED,
    AFTER_ANY,
    AFTER_STARTED,
    AFTER_EACH,
} AfterKind;

/* As a `job_key`: that directory was being saved too, so the name means whichever job comes of that. */
#define AFTER_UNBOUND (-1)

typedef struct {
    AfterKind kind;
    char *name;       /* a directory in jobs/, or an id such as 12 or 12_3 */
    int line, column; /* where the spec says so */
    gint64 job_key;   /* the job that `name` meant when it was saved; 0 for an id */
    char *out;        /* the $SLURMFS_OUT of the run that it was last found to mean; or NULL */
} After;

/* In a staging directory, followed by the index of an `after`: a symlink to its `out`. */
#define STAGE_AFTER ".slurmfs/after."

typedef struct {
    char *name;
    GStrv values;
    int count; /* 0 in a plan of format 1 */
} SweepAxis;

/* A task that is not run again, and its number in the run before. */
typedef struct {
    int task, before;
} CarriedTask;

/* Text is NULL, and a list is empty but never NULL, where the spec says nothing. */
typedef struct {
    /* For slurm_submit(). */
    char *staging_dir; /* absolute, on the cluster */
    char *script;      /* NULL if `prepare` writes it on the cluster */
    char *prepare;
    GStrv args;
    char *dependency;    /* the spec's own; with `after`, also its script's */
    GPtrArray *after;    /* of After */
    GPtrArray *files;    /* of StagedFile: what the script needs besides the files beside the spec */
    GStrv secrets;       /* names; the outbox writes `export NAME='value'` lines to STAGE_SECRETS */
    GStrv secret_values; /* NAME=VALUE, never stored; NULL in a later mount, which takes its own variables, */
    bool secrets_from_file; /* unless this is set */
    bool dry_run;

    /* What is known of the job before Slurm says. */
    char *name, *workdir, *partition;
    char *output, *error; /* absolute patterns; `error` NULL if merged; both NULL if only the cluster knows */
    char *array;          /* as --array takes it */
    GPtrArray *sweep;     /* of SweepAxis, the last one fastest */
    bool sweep_in_rows;   /* or else they are columns of one length */
    GPtrArray *carried;   /* of CarriedTask, until it has an id */
    bool runs_nothing;    /* every task is carried, so it is not to be submitted */
    bool splits;          /* it may go to Slurm in pieces */
    int pack;             /* how many tasks share a slot (cache/jobs/piece.h); 0 without `pack` */
    bool waits_for_room;
    bool hold;
    bool marks;           /* the script appends to STAGE_MARKS (cache/jobs/marks.h) */
    bool keeps_variables; /* it leaves them in a process for `shell` (fs/spec/job-shells.sh) */
    int attach_period;    /* with `idle`, the seconds between a shell's signs of life; else 0 */
    bool samples_gpus;    /* if Slurm gives it any (fs/spec/job-gpus.sh) */
    bool has_rules;       /* `stall` or `stop_on`, which end it with 76 and 77 */
    bool protect;
    GStrv warnings;

    char *status_file; /* absolute, or relative to $SLURMFS_OUT */
    char *highlight;   /* the fixed text that marks a line; NULL for DEFAULT_HIGHLIGHT */
    char *check;       /* the project's custom_check, sh to run in `workdir` */
    char *project;     /* the synced folder's name */
    SyncOrder *sync;   /* or NULL */
    GStrv fetch_paths; /* relative to `workdir` */
    char *fetch_to;    /* on this computer, or NULL; "{job}" in it stands for NAME-ID */
    GStrv fetch_exclude;
    bool fetch;        /* fetch when the job ends */
    int fetch_every;   /* and after so many seconds while it runs; or 0 */
    char *image;       /* the file that a CPU job imports first */
    char *environment; /* the folder in which one is built first */

    /* For telling whether a later save would run the same. */
    char *inputs;  /* a sum of the defaults, the script or template, and the sheet; NULL if there are none */
    char *program; /* a sum of what the spec runs, whatever the points are */
    char *cluster_script; /* the path of a `cluster:` script, whose cksum is in STAGE_SCRIPT_SUM; or NULL */
} Plan;

#define DEFAULT_HIGHLIGHT "[LLM]"

/* $SLURMFS_OUT is this folder of the staging directory; a task has the subfolder of its number. */
#define STAGE_OUT "out"

void after_free(After *after);

/* With empty lists. A plan owns its `sync`. */
SyncOrder *sync_order_new(void);
void sync_order_free(SyncOrder *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SyncOrder, sync_order_free)

/* Its arrays free their items. */
Plan *plan_new(void);
void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* The journal's form: lossless, without empty fields. Every later release reads it. */
extern const FieldType plan_type;

bool plan_waits_for_each(const Plan *plan);

/* Borrowed. NULL if the task is outside the sweep. */
const char *plan_sweep_value(const Plan *plan, guint axis, int task);
/* 1 without a sweep. */
int plan_points(const Plan *plan);
/* A text that is equal for the same point of two plans. NULL if the task is outside the sweep. */
char *plan_point(const Plan *plan, int task);
