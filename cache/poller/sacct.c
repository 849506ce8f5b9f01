/* Where sacct has no log paths, a second call brings the scripts, from which they are worked out. */
#include "cache/poller/sacct.h"

#include "cache/poller/slots.h"
#include "cache/poller/tracker.h"
#include "remote/slurm/slurm.h"

typedef struct {
    Cache *cache;
    gint64 asked_at;
    GPtrArray *records;
    GHashTable *ids; /* those whose log paths must be worked out */
    GArray *asked;   /* the ids that it is about, until its rows are known to be whole; else NULL */
    SacctDone done;
    void *data;
} Query;

enum {
    NARROWEST_WINDOW = 30 * 60,
    AHEAD_SECONDS = 10 * 60,
};

static const gint64 refusal_after = 2 * G_TIME_SPAN_MINUTE;

static const char assumed_log[] =
    "Slurm kept neither this job's log path nor its script, so its default log name "
    "is assumed";

static void finish(Query *query, int error)
{
    query->done(query->cache, error, error ? NULL : query->records, query->data);
    g_ptr_array_unref(query->records);
    g_hash_table_unref(query->ids);
    g_clear_pointer(&query->asked, g_array_unref);
    g_free(query);
}

/* Sets `ids` to the ended jobs without a log path that the table has yet to adopt. */
static GArray *select_pathless(Query *query)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(guint32));
    for (guint i = 0; i < query->records->len; i++) {
        const Record *row = query->records->pdata[i];
        void *key = GUINT_TO_POINTER(row->id);
        if (row->batch && !row->output && state_is_final(row->state) &&
            row->submitted > jobs_archived_at(query->cache->jobs, row->id) &&
            !tracker_job_of(query->cache, row) && g_hash_table_add(query->ids, key))
            g_array_append_val(ids, row->id);
    }
    return ids;
}

static void deliver(Query *query, GHashTable *scripts)
{
    g_autoptr(GPtrArray) assumed = g_ptr_array_new();

    for (guint i = 0; i < query->records->len; i++) {
        Record *row = query->records->pdata[i];
        void *key = GUINT_TO_POINTER(row->id);
        if (!row->output && g_hash_table_contains(query->ids, key) &&
            !log_path_infer(row, scripts ? g_hash_table_lookup(scripts, key) : NULL))
            g_ptr_array_add(assumed, row);
    }
    tracker_take(query->cache, query->records, SOURCE_SACCT, query->asked_at);
    for (guint i = 0; i < assumed->len; i++) {
        Job *job = tracker_job_of(query->cache, assumed->pdata[i]);
        if (job && job->foreign && !job->warnings->len)
            g_ptr_array_add(job->warnings, g_strdup(assumed_log));
    }
    finish(query, 0);
}

static void got_scripts(const SlurmReply *reply, GHashTable *scripts, void *data)
{
    Query *query = data;
    /* A path that is assumed is kept for good, so a lost link must not pass for a missing script. */
    if (query->cache->closing || reply->error == -EHOSTUNREACH || reply->error == -ETIMEDOUT)
        finish(query, -EHOSTUNREACH);
    else
        deliver(query, reply->error ? NULL : scripts);
}

/* A task's own id finds that task alone. Returns whether `ids` gained the id of its array. */
static bool add_whole_jobs(GArray *ids, const GPtrArray *records)
{
    g_autoptr(GHashTable) asked = g_hash_table_new(NULL, NULL);
    guint count = ids->len;

    for (guint i = 0; i < count; i++)
        g_hash_table_add(asked, GUINT_TO_POINTER(g_array_index(ids, guint32, i)));
    for (guint i = 0; i < records->len; i++) {
        const Record *row = records->pdata[i];
        if (g_hash_table_add(asked, GUINT_TO_POINTER(row->id)))
            g_array_append_val(ids, row->id);
    }
    return ids->len > count;
}

