/* Which logs are in memory. One that nobody holds stays for a while, in case it is asked for again. */
#include "cache/logs/blocks.h"

#include <string.h>

enum {
    MAX_IDLE = 4096,
    MIN_MEMORY = 8 << 20,
    MAX_MEMORY = 32 << 20,
};

#define IDLE_LIFE (120 * SECOND)

static void log_free(void *data)
{
    Log *log = data;
    g_hash_table_unref(log->blocks);
    g_free(log->path);
    g_free(log->key);
    g_free(log);
}

Logs *logs_new(Link *link, const LogsOptions *options)
{
    Logs *logs = g_new0(Logs, 1);
    logs->link = link;
    logs->options = *options;
    g_autofree char *folder = g_build_filename(options->cache_dir, "blocks", NULL);
    logs->store = store_new(folder, options->cache_size);
    logs->all = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, log_free);
    logs->polled = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)log_unref, NULL);
    logs->memory_limit = CLAMP(options->cache_size, MIN_MEMORY, MAX_MEMORY);
    logs->window = FIRST_WINDOW;
    return logs;
}

void logs_free(Logs *logs)
{
    if (!logs)
        return;
    logs->link = NULL;
    blocks_save_all(logs);
    store_free(logs->store);
    g_clear_handle_id(&logs->send_source, g_source_remove);
    g_clear_handle_id(&logs->poll_source, g_source_remove);
    g_clear_handle_id(&logs->save_source, g_source_remove);
    g_hash_table_unref(logs->polled);
    g_hash_table_unref(logs->all);
    g_free(logs);
}

static void drop_idle(Log *log)
{
    g_queue_unlink(&log->logs->idle, &log->idle_link);
    blocks_save(log);
    g_hash_table_remove(log->logs->all, log->key);
}

void logs_sweep(Logs *logs)
{
    gint64 now = clock_now();
    for (GList *link = logs->idle.head, *next = NULL; link; link = next) {
        Log *log = link->data;
        next = link->next;
        if (now - log->idle_since >= IDLE_LIFE && (log->sealed_at || !g_hash_table_size(log->blocks)))
            drop_idle(log);
    }
}

Log *logs_get(Logs *logs, const char *path, const char *run)
{
    g_autofree char *both = g_strdup_printf("%zu %s%s", strlen(run), run, path);
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    Log *log = g_hash_table_lookup(logs->all, key);
    if (log)
        return log_ref(log);

    while (logs->idle.length >= MAX_IDLE)
        drop_idle(g_queue_peek_tail(&logs->idle));
    log = g_new(Log, 1);
    *log = (Log){.logs = logs,
                 .refs = 1,
                 .idle_link = {.data = log},
                 .queue_link = {.data = log},
                 .path = g_strdup(path),
                 .key = g_steal_pointer(&key)};
    blocks_begin_version(log);
    g_hash_table_insert(logs->all, log->key, log);
    return log;
}
