/* What the cache notes about a job for its own work. Private to cache/. */
#pragma once

#include "cache/job.h"

typedef struct JobLedger {
    /* In the journal. */
    bool unconfirmed; /* its state reads as an end, yet Slurm may still say otherwise */
    bool cancelled;   /* a scancel of ours was accepted */
    bool withdrawn;   /* removed while its submission was open: it must not run */
    bool needs_sync;  /* its project is not on the cluster yet */
    bool needs_fetch; /* its results are to be fetched once it has ended */
    bool holds_secrets;
    bool needs_retarget; /* a job that it waits for was replaced, and Slurm has not been told */
    gint64 replaces;     /* the key of the job whose waiting dependents it inherits */
    GPtrArray *desk;     /* of StagedFile, by path: files not yet submitted. Loaded with `files`. */

    /* The table's. */
    const char *last_status; /* interned for good */
    char *stored_day;
    bool loading;
    GHashTable *dirty_tasks; /* a set of task numbers, or NULL */
    gint64 used_at;

    /* The poller's. Times are clock_now(). */
    gint64 seen_at;       /* when the query began that last told its state */
    gint64 acted_at;      /* when we last changed it: an earlier query knows nothing of that */
    gint64 missing_since; /* when squeue first lacked it, or some of its tasks; else 0 */
    Ranges *missing;      /* those tasks */
    bool resolving;       /* it has just gone missing, and readers wait for the verdict */
    bool wants_account;   /* sacct may know tasks that squeue has forgotten */

    /* The marks'. */
    int watchers;
    struct Log *marks;
    gint64 marks_wanted_at; /* 0 if they need not be read */
    bool marks_followed;

    /* The outbox's. */
    guint64 intent;  /* the journal's ticket for a submission that is not yet durable; else 0 */
    bool maybe_sent; /* a request to submit it may have left this machine */
    bool testing;    /* a dry run is owed */
    bool busy;       /* a request or a transfer for it is under way */
    int failures;
    gint64 saved_at, retry_at;
} JobLedger;

void attempt_free(Attempt *attempt);

/* Gives a job the empty `tasks`, `groups` and `all_tasks` of an array. */
void job_expect_tasks(Job *job);
