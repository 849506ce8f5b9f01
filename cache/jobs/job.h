/* A job as the mount knows it: a draft, a submission, or something that Slurm reported. */
#pragma once

#include "cache/jobs/piece.h"
#include "cache/jobs/plan.h"
#include "cache/question.h"
#include "remote/slurm/record.h"

typedef enum {
    JOB_DRAFT,
    JOB_REJECTED,
    JOB_SUBMITTING, /* the save is on the disk, and so promised */
    JOB_RECORDING,  /* saved, but not on the disk yet: it still reads as a draft */
    JOB_SUBMITTED,  /* Slurm has or had it: `record` is set */
    JOB_LOST,       /* nobody can tell whether sbatch took it */
} JobLife;

typedef enum {
    PLACE_JOBS,
    PLACE_HISTORY,
    PLACE_NOWHERE, /* a draft that was removed */
    PLACE_KEPT,    /* an earlier run, of which its `owner` carries tasks: see carried.h */
} JobPlace;

/* What the outbox has yet to do for a job, besides submitting it. The journal holds these numbers. */
typedef enum {
    OWED_CANCEL = 1 << 0,        /* it was removed or cancelled on its way, so it must not run */
    OWED_RETARGET = 1 << 1,      /* a job that it is `after` was replaced, and Slurm has not been told */
    OWED_SECRETS = 1 << 2,       /* its file of secrets is to be removed once it has ended */
    OWED_IMPORT_REPORT = 1 << 3, /* then, too, `events` is to say if its image or environment failed */
    OWED_FETCH = 1 << 4,         /* and its results are to be fetched */
    OWED_SEARCH = 1 << 5,        /* it is lost, and may yet turn up in Slurm's records */
    OWED_SHARE = 1 << 6,      /* once it has ended, the unchanged files of its copy are to be shared again */
    OWED_PURGE = 1 << 7,      /* its staging folder is to be deleted */
    OWED_PROTECTION = 1 << 8, /* the cluster is to be told whether it is protected */
} Owed;

/* An earlier attempt of a requeued job or task. */
typedef struct {
    int task, restart;
    gint64 started, ended; /* 0 if unknown */
    char *nodes, *cause;   /* or NULL */
} Attempt;

/* A later job whose log has the same path as this one's. */
typedef struct {
    guint32 id;     /* 0 for none */
    gint64 started; /* 0 until it has */
} NextWriter;

typedef struct Job Job;

/* Counted references. Whoever makes a job fills it in; once it is in the table, each group has one writer. */
struct Job {
    /* The table's. */
    int references;
    gint64 key; /* the journal's, never reused */
    char *dir;  /* the name in jobs/ */
    JobPlace place;
    char *day;               /* fixed when it enters history/ */
    gint64 changed;          /* the last change of status, in seconds since 1970 */
    const char *last_status; /* interned for good */
    gint64 used_at;
    char *claim_name;         /* its key in `by_staging_dir`, or NULL */
    Job *successor;           /* the job that took over its directory */
    gint64 replaces;          /* the key of the job whose directory it took over, or 0 */
    gint64 owner;             /* in PLACE_KEPT, the key of the job that has the directory */
    GPtrArray *kept_runs;     /* of Job, borrowed: those that it is the owner of */
    bool plan_is_stored;      /* as it is now, for a job that has an id: see jobs_store_plan() */
    GHashTable *dirty_tasks;  /* the numbers of the tasks to write at the next commit, or NULL */
    GHashTable *kept_details; /* name -> GBytes: what was fetched about it for good; NULL until loaded */
    GString *events;          /* its lines of the mount's events, which events.c adds */

    /* The outbox's. */
    JobLife life;
    unsigned owed; /* a set of Owed */
    bool protected;
    bool protected_there; /* as the cluster was told last */
    gint64 created;       /* in seconds since 1970 */
    Plan *plan;           /* once saved; NULL for a foreign job. A draft has one after a dry run. */
    char *error;          /* why it is JOB_REJECTED, or is about to be */
    char *notice;         /* a dry run's estimate, or why a submission still waits */
    char *transfer;       /* the progress of a sync or fetch, or how the last fetch ended */
    char *commit;         /* of the synced project */
    char *digest;         /* the same: see project_digest() */
    bool dirty_tree;
    gint64 synced_again; /* when `sync` on its ctl last changed its code, in seconds since 1970; else 0 */
    bool fetched;        /* since its end, with nothing excluded */
    gint64 purged;       /* when its staging folder was given up, in seconds since 1970; else 0 */
    GPtrArray *warnings; /* of char *, besides the plan's */
    char *after_ids;     /* each id that its `after` has ever stood for, as ":12:15:"; or NULL */
    Piece *offer;        /* see cache/outbox/offer.h; or NULL */
    int offers;          /* the serial of the latest; 0 while the job may still go as it is */
    bool held;           /* further pieces are submitted on hold */

