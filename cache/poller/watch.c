#include "cache/poller/parts.h"

#include "cache/events.h"
#include "remote/base/work.h"
#include "remote/slurm/submit.h"

#include <string.h>

enum {
    MAX_MARKS = 16 << 20,
    MAX_HURRIES = 4,
};

typedef struct Watch {
    GHashTable *jobs;   /* those with watchers, or whose marks are to be read */
    GHashTable *by_log; /* marks -> job */
    int general;        /* watchers of no one job */
} Watch;

static void release_marks(Watch *watch, Job *job)
{
    JobLedger *ledger = job->ledger;
    if (!ledger->marks)
        return;
    if (ledger->marks_followed)
        log_unfollow(ledger->marks);
    ledger->marks_followed = false;
    g_hash_table_remove(watch->by_log, ledger->marks);
    g_clear_pointer(&ledger->marks, log_unref);
}

static void hold_marks(Cache *cache, Job *job, bool follow)
{
    JobLedger *ledger = job->ledger;
    if (!ledger->marks) {
        g_autofree char *path = g_build_filename(job->plan->stage, STAGE_MARKS, NULL);
        ledger->marks = logs_get(cache->logs, path, "marks");
        g_hash_table_insert(cache->watch->by_log, ledger->marks, job);
    }
    if (follow && !ledger->marks_followed) {
        log_follow(ledger->marks);
        watch_read_marks(cache, job);
    } else if (!follow && ledger->marks_followed) {
        log_unfollow(ledger->marks);
    }
    ledger->marks_followed = follow;
}

static void note_attempt(Cache *cache, Job *job, const Mark *mark)
{
    const Record *record = job_record(job, mark->task);
    bool over = mark->kind != MARK_START || (record && mark->restart < record->restarts);
    if (mark->kind == MARK_EXIT || !over)
        return;

    Attempt *attempt = attempts_get(job, mark->task, mark->restart);
    if (!attempt)
        return;
    if (mark->kind == MARK_START && !attempt->started) {
        attempt->started = mark->time;
        text_set(&attempt->nodes, mark->detail);
    } else if (mark->kind != MARK_START && g_strcmp0(attempt->cause, mark->detail) != 0) {
        attempt->ended = mark->time;
        text_set(&attempt->cause, mark->detail);
        g_autofree char *id = job_id(job, mark->task);
        events_add(cache, job, NULL, "%s of %s after attempt %d: %s",
                   mark->kind == MARK_RETRY ? "retry" : "checkpoint", id, mark->restart + 1, mark->detail);
    } else {
        return;
    }
    jobs_touch(cache->jobs, job);
}

static bool is_behind(const Job *job)
{
    const char *phase = state_phase(job_status(job, NO_TASK));
    return job->ledger->awaits_end ? !job_has_ended(job, NO_TASK) : g_str_equal(phase, "pending");
}

/* Only the start and the end of a whole array are worth an early poll, or its tasks would set the pace. */
static void compare_with_slurm(Cache *cache, Job *job, GPtrArray *marks)
{
    JobLedger *ledger = job->ledger;
    guint exits = 0, tasks = job->record->shape == SHAPE_ARRAY ? ranges_count(job->all_tasks) : 1;
    const Mark *last = marks->len ? marks->pdata[marks->len - 1] : NULL;

    if (!last || last->kind == MARK_RETRY || last->kind == MARK_CHECKPOINT)
        return;
    for (guint i = 0; i < marks->len; i++)
        exits += ((Mark *)marks->pdata[i])->kind == MARK_EXIT;
    ledger->awaits_end = last->kind == MARK_EXIT && exits >= tasks;
    ledger->hurries = is_behind(job) && marks->len != ledger->marks_heeded ? MAX_HURRIES : ledger->hurries;
    ledger->marks_heeded = marks->len;
    if (ledger->hurries == MAX_HURRIES)
        poller_hurry(cache);
}

