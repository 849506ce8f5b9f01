#include "cache/history.h"

#include "cache/details/periods.h"
#include "cache/jobs/persist.h"
#include "cache/poller/poller.h"
#include "cache/poller/sacct.h"

#include <string.h>

/*
 * The result of the look-up of this name (which it takes) in the journal or in sacct, if one serves. Else it
 * sets `start`, for the caller to begin a new one.
 */
static int lookup_state(Cache *cache, char *name, gint64 lifetime, gint64 since, Question **start)
{
    Question *lookup = g_hash_table_lookup(cache->lookups, name);
    if (lookup)
        g_free(name);
    else
        g_hash_table_insert(cache->lookups, name, lookup = g_new0(Question, 1));
    if (lookup->running)
        return NOT_YET;
    if (question_serves(lookup, since, lifetime, cache->expired_at))
        return lookup->error;
    question_ask(*start = lookup);
    return NOT_YET;
}

static void lookup_answered(Cache *cache, int error, GPtrArray *records, void *lookup)
{
    question_answer(lookup, !error || error == -EOPNOTSUPP ? 0 : -EHOSTUNREACH);
    cache_news(cache);
}

bool history_is_day(const char *name)
{
    gint64 from = 0, to = 0;
    return strlen(name) == strlen("2026-11-30") && period_parse(name, &from, &to);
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
    gint64 from = 0, until = 0;
    period_parse(day, &from, &until);
    int error = from ? jobs_recall_day(cache->jobs, day, since) : -ENOENT;
    if (error)
        return error;

    gint64 lifetime =
        until >= clock_epoch() ? MAX(G_TIME_SPAN_MINUTE, cache_max_age(cache)) : G_TIME_SPAN_HOUR;
    Question *lookup = NULL;

    error = lookup_state(cache, g_strconcat("day ", day, NULL), lifetime, since, &lookup);
    if (lookup)
        sacct_window(cache, from, until, lookup_answered, lookup);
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
            if (row->raw_id == id && !row->out) {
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
    const Piece *piece = job_piece(job, id);
    if (piece && *task != NO_TASK) {
        g_autoptr(Ranges) tasks = piece_tasks_in(piece, job->plan->pack, *task);
        if ((*task = ranges_next(tasks, -1)) < 0)
            return NULL;
    }
    g_autofree char *spelled = *task == NO_TASK ? g_strdup_printf("%u", id) : job_id(job, *task);
    return job_record(job, *task) && g_strcmp0(spelled, text) == 0 ? job : NULL;
}

int history_find_id(Cache *cache, const char *text, gint64 since, Job **job, int *task)
{
    Question *lookup = NULL;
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
    if (g_hash_table_contains(cache->jobs->archived, GUINT_TO_POINTER(jobs_first_id(cache->jobs, id)))) {
        error = lookup_state(cache, g_strdup_printf("journal %u", id), 0, since, &lookup);
        if (lookup)
            jobs_recall_id(cache->jobs, id, lookup);
    } else if (!(error = poller_need_newest(cache, since))) {
        error = lookup_state(cache, g_strdup_printf("id %u", id), cache_max_age(cache), since, &lookup);
        g_autoptr(GArray) ids = g_array_append_val(g_array_new(FALSE, FALSE, sizeof id), id);
        if (lookup)
            sacct_ids(cache, ids, lookup_answered, lookup);
    }
    return error ? error : -ENOENT;
}

int history_find_key(Cache *cache, gint64 key, gint64 since, Job **job)
{
    Question *lookup = NULL;
    if ((*job = jobs_by_key(cache->jobs, key)))
        return 0;
    int error = lookup_state(cache, g_strdup_printf("key %" G_GINT64_FORMAT, key), 0, since, &lookup);
    if (lookup)
        jobs_recall_key(cache->jobs, key, lookup);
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

    int error = named(cache, day, name) ? 0 : jobs_recall_day(cache->jobs, day, since);
    if (!error && !named(cache, day, name) && dash)
        error = history_find_id(cache, dash + 1, since, job, &task);
    *job = named(cache, day, name);
    return *job ? 0 : error ? error : -ENOENT;
}

static gboolean is_spent(void *name, void *data, void *now)
{
    Question *lookup = data;
    return !lookup->running && *(gint64 *)now - lookup->ended_at > G_TIME_SPAN_HOUR;
}

void history_sweep(Cache *cache)
{
    gint64 now = clock_now();
    g_hash_table_foreach_remove(cache->lookups, is_spent, &now);
}
