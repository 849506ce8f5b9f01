/*
 * The Submission machine: the way of one save to one Slurm job. send.c makes the requests. A request is sent
 * again until the cluster says what came of it, and the claim there (docs/contributing/slurm.md) makes that
 * harmless. Once one may have left, only the cluster can rule out that the job exists, so even a rejection
 * that is decided here first takes the claim.
 *
 *   state         status      what holds                                      goes on to
 *   IDLE          DRAFT       Nothing is on its way.                          DRY_RUN, RECORDING, REJECTED
 *   DRY_RUN       DRAFT       sbatch --test-only has yet to answer.           IDLE, REJECTED
 *   RECORDING     DRAFT       The save is not on the disk yet.                QUEUED, OFFLINE, SNAPSHOTTING
 *   OFFLINE       SUBMITTING  The journal says that no request has left.      QUEUED
 *   SNAPSHOTTING  SUBMITTING  The project is being read; an edit may get in.  SYNCING
 *   SYNCING       SUBMITTING  The project is on its way to the cluster.       QUEUED, SENDING
 *   QUEUED        SUBMITTING  Slurm cannot have it. It waits for its turn,    SENDING
 *                             the link, the ids of its `after`, or room.
 *   SENDING       SUBMITTING  Its first request is under way.                 REPEATING; QUEUED if not sent
 *   REPEATING     SUBMITTING  A request may have arrived; no outcome came.    LOST
 *   WITHDRAWING   SUBMITTING  The same, and it must not run. Only requests    IDLE if it was removed, else
 *                             that take the claim are sent.                   REJECTED; or LOST
 *   REJECTED      REJECTED    Slurm has no job, and `error` says why.
 *   LOST          UNKNOWN     sbatch ran; no record says what came of it.
 *   ACCEPTED      Slurm's     The job has an id, and the poller follows it.
 *
 * Besides these: an id leads to ACCEPTED from wherever status is SUBMITTING or UNKNOWN, and a refusal to
 * REJECTED, or to QUEUED if an offer may follow (offer.h). A removal or a failure leads to WITHDRAWING if a
 * request may have left, and else to IDLE or REJECTED. Every save starts a new machine in IDLE. A new mount
 * goes on in REPEATING, unless the journal says OFFLINE or WITHDRAWING. A sync that was cut short is
 * withdrawn unless Slurm has the job already, since the code may have changed since.
 *
 * To save a round trip, a lone submission leaves right behind its sync, and is `unsynced` until that has been
 * answered. The cluster lets it go on only if the sync has succeeded. SENDING then leads back to SYNCING if
 * the sync is slow, and to WITHDRAWING if it has failed.
 */
#include "cache/outbox/submission.h"

#include "cache/events.h"
#include "cache/jobs/carried.h"
#include "cache/jobs/files.h"
#include "cache/outbox/queue.h"
#include "cache/poller/tracking.h"
#include "remote/base/invariant.h"

typedef struct Submission {
    SubmissionState state;
    SubmissionState recorded_as; /* the state that follows RECORDING */
    guint64 commit_seq;          /* no request leaves before the journal has reached this */
    gint64 saved_at;
    bool unsynced;
    bool searched; /* one search has found no trace of it */
} Submission;

#define TO(state) (1U << SUBMISSION_##state)
#define TO_AN_END (TO(IDLE) | TO(REJECTED) | TO(ACCEPTED))

