#include "fs/save/await.h"

#include "cache/poller/poller.h"
#include "fs/node/member.h"
#include "fs/save/save.h"
#include "fs/spec/spec.h"
#include "remote/base/clock.h"

/* How long a reader waits for the answer to a save, before it is shown the state on the way. */
static const gint64 answer_patience = 3 * G_TIME_SPAN_SECOND;

/* Whether `moment` is still to come. The request then runs again when it does, since no news will say so. */
static bool is_before(Request *request, gint64 moment)
{
    bool before = clock_now() < moment;
    if (before)
        request->wait.retry_at = moment;
    return before;
}

static int await_outbox(Request *request, Tree *tree, Job *job, Await what)
{
    OutboxState state = outbox_state(tree->cache, job);

    if (state == OUTBOX_IDLE || state == OUTBOX_OBSTRUCTED || what <= AWAIT_SAVE)
        return 0;
    if (job->life == JOB_RECORDING && what == AWAIT_ANSWER)
        return unless_timed_out(request, NOT_YET);
    /* A slow sbatch or upload is no failure, so this wait ends only with the id or with an obstacle. */
    if (what == AWAIT_ID || (what == AWAIT_CAPTURE && state == OUTBOX_CAPTURING)) {
        request->wait.no_deadline = true;
        return NOT_YET;
    }
    /* A dry run has nothing to show on the way. */
    bool brief = state == OUTBOX_SENDING && what != AWAIT_CAPTURE &&
                 (job_is_draft(job) || is_before(request, outbox_saved_at(job) + answer_patience));
    return unless_timed_out(request, state == OUTBOX_CAPTURING || brief ? NOT_YET : 0);
}

int save_await(Request *request, Tree *tree, Job *job, Await what)
{
    job = job_latest(job);
    const Caller *writer = save_waiting_writer(tree, job);
    bool by_writer = writer && caller_is(writer, request->thread);
    bool still_copying = by_writer && (what == AWAIT_NAMES || writer->kind == CALLER_COPIER);

    if (still_copying || (writer && what == AWAIT_COMPILED))
        return 0;
    /*
     * Hidden programs cannot be told apart, so this may be another one, in the middle of the writer's copy.
     */
    if (by_writer && writer->inspection != CALLER_HIDDEN)
        save_writer_done(tree, job);
    if (save_state(tree, job) == SAVE_IDLE)
        return await_outbox(request, tree, job, what);

    bool shows_on_the_way = what == AWAIT_NAMES || what == AWAIT_ANSWER;
    if (shows_on_the_way && !is_before(request, request->since + answer_patience))
        return 0;
    request->wait.no_deadline |= what == AWAIT_CAPTURE && save_state(tree, job) == SAVE_COMPILING;
    return shows_on_the_way || (what == AWAIT_CAPTURE && !request->wait.no_deadline)
               ? unless_timed_out(request, NOT_YET)
               : NOT_YET;
}

/*
 * A copier may bring more files, so it cannot wait for the project to be read, and an edit that comes first
 * fails the save. The kernel dates a change by its last tick, so the copier waits for one.
 */
int save_guard_project(Request *request, Tree *tree, GBytes *spec, Caller *writer, bool is_done)
{
    static const gint64 longest_tick = 11 * G_TIME_SPAN_MILLISECOND;

    if (!spec_syncs(spec, tree->options->server))
        return 0;
    writer->awaits_capture = is_done && writer->kind != CALLER_COPIER;
    if (!writer->awaits_capture && is_before(request, request->since + longest_tick))
        return NOT_YET;
    writer->went_on_at = g_get_real_time() - longest_tick;
    return 0;
}

int job_prepare(Request *request, Node *node)
{
    int error = save_await(request, node->tree, node->job, AWAIT_ANSWER);
    if (error)
        return error;
    if (!request->estale_retry && !node->type->is_job && member_is_stale(node))
        return -ESTALE;
    if (job_has_ended(node->job, node->task))
        return 0;
    return unless_timed_out(request, poller_need_job(node->tree->cache, node->job, request->since));
}
