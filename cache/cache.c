#include "cache/cache.h"

#include "cache/details/periods.h"
#include "cache/details/storage.h"
#include "cache/events.h"
#include "cache/history.h"
#include "cache/jobs/persist.h"
#include "cache/outbox/outbox.h"
#include "cache/outbox/send.h"
#include "cache/poller/catch_up.h"
#include "cache/poller/marks_watch.h"
#include "cache/poller/poller.h"
#include "cache/poller/tracking.h"

#include <malloc.h>

enum {
    SWEEP_SECONDS = 15,
    LAST_TURNS = 100,
};

static void pump(Cache *cache)
{
    poller_pump(cache);
    outbox_pump(cache);
}

static void store_machines(const Job *job, json_t *document)
{
    submission_store(job, document);
    tracking_store(job, document);
}

static void load_machines(Job *job, const json_t *document)
{
    submission_load(job, document);
    tracking_load(job, document);
}

static void on_news(void *cache)
{
    cache_news(cache);
}

static void on_changed(Job *job, void *data)
{
    Cache *cache = data;
    if (cache->closing)
        return;
    outbox_notice(cache, job);
    poller_notice(cache, job);
    details_notice(cache->details, job);
    cache->hooks.changed(job, cache->hooks.data);
    cache_news(cache);
}

static void on_status(Job *job, const char *previous, void *data)
{
    Cache *cache = data;
    events_add_status(cache, job);
    if (!cache->closing)
        cache->hooks.status(job, previous, cache->hooks.data);
}

static void on_moved(Job *job, JobPlace from, void *data)
{
    Cache *cache = data;
    if (!cache->closing)
        cache->hooks.moved(job, from, cache->hooks.data);
    cache_news(cache);
}

static void on_log(Log *log, bool rewritten, void *data)
{
    Cache *cache = data;
    if (!cache->closing)
        marks_watch_log_changed(cache, log, rewritten);
}

static void on_link(void *data)
{
    Cache *cache = data;
    if (cache->closing)
        return;
    const LinkInfo *link = link_info(cache->link);
    bool was_up = cache->link_state == LINK_UP;

    if (link->state == LINK_UP) {
        if (link->slurm_version) {
            journal_set(cache->journal, "home", link->home);
            journal_set(cache->journal, "user", link->user);
            journal_set(cache->journal, "cluster", link->cluster);
            journal_set(cache->journal, "slurm_version", link->slurm_version);
        }
        text_set(&cache->no_accounting, NULL);
        if (!was_up)
            events_add(cache, NULL, NULL, "connected to %s", link->host ? link->host : "this computer");
        poller_link_up(cache);
        outbox_link_up(cache);
    } else if (link->state != LINK_CONNECTING && link->state != cache->link_state && cache_home(cache)) {
        events_add(cache, NULL, NULL, "offline: %s", link->error ? link->error : "the link is down");
    }
    cache->link_state = link->state;
    cache_news(cache);
}

static void on_evicted(Job *job, void *data)
{
    Cache *cache = data;
    /* Any other working directory may be shared with jobs that stay. */
    if (job->plan && job->plan->staging_dir && job_workdir(job) &&
        g_str_has_prefix(job_workdir(job), job->plan->staging_dir))
        browser_forget(cache->browser, job_workdir(job));
}

static gboolean sweep(void *data)
{
    Cache *cache = data;
    history_sweep(cache);
    jobs_evict(cache->jobs, on_evicted, cache);
    details_sweep(cache->details);
    logs_sweep(cache->logs);
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    return G_SOURCE_CONTINUE;
}

Cache *cache_new(const CacheOptions *options, CacheHooks hooks, char **warning, char **error)
{
    Database *database = database_open(options->state_dir, warning, error);
    if (!database)
        return NULL;

    Cache *cache = g_new0(Cache, 1);
    cache->options = *options;
    cache->hooks = hooks;
    cache->pump = pump;
    cache->found = send_found;
    cache->awaits_sbatch = send_awaits_sbatch;
    cache->closing = true;
    cache->journal = journal_new(database, on_news, cache);
    cache->jobs = jobs_new(
        cache->journal, (TableHooks){on_changed, on_status, on_moved, store_machines, load_machines, cache});
    if (!cache->jobs) {
        *error = g_strconcat("cannot read the journal ", journal_error(cache->journal), NULL);
        journal_free(cache->journal);
        g_free(cache);
        return NULL;
    }
    cache->closing = false;
    cache->events = events_load(cache);
    LinkOptions link = options->link;
    link.used_before = cache_home(cache) != NULL;
    link.last_version = cache_slurm_version(cache);
    link.last_cluster = journal_get(cache->journal, "cluster");
    cache->link = link_new(&link, on_link, cache);
    cache->logs = logs_new(cache->link, &(LogsOptions){.cache_dir = options->cache_dir,
                                                       .cache_size = options->cache_size,
                                                       .timeout_ms = options->link.timeout_ms,
                                                       .news = on_news,
                                                       .changed = on_log,
                                                       .data = cache});
    cache->browser = browser_new(cache->link, on_news, cache);
    cache->details = details_new(cache);
    cache->storage = storage_new();
    cache->poller = poller_new(cache);
    cache->catch_up = catch_up_new();
    cache->marks_watch = marks_watch_new();
    cache->periods = periods_new();
    cache->lookups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    cache->outbox = outbox_new(cache);
    if (*warning)
        events_add(cache, NULL, NULL, "%s", *warning);
    return cache;
}

void cache_start(Cache *cache)
{
    cache->sweep_source = clock_timer(SWEEP_SECONDS * 1000, sweep, cache);
    details_start(cache->details);
    poller_start(cache);
    outbox_start(cache);
    cache_news(cache);
}

void cache_free(Cache *cache)
{
    if (!cache)
        return;
    cache->closing = true;
    g_clear_handle_id(&cache->news_source, g_source_remove);
    g_clear_handle_id(&cache->timer, g_source_remove);
    g_clear_handle_id(&cache->sweep_source, g_source_remove);

    /* Answers that are ready and requests in flight reach their askers here, and may still change jobs. */
    for (int turns = 0; turns < LAST_TURNS && g_main_context_iteration(NULL, FALSE);)
        turns++;
    outbox_stop(cache);
    marks_watch_free(cache->marks_watch);
    link_free(cache->link);
    details_free(cache->details);
    g_clear_pointer(&cache->storage, storage_free);
    browser_free(cache->browser);
    logs_free(cache->logs);
    poller_free(cache->poller);
    outbox_free(cache->outbox);
    journal_free(cache->journal);
    g_free(cache->catch_up);
    g_hash_table_unref(cache->lookups);
    g_hash_table_unref(cache->periods);
    jobs_free(cache->jobs);
    g_string_free(cache->events, TRUE);
    g_free(cache->no_accounting);
    g_free(cache);
}

const char *cache_home(Cache *cache)
{
    return journal_get(cache->journal, "home");
}

const char *cache_user(Cache *cache)
{
    return journal_get(cache->journal, "user");
}

const char *cache_slurm_version(Cache *cache)
{
    return journal_get(cache->journal, "slurm_version");
}

void cache_expire(Cache *cache)
{
    cache->expired_at = clock_now();
}

const char *cache_journal_error(Cache *cache)
{
    return journal_error(cache->journal);
}

int cache_flush(Cache *cache, guint64 *commit_seq)
{
    if (!*commit_seq)
        *commit_seq = journal_commit(cache->journal);
    return journal_reached(cache->journal, *commit_seq);
}
