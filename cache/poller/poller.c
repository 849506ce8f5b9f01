#include "cache/poller/poller.h"

#include "cache/events.h"
#include "cache/poller/catch_up.h"
#include "cache/poller/marks_watch.h"
#include "cache/poller/missing.h"
#include "cache/poller/slots.h"
#include "cache/poller/tracker.h"
#include "cache/poller/tracking.h"

static const gint64 browsing_interval = 15 * G_TIME_SPAN_SECOND, idle_interval = G_TIME_SPAN_MINUTE;
static const gint64 browsing_lasts = G_TIME_SPAN_HOUR;
/* How long a reader waits for Slurm's word on a change of its own, which already shows. */
static const gint64 own_change_patience = 2 * G_TIME_SPAN_SECOND;
/*
 * An squeue that takes longer than this is slow. Its answer then serves from its arrival and for at least as
 * long as it took, and the controller gets as long a rest.
 */
static const gint64 slow_above = 2 * G_TIME_SPAN_SECOND;

/*
 * Slurm's rate limit allows a user 30 calls and 2 more each second by default, and an squeue makes 3. So
 * after this many at `poll_floor`, they come at twice that distance.
 */
enum {
    BURST = 8
};

typedef struct Poller {
    Question squeue;
    gint64 asked_awake_at; /* its `asked_at` on clock_awake() */
    gint64 answered_at;    /* when the last squeue began that answered */
    gint64 fresh_from;     /* the same, or for a slow one when its answer came */
    gint64 as_of;          /* when its answer came, in seconds since 1970 */
    gint64 took;           /* how long that squeue took */
    gint64 rests_until;    /* after a slow squeue, answered or not */
    gint64 paid_at;        /* when the squeues so far will have been spread out to the sustained rate */
    gint64 listed_at;      /* when a directory was last listed */
    char *error;           /* while squeue fails */
    bool started, wanted;
    int waiters; /* for news of any job */
    /* Whether any job is so. They are set as jobs change, and cleared only by review_jobs(). */
    bool any_live, any_settling, any_deciding;
    guint64 calls;
    guint32 highest_id; /* in the last answer that had any */
} Poller;

static gint64 floor_of(Cache *cache)
{
    return cache->options.poll_floor_ms * G_TIME_SPAN_MILLISECOND;
}

static bool is_slow(Cache *cache)
{
    return cache->poller->took > slow_above;
}

static gint64 lifetime(Cache *cache)
{
    return MAX(cache_max_age(cache), is_slow(cache) ? cache->poller->took : 0);
}

/* When the next squeue may begin, if it is wanted `interval` after the last. */
static gint64 next_poll_at(Cache *cache, gint64 interval)
{
    const Poller *poller = cache->poller;
    gint64 allowed_at = MAX(poller->rests_until, poller->paid_at - floor_of(cache) * 2 * BURST);
    return poller->squeue.asked_at ? MAX(poller->squeue.asked_at + interval, allowed_at) : 0;
}

void poller_notice(Cache *cache, Job *job)
{
    Poller *poller = cache->poller;
    if (!job->record || !job_is_live(job))
        return;
    poller->any_live = true;
    poller->any_settling |= tracking_is_settling(job);
    poller->any_deciding |= tracking_is_deciding(job);
}

static void review_jobs(Cache *cache)
{
    GPtrArray *known = jobs_known(cache->jobs);
    cache->poller->any_live = cache->poller->any_settling = cache->poller->any_deciding = false;
    for (guint i = 0; i < known->len; i++)
        poller_notice(cache, known->pdata[i]);
}

static void retire_expired(Cache *cache)
{
    GPtrArray *listed = jobs_listed(cache->jobs);
    for (guint i = 0; i < listed->len; i++)
        if (tracker_has_expired(cache, listed->pdata[i]))
            jobs_move(cache->jobs, listed->pdata[i], PLACE_HISTORY, NULL);
}

