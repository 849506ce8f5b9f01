/* What the cache notes about a job for its own work. Private to cache/. */
#pragma once

#include "cache/job.h"

typedef struct JobLedger {
    /* In the journal. */
    bool unconfirmed;   /* its state reads as an end, yet Slurm may still say otherwise */
    bool wants_account; /* sacct may know tasks that squeue has forgotten */
    bool withdrawn;     /* removed while its submission was open: it must not run */
    bool needs_sync;    /* its project is not on the cluster yet */
    bool needs_fetch;   /* its results are to be fetched once it has ended */
    bool holds_secrets;
    bool unsent;         /* saved offline, and no mount has tried to send it since */
    bool needs_retarget; /* a job that it waits for was replaced, and Slurm has not been told */
    gint64 replaces;     /* the key of the job whose waiting dependents it inherits */
    char *after_ids;     /* each id that its `after` has ever stood for, as ":12:15:"; or NULL */
    gint64 earliest;     /* the earliest submission time that Slurm has told, on its clock; else 0 */

    /* The table's. */
    const char *last_status; /* interned for good */
    char *day;               /* fixed when it enters history/ */
    GHashTable *dirty_tasks; /* a set of task numbers, or NULL */
    gint64 used_at;

    /* The poller's. Times are clock_now(). */
    gint64 seen_at;                     /* when the query began that last told its state */
    gint64 acted_at;                    /* when we last changed it: an earlier query knows nothing of that */
    gint64 missing_since;               /* when squeue first lacked it, or some of its tasks; else 0 */
    Ranges *missing;                    /* those tasks */
    bool resolving;                     /* it has just gone missing, and readers wait for the verdict */
    bool absent;                        /* the last squeue had no row of it at all */
    bool displaced;                     /* the last row that squeue had under its id was another job's */
    bool account_failed, account_knows; /* what came of the last sacct about it */
    bool given_up;                      /* it has been missing for so long that no record will come */
    bool shaky;                         /* the last word on it may yet be taken back */
    gint64 unconfirmed_at;              /* when `unconfirmed` was last set */
    gint64 restarted_at;                /* when it was seen requeued, until sacct has told why; else 0 */

    /* The marks'. */
    int watchers;
    struct Log *marks;
    gint64 marks_wanted_at; /* 0 if they need not be read */
    bool marks_followed;
    bool last_resort; /* they are read to learn how it ended */
    guint marks_heeded;
    bool awaits_end; /* its marks are ahead of Slurm by its end, not only by its start */
    int hurries;     /* how many early polls that may still cause */

    /* The outbox's. */
    guint64 intent;           /* the journal's ticket for a submission that is not yet durable; else 0 */
    guint64 departure;        /* its ticket for the end of `unsent`; else 0 */
    int sends;                /* how many requests about its submission may have left this mount */
    bool recovered;           /* it is from the journal, so an earlier mount may have sent it too */
    guint saves, tested_save; /* a dry run's answer counts only for the save that it was about */
    bool testing;             /* a dry run is owed */
    bool busy;                /* a request or a transfer for it is under way */
    int failures;
    gint64 saved_at, retry_at;
    bool giving_up;   /* it is to be rejected with `error`, once it is sure that Slurm does not have it */
    bool behind_sync; /* it waits for the id of a job that is being synced */
    bool retargeted_since; /* its `after` changed while Slurm was being told of an earlier change */
    gint64 asked_after_at;
    bool captured; /* its sync has read the project */
    bool doubted;  /* one search has found no trace of what its sbatch did */
    bool queued;   /* among what the outbox looks at */
} JobLedger;

void attempt_free(Attempt *attempt);

/* Gives a job the empty `tasks`, `groups` and `all_tasks` of an array. */
void job_expect_tasks(Job *job);
