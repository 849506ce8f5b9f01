/* A job as the mount knows it: a draft, a submission, or something that Slurm reported. */
#pragma once

#include "cache/outbox/plan.h"
#include "remote/slurm/record.h"

typedef enum {
    STAGE_DRAFT,
    STAGE_REJECTED,
    STAGE_SUBMITTING, /* the intent is in the journal */
    STAGE_SUBMITTED,  /* Slurm has or had it: `record` is set */
    STAGE_LOST,       /* nobody can tell whether sbatch took it */
} JobStage;

typedef enum {
    PLACE_JOBS,
    PLACE_HISTORY,
    PLACE_NOWHERE, /* a draft that was removed */
} JobPlace;

/* An earlier attempt of a requeued job or task. */
typedef struct {
    int task, restart;
    gint64 started, ended; /* 0 if unknown */
    char *nodes, *cause;   /* or NULL */
} Attempt;

typedef struct Job Job;

/* Counted references. Only cache/ writes the fields. */
struct Job {
    int references;
    gint64 key; /* the journal's, never reused */
    char *dir;  /* the name in jobs/ */
    JobPlace place;
    JobStage stage;
    bool foreign; /* submitted some other way */
    bool protected;
    gint64 created, changed; /* seconds since 1970; `changed` is the last change of status */
    gint64 first_submitted;  /* Slurm resets its own on a requeue */

    Plan *plan;     /* once saved; NULL for a foreign job. A draft has one after a dry run. */
    char *error;    /* why it is STAGE_REJECTED */
    char *notice;   /* a dry run's estimate, or why a submission still waits */
    char *transfer; /* the progress of a sync or fetch, or how the last fetch ended */
    char *commit;   /* of the synced project */
    bool dirty_tree;
    GPtrArray *warnings; /* of char *, besides the plan's */
    GString *events;     /* its lines of the mount's events */

    /* For an array or a heterogeneous job, a summary: its state, the first start and the last end. */
    Record *record;
    GHashTable *tasks;   /* task number -> Record, for tasks with a row of their own; NULL for a single job */
    GPtrArray *groups;   /* of Record, for the other tasks; disjoint from each other and from `tasks` */
    Ranges *all_tasks;   /* the union of both */
    GPtrArray *attempts; /* of Attempt, oldest first */

    struct JobFiles *files; /* spec.yaml and what lies beside it: see cache/desk.h */
    GHashTable *notes;      /* name -> GBytes: what was fetched about it and is kept; NULL until loaded */

    Job *successor;           /* the job that took over its directory */
    struct JobLedger *ledger; /* the cache's own bookkeeping */
};

/* A draft that is in no table. */
Job *job_new(void);
Job *job_ref(Job *job);
void job_unref(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_unref)

/* Each of these is about one task, or with NO_TASK about the whole job. */

/* NULL before Slurm has the job, and for a task that it lacks. For a task it may be a group's row. */
const Record *job_record(const Job *job, int task);
/* The word in `status`. */
const char *job_status(const Job *job, int task);
/* Whether it has ended for good. True also for one that vanished and is UNKNOWN. */
bool job_has_ended(const Job *job, int task);
/* "12", "12_3" or "12+1"; NULL before Slurm has the job. */
char *job_id(const Job *job, int task);

/* The reverse. */
bool job_id_parse(const char *text, guint32 *id, int *task);

typedef enum {
    STREAM_OUT,
    STREAM_ERR,
} Stream;

/* The log's absolute path; NULL while that is unknown, and for an array as a whole. */
char *job_log_path(const Job *job, int task, Stream stream);
bool job_logs_merged(const Job *job, int task);
/* On the cluster; NULL if unknown. */
const char *job_workdir(const Job *job);

/* Whether it is a draft, rejected or not: nothing of it is on its way to Slurm. */
bool job_is_draft(const Job *job);
/* Whether it is neither a draft nor over. */
bool job_is_live(const Job *job);
/* Whether it has run at some time, so that a file at its log's path is its own. */
bool job_has_started(const Job *job, int task);
/* Names one attempt of it, for logs_get(). */
char *job_run_name(const Job *job, int task);
/* The job that holds its directory now. */
Job *job_latest(Job *job);

/* "NAME-ID", as in history/. */
char *job_history_name(const Job *job);
/* "2026-12-25": the day of submission, in this machine's zone. */
char *job_day(const Job *job);
/* Where it is, from the mount's root. */
char *job_path(const Job *job, int task);
