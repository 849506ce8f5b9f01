#include "cache/outbox/later.h"

#include "cache/events.h"
#include "cache/jobs/pieces.h"
#include "cache/jobs/tasks.h"
#include "cache/outbox/offer.h"
#include "cache/outbox/room.h"
#include "cache/poller/poller.h"
#include "cache/poller/tracking.h"

#include <string.h>

/* `why` stays as the job's notice. */
static bool end_unsent(Cache *cache, Job *job, const Ranges *which, State state, const char *why)
{
    g_autoptr(Ranges) tasks = pieces_unsent(job), others = ranges_copy(tasks);
    if (which)
        ranges_subtract(others, which);
    if (which)
        ranges_subtract(tasks, others);
    if (!ranges_count(tasks))
        return false;

    g_free(job->notice);
    job->notice =
        why ? g_strdup_printf("%u of its tasks were not submitted: %s", ranges_count(tasks), why) : NULL;
    if (why)
        events_add(cache, job, NULL, "%s", job->notice);
    tasks_assume(job, tasks, state);
    tracking_settle(cache, job);
    return true;
}

bool later_cancel(Cache *cache, Job *job, const Ranges *which)
{
    return job->record && end_unsent(cache, job, which, STATE_CANCELLED, NULL);
}

static bool is_withdrawn(const Job *job)
{
    return job_state(job, ranges_next(job->offer->tasks, -1)) != STATE_PENDING;
}

static void take_piece(Cache *cache, Job *job, bool by_sbatch)
{
    events_add(cache, job, NULL, "%u more of its tasks went to Slurm as %u", ranges_count(job->offer->tasks),
               job->offer->id);
    tracking_add_piece(job, by_sbatch);
    if (!pieces_are_owed(job))
        text_set(&job->notice, NULL);
    queue_owe(cache, job, job->protected ? OWED_PROTECTION : 0);
    room_note_accepted(queue_add(cache, job));
    tracking_settle(cache, job);
}

/* One that was withdrawn stays the offer until it has been cancelled. */
static void accept(Cache *cache, Job *job, guint32 id, bool by_sbatch)
{
    job->offer->id = id;
    if (!is_withdrawn(job))
        take_piece(cache, job, by_sbatch);
}

void later_found(Cache *cache, Job *job, guint32 id)
{
    accept(cache, job, id, false);
}

static void cancelled(const SlurmReply *reply, void *data)
{
    OutboxEntry *entry = data;
    bool again = reply->error && reply->error != -EPERM;
    if (!again)
        take_piece(entry->cache, entry->job, false);
    entry_end(entry, again, 0);
}

static void take_outcome(OutboxEntry *entry, const SubmitReply *reply)
{
    Cache *cache = entry->cache;
    Job *job = entry->job;

    if (reply->outcome == SUBMIT_ACCEPTED) {
        accept(cache, job, reply->id, !entry->failures && entry->offer_seq);
    } else if (reply->outcome == SUBMIT_REFUSED) {
        g_autofree char *why = offer_refused(entry, reply->message);
        if (why)
            end_unsent(cache, job, NULL, STATE_FAILED, why);
    } else if (reply->outcome == SUBMIT_LOST && !entry->searched) {
        /* As in submission_not_found(). */
        entry->searched = true;
    } else if (reply->outcome == SUBMIT_LATER) {
        if (!cache->closing)
            entry_note_obstacle(entry, reply->message);
    } else {
        end_unsent(cache, job, job->offer->tasks, STATE_UNKNOWN, reply->message);
        g_clear_pointer(&job->offer, piece_free);
    }
}

static void answered(const SubmitReply *reply, void *data)
{
    OutboxEntry *entry = data;
    /* squeue may have told first. */
    if (entry->job->offer && !entry->job->offer->id)
        take_outcome(entry, reply);
    entry_end(entry, entry->job->offer && !entry->job->offer->id, 0);
}

/* As by scancel on the cluster, or by Slurm for a dependency that failed. A piece's last task starts last. */
static bool was_cancelled_elsewhere(const Job *job)
{
    for (guint i = 0; i < job->pieces->len; i++) {
        const Piece *piece = job->pieces->pdata[i];
        if (!piece->trimmed && job_state(job, ranges_last(piece->tasks)) == STATE_CANCELLED)
            return true;
    }
    return false;
}

/* `parallel` holds for one array, so then each piece waits for the others. NULL until their state is fresh.
 */
static char *dependency_of(Cache *cache, const Job *job)
{
    bool singleton = job->plan->dependency && strstr(job->plan->dependency, "singleton");
    g_autofree char *live = strchr(job->plan->array, '%') ? pieces_format_ids(job, true, ":") : g_strdup("");

    if (*live && !poller_is_fresh(cache, job)) {
        poller_hurry(cache);
        return NULL;
    }
    return singleton ? g_strdup("singleton") : g_strconcat(*live ? "afterany:" : "", live, NULL);
}

void later_step(OutboxEntry *entry)
{
    Cache *cache = entry->cache;
    Job *job = entry->job;
    g_autofree char *error = NULL;

    if (job->offer && job->offer->id) {
        g_autofree char *id = g_strdup_printf("%u", job->offer->id);
        slurm_act(cache->link, ACTION_CANCEL, id, NULL, cancelled, entry_begin(entry, ENTRY_REQUESTING));
        return;
    }
    /* Slurm must first say what has become of the other pieces, as after a new mount. */
    bool is_unseen = !tracking_facts(job)->seen_at || (!job->earliest && pieces_count_live(job));
    if (!job->offer && is_unseen && tracking_facts(job)->state == TRACKING_LISTED)
        poller_hurry(cache);
    if (!job->offer && (is_unseen || tracking_is_deciding(job)))
        return;
    if (!job->offer && was_cancelled_elsewhere(job)) {
        end_unsent(cache, job, NULL, STATE_CANCELLED, "an earlier piece was cancelled");
        return;
    }
    int result = offer_make(entry, &error);
    if (error)
        end_unsent(cache, job, NULL, STATE_CANCELLED, error);
    else if (result && result != NOT_YET)
        entry_note_obstacle(entry, journal_error(cache->journal));
    if (result || !queue_has_room_to_claim(cache))
        return;
    if (is_withdrawn(job)) {
        offer_send(entry, &(SubmitOrder){0}, answered);
        return;
    }

    g_autofree char *dependency = dependency_of(cache, job);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free);
    SubmitOrder order = {
        .files = files,
        .directory = job->plan->workdir,
        .args = (const char *const *)job->plan->args,
        .dependency = dependency,
    };
    if (dependency)
        offer_send(entry, &order, answered);
}

bool later_end_cancel(Cache *cache, Job *job, guint pieces)
{
    later_cancel(cache, job, NULL);
    if (job->pieces->len == pieces)
        return true;
    queue_owe(cache, job, OWED_CANCEL);
    return false;
}
