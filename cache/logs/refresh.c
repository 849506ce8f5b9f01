#include "cache/logs/refresh.h"

#include "cache/logs/blocks.h"

enum {
    TAIL_ALONE = 64 * 1024,
    TAIL_IN_CROWD = 16 * 1024,
    TAIL_FOLLOWED = 256 * 1024,
    FEW = 4,
    MAX_SUSPECTS_OUT = 8,
    MAX_BATCH_BYTES = 4 << 20,
};

#define FRESH (300 * MILLISECOND)
#define FRESH_PREFETCHED (3 * SECOND)
#define FRESH_SETTLED (60 * SECOND)
#define POLL_FASTEST (250 * MILLISECOND)
#define POLL_SLOWEST (2 * SECOND)
/* A network filesystem may show a job's last lines this long after its end. */
#define SETTLING (90 * SECOND)

typedef struct {
    Logs *logs;
    GPtrArray *members;
    gint64 sent_at;
    guint timer;
    bool aside;
} Batch;

static gboolean send_queue(void *data);

static void send_soon(Logs *logs)
{
    if (!logs->send_source && logs->queue.length)
        logs->send_source = g_idle_add_full(G_PRIORITY_DEFAULT, send_queue, logs, NULL);
}

static void enqueue(Log *log)
{
    if (log->queued || log->probe.running || logs_offline(log->logs))
        return;
    log->queued = true;
    g_queue_push_tail(&log->logs->queue, log_ref(log));
    send_soon(log->logs);
}

static void record_loaded(GBytes *blob, void *data)
{
    g_autoptr(Log) log = data;
    blocks_restore(log, blob);
    log->loading = false;
    log->loaded = true;
    enqueue(log);
    logs_announce(log->logs);
}

/* The first probe waits for the record of an earlier mount, so that the blocks on disk can serve. */
static void ask(Log *log)
{
    if (log->loading)
        return;
    log->loading = !log->loaded && store_has(log->logs->store, log->key);
    log->loaded = !log->loading;
    if (log->loading)
        store_get(log->logs->store, log->key, record_loaded, log_ref(log));
    else
        enqueue(log);
}

void log_doubt_growth(Log *log)
{
    if (log->grown)
        blocks_begin_version(log);
}

void log_adopt(Log *log, const FileAnswer *answer)
{
    const FileState *state = &answer->state;
    bool rewritten = answer->change != FILE_CONTINUED, resized = state->size != log->state.size;
    log->grown |= resized && log->state.size;
    log->rewrites += rewritten;
    if (rewritten)
        blocks_begin_version(log);
    bool differs = rewritten || resized || !log->known || state->anchored != log->state.anchored ||
                   state->exists != log->state.exists;
    if (differs && (log->sealed_at || log->stored))
        blocks_save_soon(log);
    if (rewritten || resized)
        log->active_at = log->changed_at = clock_now();
    log->known = true;
    log->state = *state;
    if (answer->tail)
        blocks_add(log, state->size - g_bytes_get_size(answer->tail), answer->tail);
    const LogsOptions *options = &log->logs->options;
    if ((rewritten || resized) && options->changed)
        options->changed(log, rewritten, options->data);
}

static bool lacks_tail(Log *log)
{
    const FileState *state = &log->state;
    return !log->known || (state->size && !state->denied && !(state->anchored && blocks_have_end(log)));
}

static void take_answer(Log *log, const FileAnswer *answer, const Batch *batch)
{
    log->suspect = false;
    if (answer->change == FILE_UNCLEAR) {
        if (++log->unclear < MAX_UNCLEAR)
            enqueue(log);
        else
            question_answer(&log->probe, -EIO);
        return;
    }
    log->unclear = 0;
    question_answer(&log->probe, 0);
    if (answer->tail || !answer->state.size || answer->state.denied)
        log->wants_tail = false;
    log->asked_at = batch->sent_at;
    log->answered_at = clock_now();
    log_adopt(log, answer);
}

static bool same_state(const FileState *a, const FileState *b)
{
    return a->size == b->size && g_str_equal(a->stamp, b->stamp);
}

