/* A question to sacct takes up to three calls, each for all of its jobs, before the table gets the rows. */
#include "cache/poller/parts.h"

#include "remote/base/work.h"
#include "remote/slurm/slurm.h"

typedef struct {
    Cache *cache;
    gint64 asked_at;
    GPtrArray *records;
    GHashTable *ids; /* those that the call under way is about */
    AccountDone done;
    void *data;
} Query;

static const char assumed_log[] = "Slurm kept neither this job's log path nor its script, so its default log name "
                                  "is assumed";

static void finish(Query *query, int error)
{
    if (error == -EOPNOTSUPP)
        query->cache->no_accounting = true;
    query->done(error, error ? NULL : query->records, query->data);
    g_ptr_array_unref(query->records);
    g_hash_table_unref(query->ids);
    g_free(query);
}

static Job *known_job(Query *query, const Record *row)
{
    Job *job = jobs_by_id(query->cache->jobs, row->id);
    return job && tracker_is_same_job(job, row) ? job : NULL;
}

/* Sets `ids` to those of the rows that are `wanted` and that the table has yet to adopt. */
static GArray *select_ids(Query *query, bool (*wanted)(const Record *row))
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(guint32));
    g_hash_table_remove_all(query->ids);
    for (guint i = 0; i < query->records->len; i++) {
        const Record *row = query->records->pdata[i];
        void *key = GUINT_TO_POINTER(row->id);
        gsize archived = GPOINTER_TO_SIZE(g_hash_table_lookup(query->cache->jobs->archived, key));
        if (wanted(row) && (gsize)row->submitted > archived && !known_job(query, row) &&
            g_hash_table_add(query->ids, key))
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
    tracker_take(query->cache, query->records, SOURCE_ACCOUNT, query->asked_at);
    for (guint i = 0; i < assumed->len; i++) {
        Job *job = known_job(query, assumed->pdata[i]);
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

static bool lacks_log_path(const Record *row)
{
    return row->batch && !row->output && state_is_final(row->state);
}

static void find_log_paths(Query *query)
{
    g_autoptr(GArray) ids = select_ids(query, lacks_log_path);
    if (ids->len)
        slurm_stored_scripts(query->cache->link, ids, got_scripts, query);
    else
        deliver(query, NULL);
}

/* Takes the reply's rows in place of those of `ids`. Returns false if the query is over. */
static bool take_rows(Query *query, const SlurmReply *reply)
{
    if (query->cache->closing || reply->error) {
        finish(query, reply->error ? reply->error : -EHOSTUNREACH);
        return false;
    }
    for (guint left = query->records->len; left > 0; left--)
        if (g_hash_table_contains(query->ids, GUINT_TO_POINTER(((Record *)query->records->pdata[left - 1])->id)))
            g_ptr_array_remove_index_fast(query->records, left - 1);
    while (reply->records->len)
        g_ptr_array_add(query->records, g_ptr_array_steal_index_fast(reply->records, reply->records->len - 1));
    return true;
}

static void got_jobs(const SlurmReply *reply, void *query)
{
    if (take_rows(query, reply))
        find_log_paths(query);
}

static bool has_tasks(const Record *row)
{
    return row->shape != SHAPE_SINGLE;
}

/* A window holds only those tasks of an array that ran in it. */
static void got_window(const SlurmReply *reply, void *data)
{
    Query *query = data;
    if (!take_rows(query, reply))
        return;
    g_autoptr(GArray) ids = select_ids(query, has_tasks);
    if (ids->len)
        slurm_account_ids(query->cache->link, ids, got_jobs, query);
    else
        find_log_paths(query);
}

/* NULL if there is no sacct to ask, and `done` has been told. */
static Query *query_new(Cache *cache, AccountDone done, void *data)
{
    if (cache->no_accounting) {
        done(-EOPNOTSUPP, NULL, data);
        return NULL;
    }
    Query *query = g_new(Query, 1);
    *query = (Query){cache, clock_now(), g_ptr_array_new_with_free_func((GDestroyNotify)record_free),
                     g_hash_table_new(NULL, NULL), done, data};
    return query;
}

void account_ids(Cache *cache, GArray *ids, AccountDone done, void *data)
{
    Query *query = query_new(cache, done, data);
    if (query)
        slurm_account_ids(cache->link, ids, got_jobs, query);
}

void account_window(Cache *cache, gint64 from, gint64 to, AccountDone done, void *data)
{
    Query *query = query_new(cache, done, data);
    if (query)
        slurm_account_window(cache->link, from, to, got_window, query);
}
