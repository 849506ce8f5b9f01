/* Ranged reads of a log. They run ahead of a steady reader, as far as a window of bytes in flight allows. */
#include "cache/logs/batch.h"
#include "cache/logs/blocks.h"

enum {
    MIN_WINDOW = 3 * BLOCK,
    MAX_WINDOW = 80 * BLOCK,
    MAX_CHUNK = 20 * BLOCK,
    /* Less than this is a glance, such as a file manager's, and earns no read-ahead. */
    MIN_STREAK = 64 * 1024,
};

#define QUEUE_AIM (50 * MILLISECOND)

typedef struct {
    Log *log;
    FileState known;
    guint64 version, start, end;
    gint64 sent_at;
    bool awaited;
    bool full; /* as large as the window allowed */
} Chunk;

/*
 * Whatever else uses the connection waits in the same queue as these bytes, so the window is held to where
 * that wait is short. The time that a busy login node takes over a chunk delays nobody else, and does not
 * count: smaller chunks would only give it more to do.
 */
static void adjust_window(Logs *logs, const Chunk *chunk, gint64 queued)
{
    double least = queued > 4 * QUEUE_AIM ? 0.5 : 0.8;
    double factor = CLAMP((double)QUEUE_AIM / (queued + 1), least, chunk->full ? 1.5 : 1.0);
    logs->window = CLAMP((size_t)(logs->window * factor), MIN_WINDOW, MAX_WINDOW);
}

static size_t chunk_size(const Logs *logs)
{
    return MIN(logs->window / 3, MAX_CHUNK) / BLOCK * BLOCK;
}

static void chunk_take(const Chunk *chunk, const ProbeReply *reply)
{
    Log *log = chunk->log;
    blocks_set_coming(log, chunk->start, chunk->end, false);
    if (reply->error) {
        question_answer(&log->read, logs_cause(log->logs, reply->error));
        log->suspect |= log->read.error != -EHOSTUNREACH;
    } else if (reply->files->change == FILE_REWRITTEN) {
        log_adopt(log, reply->files);
    } else if (reply->range && reply->files->change != FILE_UNCLEAR) {
        question_answer(&log->read, 0);
        log->unclear_reads = 0;
        blocks_add(log, chunk->start, reply->range);
        log_adopt_in_passing(log, &chunk->known, reply->files, chunk->sent_at);
    } else if (++log->unclear_reads >= MAX_UNCLEAR) {
        question_answer(&log->read, -EIO);
    }
}

static void chunk_answered(const ProbeReply *reply, void *data)
{
    g_autofree Chunk *chunk = data;
    g_autoptr(Log) log = chunk->log;
    log->logs->in_flight -= chunk->end - chunk->start;
    log->logs->awaited -= chunk->awaited ? chunk->end - chunk->start : 0;
    if (!reply->error)
        adjust_window(log->logs, chunk, logs_note_transit(log->logs, reply));
    if (chunk->version == log->version)
        chunk_take(chunk, reply);
    logs_announce(log->logs);
}

static bool may_hang(const Log *log)
{
    return log->suspect || log->read.error == -ETIMEDOUT;
}

static void chunk_send(Log *log, guint64 start, guint64 end, bool awaited)
{
    Logs *logs = log->logs;
    Chunk *chunk = g_new(Chunk, 1);
    *chunk = (Chunk){log_ref(log), log->state,  log->version, start,
                     end,          clock_now(), awaited,      end - start >= chunk_size(logs)};
    logs->in_flight += end - start;
    logs->awaited += awaited ? end - start : 0;
    blocks_set_coming(log, start, end, true);
    FileQuery query = log_query(log);
    ProbeRequest request = {.files = &query,
                            .count = 1,
                            .offset = start,
                            .length = end - start,
                            .priority = awaited ? PRIORITY_NORMAL : PRIORITY_BULK,
                            .compress = true,
                            .aside = may_hang(log)};
    probe_start(logs->link, &request, chunk_answered, chunk);
}

static guint64 block_limit(guint64 offset, guint64 end)
{
    return MIN(offset / BLOCK * BLOCK + BLOCK, end);
}

/* Read-ahead takes no room from a reader who waits, and pauses while one waits for a first answer. */
static bool has_room(const Log *log, bool awaited, size_t size)
{
    const Logs *logs = log->logs;
    if (awaited)
        return logs->awaited < logs->window + BLOCK;
    return logs->in_flight + size / 2 < logs->window && !logs->queues[QUEUE_AWAITED].logs.length &&
           !may_hang(log);
}

