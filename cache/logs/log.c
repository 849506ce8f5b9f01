#include "cache/logs/log.h"

/* The kernel repeats a failed read at once; that one must not wait all over again. */
#define FAILURE_MEMORY (500 * MILLISECOND)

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

void logs_announce(Logs *logs)
{
    logs->options.news(logs->options.data);
}

bool logs_offline(Logs *logs)
{
    if (!logs->link)
        return true;
    LinkState state = link_info(logs->link)->state;
    return state == LINK_DOWN || state == LINK_REFUSED;
}

int logs_cause(Logs *logs, int error)
{
    if (!logs->link || link_info(logs->link)->state != LINK_UP)
        return -EHOSTUNREACH;
    return error == -EHOSTUNREACH ? -ETIMEDOUT : error;
}

int logs_failure(Logs *logs, const Question *question, gint64 since)
{
    return logs_offline(logs) ? -EHOSTUNREACH : question_failure(question, since, FAILURE_MEMORY);
}

gint64 logs_note_transit(Logs *logs, const ProbeReply *reply)
{
    guint generation = logs->link ? link_info(logs->link)->generation : logs->generation;
    bool alone = !logs->in_flight && !reply->range;
    if (!logs->transit || generation != logs->generation || reply->transit < logs->transit)
        logs->transit = reply->transit;
    else if (alone) /* Clocks drift, and routes change. */
        logs->transit += (reply->transit - logs->transit) / 4;
    logs->generation = generation;
    return reply->transit - logs->transit;
}
