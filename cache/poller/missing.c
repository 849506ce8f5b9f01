#include "cache/poller/missing.h"

#include "cache/jobs/attempts.h"
#include "cache/jobs/pieces.h"
#include "cache/jobs/tasks.h"
#include "cache/poller/marks_watch.h"
#include "cache/poller/sacct.h"
#include "cache/poller/slots.h"
#include "cache/poller/tracker.h"
#include "cache/poller/tracking.h"

/* `rows` has what the marks so far make of each task. */
static void take_mark(Job *job, const Mark *mark, GHashTable *rows)
{
    const Record *known = job_record(job, mark->task);
    bool missing =
        job->tasks ? job->record->shape == SHAPE_ARRAY && ranges_has(tracking_facts(job)->missing, mark->task)
                   : mark->task == NO_TASK;
    if (!known || !missing || mark->restart < known->restarts)
        return;

    Record *row = g_hash_table_lookup(rows, GINT_TO_POINTER(mark->task));
    if (!row) {
        row = record_copy(known);
        g_clear_pointer(&row->group, ranges_free);
        row->task = mark->task;
        g_hash_table_insert(rows, GINT_TO_POINTER(mark->task), row);
    }
    row->restarts = mark->restart;
    record_set(&row->reason, NULL);
    if (mark->kind == MARK_START) {
        row->started = mark->time;
        if (!row->nodes)
            record_set(&row->nodes, mark->detail);
    } else if (mark->kind == MARK_EXIT) {
        row->exit_code = (int)g_ascii_strtoll(mark->detail, NULL, 10);
        row->signal = 0;
        record_set(&row->highlight, mark->highlight);
        row->ended = mark->time;
        record_set_state(row, row->exit_code ? STATE_FAILED : STATE_COMPLETED);
    }
}

static void marks_read(Cache *cache, Job *job, const GPtrArray *marks, bool holes)
{
    g_autoptr(GHashTable) rows = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)record_free);
    GHashTableIter iter;
    Record *row;

    for (guint i = 0; marks && tracking_facts(job)->state != TRACKING_LISTED && i < marks->len; i++)
        take_mark(job, marks->pdata[i], rows);
    for (g_hash_table_iter_init(&iter, rows); g_hash_table_iter_next(&iter, NULL, (void **)&row);) {
        g_autoptr(Ranges) task = job->tasks ? tasks_of_rows(&row, 1) : NULL;
        tasks_put(job, &row, 1);
        if (state_is_final(row->state))
            tracking_seen(job, &(Sighting){task});
    }
    tracking_marks_read(cache, job, !marks, marks && marks->len && !holes);
}

/* Whether sacct's `row` takes for live a part of the job that squeue lacks. */
static bool is_live_in_sacct(const Job *job, const Record *row)
{
    const Record *latest = row->group ? NULL : job_record(job, row->task);
    return (!state_is_final(row->state) || (latest && attempts_is_earlier(row, latest))) &&
           tracking_lacks(job, row->task);
}

static void answered(Cache *cache, int error, GPtrArray *records, void *data)
{
    g_autoptr(GPtrArray) jobs = data;
    g_autoptr(GHashTable) answers = g_hash_table_new(NULL, NULL);
    if (cache->closing)
        return;

    question_answer(&cache->inquiry, error);
    for (guint i = 0; records && i < records->len; i++) {
        Job *job = tracker_job_of(cache, records->pdata[i]);
        if (job && GPOINTER_TO_INT(g_hash_table_lookup(answers, job)) != SACCT_SAYS_LIVE)
            g_hash_table_insert(answers, job,
                                GINT_TO_POINTER(is_live_in_sacct(job, records->pdata[i]) ? SACCT_SAYS_LIVE
                                                                                         : SACCT_KNOWS_JOB));
    }
    for (guint i = 0; i < jobs->len; i++) {
        Job *job = jobs->pdata[i];
        SacctAnswer answer = GPOINTER_TO_INT(g_hash_table_lookup(answers, job));
        if (tracking_sacct_answered(cache, job, error && error != -EOPNOTSUPP ? SACCT_FAILED : answer))
            (job->plan->pack ? slots_read_marks : marks_watch_read)(cache, job, marks_read);
    }
    missing_inquire(cache);
    cache_news(cache);
}

void missing_inquire(Cache *cache)
{
    if (cache->inquiry.running)
        return;
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_unref);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(guint32));
    GPtrArray *known = jobs_known(cache->jobs);
    gint64 asked_at = cache->inquiry.asked_at, now = clock_now();
    bool due = false;

    for (guint i = 0; i < known->len; i++) {
        Job *job = known->pdata[i];
        gint64 interval = job->record ? tracking_sacct_interval(cache, job, asked_at) : -1;
        if (interval < 0)
            continue;
        due |= now - asked_at >= interval;
        g_ptr_array_add(jobs, job_ref(job));
        /* A task that was taken for cancelled may be in any piece. */
        bool is_live = job_phase(job, NO_TASK) <= PHASE_PENDING;
        g_autoptr(GArray) own = pieces_ids(job, is_live ? tracking_facts(job)->missing : NULL);
        g_array_append_vals(ids, own->data, own->len);
    }
    if (!due)
        return;
    question_ask(&cache->inquiry);
    sacct_ids(cache, ids, answered, g_steal_pointer(&jobs));
}