static void answered(const SlurmReply *reply, void *data)
{
    Cache *cache = data;
    Poller *poller = cache->poller;
    question_answer(&poller->squeue, reply->error);
    if (cache->closing)
        return;

    /* If the laptop slept meanwhile, the answer is taken to be from before that. */
    gint64 took = clock_awake() - poller->asked_awake_at, arrived_at = poller->squeue.asked_at + took;
    poller->rests_until = took > slow_above ? arrived_at + took : 0;
    if (reply->error) {
        if (!poller->error && cache_is_connected(cache))
            events_add(cache, NULL, NULL, "squeue failed, so states may be old: %s", reply->message);
        text_set(&poller->error, reply->message);
    } else {
        if (poller->error)
            events_add(cache, NULL, NULL, "squeue answers again");
        text_set(&poller->error, NULL);
        gint64 previous = poller->as_of;
        poller->answered_at = poller->squeue.asked_at;
        poller->took = took;
        poller->fresh_from = is_slow(cache) ? arrived_at : poller->answered_at;
        poller->as_of = clock_epoch() - (clock_now() - arrived_at) / G_TIME_SPAN_SECOND;
        /* Idle polls need not wake the disk. */
        if (reply->records->len || poller->as_of - journal_get_number(cache->journal, "as_of") > 600)
            journal_set_number(cache->journal, "as_of", poller->as_of);
        tracker_take(cache, reply->records, SOURCE_SQUEUE, poller->squeue.asked_at);
        if (reply->records->len)
            poller->highest_id = ((Record *)reply->records->pdata[reply->records->len - 1])->id;
        missing_inquire(cache);
        retire_expired(cache);
        catch_up_after_poll(cache, previous);
        poller->wanted |= marks_watch_after_poll(cache);
        review_jobs(cache);
    }
    cache_news(cache);
}

static void queue_read(const SlurmReply *reply, void *cache)
{
    slots_translate(cache, reply, answered, cache);
}

static gint64 interval(Cache *cache)
{
    Poller *poller = cache->poller;
    bool browsing = poller->listed_at && clock_now() - poller->listed_at < browsing_lasts;

    if (poller->wanted && !poller->error)
        return floor_of(cache);
    if (poller->wanted || poller->any_settling || poller->waiters || marks_watch_has_live_waiter(cache))
        return cache_max_age(cache);
    if (poller->any_live && (browsing || cache->options.hooked))
        return MAX(browsing_interval, cache_max_age(cache));
    return MAX(idle_interval, cache_max_age(cache));
}

static void poll_if_due(Cache *cache)
{
    Poller *poller = cache->poller;
    if (!poller->started || poller->squeue.running || !cache_is_connected(cache) ||
        !cache_has_reached(cache, next_poll_at(cache, interval(cache))))
        return;
    question_ask(&poller->squeue);
    poller->wanted = false;
    poller->calls++;
    poller->asked_awake_at = clock_awake();
    poller->paid_at = MAX(poller->paid_at, clock_now()) + 2 * floor_of(cache);
    slurm_queue(cache->link, queue_read, cache);
}

void poller_pump(Cache *cache)
{
    cache->poller->wanted |= marks_watch_pump(cache);
    poll_if_due(cache);
}

void poller_hurry(Cache *cache)
{
    cache->poller->wanted = true;
    poll_if_due(cache);
}

static bool is_offline(Cache *cache)
{
    LinkState state = link_info(cache->link)->state;
    return state == LINK_DOWN || state == LINK_REFUSED;
}

/* Sees to an squeue that is running, and began at `oldest` or later. */
static int await_poll(Cache *cache, gint64 oldest)
{
    const Question *squeue = &cache->poller->squeue;
    if (!squeue->running || squeue->asked_at < oldest)
        poller_hurry(cache);
    return is_offline(cache) || cache->poller->error ? 0 : NOT_YET;
}

/* When the job's state was last told, or 0 if that no longer holds. */
static gint64 told_at(Cache *cache, const Job *job)
{
    gint64 seen_at = tracking_facts(job)->seen_at;
    return seen_at && seen_at == cache->poller->answered_at ? cache->poller->fresh_from : seen_at;
}

