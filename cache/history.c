#include "cache/history.h"

#include "cache/poller/parts.h"
#include "remote/base/work.h"

#include <string.h>

enum {
    DAY_SECONDS = 24 * 60 * 60,
    /* squeue forgets an ended job after minutes, at some sites after seconds. */
    GAP_SECONDS = 120,
    RECHECK_SECONDS = 15 * 60,
    OVERLAP_SECONDS = 10 * 60,
    /* A window leaves out its last second, and the cluster's clock may be ahead of this one. */
    AHEAD_SECONDS = 10 * 60,
};

static const gint64 catch_up_patience = 3 * G_TIME_SPAN_SECOND;

/* One look-up in the journal or in sacct. */
typedef struct {
    Cache *cache;
    bool running;
    int error;
    gint64 began_at, ended_at;
} Lookup;

typedef struct History {
    GHashTable *lookups; /* by what they are for */
    bool catching_up, caught_up;
    gint64 catch_up_began, window_end, expired_at;
} History;

/*
 * What an earlier look-up of this name found, if it holds: an answer for `lifetime`, a failure only for those
 * who were waiting for it. Else it sets `start`, for the caller to begin a new one.
 */
static int lookup_state(Cache *cache, char *name, gint64 lifetime, gint64 since, Lookup **start)
{
    Lookup *lookup = g_hash_table_lookup(cache->history->lookups, name);
    if (lookup) {
        g_free(name);
    } else {
        lookup = g_new0(Lookup, 1);
        lookup->cache = cache;
        g_hash_table_insert(cache->history->lookups, name, lookup);
    }
    if (lookup->running)
        return NOT_YET;
    if (lookup->began_at > cache->history->expired_at &&
        lookup->ended_at >= since - (lookup->error ? 0 : lifetime))
        return lookup->error;
    lookup->running = true;
    lookup->began_at = clock_now();
    *start = lookup;
    return NOT_YET;
}

static void lookup_answered(int error, GPtrArray *records, void *data)
{
    Lookup *lookup = data;
    lookup->running = false;
    lookup->error = !error || error == -EOPNOTSUPP ? 0 : -EHOSTUNREACH;
    lookup->ended_at = clock_now();
    cache_news(lookup->cache);
}

static void lookup_recalled(void *lookup)
{
    lookup_answered(0, NULL, lookup);
}

static GDateTime *day_start(const char *name)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    g_autofree char *text = g_strconcat(name, "T00:00:00", NULL);
    bool shaped = g_pattern_match_simple("2??"
                                         "?-?"
                                         "?-??",
                                         name) &&
                  name[5] != 'W';
    return shaped ? g_date_time_new_from_iso8601(text, zone) : NULL;
}

