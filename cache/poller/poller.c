#include "cache/poller/parts.h"

#include "cache/events.h"
#include "cache/history.h"
#include "remote/base/work.h"
#include "remote/slurm/slurm.h"

static const gint64 browsing_interval = 15 * G_TIME_SPAN_SECOND, idle_interval = G_TIME_SPAN_MINUTE;
/* A cancelled job can be COMPLETING for hours, which is no reason to poll fast all that time. */
static const gint64 settling_lasts = 2 * G_TIME_SPAN_MINUTE;
static const gint64 browsing_lasts = G_TIME_SPAN_HOUR;
/* How long a reader waits for Slurm's word on a change of its own, which already shows. */
static const gint64 own_change_patience = 2 * G_TIME_SPAN_SECOND;

typedef struct Poller {
    gint64 asked_at;    /* when the last squeue began */
    gint64 answered_at; /* when the last one began that answered */
    gint64 arrived_at;  /* when its answer came */
    gint64 failed_at;
    gint64 listed_at;
    gint64 as_of;
    char *error; /* while squeue fails */
    bool started, asking, wanted;
    bool any_live, any_unsettled, any_resolving;
    guint64 calls;
    guint32 highest_id; /* in the last answer that had any */
    guint timer;
    Inquiry inquiry;
} Poller;

static gint64 floor_of(Cache *cache)
{
    return cache->options.poll_floor_ms * G_TIME_SPAN_MILLISECOND;
}

gint64 poller_max_age(Cache *cache)
{
    return MAX(cache->options.poll_ms * G_TIME_SPAN_MILLISECOND, floor_of(cache));
}

static void survey(Cache *cache)
{
    Poller *poller = cache->poller;
    GPtrArray *known = jobs_known(cache->jobs);

    poller->any_live = poller->any_unsettled = poller->any_resolving = false;
    for (guint i = 0; i < known->len; i++) {
        Job *job = known->pdata[i];
        if (job->stage != STAGE_SUBMITTED || job_has_ended(job, NO_TASK))
            continue;
        poller->any_live = true;
        poller->any_unsettled |= job->ledger->unconfirmed && !job->ledger->account_failed &&
                                 clock_now() - job->ledger->unconfirmed_at < settling_lasts;
        poller->any_resolving |= job->ledger->resolving;
    }
}

static void answered(const SlurmReply *reply, void *data)
{
    Cache *cache = data;
    Poller *poller = cache->poller;
    poller->asking = false;
    if (cache->closing)
        return;

    if (reply->error) {
        if (!poller->error && cache_is_connected(cache))
            events_add(cache, NULL, NULL, "squeue failed, so states may be old: %s", reply->message);
        text_set(&poller->error, reply->message);
        poller->failed_at = clock_now();
    } else {
        if (poller->error)
            events_add(cache, NULL, NULL, "squeue answers again");
        text_set(&poller->error, NULL);
        gint64 previous = poller->as_of;
        poller->answered_at = poller->asked_at;
        poller->arrived_at = clock_now();
        poller->as_of = clock_epoch();
        /* Idle polls need not wake the disk. */
        if (reply->records->len || poller->as_of - journal_get_number(cache->journal, "as_of") > 600)
            journal_set_number(cache->journal, "as_of", poller->as_of);
        tracker_take(cache, reply->records, SOURCE_QUEUE, poller->asked_at);
        if (reply->records->len)
            poller->highest_id = ((Record *)reply->records->pdata[reply->records->len - 1])->id;
        missing_inquire(cache, &poller->inquiry);
        history_after_poll(cache, previous);
        watch_after_poll(cache);
        survey(cache);
    }
    poller_reschedule(cache);
    cache_news(cache);
}

static gint64 interval(Cache *cache)
{
    Poller *poller = cache->poller;
    bool browsing = poller->listed_at && clock_now() - poller->listed_at < browsing_lasts;

    if (poller->wanted && !poller->error)
        return floor_of(cache);
    if (poller->wanted || poller->any_unsettled || watch_is_attended(cache))
        return poller_max_age(cache);
    if (poller->any_live && (browsing || cache->options.hooked))
        return MAX(browsing_interval, poller_max_age(cache));
    return MAX(idle_interval, poller_max_age(cache));
}

static gboolean on_timer(void *data)
{
    Cache *cache = data;
    cache->poller->timer = 0;
    poller_reschedule(cache);
    return G_SOURCE_REMOVE;
}

void poller_reschedule(Cache *cache)
{
    Poller *poller = cache->poller;
    g_clear_handle_id(&poller->timer, g_source_remove);
    if (!poller->started || poller->asking || !cache_is_connected(cache))
        return;

    gint64 now = clock_now(), wait = poller->asked_at ? poller->asked_at + interval(cache) - now : 0;
    if (wait > 0) {
        poller->timer = clock_timer(wait / G_TIME_SPAN_MILLISECOND + 1, on_timer, cache);
        return;
    }
    poller->asking = true;
    poller->wanted = false;
    poller->asked_at = now;
    poller->calls++;
    slurm_queue(cache->link, answered, cache);
}

