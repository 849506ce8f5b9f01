#include "cache/outbox/parts.h"

#include "cache/poller/poller.h"
#include "remote/base/work.h"

enum {
    /* Enough to fill the pipe, and few enough that a cancel or a poll behind them is not kept long. */
    MAX_IN_FLIGHT = 12,
    TICK_MS = 500,
};

static const gint64 longest_pause = 30 * G_TIME_SPAN_SECOND;

/* A ticket that waits for the journal. */
typedef struct {
    Ticket *ticket;
    guint64 number;
} Commit;

/* An errand that waits for the next squeue, and meanwhile leaves its room on the link to others. */
typedef struct {
    Errand *errand;
    gint64 since;
    QueueSeen seen;
    void *search;
} Lookout;

static bool is_owed(const Job *job)
{
    const JobLedger *ledger = job->ledger;
    if (job->stage != STAGE_SUBMITTED)
        return job->stage == STAGE_SUBMITTING || ledger->testing;
    return ledger->withdrawn || ledger->needs_retarget || (job_has_ended(job, NO_TASK) && chores_remain(job));
}

void outbox_notice(Cache *cache, Job *job)
{
    if (job->ledger->queued || !is_owed(job))
        return;
    job->ledger->queued = true;
    g_ptr_array_add(cache->outbox->owed, job_ref(job));
    cache_news(cache);
}

static void step(Cache *cache, Job *job)
{
    if (job->stage != STAGE_SUBMITTED)
        submit_step(cache, job);
    else if (!cache_is_connected(cache) || !outbox_has_room(cache))
        return;
    else if (job->ledger->withdrawn)
        control_cancel_withdrawn(cache, job);
    else if (job->ledger->needs_retarget)
        after_retarget(cache, job);
    else
        chores_step(cache, job);
}

bool outbox_has_room(Cache *cache)
{
    return cache->outbox->in_flight < MAX_IN_FLIGHT;
}

static gboolean tick(void *data)
{
    Cache *cache = data;
    cache->outbox->timer = 0;
    cache_news(cache);
    return G_SOURCE_REMOVE;
}

static void close_commits(Cache *cache)
{
    GQueue *commits = &cache->outbox->commits;
    while (commits->length) {
        const Commit *commit = g_queue_peek_head(commits);
        int result = cache->closing ? -ENOTCONN : journal_reached(cache->journal, commit->number);
        if (result == NOT_YET)
            return;
        ticket_close(cache, commit->ticket, result);
        g_free(g_queue_pop_head(commits));
    }
}

static void wake_lookouts(Cache *cache)
{
    Outbox *outbox = cache->outbox;
    while (outbox->lookouts.length && (cache->closing || outbox_has_room(cache))) {
        Lookout lookout = *(Lookout *)g_queue_peek_head(&outbox->lookouts);
        int result = cache->closing ? -ENOTCONN : poller_refresh(cache, lookout.since);
        if (result == NOT_YET)
            return;
        g_free(g_queue_pop_head(&outbox->lookouts));
        lookout.errand->on_link = true;
        outbox->in_flight++;

        const Record *record = lookout.errand->job->record;
        lookout.seen(record ? record->id : 0, result ? "squeue does not answer" : NULL, lookout.search);
    }
}

void outbox_await_queue(QueueSeen seen, void *search, void *data)
{
    Errand *errand = data;
    Cache *cache = errand->cache;
    Lookout lookout = {errand, clock_now(), seen, search};

    errand->on_link = false;
    cache->outbox->in_flight--;
    g_queue_push_tail(&cache->outbox->lookouts, g_memdup2(&lookout, sizeof lookout));
    if (cache->closing)
        wake_lookouts(cache);
    cache_news(cache);
}

void outbox_pump(Cache *cache)
{
    Outbox *outbox = cache->outbox;
    gint64 now = clock_now();
    bool pausing = false;
    guint kept = 0;

    close_commits(cache);
    if (!outbox->started)
        return;
    wake_lookouts(cache);
    for (guint i = 0; i < outbox->owed->len; i++) {
        Job *job = outbox->owed->pdata[i];
        pausing |= job->ledger->retry_at > now;
        submit_check_intent(cache, job);
        if (is_owed(job) && !job->ledger->busy && job->ledger->retry_at <= now)
            step(cache, job);
        job->ledger->queued = is_owed(job);
        if (job->ledger->queued)
            outbox->owed->pdata[kept++] = job;
        else
            job_unref(job);
    }
    g_ptr_array_set_size(outbox->owed, (int)kept);
    if (pausing && !outbox->timer && cache_is_connected(cache))
        outbox->timer = clock_timer(TICK_MS, tick, cache);
}

