#include "cache/poller/parts.h"

#include "cache/events.h"
#include "cache/history.h"
#include "cache/outbox/parts.h"
#include "remote/base/work.h"
#include "remote/slurm/submit.h"

#include <string.h>

enum {
    MAX_NAME = 200,
    ID_TRUSTED_SECONDS = 10 * 60,
};

/* How long a failing sacct may keep an array from ending, which squeue says has ended. */
static const gint64 account_patience = 5 * G_TIME_SPAN_MINUTE;

/* The rows of one id. */
typedef struct {
    Record **rows;
    guint count;
    Source source;
    gint64 asked_at;
} Report;

static bool is_leader(const Record *row)
{
    return row->shape != SHAPE_HETEROGENEOUS || row->task == 0;
}

/* Whether something besides its id says that `row` is what was submitted. */
static bool resembles_plan(const Job *job, const Record *row)
{
    const Plan *plan = job->plan;
    g_autofree char *other_stage = submit_stage_of(row->command, row->submit_line);
    if (other_stage)
        return false;
    if (g_strcmp0(row->name, plan->name) == 0 || (plan->output && g_strcmp0(row->output, plan->output) == 0))
        return true;
    /* A script that lies on the cluster may choose its own name and log. */
    return !plan->output && row->submitted > job->created - ID_TRUSTED_SECONDS;
}

/* A site's wrapper around sbatch may submit a copy of the script, so its path is learned from the first row.
 */
static bool is_our_script(const Job *job, const Record *row, const char *origin)
{
    if (strstr(origin, strrchr(job->plan->stage, '/')))
        return true;
    if (job->record->command)
        return strstr(origin, job->record->command);
    return !row->accounted && !job->ledger->earliest && clock_epoch() - job->created < ID_TRUSTED_SECONDS &&
           resembles_plan(job, row);
}

bool tracker_is_same_job(const Job *job, const Record *row)
{
    const char *origin = row->command ? row->command : row->submit_line;
    if (job->plan && origin && is_leader(row))
        return is_our_script(job, row, origin);

    /* Ids are recycled. A requeue moves the submission time on, but counts as a restart. */
    const Record *known = job->record;
    if (known->ended && row->submitted > known->ended && !row->restarts)
        return false;
    if (row->shape != SHAPE_SINGLE && row->shape == known->shape && g_strcmp0(row->name, known->name) == 0)
        return true;
    if (!row->submitted || !job->ledger->earliest)
        return true;
    if (row->submitted < job->ledger->earliest)
        return false;
    return row->submitted <= known->submitted || row->restarts > 0 || g_strcmp0(row->name, known->name) == 0;
}

/* Slurm reports these a moment before it requeues the job. */
static bool may_be_requeued(const char *state)
{
    return g_str_equal(state, "NODE_FAIL") || g_str_equal(state, "PREEMPTED") ||
           g_str_equal(state, "BOOT_FAIL");
}

/* Brings `row` into line with what is known. Returns whether it may yet be taken back. */
static bool reconcile(Cache *cache, Job *job, Record *row, Source source, bool is_new)
{
    const Record *old = row->task == NO_TASK && !row->group ? job->record : job_record(job, row->task);
    if (old || row->shape == SHAPE_ARRAY)
        record_inherit(row, old ? old : job->record);
    if (row->submitted && (!job->ledger->earliest || row->submitted < job->ledger->earliest))
        job->ledger->earliest = row->submitted;
    if (!row->group)
        attempts_note_restarts(cache, job, is_new ? NULL : old, row);

    if (old && g_str_equal(row->state, "COMPLETING") && g_str_equal(old->state, "CANCELLED")) {
        record_set(&row->state, "CANCELLED");
        row->ended = 0;
        return true;
    }
    return source == SOURCE_QUEUE && may_be_requeued(row->state) &&
           !(old && g_str_equal(old->state, row->state));
}

/* sacct lags, so it speaks only of the end of what squeue has forgotten. */
static bool is_news_from_account(const Job *job, const Record *row)
{
    const Record *known = row->group ? NULL : job_record(job, row->task);
    if (!state_is_final(row->state) || (known && attempts_is_earlier(row, known)))
        return false;
    /* A task that we took for cancelled may have ended by itself before. */
    if (job->tasks && known && state_is_final(known->state) && !known->ended)
        return true;
    if (row->shape == SHAPE_SINGLE || !job->tasks)
        return job->ledger->missing_since ||
               (job_has_ended(job, NO_TASK) && !state_is_final(job->record->state));
    int task = row->group ? ranges_next(row->group, -1) : row->task;
    return !ranges_has(job->all_tasks, task) || ranges_has(job->ledger->missing, task) ||
           g_str_equal(job_status(job, task), "UNKNOWN");
}

static bool put_rows(Job *job, Record **rows, guint count)
{
    if (rows[0]->shape != SHAPE_SINGLE) {
        job_expect_tasks(job);
        return tasks_put(job, rows, count);
    }
    if (job->tasks || record_equal(job->record, rows[count - 1]))
        return false;
    record_free(job->record);
    job->record = record_copy(rows[count - 1]);
    return true;
}