    /* The poller's. */
    bool foreign;           /* submitted some other way */
    bool provisional;       /* its state may read as an end, yet Slurm may still say otherwise */
    gint64 first_submitted; /* Slurm resets its own on a requeue */
    gint64 earliest;        /* the earliest submission time that Slurm has told, on its clock; else 0 */
    Record *record;         /* for an array or a heterogeneous job, its state, first start and last end */
    GHashTable *tasks;   /* task number -> Record, for tasks with a row of their own; NULL for a single job */
    GPtrArray *groups;   /* of Record, for the other tasks; disjoint from each other and from `tasks` */
    Ranges *all_tasks;   /* the union of both */
    GPtrArray *pieces;   /* of Piece, oldest first; empty unless it goes in pieces (cache/jobs/pieces.h) */
    GPtrArray *attempts; /* of Attempt, oldest first */
    char *carried_state; /* what `record` is for its own tasks, for those that it carries; or NULL */

    /* cache/details/shared_logs.c's. */
    NextWriter next_writer[2]; /* by Stream */

    /* Each is private to the module of its name, and NULL until that has called job_attach(). */
    struct Submission *submission;
    struct Tracking *tracking;
    struct JobFiles *files;
    Question *copy_shown; /* cache/outbox/copy.c */
    GData *attached;
};

/* A draft that is in no table. */
Job *job_new(void);
/* The same with the fields of `job_fields` from a stored document, or NULL if they cannot be read. */
Job *job_new_from(const json_t *document);
extern const Field job_fields[];
Job *job_ref(Job *job);
void job_unref(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_unref)
/* Zeroed memory that lives as long as the job, or until other memory is attached under that name. */
void *job_attach(Job *job, const char *name, size_t size, GDestroyNotify release);
/* Gives a job the empty `tasks` and `all_tasks` of an array. */
void job_expect_tasks(Job *job);

/* The kept run whose directory it took over, or NULL. */
Job *job_run_before(const Job *job);
/* The job itself if Slurm has it, else that kept run. */
Job *job_last_run(Job *job);
bool job_has_live_kept_run(const Job *job);
/* NULL if none has that id. */
Piece *job_piece(const Job *job, guint32 id);

/*
 * Each of these is about one task, or with NO_TASK about the whole job. The status and the end of a whole job
 * cover the tasks that it carries; all else is about its own submission.
 */

/* NULL before Slurm has the job, and for a task that it lacks. For a task it may be a group's row. */
const Record *job_record(const Job *job, int task);
/* The word in `status`. */
const char *job_status(const Job *job, int task);
State job_state(const Job *job, int task);
Phase job_phase(const Job *job, int task);
/* Whether it has ended for good. True also for one that vanished and is UNKNOWN. */
bool job_has_ended(const Job *job, int task);
/* The same without its kept runs. */
bool job_itself_has_ended(const Job *job);
/* Slurm's number of an array's task; NO_TASK where that is unknown. */
int job_slot(const Job *job, int task);
/* "12", "12_3" or "12+1"; NULL before Slurm has it. A job in pieces has the id of the first. */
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
/* Whether `path`, which may be NULL, went with the job's staging folder. */
bool job_has_purged(const Job *job, const char *path);
bool job_log_is_purged(const Job *job, int task, Stream stream);
/* On the cluster; NULL if unknown. */
const char *job_workdir(const Job *job);
/* $SLURMFS_OUT; for an array as a whole, the folder that holds those of its tasks. NULL for a foreign job. */
char *job_out_path(const Job *job, int task);
/* Equal for tasks that ran the same code. NULL if that is unknown. */
char *job_code(const Job *job, int task);
/* Absolute. NULL if it has none, as an array has none whose tasks each have their own. */
char *job_status_file(const Job *job, int task);

/* Whether it is a draft, rejected or not: nothing of it is on its way to Slurm. */
bool job_is_draft(const Job *job);
/* Whether it is on that way. */
bool job_is_submitting(const Job *job);
/* Whether it is neither a draft nor over. */
bool job_is_live(const Job *job);
/* Whether the mount must go on polling it or acting for it. */
bool job_is_open(const Job *job);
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
