#include "cache/logs/log.h"

#include "remote/base/work.h"

#include <string.h>

enum {
    MAX_IDLE = 4096,
    MIN_MEMORY = 8 << 20,
    MAX_MEMORY = 32 << 20,
    SAVE_DELAY_MS = 200,
    DEFAULT_TIMEOUT_MS = 15000,
    /* Raised when Record, FileState or BLOCK changes. */
    RECORD_FORMAT = 1,
};

/* The kernel repeats a failed read at once; that one must not wait all over again. */
#define FAILURE_MEMORY (500 * MILLISECOND)
#define IDLE_LIFE (120 * SECOND)

typedef struct {
    guint64 format, version;
    FileState state;
} Record;

typedef struct {
    Log *log;
    void (*then)(Log *log);
} Load;

static guint64 version_new(void)
{
    return (guint64)g_random_int() << 32 | g_random_int();
}

static void log_free(void *data)
{
    Log *log = data;
    g_hash_table_unref(log->blocks);
    g_free(log->path);
    g_free(log->key);
    g_free(log);
}

static void log_save(Log *log)
{
    if (!log->unsaved || !log->known)
        return;
    if (log->sealed_at)
        blocks_save(log);
    Record record;
    memset(&record, 0, sizeof record);
    record.format = RECORD_FORMAT;
    record.version = log->version;
    record.state = log->state;
    g_autoptr(GBytes) blob = g_bytes_new(&record, sizeof record);
    store_put(log->logs->store, log->key, blob);
    log->stored = true;
    log->unsaved = false;
}

static void logs_save(Logs *logs)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, logs->all);
    for (void *log; g_hash_table_iter_next(&each, NULL, &log);)
        log_save(log);
}

static gboolean save_due(void *data)
{
    Logs *logs = data;
    logs_save(logs);
    logs->save_source = 0;
    return G_SOURCE_REMOVE;
}

void logs_save_soon(Logs *logs)
{
    if (!logs->save_source)
        logs->save_source = clock_timer(SAVE_DELAY_MS, save_due, logs);
}

static void log_loaded(GBytes *blob, void *data)
{
    g_autofree Load *load = data;
    g_autoptr(Log) log = load->log;
    const Record *record =
        blob && g_bytes_get_size(blob) == sizeof *record ? g_bytes_get_data(blob, NULL) : NULL;
    if (record && record->format == RECORD_FORMAT) {
        log->known = log->stored = true;
        log->version = record->version;
        log->state = record->state;
    }
    log->loading = false;
    log->loaded = true;
    load->then(log);
    logs_announce(log->logs);
}

bool log_load(Log *log, void (*then)(Log *log))
{
    if (log->loaded || log->loading)
        return log->loaded;
    log->loading = store_has(log->logs->store, log->key);
    log->loaded = !log->loading;
    if (log->loading) {
        Load *load = g_new(Load, 1);
        *load = (Load){log_ref(log), then};
        store_get(log->logs->store, log->key, log_loaded, load);
    }
    return log->loaded;
}

static void begin_version(Log *log)
{
    log->version = version_new();
    log->grown = false;
    g_hash_table_remove_all(log->blocks);
}

void log_doubt_growth(Log *log)
{
    if (log->grown)
        begin_version(log);
}

void log_adopt(Log *log, const FileAnswer *answer)
{
    const FileState *state = &answer->state;
    bool rewritten = answer->change != FILE_CONTINUED, resized = state->size != log->state.size;
    log->grown |= resized && log->state.size;
    log->rewrites += rewritten;
    if (rewritten)
        begin_version(log);
    bool differs = rewritten || resized || !log->known || state->anchored != log->state.anchored ||
                   state->exists != log->state.exists;
    if (differs && (log->sealed_at || log->stored)) {
        log->unsaved = true;
        logs_save_soon(log->logs);
    }
    if (rewritten || resized)
        log->stirred_at = log->changed_at = clock_now();
    log->known = true;
    log->state = *state;
    if (answer->tail)
        blocks_add(log, state->size - g_bytes_get_size(answer->tail), answer->tail);
    const LogsOptions *options = &log->logs->options;
    if ((rewritten || resized) && options->changed)
        options->changed(log, rewritten, options->data);
}

static gboolean logs_tell(void *data)
{
    Logs *logs = data;
    logs->news_source = 0;
    logs->options.news(logs->options.data);
    return G_SOURCE_REMOVE;
}

void logs_announce(Logs *logs)
{
    if (!logs->news_source)
        logs->news_source = g_idle_add_full(G_PRIORITY_DEFAULT, logs_tell, logs, NULL);
}

bool logs_offline(Logs *logs)
{
    if (!logs->link)
        return true;
    LinkState state = link_info(logs->link)->state;
    return state == LINK_DOWN || state == LINK_REFUSED;
}

void failure_set(Failure *failure, int error)
{
    *failure = (Failure){error, clock_now()};
}

int failure_get(const Failure *failure, gint64 since)
{
    gint64 memory = failure->error == -EHOSTUNREACH ? 0 : FAILURE_MEMORY;
    if (!failure->error || failure->at + memory < since)
        return 0;
    return failure->error == -ETIMEDOUT ? -EHOSTUNREACH : failure->error;
}

Logs *logs_new(Link *link, const LogsOptions *options)
{
    Logs *logs = g_new0(Logs, 1);
    logs->link = link;
    logs->options = *options;
    if (!options->timeout_ms)
        logs->options.timeout_ms = DEFAULT_TIMEOUT_MS;
    g_autofree char *folder = g_build_filename(options->cache_dir, "blocks", NULL);
    logs->store = store_new(folder, options->cache_size);
    logs->all = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, log_free);
    logs->polled = g_hash_table_new(NULL, NULL);
    logs->memory_limit = CLAMP(options->cache_size, MIN_MEMORY, MAX_MEMORY);
    read_init(logs);
    return logs;
}

void logs_free(Logs *logs)
{
    if (!logs)
        return;
    logs->link = NULL;
    refresh_stop(logs);
    logs_save(logs);
    store_free(logs->store);
    g_clear_handle_id(&logs->news_source, g_source_remove);
    g_clear_handle_id(&logs->save_source, g_source_remove);
    g_hash_table_unref(logs->polled);
    g_hash_table_unref(logs->all);
    g_free(logs);
}

static void drop_idle(Log *log)
{
    g_queue_unlink(&log->logs->idle, &log->idle_link);
    log_save(log);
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
                 .path = g_strdup(path),
                 .key = g_steal_pointer(&key),
                 .version = version_new(),
                 .blocks = blocks_new()};
    g_hash_table_insert(logs->all, log->key, log);
    return log;
}

Log *log_ref(Log *log)
{
    if (log->refs++ == 0)
        g_queue_unlink(&log->logs->idle, &log->idle_link);
    return log;
}

void log_unref(Log *log)
{
    if (!log || --log->refs)
        return;
    log->idle_since = clock_now();
    g_queue_push_head_link(&log->logs->idle, &log->idle_link);
}

LogStat log_peek(Log *log)
{
    return (LogStat){log->known, log->state.exists, log->state.size, log->state.mtime, log->rewrites};
}