/* Returns whether anything changed. */
static bool apply(Cache *cache, Job *job, const Report *report, bool is_new)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_sized_new(report->count);
    JobLedger *ledger = job->ledger;
    g_autoptr(GPtrArray) requeued = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    bool shaky = false;

    for (guint i = 0; report->source == SOURCE_QUEUE && i < report->count; i++)
        tasks_find_requeued(job, report->rows[i], requeued);
    for (guint i = 0; i < report->count + requeued->len; i++) {
        Record *row = i < report->count ? report->rows[i] : requeued->pdata[i - report->count];
        if (report->source == SOURCE_ACCOUNT && !is_new && !is_news_from_account(job, row))
            continue;
        shaky |= reconcile(cache, job, row, report->source, is_new);
        g_ptr_array_add(rows, row);
    }
    if (!rows->len)
        return false;

    /* It turns out to be an array, and squeue may have forgotten its first tasks. */
    ledger->wants_account |=
        report->source == SOURCE_QUEUE && report->rows[0]->shape == SHAPE_ARRAY && !job->tasks;
    bool changed = put_rows(job, (Record **)rows->pdata, rows->len);
    g_autoptr(Ranges) told = job->tasks ? tasks_of_rows((Record **)rows->pdata, rows->len) : NULL;
    changed |= ledger->missing_since != 0;
    missing_forget(job, told);
    if (report->source == SOURCE_QUEUE) {
        changed |= shaky != ledger->shaky || (ledger->unconfirmed && !shaky);
        ledger->shaky = shaky;
        ledger->seen_at = report->asked_at;
        changed |= told && missing_note(job, told);
    }
    return changed;
}

static char *free_name(Cache *cache, const char *name, guint32 id)
{
    g_autofree char *component = text_component(name, MAX_NAME);
    char *dir = g_strdup_printf("%s-%u", component, id);

    for (int copy = 2; jobs_by_name(cache->jobs, dir); copy++) {
        g_free(dir);
        dir = g_strdup_printf("%s.%d-%u", component, copy, id);
    }
    return dir;
}

void tracker_relist(Cache *cache, Job *job)
{
    g_autofree char *dir =
        free_name(cache, job->record->name ? job->record->name : job->dir, job->record->id);
    g_clear_pointer(&job->successor, job_unref);
    jobs_move(cache->jobs, job, PLACE_JOBS, dir);
}

static void sum_up(Job *job)
{
    JobLedger *ledger = job->ledger;
    if (job->tasks)
        tasks_summarise(job);
    bool outage = ledger->account_failed && ledger->unconfirmed_at &&
                  clock_now() - ledger->unconfirmed_at > account_patience;
    bool unconfirmed =
        ledger->shaky || (ledger->missing_since && !ledger->given_up) || (ledger->wants_account && !outage);
    if (unconfirmed && (!ledger->unconfirmed || !ledger->unconfirmed_at))
        ledger->unconfirmed_at = clock_now();
    ledger->unconfirmed = unconfirmed;
}

void tracker_settle(Cache *cache, Job *job)
{
    sum_up(job);
    jobs_touch(cache->jobs, job);
}

void tracker_assume(Job *job, const Ranges *tasks, const char *state)
{
    if (job->tasks) {
        tasks_assume(job, tasks ? tasks : job->all_tasks, state);
    } else if (!state_is_final(job->record->state)) {
        record_set(&job->record->state, state);
        record_set(&job->record->reason, NULL);
    }
}

static void requeue_row(Job *job, Record *row)
{
    if (!row || !row->started)
        return;
    attempts_close(job, row->task, row, state_is_final(row->state) ? row->state : "requeued through ctl");
    row->restarts++;
    row->started = row->ended = 0;
    row->exit_code = row->signal = -1;
    record_set(&row->state, "PENDING");
    record_set(&row->reason, NULL);
    record_set(&row->nodes, NULL);
    if (job->tasks)
        jobs_touch_task(job, row->task);
}

void tracker_assume_requeued(Job *job, int task)
{
    GHashTableIter iter;
    Record *row;

    if (!job->tasks) {
        requeue_row(job, job->record);
        return;
    }
    for (g_hash_table_iter_init(&iter, job->tasks); g_hash_table_iter_next(&iter, NULL, (void **)&row);)
        if (task == NO_TASK || row->task == task)
            requeue_row(job, row);
}

static void update(Cache *cache, Job *job, const Report *report)
{
    bool had_ended = job_has_ended(job, NO_TASK);
    if (job->ledger->acted_at > report->asked_at || !apply(cache, job, report, false))
        return;
    tracker_settle(cache, job);

    if (had_ended && !job_has_ended(job, NO_TASK) && !state_is_final(job->record->state)) {
        job->ledger->needs_fetch = job->plan && job->plan->fetch;
        if (job->place == PLACE_HISTORY)
            tracker_relist(cache, job);
    }
}

/* Accounting can hear of a job's end seconds before it hears what the job was. */
static bool is_placeholder(const Record *row)
{
    return row->accounted && !row->workdir && g_strcmp0(row->name, "allocation") == 0;
}