/*
 * Asks for the absent blocks from `start` to `end`, as far as the window allows. Those before `needed` have a
 * reader waiting; the others go only in runs of `least` bytes, or where nothing more could join them.
 */
static void fetch(Log *log, guint64 start, guint64 needed, guint64 end, size_t least)
{
    Logs *logs = log->logs;
    guint64 size = log->state.size;
    for (guint64 at = start; at < end;) {
        guint64 first = at / BLOCK * BLOCK, last = first;
        while (at < end && last - first < chunk_size(logs) &&
               blocks_want(log, at, block_limit(at, end)) == BLOCK_ABSENT)
            at = last = block_limit(at, size);
        if (last == first) {
            at = block_limit(at, size);
            continue;
        }
        bool awaited = first < needed;
        if (!has_room(log, awaited, last - first))
            return;
        if (awaited || last - first >= least || at < end || last == size)
            chunk_send(log, first, last, awaited);
    }
}

/* How far this reader has come in one direction. A call that is only repeated changes nothing. */
static gint64 track_reader(Log *log, guint64 start, guint64 end)
{
    gint64 size = (gint64)(end - start);
    for (Cursor *cursor = log->cursors; cursor < log->cursors + CURSORS; cursor++) {
        if (start == cursor->start && end == cursor->end)
            return cursor->streak;
        if (start == cursor->end || end == cursor->start) {
            gint64 streak =
                start == cursor->end ? MAX(cursor->streak, 0) + size : MIN(cursor->streak, 0) - size;
            *cursor = (Cursor){start, end, streak};
            return streak;
        }
    }
    log->cursors[log->next_cursor++ % CURSORS] = (Cursor){start, end, start == 0 ? size : 0};
    return start == 0 ? size : 0;
}

static void fetch_around(Log *log, guint64 start, guint64 end)
{
    Logs *logs = log->logs;
    gint64 streak = track_reader(log, start, end);
    guint64 reach = ABS(streak) < MIN_STREAK ? 0 : MIN((guint64)ABS(streak) * 8, logs->memory_limit / 3);
    if (streak >= 0) {
        fetch(log, start, end, MIN(end + reach, log->state.size), MIN(reach / 2, chunk_size(logs)));
    } else if (blocks_want(log, start, block_limit(start, end)) == BLOCK_ABSENT) {
        reach = MIN(reach, chunk_size(logs) - BLOCK);
        fetch(log, start - MIN(start, reach), end, end, 0);
    } else {
        fetch(log, start, end, end, 0);
    }
}

/* The least of the states of a range's blocks. */
static BlockState range_state(Log *log, guint64 start, guint64 end)
{
    BlockState least = BLOCK_HERE;
    for (guint64 at = start; at < end; at = block_limit(at, end)) {
        BlockState state = blocks_want(log, at, block_limit(at, end));
        least = MIN(least, state);
    }
    return least;
}

int log_read(Log *log, guint64 offset, size_t size, gint64 since, GBytes **out)
{
    Logs *logs = log->logs;
    const FileState *file = &log->state;
    if (!log->answered_at || (file->size && !file->anchored)) {
        int error = log_refresh(log, LOG_CONTENT, since);
        if (error)
            return error;
    }
    if (file->denied)
        return -EACCES;
    if (offset >= file->size || !size) {
        *out = g_bytes_new(NULL, 0);
        return 0;
    }
    if (!file->anchored) {
        int error = logs_failure(logs, &log->probe, since);
        return error ? error : NOT_YET;
    }

    guint64 end = offset + MIN(size, file->size - offset);
    logs->memory_limit = MAX(logs->memory_limit, 3 * (end - offset));
    BlockState state = range_state(log, offset, end);
    int error = logs_failure(logs, &log->read, since);
    /* A file that is rewritten faster than it can be fetched must not hold its reader for ever. */
    if (!error && log->rewritten_at - since > logs->options.timeout_ms * MILLISECOND)
        error = -ETIMEDOUT;
    if (!error)
        fetch_around(log, offset, end);
    if (state != BLOCK_HERE)
        return state == BLOCK_ABSENT && error ? error : NOT_YET;
    *out = blocks_read(log, offset, end);
    return 0;
}