static const struct {
    JobLife life;
    const char *stored; /* the flag that stands for it in the job's document */
    unsigned next;
} states[] = {
    [SUBMISSION_IDLE] = {JOB_DRAFT, NULL, TO(IDLE) | TO(DRY_RUN) | TO(RECORDING) | TO(REJECTED)},
    [SUBMISSION_DRY_RUN] = {JOB_DRAFT, NULL, TO(IDLE) | TO(REJECTED)},
    [SUBMISSION_REJECTED] = {JOB_REJECTED, NULL, TO(IDLE)},
    [SUBMISSION_RECORDING] = {JOB_RECORDING, NULL, TO_AN_END | TO(QUEUED) | TO(OFFLINE) | TO(SNAPSHOTTING)},
    [SUBMISSION_OFFLINE] = {JOB_SUBMITTING, "unsent", TO_AN_END | TO(QUEUED)},
    [SUBMISSION_SNAPSHOTTING] = {JOB_SUBMITTING, "needs_sync", TO_AN_END | TO(SYNCING) | TO(QUEUED)},
    [SUBMISSION_SYNCING] = {JOB_SUBMITTING, "needs_sync", TO_AN_END | TO(QUEUED) | TO(SENDING)},
    [SUBMISSION_QUEUED] = {JOB_SUBMITTING, NULL, TO_AN_END | TO(SENDING)},
    [SUBMISSION_SENDING] = {JOB_SUBMITTING, NULL,
                            TO(REJECTED) | TO(ACCEPTED) | TO(SYNCING) | TO(QUEUED) | TO(REPEATING) |
                                TO(WITHDRAWING)},
    [SUBMISSION_REPEATING] = {JOB_SUBMITTING, NULL,
                              TO(REJECTED) | TO(ACCEPTED) | TO(LOST) | TO(WITHDRAWING) | TO(QUEUED)},
    [SUBMISSION_WITHDRAWING] = {JOB_SUBMITTING, "withdrawing", TO_AN_END | TO(LOST) | TO(WITHDRAWING)},
    [SUBMISSION_ACCEPTED] = {JOB_SUBMITTED},
    [SUBMISSION_LOST] = {JOB_LOST, NULL, TO(ACCEPTED)},
};

SubmissionState submission_state(const Job *job)
{
    if (job->submission)
        return job->submission->state;
    return job->record ? SUBMISSION_ACCEPTED : SUBMISSION_IDLE;
}

bool submission_may_have_left(const Job *job)
{
    return submission_state(job) >= SUBMISSION_SENDING;
}

bool submission_is_unsynced(const Job *job)
{
    return job->submission && job->submission->unsynced;
}

void submission_set_unsynced(Cache *cache, Job *job, bool unsynced)
{
    job->submission->unsynced = unsynced;
    jobs_touch(cache->jobs, job);
}

gint64 outbox_saved_at(const Job *job)
{
    return job->submission ? job->submission->saved_at : 0;
}

static Submission *submission_new(Job *job)
{
    return job->submission = job_attach(job, "submission", sizeof(Submission), g_free);
}

void submission_enter(Cache *cache, Job *job, SubmissionState next)
{
    Submission *submission = job->submission ? job->submission : submission_new(job);
    /* The steps on the way to sbatch change nothing that is stored or shown, so they cost no write. */
    bool unseen = job->life == JOB_SUBMITTING && states[next].life == JOB_SUBMITTING &&
                  g_strcmp0(states[submission->state].stored, states[next].stored) == 0;

    INVARIANT(states[submission->state].next & 1U << next);
    submission->state = next;
    job->life = states[next].life;
    queue_drop_owed(job, job_is_draft(job) ? ~0U : 0);
    INVARIANT((next == SUBMISSION_ACCEPTED) == (job->record != NULL));
    INVARIANT(job_is_draft(job) || job->plan);
    INVARIANT(next != SUBMISSION_REJECTED || job->error);
    INVARIANT(next != SUBMISSION_WITHDRAWING || job->error || job->owed & OWED_CANCEL);
    INVARIANT(next != SUBMISSION_SENDING || journal_reached(cache->journal, submission->commit_seq) == 0);
    INVARIANT(next != SUBMISSION_SENDING || job->place != PLACE_NOWHERE);
    if (!unseen)
        jobs_touch(cache->jobs, job);
    cache_news(cache);
}

void submission_store(const Job *job, json_t *document)
{
    SubmissionState state = submission_state(job);
    const char *flag = states[state == SUBMISSION_RECORDING ? job->submission->recorded_as : state].stored;
    if (flag)
        json_object_set_new(document, flag, json_true());
    if (submission_is_unsynced(job) && job->life == JOB_SUBMITTING)
        json_object_set_new(document, states[SUBMISSION_SYNCING].stored, json_true());
}

static bool was_stored(const json_t *document, SubmissionState state)
{
    return json_is_true(json_object_get(document, states[state].stored));
}