bool history_is_day(const char *name)
{
    g_autoptr(GDateTime) start = day_start(name);
    return start && g_date_time_to_unix(start) <= clock_epoch();
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *history_days(Cache *cache)
{
    GPtrArray *names = g_ptr_array_new();
    GHashTableIter iter;
    void *name;

    for (g_hash_table_iter_init(&iter, cache->jobs->days); g_hash_table_iter_next(&iter, &name, NULL);)
        g_ptr_array_add(names, name);
    g_ptr_array_sort(names, compare_names);
    return names;
}

GHashTable *history_of_day(Cache *cache, const char *name)
{
    Day *day = g_hash_table_lookup(cache->jobs->days, name);
    return day ? day->by_name : NULL;
}

int history_need_day(Cache *cache, const char *day, gint64 since)
{
    g_autoptr(GDateTime) start = day_start(day);
    int error = start ? jobs_recall_day(cache->jobs, day) : -ENOENT;
    if (error)
        return error;

    g_autoptr(GDateTime) end = g_date_time_add_days(start, 1);
    gint64 now = clock_epoch(), until = MIN(g_date_time_to_unix(end), now + AHEAD_SECONDS);
    gint64 lifetime = until >= now ? MAX(G_TIME_SPAN_MINUTE, poller_max_age(cache)) : G_TIME_SPAN_HOUR;
    Lookup *lookup = NULL;

    error = lookup_state(cache, g_strconcat("day ", day, NULL), lifetime, since, &lookup);
    if (lookup)
        account_window(cache, g_date_time_to_unix(start), until, lookup_answered, lookup);
    return error != NOT_YET && history_of_day(cache, day) ? 0 : error;
}

static Job *find_raw_id(Cache *cache, guint32 id, int *task)
{
    GPtrArray *known = jobs_known(cache->jobs);
    GHashTableIter iter;
    Record *row;

    for (guint left = known->len; left > 0; left--) {
        Job *job = known->pdata[left - 1];
        if (!job->tasks)
            continue;
        for (g_hash_table_iter_init(&iter, job->tasks); g_hash_table_iter_next(&iter, NULL, (void **)&row);) {
            if (row->raw_id == id) {
                *task = row->task;
                return job;
            }
        }
    }
    return NULL;
}

Job *history_peek_id(Cache *cache, const char *text, int *task)
{
    guint32 id = 0;
    if (!job_id_parse(text, &id, task))
        return NULL;
    Job *job = jobs_by_id(cache->jobs, id);
    if (!job)
        return *task == NO_TASK ? find_raw_id(cache, id, task) : NULL;
    g_autofree char *spelled = job_id(job, *task);
    return job_record(job, *task) && g_str_equal(spelled, text) ? job : NULL;
}

int history_find_id(Cache *cache, const char *text, gint64 since, Job **job, int *task)
{
    Lookup *lookup = NULL;
    guint32 id = 0;
    int error = 0;

    if ((*job = history_peek_id(cache, text, task)))
        return 0;
    if (!job_id_parse(text, &id, task))
        return -ENOENT;
    /* Only squeue tells that a script is an array. */
    Job *whole = jobs_by_id(cache->jobs, id);
    if (whole)
        return poller_need_job(cache, whole, since) == NOT_YET ? NOT_YET : -ENOENT;
    if (g_hash_table_contains(cache->jobs->archived, GUINT_TO_POINTER(id))) {
        error = lookup_state(cache, g_strdup_printf("journal %u", id), 0, since, &lookup);
        if (lookup)
            jobs_recall_id(cache->jobs, id, lookup_recalled, lookup);
    } else if (!(error = poller_need_newest(cache, since))) {
        error = lookup_state(cache, g_strdup_printf("id %u", id), poller_max_age(cache), since, &lookup);
        g_autoptr(GArray) ids = g_array_append_val(g_array_new(FALSE, FALSE, sizeof id), id);
        if (lookup)
            account_ids(cache, ids, lookup_answered, lookup);
    }
    return error ? error : -ENOENT;
}

int history_find_key(Cache *cache, gint64 key, gint64 since, Job **job)
{
    Lookup *lookup = NULL;
    if ((*job = jobs_by_key(cache->jobs, key)))
        return 0;
    int error = lookup_state(cache, g_strdup_printf("key %" G_GINT64_FORMAT, key), 0, since, &lookup);
    if (lookup)
        jobs_recall_key(cache->jobs, key, lookup_recalled, lookup);
    return error ? error : -ENOENT;
}

static Job *named(Cache *cache, const char *day, const char *name)
{
    GHashTable *jobs = history_of_day(cache, day);
    return jobs ? g_hash_table_lookup(jobs, name) : NULL;
}

int history_find_name(Cache *cache, const char *day, const char *name, gint64 since, Job **job)
{
    const char *dash = strrchr(name, '-');
    int task = NO_TASK;

    int error = named(cache, day, name) ? 0 : jobs_recall_day(cache->jobs, day);
    if (!error && !named(cache, day, name) && dash)
        error = history_find_id(cache, dash + 1, since, job, &task);
    *job = named(cache, day, name);
    return *job ? 0 : error ? error : -ENOENT;
}

bool history_is_due(Cache *cache, const Job *job)
{
    gint64 ended = job->record && job->record->ended ? job->record->ended : job->changed;
    return job->foreign && !job->protected && job_has_ended(job, NO_TASK) &&
           ended + cache->options.keep_seconds <= clock_epoch();
}

static void catch_up(Cache *cache);

static void window_answered(int error, GPtrArray *records, void *data)
{
    Cache *cache = data;
    History *history = cache->history;

    history->catching_up = false;
    if (error == -EOPNOTSUPP)
        history->window_end = clock_epoch();
    if (!error || error == -EOPNOTSUPP) {
        journal_set_number(cache->journal, "accounted_until", history->window_end);
        history->caught_up = clock_epoch() - history->window_end < GAP_SECONDS;
        if (!history->caught_up && !cache->closing)
            catch_up(cache);
    }
    cache_news(cache);
}

/* Finds the jobs that came and went between two polls, a day at a time. */
static void catch_up(Cache *cache)
{
    History *history = cache->history;
    gint64 now = clock_epoch(), until = MIN(journal_get_number(cache->journal, "accounted_until"), now);
    gint64 from = MAX(until - OVERLAP_SECONDS, now - cache->options.keep_seconds);

    history->catching_up = true;
    history->window_end = MIN(from + DAY_SECONDS, now);
    account_window(cache, from, history->window_end + (history->window_end == now ? AHEAD_SECONDS : 0),
                   window_answered, cache);
}

void history_after_poll(Cache *cache, gint64 previous)
{
    History *history = cache->history;
    GPtrArray *listed = jobs_listed(cache->jobs);
    gint64 now = clock_epoch();

    for (guint i = 0; i < listed->len; i++)
        if (history_is_due(cache, listed->pdata[i]))
            jobs_move(cache->jobs, listed->pdata[i], PLACE_HISTORY, NULL);

    if (now - previous > MAX(GAP_SECONDS, 2 * poller_max_age(cache) / G_TIME_SPAN_SECOND) ||
        now - history->window_end > RECHECK_SECONDS)
        history->caught_up = false;
    bool rested = !history->catch_up_began || clock_now() - history->catch_up_began > G_TIME_SPAN_MINUTE;
    if (!history->caught_up && !history->catching_up && rested && cache->options.keep_seconds > 0) {
        history->catch_up_began = clock_now();
        /* A site may lift its refusal. */
        text_set(&cache->no_accounting, NULL);
        catch_up(cache);
    }
}

bool history_is_catching_up(Cache *cache)
{
    return cache->history->catching_up && clock_now() - cache->history->catch_up_began < catch_up_patience;
}

static gboolean is_spent(void *name, void *data, void *now)
{
    Lookup *lookup = data;
    return !lookup->running && *(gint64 *)now - lookup->ended_at > G_TIME_SPAN_HOUR;
}

void history_expire(Cache *cache)
{
    History *history = cache->history;
    history->expired_at = clock_now();
    history->caught_up = false;
    history->catch_up_began = 0;
}

void history_sweep(Cache *cache)
{
    gint64 now = clock_now();
    g_hash_table_foreach_remove(cache->history->lookups, is_spent, &now);
}

History *history_new(void)
{
    History *history = g_new0(History, 1);
    history->lookups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return history;
}

void history_free(History *history)
{
    g_hash_table_unref(history->lookups);
    g_free(history);
}