Errand *errand_begin(Cache *cache, Job *job, bool on_link)
{
    Errand *errand = g_new(Errand, 1);
    *errand = (Errand){cache, job_ref(job), on_link};
    job->ledger->busy = true;
    cache->outbox->in_flight += on_link;
    return errand;
}

void errand_end(Errand *errand, bool again)
{
    JobLedger *ledger = errand->job->ledger;
    gint64 pause = (G_TIME_SPAN_SECOND / 2) << MIN(ledger->failures, 8);

    ledger->busy = false;
    ledger->failures = again ? ledger->failures + 1 : 0;
    ledger->retry_at = again ? clock_now() + MIN(pause, longest_pause) : 0;
    errand->cache->outbox->in_flight -= errand->on_link;
    jobs_touch(errand->cache->jobs, errand->job);
    cache_news(errand->cache);
    job_unref(errand->job);
    g_free(errand);
}

Ticket *ticket_issue(Asker asker)
{
    Ticket *ticket = g_rc_box_new(Ticket);
    ticket->result = NOT_YET;
    *asker.ticket = g_rc_box_acquire(ticket);
    return ticket;
}

void ticket_close(Cache *cache, Ticket *ticket, int result)
{
    ticket->result = result;
    ticket_release(ticket);
    cache_news(cache);
}

void ticket_close_durably(Cache *cache, Ticket *ticket)
{
    Commit commit = {ticket, journal_commit(cache->journal)};
    g_queue_push_tail(&cache->outbox->commits, g_memdup2(&commit, sizeof commit));
}

void ticket_release(Ticket *ticket)
{
    if (ticket)
        g_rc_box_release(ticket);
}

OutboxState outbox_state(Cache *cache, const Job *job)
{
    const JobLedger *ledger = job->ledger;
    if (job->stage != STAGE_SUBMITTING && !ledger->testing)
        return OUTBOX_IDLE;
    if (ledger->needs_sync && !ledger->captured && !ledger->recovered)
        return OUTBOX_CAPTURING;
    if (ledger->intent)
        return OUTBOX_SENDING;
    if (!cache_is_connected(cache) || ledger->failures || !cache->outbox->started)
        return OUTBOX_OBSTRUCTED;
    return ledger->needs_sync || ledger->behind_sync ? OUTBOX_SYNCING : OUTBOX_SENDING;
}

bool outbox_is_recording(const Job *job)
{
    return job->stage == STAGE_SUBMITTING && job->ledger->intent;
}

bool outbox_is_fetching(Cache *cache, const Job *job)
{
    return job->ledger->needs_fetch && cache->outbox->started;
}

gint64 outbox_saved_at(const Job *job)
{
    return job->ledger->saved_at;
}

gint64 outbox_answered_at(Cache *cache)
{
    return cache->outbox->answered_at;
}

void outbox_link_up(Cache *cache)
{
    for (guint i = 0; i < cache->outbox->owed->len; i++) {
        Job *job = cache->outbox->owed->pdata[i];
        job->ledger->retry_at = 0;
        job->ledger->failures = 0;
    }
}

Outbox *outbox_new(Cache *cache)
{
    Outbox *outbox = g_new0(Outbox, 1);
    outbox->owed = g_ptr_array_new();
    outbox->projects = projects_new(cache->link, cache->options.mountpoint, cache->options.link.timeout_ms);
    return outbox;
}

void outbox_start(Cache *cache)
{
    GPtrArray *known = jobs_known(cache->jobs);
    cache->outbox->started = !cache->options.read_only;
    for (guint i = 0; i < known->len; i++)
        outbox_notice(cache, known->pdata[i]);
}

void outbox_stop(Cache *cache)
{
    cache->outbox->started = false;
    close_commits(cache);
    wake_lookouts(cache);
    g_clear_pointer(&cache->outbox->projects, projects_free);
}

void outbox_free(Outbox *outbox)
{
    g_clear_handle_id(&outbox->timer, g_source_remove);
    g_ptr_array_set_free_func(outbox->owed, (GDestroyNotify)job_unref);
    g_ptr_array_unref(outbox->owed);
    g_free(outbox);
}