static void read_marks(Cache *cache, Job *job)
{
    JobLedger *ledger = job->ledger;
    g_autoptr(GBytes) content = NULL;
    int error = log_refresh(ledger->marks, LOG_CONTENT, ledger->marks_wanted_at);
    if (!error && ledger->last_resort && !log_is_fresh(ledger->marks, LOG_CONTENT, ledger->marks_wanted_at))
        error = -EHOSTUNREACH;
    if (!error)
        error = log_read(ledger->marks, 0, MIN(log_peek(ledger->marks).size, MAX_MARKS),
                         ledger->marks_wanted_at, &content);
    if (error == NOT_YET)
        return;

    gsize size = 0;
    const char *text = error ? NULL : g_bytes_get_data(content, &size);
    g_autoptr(GPtrArray) marks = error ? NULL : marks_parse(text ? text : "", size);
    ledger->marks_wanted_at = 0;
    for (guint i = 0; marks && i < marks->len; i++)
        note_attempt(cache, job, marks->pdata[i]);
    if (ledger->last_resort)
        missing_take_marks(cache, job, marks, text && memchr(text, '\0', size));
    else if (marks && ledger->watchers)
        compare_with_slurm(cache, job, marks);
    ledger->last_resort = false;
}

void watch_pump(Cache *cache)
{
    Watch *watch = cache->watch;
    g_autoptr(GList) jobs = g_hash_table_get_keys(watch->jobs);

    for (GList *item = jobs; item; item = item->next) {
        Job *job = item->data;
        JobLedger *ledger = job->ledger;
        bool follow = ledger->watchers && job->stage == STAGE_SUBMITTED && job->plan && job->plan->marks &&
                      !job_has_ended(job, NO_TASK);
        if (follow || ledger->marks_wanted_at)
            hold_marks(cache, job, follow);
        if (ledger->marks_wanted_at)
            read_marks(cache, job);
        if (!follow && !ledger->marks_wanted_at)
            release_marks(watch, job);
        if (!ledger->watchers && !ledger->marks_wanted_at)
            g_hash_table_remove(watch->jobs, job);
    }
}

static void include(Cache *cache, Job *job)
{
    if (!g_hash_table_contains(cache->watch->jobs, job))
        g_hash_table_add(cache->watch->jobs, job_ref(job));
    cache_news(cache);
}

void watch_read_marks(Cache *cache, Job *job)
{
    if (!job->ledger->marks_wanted_at)
        job->ledger->marks_wanted_at = clock_now();
    include(cache, job);
}

void watch_log_changed(Cache *cache, Log *log)
{
    Job *job = g_hash_table_lookup(cache->watch->by_log, log);
    if (job)
        watch_read_marks(cache, job);
}

void watch_after_poll(Cache *cache)
{
    GHashTableIter iter;
    Job *job;

    for (g_hash_table_iter_init(&iter, cache->watch->jobs);
         g_hash_table_iter_next(&iter, (void **)&job, NULL);) {
        JobLedger *ledger = job->ledger;
        ledger->hurries = ledger->hurries && ledger->watchers && is_behind(job) ? ledger->hurries - 1 : 0;
        if (ledger->hurries)
            poller_hurry(cache);
    }
}

bool watch_is_attended(Cache *cache)
{
    GHashTableIter iter;
    Job *job;

    for (g_hash_table_iter_init(&iter, cache->watch->jobs);
         g_hash_table_iter_next(&iter, (void **)&job, NULL);)
        if (job->ledger->watchers && job_is_live(job))
            return true;
    return cache->watch->general > 0;
}

void watch_begin(Cache *cache, Job *job)
{
    if (job) {
        job->ledger->watchers++;
        include(cache, job);
    } else {
        cache->watch->general++;
    }
    poller_reschedule(cache);
}

void watch_end(Cache *cache, Job *job)
{
    if (job)
        job->ledger->watchers--;
    else
        cache->watch->general--;
    cache_news(cache);
}

Watch *watch_new(void)
{
    Watch *watch = g_new0(Watch, 1);
    watch->jobs = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)job_unref, NULL);
    watch->by_log = g_hash_table_new(NULL, NULL);
    return watch;
}

void watch_free(Watch *watch)
{
    GHashTableIter iter;
    void *job;

    for (g_hash_table_iter_init(&iter, watch->jobs); g_hash_table_iter_next(&iter, &job, NULL);)
        release_marks(watch, job);
    g_hash_table_unref(watch->jobs);
    g_hash_table_unref(watch->by_log);
    g_free(watch);
}