/* Whether `poll_floor` keeps an squeue that begins at `oldest` or later further off than a reader should
 * wait. */
static bool floor_forbids(Cache *cache, gint64 oldest, gint64 since)
{
    const Question *squeue = &cache->poller->squeue;
    return !(squeue->running && squeue->asked_at >= oldest) &&
           squeue->asked_at + floor_of(cache) - since > own_change_patience;
}

int poller_need_job(Cache *cache, Job *job, gint64 since)
{
    if (job->kept_runs->len && job_is_live(job))
        return poller_need_all(cache, since);
    if (!job->record || job_has_ended(job, NO_TASK))
        return 0;
    gint64 oldest = since - lifetime(cache), acted_at = tracking_facts(job)->acted_at;

    if (told_at(cache, job) && told_at(cache, job) >= oldest)
        return tracking_is_deciding(job) ? NOT_YET : 0;
    /* A cancel or a requeue shows already, which makes the job provisional. */
    if (acted_at && acted_at >= oldest &&
        ((is_slow(cache) && job->provisional) || floor_forbids(cache, acted_at, since)))
        return 0;
    return await_poll(cache, acted_at);
}

/* For the whole table, once squeue has answered. */
static int await_sacct(Cache *cache)
{
    Poller *poller = cache->poller;
    if (poller->any_deciding)
        review_jobs(cache);
    return poller->any_deciding || (!is_slow(cache) && catch_up_is_running(cache)) ? NOT_YET : 0;
}

int poller_need_all(Cache *cache, gint64 since)
{
    gint64 fresh_from = cache->poller->fresh_from;
    return fresh_from && fresh_from >= since - lifetime(cache) ? await_sacct(cache) : await_poll(cache, 0);
}

int poller_refresh(Cache *cache, gint64 since)
{
    Poller *poller = cache->poller;
    if (poller->answered_at >= since)
        return await_sacct(cache);
    await_poll(cache, since);
    bool failed = poller->squeue.began_at >= since && !poller->squeue.running;
    return failed || is_offline(cache) ? -EHOSTUNREACH : NOT_YET;
}

/* Ids start again from the bottom one day, so even a low one has squeue asked. sacct may bring any. */
int poller_need_id(Cache *cache, guint32 id, gint64 since)
{
    int result = poller_need_all(cache, since);
    return id >= cache->poller->highest_id || catch_up_is_running(cache) ? result : 0;
}

int poller_need_newest(Cache *cache, gint64 since)
{
    if (cache->poller->answered_at >= since)
        return await_sacct(cache);
    return is_slow(cache) || floor_forbids(cache, since, since) ? poller_need_all(cache, since)
                                                                : await_poll(cache, since);
}

bool poller_is_fresh(Cache *cache, const Job *job)
{
    return told_at(cache, job) && clock_now() - told_at(cache, job) <= lifetime(cache) + own_change_patience;
}

void poller_note_listing(Cache *cache)
{
    cache->poller->listed_at = clock_now();
    poll_if_due(cache);
}

static void count_waiter(Cache *cache, Job *job, int change)
{
    if (job)
        marks_watch_count_waiter(cache, job, change);
    else
        cache->poller->waiters += change;
    poll_if_due(cache);
}

void poller_add_waiter(Cache *cache, Job *job)
{
    count_waiter(cache, job, 1);
}

void poller_remove_waiter(Cache *cache, Job *job)
{
    count_waiter(cache, job, -1);
}

PollerInfo poller_info(Cache *cache)
{
    Poller *poller = cache->poller;
    bool overdue = poller->squeue.running && clock_now() - poller->squeue.asked_at > slow_above &&
                   clock_now() - poller->fresh_from > lifetime(cache);
    return (PollerInfo){poller->as_of, poller->error, poller->calls, poller->took, overdue};
}

void poller_link_up(Cache *cache)
{
    text_set(&cache->poller->error, NULL);
    cache->poller->rests_until = 0;
    poller_hurry(cache);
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
    g_free(poller->error);
    g_free(poller);
}
