/* When to ask how a file has changed: when what is known is too old, and at intervals. */
#include "cache/logs/batch.h"
#include "cache/logs/blocks.h"

#define FRESH (300 * MILLISECOND)
#define FRESH_SETTLED (60 * SECOND)
#define POLL_FASTEST (250 * MILLISECOND)
#define POLL_SLOWEST (2 * SECOND)
/* A network filesystem may show a job's last lines this long after its end. */
#define SETTLING (90 * SECOND)

enum {
    MOST_AWAITED_STARTS = 4
};

void log_doubt_growth(Log *log)
{
    if (log->grown)
        blocks_begin_version(log);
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
    /* Where files are slow to open, looking again at all that a walk has passed would hold the walk up. */
    bool walking = now - logs->walked_at < WALK_PATIENCE;
    GHashTableIter each;
    g_hash_table_iter_init(&each, logs->polled);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        Log *log = key;
        gint64 interval = poll_interval(log, now);
        if (!interval)
            g_hash_table_iter_remove(&each);
        else if (now - log->polled_at > interval - POLL_FASTEST / 2 && (log->followers || !walking))
            batch_add(log, QUEUE_FOLLOWED);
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
    if (need != LOG_SIZE && log_lacks_tail(log))
        return false;
    /* If the file was replaced, a new reader must not get cached blocks of the old one and the rest of the
     * new. */
    if (need == LOG_OPEN && log->state.size > BLOCK && !log->sealed_at && !log->prefetched)
        return log->asked_at >= since;
    gint64 life = log->prefetched ? WALK_PATIENCE : FRESH;
    if (log->sealed_at)
        life = MAX(life, MIN((log->answered_at - log->active_at) / 2, FRESH_SETTLED));
    else if (log->followers && need == LOG_SIZE)
        life = poll_interval(log, since) + FRESH;
    return since - log->answered_at <= life;
}

int log_refresh(Log *log, LogNeed need, gint64 since)
{
    if (log->prefetched && !log->followers)
        log->logs->walked_at = clock_now();
    if (!log_is_fresh(log, need, since)) {
        int error = logs_failure(log->logs, &log->probe, since);
        if (!log->loaded || (!error && !(log->overdue && log->known))) {
            log->prefetched &= batch_has(log);
            log->wants_tail |= need != LOG_SIZE;
            bool following = log->followers && log->answered_at && need != LOG_OPEN;
            batch_add(log, following ? QUEUE_FOLLOWED : QUEUE_AWAITED);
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
    log->logs->walked_at = now;
    batch_add(log, QUEUE_AHEAD);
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

/* Only the first bytes count, and only if no other answer has brought them. */
static void start_answered(const ProbeReply *reply, void *data)
{
    g_autoptr(Log) log = data;

    log->logs->awaited_starts--;
    if (reply->error || reply->files->change != FILE_CONTINUED || !reply->files->tail || log->state.size)
        return;
    /* A probe that is under way may have found the file empty, and must be repeated. */
    log->probe_version = log->version - 1;
    log_adopt(log, reply->files);
    logs_announce(log->logs);
}

void log_await_start(Log *log)
{
    if (!log->known || log->state.size || log->sealed_at || log->logs->awaited_starts == MOST_AWAITED_STARTS)
        return;
    FileQuery query = {.path = log->path, .tail = BLOCK};
    log->logs->awaited_starts++;
    probe_start(log->logs->link, &(ProbeRequest){&query, 1, .aside = true, .awaits_bytes = true},
                start_answered, log_ref(log));
}
