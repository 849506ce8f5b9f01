#include "cache/events.h"

#include <string.h>

#define KEPT_LINES 2000

enum {
    MAX_TEXT = 2000,
    MAX_JOB_BYTES = 64 << 10,
    MAX_MOUNT_BYTES = 16 << 20,
};

/* Past `limit`, all but the last lines go, as when a log is rotated. */
static void append(GString *lines, const char *line, size_t limit)
{
    if (lines->len > limit) {
        const char *cut = strchr(lines->str + lines->len - limit / 4, '\n');
        g_string_erase(lines, 0, cut ? cut + 1 - lines->str : -1);
    }
    g_string_append(lines, line);
}

void events_add(Cache *cache, Job *job, const char *who, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    if (strlen(g_strchomp(text)) > MAX_TEXT)
        text[MAX_TEXT] = '\0';

    g_autofree char *time = text_time(clock_epoch()), *id = job ? job_id(job, NO_TASK) : NULL;
    g_autofree char *raw = g_strdup_printf("%s %s %s %s%s%s%s", time, job ? job->dir : "-", id ? id : "-",
                                           text, who ? " (by " : "", who ? who : "", who ? ")" : "");
    g_autofree char *printable = text_printable(raw), *line = g_strconcat(printable, "\n", NULL);

    append(cache->events, line, MAX_MOUNT_BYTES);
    journal_write(cache->journal, NULL, "INSERT INTO events(line) VALUES(?)", "t", line);
    journal_write(
        cache->journal, "trim events",
        "DELETE FROM events WHERE number <= (SELECT max(number) FROM events) - " G_STRINGIFY(KEPT_LINES), "");
    if (job) {
        append(job->events, line, MAX_JOB_BYTES);
        jobs_store(cache->jobs, job);
    }
    cache->version++;
    cache->last_event_at = clock_epoch();
    if (!cache->closing)
        cache->hooks.event(job, cache->hooks.data);
}

void events_add_status(Cache *cache, Job *job)
{
    const char *status = job_status(job, NO_TASK);
    Phase phase = state_phase(status);
    const Record *record = job->record;
    g_autoptr(GString) text = g_string_new(status);

    if (record && record->nodes && state_of(status) == STATE_RUNNING && !job->tasks)
        g_string_append_printf(text, " on %s", record->nodes);
    else if (record && record->signal > 0 && phase == PHASE_ERROR)
        g_string_append_printf(text, ", signal %d", record->signal);
    else if (record && record->exit_code > 0 && phase == PHASE_ERROR)
        g_string_append_printf(text, ", exit code %d", record->exit_code);
    events_add(cache, job, NULL, "%s", text->str);
}

static void load_line(Row *row, void *events)
{
    g_autofree char *line = text_from_bytes(row->cells[0].bytes);
    g_string_append(events, line);
}

GString *events_load(Cache *cache)
{
    GString *events = g_string_new(NULL);
    cache->last_event_at = clock_epoch();
    journal_read_now(cache->journal, "SELECT line FROM events ORDER BY number", load_line, events);
    return events;
}