/* Without this, a long read would stop whenever the size was too old, and ask behind all its own bytes. */
void refresh_in_passing(Log *log, const FileState *known, const FileAnswer *answer, gint64 asked_at)
{
    if (answer->change != FILE_CONTINUED || asked_at < log->asked_at || !same_state(known, &log->state) ||
        (log->probe.running && !same_state(known, &answer->state)))
        return;
    log->asked_at = log->polled_at = asked_at;
    log->answered_at = clock_now();
    log_adopt(log, answer);
}

static void batch_answered(const ProbeReply *reply, void *data)
{
    g_autofree Batch *batch = data;
    Logs *logs = batch->logs;
    g_clear_handle_id(&batch->timer, g_source_remove);
    logs->suspects_out -= batch->aside;
    if (!reply->error)
        logs_note_transit(logs, reply);
    for (guint i = 0; i < batch->members->len; i++) {
        Log *log = batch->members->pdata[i];
        log->probe.running = log->overdue = false;
        if (reply->error) {
            question_answer(&log->probe, reply->error);
            log->suspect |= reply->error != -EHOSTUNREACH;
        } else if (log->version == log->probe_version) {
            take_answer(log, &reply->files[i], batch);
        }
    }
    g_ptr_array_unref(batch->members);
    send_soon(logs);
    logs_announce(logs);
}

static gboolean batch_overdue(void *data)
{
    Batch *batch = data;
    batch->timer = 0;
    for (guint i = 0; i < batch->members->len; i++)
        ((Log *)batch->members->pdata[i])->overdue = true;
    logs_announce(batch->logs);
    return G_SOURCE_REMOVE;
}

FileQuery log_query(const Log *log)
{
    return (FileQuery){.path = log->path,
                       .known = log->state,
                       .recent = log->changed_at && log->asked_at - log->changed_at < SECOND};
}

/* A stat of a few unseen logs brings their ends too, since an open is likely to follow. */
static FileQuery query_for(Log *log, bool few)
{
    FileQuery query = log_query(log);
    if (log->wants_tail || (few && !log->known)) {
        query.tail = few ? TAIL_ALONE : TAIL_IN_CROWD;
        query.resend = lacks_tail(log);
    } else if (log->followers) {
        query.tail = few && log->state.anchored ? TAIL_FOLLOWED : TAIL_IN_CROWD;
    } else if (log->state.anchored) {
        query.tail = TAIL_IN_CROWD;
    }
    return query;
}

/* Takes as many of `waiting` as fit into one request. */
static void batch_send(Logs *logs, GQueue *waiting, bool aside)
{
    Batch *batch = g_new(Batch, 1);
    *batch = (Batch){.logs = logs,
                     .members = g_ptr_array_new_with_free_func((GDestroyNotify)log_unref),
                     .sent_at = clock_now(),
                     .timer = clock_timer(logs->options.timeout_ms / 3 * 2, batch_overdue, batch),
                     .aside = aside};
    g_autoptr(GArray) queries = g_array_new(FALSE, FALSE, sizeof(FileQuery));
    bool few = waiting->length <= FEW, compress = false;
    for (size_t bytes = 0; waiting->length && queries->len < PROBE_MAX_FILES && bytes < MAX_BATCH_BYTES;) {
        Log *log = g_queue_pop_head(waiting);
        FileQuery query = query_for(log, few);
        log->queued = false;
        question_ask(&log->probe);
        log->probe_version = log->version;
        log->polled_at = batch->sent_at;
        bytes += query.tail;
        compress |= query.resend;
        g_ptr_array_add(batch->members, log);
        g_array_append_val(queries, query);
    }
    logs->suspects_out += aside;
    ProbeRequest request = {.files = &g_array_index(queries, FileQuery, 0),
                            .count = queries->len,
                            .compress = compress,
                            .aside = aside};
    probe_start(logs->link, &request, batch_answered, batch);
}

