#include "cache/details/periods.h"

#include <errno.h>
#include <string.h>

enum {
    WIDEST_WINDOW = 7 * 24 * 3600,
    NARROWEST_WINDOW = 30 * 60,
    MOST_KEPT = 4,
};

typedef struct {
    Cache *cache;
    Question question;
    Period period;

    /* While it is fetched. */
    GArray *runs;
    GHashTable *seen; /* the keys of `runs`, since a job may reach into several windows */
    gint64 reached, until;
} Entry;

bool period_parse(const char *name, gint64 *from, gint64 *to)
{
    if (!g_regex_match_simple("^2\\d{3}-\\d\\d(-\\d\\d)?\\z", name, G_REGEX_RAW, 0))
        return false;
    bool is_month = strlen(name) == strlen("2026-11");
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    g_autofree char *text = g_strconcat(name, is_month ? "-01" : "", "T00:00:00", NULL);
    g_autoptr(GDateTime) start = g_date_time_new_from_iso8601(text, zone);
    g_autoptr(GDateTime) end = start ? g_date_time_add_full(start, 0, is_month, !is_month, 0, 0, 0) : NULL;

    *from = end ? g_date_time_to_unix(start) : 0;
    *to = end ? g_date_time_to_unix(end) : 0;
    return end && *from <= clock_epoch();
}

static void entry_free(void *data)
{
    Entry *entry = data;
    g_clear_pointer(&entry->period.runs, g_array_unref);
    g_free(entry);
}

GHashTable *periods_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
}

static void finish(Entry *entry, int error)
{
    g_autoptr(GArray) runs = g_steal_pointer(&entry->runs);

    g_clear_pointer(&entry->seen, g_hash_table_unref);
    if (!error || error == -EOPNOTSUPP) {
        g_clear_pointer(&entry->period.runs, g_array_unref);
        entry->period.runs = error ? NULL : g_steal_pointer(&runs);
        entry->period.as_of = clock_epoch();
    }
    question_answer(&entry->question, !error || error == -EOPNOTSUPP ? 0
                                      : error == -EHOSTUNREACH       ? error
                                                                     : -EIO);
    cache_news(entry->cache);
}

static void answered(const SlurmReply *reply, GArray *runs, void *data);

static void ask(Entry *entry)
{
    gint64 widest = entry->cache->sacct.widest_window;
    entry->until =
        MIN(entry->reached + MIN(widest ? widest : WIDEST_WINDOW, WIDEST_WINDOW), entry->period.to);
    runs_ask(entry->cache->link, entry->reached, entry->until, answered, entry);
}

static void answered(const SlurmReply *reply, GArray *runs, void *data)
{
    Entry *entry = data;
    gint64 width = entry->until - entry->reached;

    for (guint i = 0; runs && i < runs->len; i++) {
        Run *run = &g_array_index(runs, Run, i);
        if (!g_hash_table_add(entry->seen, g_strdup(run->key)))
            continue;
        g_array_append_val(entry->runs, *run);
        *run = (Run){0};
    }
    if (reply->error == -ERANGE && width > NARROWEST_WINDOW)
        entry->cache->sacct.widest_window = (width + 1) / 2;
    else if (!reply->error)
        entry->reached = entry->until;

    if (reply->error && (reply->error != -ERANGE || width <= NARROWEST_WINDOW))
        finish(entry, reply->error);
    else if (entry->reached >= MIN(entry->period.to, clock_epoch() + 1))
        finish(entry, 0);
    else if (entry->cache->closing)
        finish(entry, -EHOSTUNREACH);
    else
        ask(entry);
}

static gboolean is_spare(void *name, void *entry, void *since)
{
    const Question *question = &((Entry *)entry)->question;
    return !question->running && question->ended_at < *(gint64 *)since - G_TIME_SPAN_MINUTE;
}

int period_need(Cache *cache, const char *name, gint64 since)
{
    Entry *entry = g_hash_table_lookup(cache->periods, name);
    if (!entry) {
        if (g_hash_table_size(cache->periods) >= MOST_KEPT)
            g_hash_table_foreach_remove(cache->periods, is_spare, &since);
        entry = g_new(Entry, 1);
        *entry = (Entry){cache};
        period_parse(name, &entry->period.from, &entry->period.to);
        g_hash_table_insert(cache->periods, g_strdup(name), entry);
    }

    gint64 lifetime = entry->period.to > entry->period.as_of ? G_TIME_SPAN_MINUTE : G_TIME_SPAN_HOUR;
    if (question_serves(&entry->question, since, lifetime, cache->expired_at))
        return entry->period.as_of ? 0 : entry->question.error;
    if (!entry->question.running) {
        question_ask(&entry->question);
        entry->runs = g_array_new(FALSE, FALSE, sizeof(Run));
        g_array_set_clear_func(entry->runs, run_clear);
        entry->seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        entry->reached = entry->period.from;
        ask(entry);
    }
    return NOT_YET;
}

const Period *period_peek(Cache *cache, const char *name)
{
    const Entry *entry = g_hash_table_lookup(cache->periods, name);
    return entry && entry->period.as_of ? &entry->period : NULL;
}
