#include "cache/logs/batch.h"

#include "cache/logs/blocks.h"

enum {
    TAIL_ALONE = 64 * 1024,
    TAIL_IN_CROWD = 16 * 1024,
    TAIL_FOLLOWED = 256 * 1024,
    FEW = 4,
    MAX_BATCH_BYTES = 1 << 20,
};

/*
 * The cluster answers one batch after the other, and nothing overtakes one that was sent. So few are out at a
 * time, and the rest wait here, where a reader goes first.
 */
static const struct {
    guint most_out, most_files;
    Priority priority;
} rules[QUEUE_COUNT] = {
    [QUEUE_AHEAD] = {2, 32, PRIORITY_BULK},
    [QUEUE_FOLLOWED] = {1, PROBE_MAX_FILES, PRIORITY_NORMAL},
    [QUEUE_AWAITED] = {2, PROBE_MAX_FILES, PRIORITY_NORMAL},
    [QUEUE_SUSPECT] = {2, 1, PRIORITY_NORMAL},
};

typedef struct {
    Logs *logs;
    QueueKind kind;
    GPtrArray *members;
    gint64 sent_at;
    guint timer;
} Batch;

static gboolean send_queues(void *data);

static void send_soon(Logs *logs)
{
    if (!logs->send_source)
        logs->send_source = g_idle_add_full(G_PRIORITY_DEFAULT, send_queues, logs, NULL);
}

static void join_queue(Log *log, void (*push)(GQueue *queue, GList *link))
{
    GQueue *queue = &log->logs->queues[log->suspect ? QUEUE_SUSPECT : log->urgency].logs;
    if (queue == log->queue || log->probe.running || logs_offline(log->logs))
        return;
    if (log->queue)
        g_queue_unlink(log->queue, &log->queue_link);
    else
        log_ref(log);
    log->queue = queue;
    push(queue, &log->queue_link);
    send_soon(log->logs);
}

/* The caller takes over the queue's reference. */
static Log *leave_queue(GQueue *queue)
{
    Log *log = g_queue_pop_head_link(queue)->data;
    log->queue = NULL;
    return log;
}

static void record_loaded(GBytes *blob, void *data)
{
    g_autoptr(Log) log = data;
    blocks_restore(log, blob);
    log->loading = false;
    log->loaded = true;
    join_queue(log, g_queue_push_tail_link);
    logs_announce(log->logs);
}

bool batch_has(const Log *log)
{
    return log->loading || log->queue || log->probe.running;
}

/* The first probe waits for the record of an earlier mount, so that the blocks on disk can serve. */
void batch_add(Log *log, QueueKind urgency)
{
    log->urgency = batch_has(log) ? MAX(log->urgency, urgency) : urgency;
    if (log->loading)
        return;
    log->loading = !log->loaded && store_has(log->logs->store, log->key);
    log->loaded = !log->loading;
    if (log->loading)
        store_get(log->logs->store, log->key, record_loaded, log_ref(log));
    else
        join_queue(log, g_queue_push_tail_link);
}

