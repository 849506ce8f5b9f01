/* Asking Slurm about the user's jobs, and acting on them. Each call is one request on the link. */
#pragma once

#include "remote/link/link.h"
#include "remote/slurm/record.h"

typedef struct {
    /*
     * 0, one of LinkReply's errors, or
     * -EIO         the command failed or its output was not whole (slurmctld or slurmdbd is down)
     * -EOPNOTSUPP  the cluster keeps no accounting, or refuses this user sacct
     * -ERANGE      the site allows no window of that width
     * -EPERM       Slurm refused an action
     */
    int error;
    const char *message; /* Slurm's words or the link's; never NULL */
    GPtrArray *records;  /* of Record, for queries; NULL on error. The callback may steal from it. */
    bool outage;         /* with -EIO: Slurm says that a daemon does not answer, so the failure will pass */
    bool partial;        /* with -EPERM: it was done for some tasks, and `message` says which */
} SlurmReply;

typedef void (*SlurmDone)(const SlurmReply *reply, void *data);

/* One squeue: every job of the user that slurmctld remembers, in hidden partitions too. */
void slurm_queue(Link *link, SlurmDone done, void *data);

/*
 * One sacct, beside the lane: the user's jobs with these ids (guint32), each with all its tasks. Of a
 * requeued job, and of a recycled id, only the latest row comes, with `restarts` counted and `earlier` set.
 */
void slurm_account_ids(Link *link, GArray *ids, SlurmDone done, void *data);

/*
 * The same for the jobs that were eligible or ran between two times, a day or less apart. If some may go on
 * outside the window (arrays, requeued jobs), a second sacct completes them.
 */
void slurm_account_window(Link *link, gint64 from, gint64 to, SlurmDone done, void *data);

/*
 * A file for each protected job tells the user's other machines. These are words of sh. cancel_many.sh and
 * purge.sh know the path too.
 */
#define PROTECTED_FOLDER "\"$HOME/.slurmfs/protected\""
#define PROTECTED_FILE(id) PROTECTED_FOLDER "/\"${SLURM_CLUSTERS-}." id "\""
/* As the argument of the first two actions, it refuses a job that has such a file. */
#define CANCEL_UNLESS_PROTECTED "unless-protected"

typedef enum {
    ACTION_CANCEL,
    ACTION_CANCEL_UNLESS_CRON, /* refuses a job of scrontab, whose crontab entry scancel would disable */
    /*
     * The target is ids between spaces, with ? after each that scrontab may run. Those that it does, and
     * protected ones, are spared, and are the lines of the reply's message. It takes "" or the one state that
     * the jobs must be in.
     */
    ACTION_CANCEL_MANY,
    ACTION_HOLD,
    ACTION_RELEASE,
    ACTION_REQUEUE,
    ACTION_SIGNAL, /* takes a signal's name or number; it reaches the batch shell and every step */
    ACTION_UPDATE, /* takes scontrol's KEY=VALUE */
} Action;

/*
 * One scancel or scontrol on `target` (12, 12_3, 12_[4-9] or 12+1). Cancelling what has already ended
 * succeeds. -ETIMEDOUT also stands for a controller that took the request and gave no answer.
 */
void slurm_act(Link *link, Action action, const char *target, const char *argument, SlurmDone done,
               void *data);

/* Batch scripts, by id: `scripts` maps GUINT_TO_POINTER(id) to text, and lacks those that Slurm has not. */
typedef void (*SlurmScriptsDone)(const SlurmReply *reply, GHashTable *scripts, void *data);
/* One sacct for all of `ids`; it has them only where the site stores scripts. */
void slurm_stored_scripts(Link *link, GArray *ids, SlurmScriptsDone done, void *data);
/* One scontrol, for a job that slurmctld still remembers. */
void slurm_live_script(Link *link, guint32 id, SlurmScriptsDone done, void *data);

/*
 * For the commands of this folder: link_request() with the variables that filter Slurm's output cleared and
 * those that fix its format set. `done` gets the link's reply.
 */
void slurm_request(Link *link, const LinkRequest *request, LinkDone done, void *data);
/* The SlurmReply that a link's reply amounts to, without records. It borrows from `reply`. */
SlurmReply slurm_reply_from(const LinkReply *reply);
/* The same for a script whose status is sacct's, which a site may have removed or closed to its users. */
SlurmReply slurm_account_reply_from(const LinkReply *reply);
