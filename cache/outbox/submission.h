/* The Submission machine, which submission.c describes. Each change of state is announced. */
#pragma once

#include "cache/context.h"

typedef enum {
    SUBMISSION_IDLE,
    SUBMISSION_DRY_RUN,
    SUBMISSION_REJECTED,
    SUBMISSION_RECORDING,
    SUBMISSION_OFFLINE,
    SUBMISSION_SNAPSHOTTING,
    SUBMISSION_SYNCING,
    SUBMISSION_QUEUED,
    SUBMISSION_SENDING,
    SUBMISSION_REPEATING,
    SUBMISSION_WITHDRAWING,
    SUBMISSION_ACCEPTED,
    SUBMISSION_LOST,
} SubmissionState;

SubmissionState submission_state(const Job *job);
/*
 * Whether a request about it may have reached the cluster, so that only the cluster can tell if a job exists.
 */
bool submission_may_have_left(const Job *job);
/* Whether this save's sync has begun and is yet to be answered. */
bool submission_is_unsynced(const Job *job);
void submission_set_unsynced(Cache *cache, Job *job, bool unsynced);
/* The clock_now() of the save; 0 for one of an earlier mount. */
gint64 outbox_saved_at(const Job *job);

/* For the table: the machine's part of the job's document. */
void submission_store(const Job *job, json_t *document);
void submission_load(Job *job, const json_t *document);

/*
 * A save in the directory of a job that is not live, with its files loaded. If the job has run, it goes to
 * history/ and a new job takes the directory. The first takes `plan`; `files` is from job_files_collect().
 */
void outbox_submit(Cache *cache, Job *job, Plan *plan, GPtrArray *files, const char *who);
void outbox_reject(Cache *cache, Job *job, const char *error, const char *who);

/* For a transition that needs nothing but the new state. */
void submission_enter(Cache *cache, Job *job, SubmissionState next);
/* Makes the transitions that wait for the journal or the link. 0 if the journal allows a request to leave. */
int submission_advance(Cache *cache, Job *job);

/* Slurm does not have the job and never will. */
void submission_reject(Cache *cache, Job *job, const char *error);
/* The same, but if a request may have left, the rejection waits until the cluster has ruled a job out. */
void submission_give_up(Cache *cache, Job *job, const char *error);
/* The same, and it is cancelled if Slurm turns out to have it. */
void submission_cancel(Cache *cache, Job *job);
/* Its directory has been removed. */
void submission_withdraw(Cache *cache, Job *job);
/* A search has found no trace of what its sbatch did. */
void submission_not_found(Cache *cache, Job *job, const char *message);
/*
 * Slurm has it under `id`. `answered_at` is the clock_now() of the cluster's answer, or 0 if a row showed it.
 */
void submission_accept(Cache *cache, Job *job, guint32 id, gint64 answered_at);