static void adopt(Cache *cache, const Report *report)
{
    const Record *first = report->rows[0];
    gint64 archived =
        (gint64)GPOINTER_TO_SIZE(g_hash_table_lookup(cache->jobs->archived, GUINT_TO_POINTER(first->id)));
    bool all_final = true;
    gint64 submitted = G_MAXINT64;

    for (guint i = 0; i < report->count; i++) {
        all_final &= state_is_final(report->rows[i]->state);
        submitted = MIN(submitted, report->rows[i]->submitted);
    }
    /* What sacct takes for live is squeue's to report; what history/ has stays there. */
    if ((!all_final && report->source == SOURCE_ACCOUNT) || is_placeholder(first))
        return;
    if (all_final && archived && submitted <= archived)
        return;

    Job *job = job_new();
    job->stage = STAGE_SUBMITTED;
    job->foreign = true;
    job->record = record_copy(first);
    job->first_submitted = submitted;
    job->dir = free_name(cache, first->name, first->id);
    apply(cache, job, report, true);
    sum_up(job);
    job->changed = MAX(submitted, MAX(job->record->started, job->record->ended));
    job->place = history_is_due(cache, job) ? PLACE_HISTORY : PLACE_JOBS;
    jobs_add(cache->jobs, job);
    if (job->place == PLACE_JOBS)
        events_add(cache, job, NULL, "%s, submitted elsewhere", job_status(job, NO_TASK));
}

/* The submission of ours that a row shows to have gone through, though its answer never came. */
static Job *claimant(Cache *cache, const Record *row)
{
    if (!g_hash_table_size(cache->jobs->by_stage))
        return NULL;
    g_autofree char *stage = submit_stage_of(row->command, row->submit_line);
    return stage ? g_hash_table_lookup(cache->jobs->by_stage, strrchr(stage, '/') + 1) : NULL;
}

/* Slurm keeps a record of some submissions that it refuses. One of ours is REJECTED, and is no job. */
static bool is_refusal(const Record *row)
{
    if (row->started || row->ended - row->submitted > 1 || !g_str_equal(row->state, "FAILED"))
        return false;
    g_autofree char *stage = submit_stage_of(row->command, row->submit_line);
    return stage != NULL;
}

static void take_report(Cache *cache, const Report *report)
{
    const Record *first = report->rows[0];
    if (!jobs_by_id(cache->jobs, first->id) && is_refusal(first))
        return;
    g_autoptr(Job) ours = claimant(cache, first);
    if (ours) {
        outbox_accept(cache, job_ref(ours), first->id);
        ours->ledger->acted_at = 0;
    }

    Job *job = ours ? ours : jobs_by_id(cache->jobs, first->id);
    bool same = job && tracker_is_same_job(job, first);
    if (job && report->source == SOURCE_QUEUE)
        job->ledger->displaced = !same;
    /* Another cluster of the federation has the job and has not told of it. It is missing, but not lost. */
    if (g_str_equal(first->state, "REVOKED")) {
        if (same && report->source == SOURCE_QUEUE && job->ledger->missing_since)
            job->ledger->missing_since = clock_now();
        return;
    }
    if (same)
        update(cache, job, report);
    else if (!job ||
             first->submitted > (job->ledger->earliest ? job->ledger->earliest : job->first_submitted))
        adopt(cache, report);

    job = report->source == SOURCE_ACCOUNT ? jobs_by_id(cache->jobs, first->id) : NULL;
    if (job && tracker_is_same_job(job, first))
        attempts_take_causes(cache, job, report->rows, report->count);
}

static int compare_rows(const void *a, const void *b)
{
    const Record *left = *(Record *const *)a, *right = *(Record *const *)b;
    if (left->id != right->id)
        return left->id < right->id ? -1 : 1;
    return ((guint)left->task > (guint)right->task) - ((guint)left->task < (guint)right->task);
}

static void note_absent(Cache *cache, gint64 asked_at)
{
    GPtrArray *known = jobs_known(cache->jobs);
    for (guint i = 0; i < known->len; i++) {
        Job *job = known->pdata[i];
        JobLedger *ledger = job->ledger;
        if (job->stage != STAGE_SUBMITTED || ledger->seen_at >= asked_at || ledger->acted_at > asked_at ||
            job_has_ended(job, NO_TASK))
            continue;
        bool was_shaky = ledger->shaky;
        ledger->seen_at = asked_at;
        ledger->shaky = false;
        if (missing_note(job, NULL) || was_shaky || !ledger->missing_since)
            tracker_settle(cache, job);
    }
}

void tracker_take(Cache *cache, GPtrArray *records, Source source, gint64 asked_at)
{
    Record **rows = (Record **)records->pdata;

    g_ptr_array_sort(records, compare_rows);
    for (guint start = 0, end = 0; start < records->len; start = end) {
        while (end < records->len && rows[end]->id == rows[start]->id)
            end++;
        take_report(cache, &(Report){rows + start, end - start, source, asked_at});
    }
    if (source == SOURCE_QUEUE)
        note_absent(cache, asked_at);
}