void submission_load(Job *job, const json_t *document)
{
    SubmissionState state = job->life == JOB_LOST ? SUBMISSION_LOST : SUBMISSION_REJECTED;
    if (job->life == JOB_DRAFT || job->life == JOB_SUBMITTED)
        return;
    bool syncing = was_stored(document, SUBMISSION_SYNCING);
    /* Format 1 knew a withdrawal only by the cancel that it owed. */
    bool withdrawing = syncing || was_stored(document, SUBMISSION_WITHDRAWING) || job->owed & OWED_CANCEL;

    if (job->life == JOB_SUBMITTING)
        state = was_stored(document, SUBMISSION_OFFLINE) ? SUBMISSION_OFFLINE
                : withdrawing                            ? SUBMISSION_WITHDRAWING
                                                         : SUBMISSION_REPEATING;
    if (state == SUBMISSION_WITHDRAWING && syncing)
        text_set(&job->error,
                 "the mount ended during the sync, and your files may have changed since; save again");
    if (state == SUBMISSION_REPEATING && job->offers && !job->offer)
        state = SUBMISSION_QUEUED;
    submission_new(job)->state = state;
}

static void reject(Cache *cache, Job *job, const char *error, const char *who)
{
    text_set(&job->error, error);
    g_strchomp(job->error);
    events_add(cache, job, who, "rejected: %s", job->error);
    text_set(&job->notice, NULL);
    text_set(&job->transfer, NULL);
    job_files_thaw(cache->jobs, job);
    submission_enter(cache, job, SUBMISSION_REJECTED);
}

void submission_reject(Cache *cache, Job *job, const char *error)
{
    if (job->place == PLACE_NOWHERE) {
        events_add(cache, job, NULL, "withdrawn before Slurm had it");
        submission_enter(cache, job, SUBMISSION_IDLE);
    } else {
        reject(cache, job, error, NULL);
    }
}

/* The draft that a save in this job's directory goes to, with nothing left of an earlier save. */
static Job *start_over(Cache *cache, Job *job, Plan *plan)
{
    /* After a save that submits nothing, the next may yet reuse the sweep's points. */
    bool submits = plan && !plan->dry_run, carries = plan && plan->carried->len;
    bool may_be_reused = job->record && job->plan && job->tasks &&
                         (job->plan->sweep->len || job_is_live(job) || job->carried_state);
    if (!job_is_draft(job))
        job = jobs_succeed(cache->jobs, job, (carries && job->record) || (!submits && may_be_reused));
    if (submits && !carries)
        jobs_release_kept_runs(cache->jobs, job, true);
    plan_free(job->plan);
    job->plan = plan;
    job->offers = 0;
    g_clear_pointer(&job->offer, piece_free);
    queue_forget_offers(cache, job);
    text_set(&job->error, NULL);
    text_set(&job->notice, NULL);
    text_set(&job->commit, NULL);
    text_set(&job->digest, NULL);
    job->dirty_tree = false;
    g_ptr_array_set_size(job->warnings, 0);
    submission_new(job)->saved_at = clock_now();
    return job;
}

void outbox_reject(Cache *cache, Job *job, const char *error, const char *who)
{
    reject(cache, start_over(cache, job, NULL), error, who);
}

void outbox_submit(Cache *cache, Job *job, Plan *plan, GPtrArray *files, const char *who)
{
    bool online = cache_is_connected(cache);

    job = start_over(cache, job, plan);
    if (plan->dry_run) {
        events_add(cache, job, who, "dry run");
        submission_enter(cache, job, SUBMISSION_DRY_RUN);
    } else if (plan->sync && !online) {
        reject(
            cache, job,
            "the cluster is offline, and a job with `sync` cannot wait for it, since your files might change; save again "
            "once `connection` says connected",
            who);
    } else {
        events_add(cache, job, who, "submit");
        job_files_freeze(cache->jobs, job, files);
        job->protected |= plan->protect;
        job->created = clock_epoch();
        job->submission->recorded_as = plan->sync ? SUBMISSION_SNAPSHOTTING
                                       : online   ? SUBMISSION_QUEUED
                                                  : SUBMISSION_OFFLINE;
        job->submission->commit_seq = journal_commit(cache->journal);
        submission_enter(cache, job, SUBMISSION_RECORDING);
    }
}

