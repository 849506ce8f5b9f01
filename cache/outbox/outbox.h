/*
 * What must happen on the cluster, once: submissions, and what users ask of a job. `who` names the process
 * that asked, for `events`, and may be NULL. See cache/ready.h.
 */
#pragma once

#include "cache/cache.h"
#include "remote/slurm/slurm.h"

/*
 * These two take the job of a directory that is not live, with its files loaded. If it has run, it goes to
 * history/ and a new job takes the directory.
 */
void outbox_reject(Cache *cache, Job *job, const char *error, const char *who);
/* Takes `plan`. `files` is from desk_collect(). */
void outbox_submit(Cache *cache, Job *job, Plan *plan, GPtrArray *files, const char *who);

/* Sets each entry's `job_key`. Returns the error for a name that means no job to wait for, else NULL. */
char *outbox_bind_after(Cache *cache, const Job *job, GPtrArray *after, bool drafts_count);
/* The hook is_saving() has ceased to hold for `saved`, which is in jobs/. Those that are `after` it go on. */
void outbox_note_save_ended(Cache *cache, Job *saved);

typedef enum {
    OUTBOX_IDLE,       /* nothing of the job is on its way to sbatch */
    OUTBOX_SENDING,    /* its first answer is expected any moment */
    OUTBOX_CAPTURING,  /* its project is being read, and an edit now would still reach it */
    OUTBOX_SYNCING,    /* that waits for a transfer, which has a deadline of its own */
    OUTBOX_OBSTRUCTED, /* it waits for the link or for Slurm */
} OutboxState;

OutboxState outbox_state(Cache *cache, const Job *job);
/* Whether its submission has yet to reach the disk. Until then its status is DRAFT. */
bool outbox_is_recording(const Job *job);
/* Whether the results of an ended job are still to come. An outage only delays them. */
bool outbox_is_fetching(Cache *cache, const Job *job);
/* The clock_now() of the job's save, and of the last answer to any submission. */
gint64 outbox_saved_at(const Job *job);
gint64 outbox_answered_at(Cache *cache);

/*
 * The calls below act once however often they are made: they note what they have begun in `*ticket`, which
 * starts as NULL and is released with ticket_release(). A refusal is -EPERM, and `events` has its cause.
 */
typedef struct Ticket Ticket;
void ticket_release(Ticket *ticket);

typedef struct {
    const char *who;
    gint64 since;
    Ticket **ticket;
} Asker;

int control_act(Cache *cache, Job *job, int task, Action action, const char *argument, Asker asker);
/* Cancels the job if it is live, and takes it out of jobs/. */
int control_remove(Cache *cache, Job *job, Asker asker);
int control_remove_task(Cache *cache, Job *job, int task, Asker asker);
/* `to` is absolute, or NULL for the spec's. */
int chores_fetch(Cache *cache, Job *job, const char *to, Asker asker);
int chores_sync(Cache *cache, const SyncOrder *order, Asker asker);
int chores_registry_login(Cache *cache, const char *host, const char *user, const char *password,
                          Asker asker);

void control_protect(Cache *cache, Job *job, bool protect, const char *who);
void control_rename_draft(Cache *cache, Job *job, const char *dir);
/* Moves ended jobs to history/, but for those that are protected or being saved. */
void control_clean(Cache *cache, const char *who);