void log_adopt(Log *log, const FileAnswer *answer)
{
    const FileState *state = &answer->state;
    bool rewritten = answer->change != FILE_CONTINUED, resized = state->size != log->state.size;
    log->grown |= resized && log->state.size;
    log->rewrites += rewritten;
    if (rewritten) {
        log->rewritten_at = clock_now();
        blocks_begin_version(log);
    }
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

bool log_lacks_tail(Log *log)
{
    const FileState *state = &log->state;
    return !log->known || (state->size && !state->denied && !(state->anchored && blocks_have_end(log)));
}

static void take_answer(Log *log, const FileAnswer *answer, const Batch *batch)
{
    log->suspect = false;
    if (answer->change == FILE_UNCLEAR) {
        if (++log->unclear < MAX_UNCLEAR)
            join_queue(log, g_queue_push_tail_link);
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
void log_adopt_in_passing(Log *log, const FileState *known, const FileAnswer *answer, gint64 asked_at)
{
    if (answer->change != FILE_CONTINUED || asked_at < log->asked_at || !same_state(known, &log->state) ||
        (log->probe.running && !same_state(known, &answer->state)))
        return;
    log->asked_at = log->polled_at = asked_at;
    log->answered_at = clock_now();
    log_adopt(log, answer);
}

/* Any one file may have stopped the whole batch, so a log fails only once it was asked about alone. */
static void take_failure(Log *log, int error, const Batch *batch)
{
    log->suspect |= error != -EHOSTUNREACH;
    if (error != -EHOSTUNREACH && batch->members->len > 1 && log->urgency != QUEUE_AHEAD)
        join_queue(log, g_queue_push_tail_link);
    else if (error == -EHOSTUNREACH || batch->members->len == 1)
        question_answer(&log->probe, error);
}

/* Batches shrink to what the cluster gets through in its time, and grow again while it gets through all. */
static void adjust_size(ProbeQueue *queue, guint asked, guint answered)
{
    if (answered < asked)
        queue->size = answered;
    else if (asked == queue->size)
        queue->size += queue->size / 2 + 1;
}

static void batch_answered(const ProbeReply *reply, void *data)
{
    g_autofree Batch *batch = data;
    Logs *logs = batch->logs;
    ProbeQueue *queue = &logs->queues[batch->kind];
    g_clear_handle_id(&batch->timer, g_source_remove);
    queue->out--;
    if (!reply->error) {
        logs_note_transit(logs, reply);
        adjust_size(queue, batch->members->len, reply->count);
    }
    for (guint i = batch->members->len; i-- > 0;) {
        Log *log = batch->members->pdata[i];
        log->probe.running = log->overdue = false;
        if (reply->error)
            take_failure(log, logs_cause(logs, reply->error), batch);
        else if (i >= reply->count)
            join_queue(log, g_queue_push_head_link);
        else if (log->version == log->probe_version)
            take_answer(log, &reply->files[i], batch);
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
        query.resend = log_lacks_tail(log);
    } else if (log->followers) {
        query.tail = few && log->state.anchored ? TAIL_FOLLOWED : TAIL_IN_CROWD;
    } else if (log->state.anchored) {
        query.tail = TAIL_IN_CROWD;
    }
    return query;
}

/* Takes as many from the queue as fit into one request. */
static void batch_send(Logs *logs, QueueKind kind)
{
    ProbeQueue *queue = &logs->queues[kind];
    Batch *batch = g_new(Batch, 1);
    *batch = (Batch){.logs = logs,
                     .kind = kind,
                     .members = g_ptr_array_new_with_free_func((GDestroyNotify)log_unref),
                     .sent_at = clock_now(),
                     .timer = clock_timer(logs->options.timeout_ms / 3 * 2, batch_overdue, batch)};
    g_autoptr(GArray) queries = g_array_new(FALSE, FALSE, sizeof(FileQuery));
    bool few = kind != QUEUE_AHEAD && queue->logs.length <= FEW, compress = false;
    guint most = MIN(queue->size ? queue->size : G_MAXUINT, rules[kind].most_files);
    for (size_t bytes = 0; queue->logs.length && queries->len < most && bytes < MAX_BATCH_BYTES;) {
        Log *log = leave_queue(&queue->logs);
        FileQuery query = query_for(log, few);
        question_ask(&log->probe);
        log->probe_version = log->version;
        log->polled_at = batch->sent_at;
        bytes += query.resend ? query.tail : query.tail / 4; /* Few logs grow by all that is allowed. */
        compress |= query.resend;
        g_ptr_array_add(batch->members, log);
        g_array_append_val(queries, query);
    }
    queue->out++;
    ProbeRequest request = {.files = &g_array_index(queries, FileQuery, 0),
                            .count = queries->len,
                            .priority = rules[kind].priority,
                            .compress = compress,
                            .aside = kind == QUEUE_SUSPECT};
    probe_start(logs->link, &request, batch_answered, batch);
}

static bool may_send(const Logs *logs, QueueKind kind)
{
    const ProbeQueue *queues = logs->queues;
    guint out = queues[kind].out;
    if (kind == QUEUE_AHEAD)
        out += queues[QUEUE_FOLLOWED].out + queues[QUEUE_AWAITED].out;
    return queues[kind].logs.length && out < rules[kind].most_out;
}

static gboolean send_queues(void *data)
{
    Logs *logs = data;
    GQueue *ahead = &logs->queues[QUEUE_AHEAD].logs;
    logs->send_source = 0;
    while (ahead->length && clock_now() - logs->walked_at > WALK_PATIENCE)
        log_unref(leave_queue(ahead));
    for (int kind = QUEUE_COUNT - 1; kind >= 0; kind--)
        while (may_send(logs, kind))
            batch_send(logs, kind);
    return G_SOURCE_REMOVE;
}