void poller_hurry(Cache *cache)
{
    if (cache->poller->wanted)
        return;
    cache->poller->wanted = true;
    poller_reschedule(cache);
}

/* Sees to an squeue that begins at `oldest` or later. */
static int await_poll(Cache *cache, gint64 oldest)
{
    Poller *poller = cache->poller;
    LinkState state = link_info(cache->link)->state;

    if (!poller->asking || poller->asked_at < oldest)
        poller_hurry(cache);
    return state == LINK_DOWN || state == LINK_REFUSED || poller->error ? 0 : NOT_YET;
}

int poller_need_job(Cache *cache, Job *job, gint64 since)
{
    JobLedger *ledger = job->ledger;
    gint64 oldest = since - poller_max_age(cache);

    if (job->stage != STAGE_SUBMITTED || job_has_ended(job, NO_TASK))
        return 0;
    if (ledger->seen_at && ledger->seen_at >= oldest)
        return ledger->resolving ? NOT_YET : 0;
    if (ledger->acted_at && ledger->acted_at >= oldest &&
        cache->poller->asked_at + floor_of(cache) - since > own_change_patience &&
        !(cache->poller->asking && cache->poller->asked_at >= ledger->acted_at))
        return 0;
    return await_poll(cache, MAX(oldest, ledger->acted_at));
}

static int need_since(Cache *cache, gint64 oldest, gint64 since)
{
    Poller *poller = cache->poller;
    if (!poller->answered_at || poller->answered_at < oldest)
        return await_poll(cache, oldest);
    if (poller->any_resolving)
        survey(cache);
    return poller->any_resolving || history_is_catching_up(cache) ? NOT_YET : 0;
}

int poller_need_all(Cache *cache, gint64 since)
{
    return need_since(cache, since - poller_max_age(cache), since);
}

int poller_refresh(Cache *cache, gint64 since)
{
    Poller *poller = cache->poller;
    if (poller->answered_at >= since)
        return need_since(cache, since, since);
    await_poll(cache, since);
    bool failed = poller->failed_at >= since && poller->asked_at >= since && !poller->asking;
    LinkState state = link_info(cache->link)->state;
    return failed || state == LINK_DOWN || state == LINK_REFUSED ? -EHOSTUNREACH : NOT_YET;
}

/* Ids start again from the bottom one day, so even a low one has squeue asked. sacct may bring any. */
int poller_need_id(Cache *cache, guint32 id, gint64 since)
{
    int result = poller_need_all(cache, since);
    return id >= cache->poller->highest_id || history_is_catching_up(cache) ? result : 0;
}

int poller_need_newest(Cache *cache, gint64 since)
{
    return floor_of(cache) <= own_change_patience ? need_since(cache, since, since)
                                                  : poller_need_all(cache, since);
}

/* A slow controller's answer is older than `poll` when it arrives, and asking again would not help. */
bool poller_is_fresh(Cache *cache, const Job *job)
{
    Poller *poller = cache->poller;
    gint64 seen_at = job->ledger->seen_at;
    gint64 told_at = seen_at == poller->answered_at ? poller->arrived_at : seen_at;
    return seen_at && clock_now() - told_at <= poller_max_age(cache) + own_change_patience;
}

void poller_note_listing(Cache *cache)
{
    Poller *poller = cache->poller;
    gint64 now = clock_now();
    bool resumed = !poller->listed_at || now - poller->listed_at >= browsing_lasts;

    poller->listed_at = now;
    if (resumed)
        poller_reschedule(cache);
}

void poller_note_live(Cache *cache, Job *job)
{
    Poller *poller = cache->poller;
    if (poller->any_live && (poller->any_unsettled || !job->ledger->shaky))
        return;
    poller->any_live = true;
    poller->any_unsettled |= job->ledger->shaky;
    poller_reschedule(cache);
}

PollerInfo poller_info(Cache *cache)
{
    Poller *poller = cache->poller;
    return (PollerInfo){poller->as_of, poller->error, poller->calls};
}

void poller_link_up(Cache *cache)
{
    text_set(&cache->poller->error, NULL);
    cache->poller->wanted = true;
    poller_reschedule(cache);
}

void poller_start(Cache *cache)
{
    cache->poller->started = true;
    poller_link_up(cache);
}

Poller *poller_new(Cache *cache)
{
    Poller *poller = g_new0(Poller, 1);
    poller->as_of = journal_get_number(cache->journal, "as_of");
    return poller;
}

void poller_free(Poller *poller)
{
    g_clear_handle_id(&poller->timer, g_source_remove);
    g_free(poller->error);
    g_free(poller);
}