int submission_advance(Cache *cache, Job *job)
{
    Submission *submission = job->submission;
    int error = journal_reached(cache->journal, submission->commit_seq);

    if (submission->state == SUBMISSION_RECORDING && !error) {
        submission_enter(cache, job, submission->recorded_as);
    } else if (submission->state == SUBMISSION_RECORDING && error != NOT_YET) {
        g_autofree char *why =
            g_strdup_printf("not submitted, since it cannot be recorded in %s; then save again",
                            journal_error(cache->journal));
        submission_reject(cache, job, why);
        return NOT_YET;
    }
    /* After a crash, a mount that still found it stored as OFFLINE would let a removal skip the cluster. */
    if (submission->state == SUBMISSION_OFFLINE && cache_is_connected(cache)) {
        submission_enter(cache, job, SUBMISSION_QUEUED);
        submission->commit_seq = journal_commit(cache->journal);
        return NOT_YET;
    }
    return error;
}

void submission_give_up(Cache *cache, Job *job, const char *error)
{
    text_set(&job->error, error);
    if (submission_may_have_left(job))
        submission_enter(cache, job, SUBMISSION_WITHDRAWING);
    else
        submission_reject(cache, job, error);
}

void submission_cancel(Cache *cache, Job *job)
{
    queue_owe(cache, job, OWED_CANCEL);
    jobs_store(cache->jobs, job);
    submission_give_up(cache, job, "it was cancelled before Slurm had it; save again to submit it");
}

void submission_withdraw(Cache *cache, Job *job)
{
    if (!submission_may_have_left(job)) {
        submission_enter(cache, job, SUBMISSION_IDLE);
        return;
    }
    queue_owe(cache, job, OWED_CANCEL);
    entry_retry_at(queue_add(cache, job), 0);
    if (job->life == JOB_SUBMITTING)
        submission_enter(cache, job, SUBMISSION_WITHDRAWING);
}

void submission_not_found(Cache *cache, Job *job, const char *message)
{
    /* A controller that has just woken may answer squeue before the sbatch that waited for it. */
    if (!job->submission->searched) {
        job->submission->searched = true;
        return;
    }
    text_set(&job->notice, message);
    events_add(cache, job, NULL, "not sent again, since nobody can tell whether Slurm took it: %s", message);
    queue_owe(cache, job, OWED_SEARCH | (job->plan->secrets[0] ? OWED_SECRETS : 0));
    submission_enter(cache, job, SUBMISSION_LOST);
}

void submission_accept(Cache *cache, Job *job, guint32 id, gint64 answered_at)
{
    Plan *plan = job->plan;
    /* A lost submission that history/ holds is about to get another name there. */
    if (job->place == PLACE_HISTORY)
        jobs_move(cache->jobs, job, PLACE_NOWHERE, NULL);

    job->held = plan->hold;
    tracking_accepted(job, id, answered_at, submission_state(job) == SUBMISSION_SENDING);
    carried_take(job);
    g_ptr_array_set_size(plan->carried, 0);
    text_set(&job->error, NULL);
    text_set(&job->notice, NULL);
    g_ptr_array_set_size(plan->files, 0);
    text_set(&plan->prepare, NULL);
    g_clear_pointer(&plan->secret_values, g_strfreev);
    queue_drop_owed(job, OWED_SEARCH);
    queue_owe(cache, job,
              (plan->secrets[0] ? OWED_SECRETS : 0) |
                  (plan->image || plan->environment ? OWED_IMPORT_REPORT : 0));
    submission_enter(cache, job, SUBMISSION_ACCEPTED);
    jobs_release_kept_runs(cache->jobs, job, false);

    if (job->place == PLACE_NOWHERE && job->owed & OWED_CANCEL)
        jobs_move(cache->jobs, job, PLACE_HISTORY, NULL);
    else if (job->place == PLACE_NOWHERE)
        jobs_relist(cache->jobs, job);
}