static gboolean send_queue(void *data)
{
    Logs *logs = data;
    logs->send_source = 0;
    GQueue together = G_QUEUE_INIT;
    for (guint left = logs->queue.length; left; left--) {
        Log *log = g_queue_pop_head(&logs->queue);
        if (!log->suspect) {
            g_queue_push_tail(&together, log);
        } else if (logs->suspects_out < MAX_SUSPECTS_OUT) {
            GQueue alone = G_QUEUE_INIT;
            g_queue_push_tail(&alone, log);
            batch_send(logs, &alone, true);
        } else {
            g_queue_push_tail(&logs->queue, log);
        }
    }
    while (together.length)
        batch_send(logs, &together, false);
    return G_SOURCE_REMOVE;
}

/* 0 if the log is not to be polled. */
static gint64 poll_interval(const Log *log, gint64 now)
{
    gint64 quiet = now - log->active_at;
    if (!log->sealed_at)
        return log->followers ? CLAMP(quiet / 1200, POLL_FASTEST, POLL_SLOWEST) : 0;
    if (quiet > SETTLING || (!log->followers && now - log->sealed_at > SETTLING))
        return 0;
    return log->followers ? MAX(quiet / 10, POLL_FASTEST) : MAX(quiet / 4 * 3, SECOND);
}

static gboolean poll_tick(void *data)
{
    Logs *logs = data;
    gint64 now = clock_now();
    GHashTableIter each;
    g_hash_table_iter_init(&each, logs->polled);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        Log *log = key;
        gint64 interval = poll_interval(log, now);
        if (!interval)
            g_hash_table_iter_remove(&each);
        else if (now - log->polled_at > interval - POLL_FASTEST / 2)
            ask(log);
    }
    if (g_hash_table_size(logs->polled))
        return G_SOURCE_CONTINUE;
    logs->poll_source = 0;
    return G_SOURCE_REMOVE;
}

static void poll_start(Log *log)
{
    Logs *logs = log->logs;
    g_hash_table_add(logs->polled, log_ref(log));
    if (!logs->poll_source)
        logs->poll_source = clock_timer(POLL_FASTEST / MILLISECOND, poll_tick, logs);
}

bool log_is_fresh(Log *log, LogNeed need, gint64 since)
{
    if (!log->answered_at || log->asked_at < log->sealed_at)
        return false;
    if (need != LOG_SIZE && lacks_tail(log))
        return false;
    /* If the file was replaced, a new reader must not get cached blocks of the old one and the rest of the
     * new. */
    if (need == LOG_OPEN && log->state.size > BLOCK && !log->sealed_at && !log->prefetched)
        return log->asked_at >= since;
    gint64 life = log->prefetched ? FRESH_PREFETCHED : FRESH;
    if (log->sealed_at)
        life = MAX(life, MIN((log->answered_at - log->active_at) / 2, FRESH_SETTLED));
    else if (log->followers && need == LOG_SIZE)
        life = poll_interval(log, since) + FRESH;
    return since - log->answered_at <= life;
}

int log_refresh(Log *log, LogNeed need, gint64 since)
{
    if (!log_is_fresh(log, need, since)) {
        int error = logs_failure(log->logs, &log->probe, since);
        if (!log->loaded || (!error && !(log->overdue && log->known))) {
            log->prefetched &= log->queued || log->probe.running || log->loading;
            log->wants_tail |= need != LOG_SIZE;
            ask(log);
            if (!log->loaded || !error)
                return NOT_YET;
        }
        if (!log->known)
            return error;
    }
    return need != LOG_SIZE && log->state.denied ? -EACCES : 0;
}

void log_prefetch(Log *log, LogNeed need)
{
    gint64 now = clock_now();
    if (log_is_fresh(log, need, now) || log->suspect)
        return;
    log->prefetched = true;
    log->wants_tail |= need != LOG_SIZE;
    ask(log);
}

void log_seal(Log *log)
{
    if (log->sealed_at)
        return;
    log->sealed_at = log->active_at = clock_now();
    if (!log->answered_at)
        return;
    blocks_save_soon(log);
    poll_start(log);
}

void log_follow(Log *log)
{
    log->followers++;
    if (!log->sealed_at)
        log->active_at = clock_now();
    poll_start(log);
}

void log_unfollow(Log *log)
{
    log->followers--;
}
