/*
 * The outbox's own files. Private to cache/.
 *
 *     outbox.c   which jobs are owed something, and whose turn it is
 *     submit.c   a submission, from its intent to its id
 *     after.c    `after` as Slurm's dependencies
 *     control.c  actions and removals
 *     chores.c   fetching, and other errands
 */
#pragma once

#include "cache/outbox/outbox.h"
#include "cache/table.h"
#include "remote/slurm/submit.h"

typedef struct Outbox {
    GPtrArray *owed; /* of Job, in the order of asking */
    GQueue commits;  /* of Commit, in the journal's order */
    GQueue lookouts; /* of Lookout, oldest first */
    Projects *projects;
    guint in_flight;
    gint64 answered_at;
    guint timer;
    bool started;
} Outbox;

struct Ticket {
    int result;
};

/* A request under way for a job. It keeps the outbox from starting another for the same job. */
typedef struct {
    Cache *cache;
    Job *job;
    bool on_link; /* a request, of which only so many are in flight; else a transfer */
} Errand;

Outbox *outbox_new(Cache *cache);
void outbox_start(Cache *cache);
void outbox_stop(Cache *cache);
void outbox_free(Outbox *outbox);
void outbox_link_up(Cache *cache);
/* The job changed, and may now be owed something. */
void outbox_notice(Cache *cache, Job *job);
void outbox_pump(Cache *cache);
/* Slurm has the submission under `id`. */
void outbox_accept(Cache *cache, Job *job, guint32 id);

bool outbox_has_room(Cache *cache);
Errand *errand_begin(Cache *cache, Job *job, bool on_link);
/* With `again`, the job's next errand waits for a while that grows. */
void errand_end(Errand *errand, bool again);

/* An open ticket, with a second reference in `*asker.ticket`. */
Ticket *ticket_issue(Asker asker);
/* Releases it. */
void ticket_close(Cache *cache, Ticket *ticket, int result);
/* Closes it once all changes so far are on the disk, or with the reason why they cannot be put there. */
void ticket_close_durably(Cache *cache, Ticket *ticket);

/* As Submission's `await_queue`, with an Errand as `data`: the poller's squeue serves every search. */
void outbox_await_queue(QueueSeen seen, void *search, void *data);

/* Takes note if the intent has reached the disk. If it cannot be put there, the job is rejected. */
void submit_check_intent(Cache *cache, Job *job);
void submit_step(Cache *cache, Job *job);
bool submit_may_have_left(const Job *job);

/*
 * The plan's `after` as a list for --dependency, leaving out what is already met. NOT_YET while an earlier
 * job has no id or no fresh state; -EINVAL, with `error`, if it can never be met.
 */
int after_resolve(Cache *cache, Job *job, GString *terms, char **error);
/* `job` has its id: those that waited for the job it replaces now wait for it. */
void after_inherit(Cache *cache, Job *job);
void after_retarget(Cache *cache, Job *job);

void control_cancel_withdrawn(Cache *cache, Job *job);
void chores_step(Cache *cache, Job *job);
/* Whether chores_step() has something to do once the job has ended. */
bool chores_remain(const Job *job);
