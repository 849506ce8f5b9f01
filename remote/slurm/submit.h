/*
 * sbatch, at most once for a staging directory, in one round trip. sbatch runs only after an atomic claim
 * of that directory and leaves a receipt there, so the same submission may be sent any number of times, and
 * sending it again is how its outcome is recovered.
 */
#pragma once

#include "remote/link/link.h"

/* Names in a staging directory. All else that slurmfs keeps there is under STAGE_PRIVATE. */
#define STAGE_PRIVATE ".slurmfs"
#define STAGE_SCRIPT STAGE_PRIVATE "/job.sh"
#define STAGE_SECRETS STAGE_PRIVATE "/secrets"
#define STAGE_LOGIN STAGE_PRIVATE "/login" /* LinkInfo's `login_sums` */
#define STAGE_COMMIT STAGE_PRIVATE "/commit"
#define STAGE_SCRIPT_SUM STAGE_PRIVATE "/script.sum"
#define STAGE_MARKS STAGE_PRIVATE "/marks"

typedef struct {
    char *path;   /* relative; a folder comes before what it holds */
    guint32 mode; /* with S_IFREG, S_IFDIR or S_IFLNK */
    gint64 mtime;
    GBytes *data; /* the content, or a link's target; NULL for a folder */

    /* For the cache, which keeps files in its journal. */
    char *digest;          /* the content's name there, or NULL */
    guint64 unloaded_size; /* if not 0, the content is only there, and `data` is empty */
} StagedFile;

/* Copies `path` and takes a reference of its own to `data`. */
StagedFile *staged_file_new(const char *path, guint32 mode, gint64 mtime, GBytes *data);
void staged_file_free(StagedFile *file);

/* `id` is the submission's job, or 0 if squeue lacks it. `error` is NULL if squeue answered. */
typedef void (*QueueSeen)(guint32 id, const char *error, void *search);

typedef struct {
    const char *stage; /* absolute, unique to this submission; made private if missing */
    /*
     * NULL, or a folder in STAGE_PRIVATE that stands for `stage` in the claim and in Slurm's records, so that
     * one staging directory can serve several sbatch. `prepare` must leave a STAGE_SCRIPT in it.
     */
    const char *piece;
    GPtrArray *files; /* of StagedFile, unpacked there; a reference is kept until `done` */
    /*
     * sh, or NULL: runs in `stage` after unpacking and before the claim, so possibly more than once. If it
     * fails, its stderr is the refusal. Each line that it prints is one of
     *   arg OPTION       a further option for sbatch
     *   after DEPENDENCY one more that must be met, as "afterok:12"
     *   warning TEXT     for the job's `warnings`
     */
    const char *prepare;
    const char *directory;   /* where sbatch is run, and so SLURM_SUBMIT_DIR; NULL for `stage` */
    const char *const *args; /* sbatch's options, before the path of STAGE_SCRIPT */
    const char *dependency;  /* for --dependency, or NULL */
    unsigned at_once;        /* how many sbatch may run together if one alone is slow; 0 means 1 */
    bool test_only;          /* no claim, sbatch --test-only, and SLURMFS_DRY_RUN=1 for `prepare` */
    bool return_script;      /* send STAGE_SCRIPT back, because `prepare` writes it */
    bool follows_sync;       /* its sync is under way, and it is to count only if that succeeds in a moment */
    /*
     * 0, or for a submission that may have been sent before, since when (seconds since 1970). The files then
     * travel only if they are still needed, and Slurm's records are searched if `stage` has been deleted.
     */
    gint64 first_sent;
    /*
     * NULL, or what a search calls in place of running squeue. It calls `seen` once, when an squeue that
     * began later has ended. `data` is the caller's.
     */
    void (*await_queue)(QueueSeen seen, void *search, void *data);
} SubmitOrder;

typedef enum {
    SUBMIT_ACCEPTED,  /* `id` is the job (0 for test_only), from sbatch, the receipt or Slurm's records */
    SUBMIT_REFUSED,   /* no job exists, and none will: `message` says why */
    SUBMIT_WITHDRAWN, /* no job exists, and none will: slurm_withdraw() holds the claim */
    SUBMIT_LATER,     /* not settled (no link, no answer, slurmctld down, sbatch still running): ask again */
    SUBMIT_LOST,      /* sbatch was started and is over, and no record says what came of it */
    SUBMIT_EARLY,     /* with follows_sync: the sync had not succeeded, and nothing was done */
} SubmitOutcome;

typedef struct {
    SubmitOutcome outcome;
    bool untouched; /* with SUBMIT_LATER: this request never left this machine */
    guint32 id;
    const char *message; /* the refusal, the obstacle, sbatch's notices or its estimate; never NULL */
    const char *script;  /* with return_script; else NULL */
    GStrv warnings;      /* never NULL */
} SubmitReply;

typedef void (*SubmitDone)(const SubmitReply *reply, void *data);

void slurm_submit(Link *link, const SubmitOrder *submission, SubmitDone done, void *data);

/* Takes the claim, so that sbatch can never run; or, if it is taken, finds what came of it. */
void slurm_withdraw(Link *link, const SubmitOrder *submission, SubmitDone done, void *data);

/* The staging directory that a row's `command` or `submit_line` (either may be NULL) names, or NULL. */
char *submit_stage_of(const char *command, const char *submit_line);