/* The reply's error. A failure that lasts, though no daemon is said to be down, counts as a refusal. */
static int note_refusal(Cache *cache, const SlurmReply *reply)
{
    bool unexplained = reply->error == -EIO && !reply->outage;
    if (!unexplained)
        cache->sacct.failing_since = 0;
    else if (!cache->sacct.failing_since)
        cache->sacct.failing_since = clock_now();
    if (reply->error != -EOPNOTSUPP &&
        !(unexplained && clock_now() - cache->sacct.failing_since > refusal_after))
        return reply->error;
    text_set(&cache->no_accounting, reply->message);
    return -EOPNOTSUPP;
}

static void translated(const SlurmReply *reply, void *data)
{
    Query *query = data;
    if (reply->error) {
        finish(query, reply->error);
        return;
    }
    while (reply->records->len)
        g_ptr_array_add(query->records,
                        g_ptr_array_steal_index_fast(reply->records, reply->records->len - 1));
    g_autoptr(GArray) ids = select_pathless(query);
    if (ids->len)
        slurm_stored_scripts(query->cache->link, ids, got_scripts, query);
    else
        deliver(query, NULL);
}

static void got_jobs(const SlurmReply *reply, void *data)
{
    Query *query = data;
    if (query->cache->closing) {
        finish(query, -EHOSTUNREACH);
        return;
    }
    int error = note_refusal(query->cache, reply);
    if (error) {
        finish(query, error);
        return;
    }
    g_autoptr(GArray) asked = g_steal_pointer(&query->asked);
    if (asked && add_whole_jobs(asked, reply->records))
        slurm_account_ids(query->cache->link, asked, got_jobs, query);
    else
        slots_translate(query->cache, reply, translated, query);
}

/* NULL if there is no sacct to ask, and `done` has been told. */
static Query *query_new(Cache *cache, SacctDone done, void *data)
{
    if (cache->no_accounting) {
        done(cache, -EOPNOTSUPP, NULL, data);
        return NULL;
    }
    Query *query = g_new(Query, 1);
    *query = (Query){cache,
                     clock_now(),
                     g_ptr_array_new_with_free_func((GDestroyNotify)record_free),
                     g_hash_table_new(NULL, NULL),
                     NULL,
                     done,
                     data};
    return query;
}

void sacct_ids(Cache *cache, GArray *ids, SacctDone done, void *data)
{
    Query *query = query_new(cache, done, data);
    if (!query)
        return;
    query->asked = g_array_copy(ids);
    slurm_account_ids(cache->link, ids, got_jobs, query);
}

typedef struct {
    gint64 from, until, to; /* the part that is being asked for ends at `until` */
    SacctDone done;
    void *data;
} Span;

static void ask_part(Cache *cache, Span *span);

static void part_answered(Cache *cache, int error, GPtrArray *records, void *data)
{
    Span *span = data;
    gint64 width = span->until - span->from;

    if (error == -ERANGE && width > NARROWEST_WINDOW) {
        cache->sacct.widest_window = (width + 1) / 2;
        ask_part(cache, span);
    } else if (!error && span->until < span->to) {
        span->from = span->until;
        ask_part(cache, span);
    } else {
        span->done(cache, error, records, span->data);
        g_free(span);
    }
}

static void ask_part(Cache *cache, Span *span)
{
    gint64 widest = cache->sacct.widest_window;
    span->until = widest ? MIN(span->from + widest, span->to) : span->to;
    Query *query = query_new(cache, part_answered, span);
    if (query)
        slurm_account_window(cache->link, span->from, span->until, got_jobs, query);
}

void sacct_window(Cache *cache, gint64 from, gint64 to, SacctDone done, void *data)
{
    Span *span = g_new(Span, 1);
    *span = (Span){from, 0, to >= clock_epoch() - 1 ? clock_epoch() + AHEAD_SECONDS : to, done, data};
    ask_part(cache, span);
}
