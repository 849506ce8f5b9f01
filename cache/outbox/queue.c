#include "cache/outbox/queue.h"

#include "cache/events.h"
#include "cache/poller/poller.h"
#include "remote/base/invariant.h"

/* Enough to fill the pipe, and few enough that a job which is removed soon after its save has seldom left. */
enum {
    MAX_REQUESTS = 12
};

static const gint64 longest_pause = 30 * G_TIME_SPAN_SECOND;

OutboxEntry *queue_find(Cache *cache, const Job *job)
{
    return g_hash_table_lookup(cache->outbox->by_job, job);
}

OutboxEntry *queue_add(Cache *cache, Job *job)
{
    OutboxEntry *entry = queue_find(cache, job);
    if (!entry) {
        entry = g_new(OutboxEntry, 1);
        *entry = (OutboxEntry){cache, job_ref(job)};
        g_hash_table_insert(cache->outbox->by_job, job, entry);
        g_queue_push_tail(&cache->outbox->entries, entry);
        cache_news(cache);
    }
    return entry;
}

bool queue_has_room(Cache *cache)
{
    return cache->outbox->requests < MAX_REQUESTS;
}

/* A request that has left cannot be called back, so at a slow site only one waits there for its turn. */
bool queue_has_room_to_claim(Cache *cache)
{
    return cache->outbox->claims < (cache->outbox->quick ? MAX_REQUESTS : cache->options.max_sbatch + 1);
}

void queue_forget_offers(Cache *cache, const Job *job)
{
    if (queue_find(cache, job))
        queue_find(cache, job)->room = (Room){0};
}

void queue_owe(Cache *cache, Job *job, unsigned what)
{
    job->owed |= what;
    if (queue_find(cache, job))
        queue_find(cache, job)->owed_again |= what;
}

void queue_drop_owed(Job *job, unsigned what)
{
    job->owed &= ~what;
}

static void set_state(OutboxEntry *entry, EntryState state)
{
    entry->cache->outbox->requests += (state == ENTRY_REQUESTING) - (entry->state == ENTRY_REQUESTING);
    entry->cache->outbox->claims += (state == ENTRY_CLAIMING) - (entry->state == ENTRY_CLAIMING);
    entry->state = state;
    entry->began_at = clock_now();
}

OutboxEntry *entry_begin(OutboxEntry *entry, EntryState state)
{
    INVARIANT(entry->state == ENTRY_READY);
    entry->owed_again = entry->found = 0;
    set_state(entry, state);
    return entry;
}

void entry_end(OutboxEntry *entry, bool again, unsigned done)
{
    gint64 pause = (G_TIME_SPAN_SECOND / 2) << MIN(entry->failures, 8);

    entry->failures = again ? entry->failures + 1 : 0;
    entry->retry_at = again ? clock_now() + MIN(pause, longest_pause) : 0;
    queue_drop_owed(entry->job, again ? 0 : done & ~entry->owed_again);
    set_state(entry, ENTRY_READY);
    jobs_touch(entry->cache->jobs, entry->job);
    cache_news(entry->cache);
}

void entry_note_obstacle(OutboxEntry *entry, const char *obstacle)
{
    if (g_strcmp0(entry->job->notice, obstacle) != 0)
        events_add(entry->cache, entry->job, NULL, "the submission waits: %s", obstacle);
    text_set(&entry->job->notice, obstacle);
}

void entry_retry_at(OutboxEntry *entry, gint64 moment)
{
    entry->retry_at = moment;
    entry->failures = moment ? entry->failures : 0;
    cache_news(entry->cache);
}

void entry_await_squeue(QueueSeen seen, void *search, void *data)
{
    OutboxEntry *entry = data;
    entry->seen = seen;
    entry->search = search;
    set_state(entry, ENTRY_AWAITING_SQUEUE);
    entry_resume_search(entry);
}

void entry_resume_search(OutboxEntry *entry)
{
    Cache *cache = entry->cache;
    int result = cache->closing ? -ENOTCONN : poller_refresh(cache, entry->began_at);
    if (result == NOT_YET || (!result && !queue_has_room_to_claim(cache)))
        return;
    set_state(entry, ENTRY_CLAIMING);
    entry->seen(entry->found, result ? "squeue does not answer" : NULL, entry->search);
}
