#include "cache/poller/tracker.h"

#include "cache/events.h"
#include "cache/jobs/attempts.h"
#include "cache/jobs/tasks.h"
#include "cache/poller/marks_watch.h"
#include "cache/poller/tracking.h"
#include "remote/slurm/submit.h"

#include <string.h>

enum {
    ID_TRUSTED_SECONDS = 10 * 60,
};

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

/*
 * A site's wrapper around sbatch may submit a copy of the script, so its path is learned from the first row.
 */
static bool is_our_script(const Job *job, const Record *row, const char *origin)
{
    if (strstr(origin, strrchr(job->plan->staging_dir, '/')))
        return true;
    if (job->pieces->len)
        return resembles_plan(job, row);
    if (job->record->command)
        return strstr(origin, job->record->command);
    return !row->accounted && !job->earliest && clock_epoch() - job->created < ID_TRUSTED_SECONDS &&
           resembles_plan(job, row);
}

static bool is_same_job(const Job *job, const Record *row)
{
    const char *origin = row->command ? row->command : row->submit_line;
    if (job->plan && origin && is_leader(row))
        return is_our_script(job, row, origin);
    /* A job of --wrap has no script's path to compare. */
    if (job->plan && !job->earliest && row->name && is_leader(row))
        return resembles_plan(job, row);

    /* Ids are recycled. A requeue moves the submission time on, but counts as a restart. */
    const Record *known = job->record;
    if (known->ended && row->submitted > known->ended && !row->restarts)
        return false;
    if (row->shape != SHAPE_SINGLE && row->shape == known->shape && g_strcmp0(row->name, known->name) == 0)
        return true;
    if (!row->submitted || !job->earliest)
        return true;
    if (row->submitted < job->earliest)
        return false;
    return row->submitted <= known->submitted || row->restarts > 0 || g_strcmp0(row->name, known->name) == 0;
}

Job *tracker_job_of(Cache *cache, const Record *row)
{
    Job *job = jobs_by_id(cache->jobs, row->id);
    return job && is_same_job(job, row) ? job : NULL;
}

bool tracker_has_expired(Cache *cache, const Job *job)
{
    gint64 ended = job->record && job->record->ended ? job->record->ended : job->changed;
    return job->foreign && !job->protected && job_has_ended(job, NO_TASK) &&
           ended + cache->options.keep_seconds <= clock_epoch();
}

/* Slurm reports these a moment before it requeues the job. */
static bool may_be_requeued(const char *state)
{
    return state_of(state) == STATE_NODE_FAIL || state_of(state) == STATE_PREEMPTED ||
           state_of(state) == STATE_BOOT_FAIL;
}

/* Brings `row` into line with what is known, and notes in `sighting` what is special about it. */
static void reconcile(Job *job, Record *row, bool is_new, Sighting *sighting)
{
    const Record *old = row->task == NO_TASK && !row->group ? job->record : job_record(job, row->task);
    if (old || row->shape == SHAPE_ARRAY)
        record_inherit(row, old ? old : job->record);
    if (row->submitted && (!job->earliest || row->submitted < job->earliest))
        job->earliest = row->submitted;
    if (!row->group)
        sighting->requeued |= attempts_note_restarts(job, is_new ? NULL : old, row);

    if (old && state_of(row->state) == STATE_COMPLETING && state_of(old->state) == STATE_CANCELLED) {
        record_set_state(row, STATE_CANCELLED);
        row->ended = 0;
        sighting->revocable = true;
    }
    sighting->revocable |= may_be_requeued(row->state) && !(old && g_str_equal(old->state, row->state));
}

/* sacct lags, so it speaks only of the end of what squeue has forgotten. */
static bool is_news_from_sacct(const Job *job, const Record *row)
{
    const Record *known = row->group ? NULL : job_record(job, row->task);
    if (!state_is_final(row->state) || (known && attempts_is_earlier(row, known)))
        return false;
    /* A task that we took for cancelled may have ended by itself before. */
    if (job->tasks && known && state_is_final(known->state) && !known->ended)
        return true;
    if (row->shape == SHAPE_SINGLE || !job->tasks)
        return tracking_facts(job)->state != TRACKING_LISTED ||
               (job_itself_has_ended(job) && !state_is_final(job->record->state));
    int task = row->group ? ranges_next(row->group, -1) : row->task;
    return !ranges_has(job->all_tasks, task) || ranges_has(tracking_facts(job)->missing, task) ||
           job_state(job, task) == STATE_UNKNOWN;
}

/* Returns whether anything changed. */
static bool apply(Cache *cache, Job *job, const Report *report, bool is_new)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_sized_new(report->count);
    g_autoptr(GPtrArray) requeued = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    Sighting sighting = {.squeue_at = report->source == SOURCE_SQUEUE ? report->asked_at : 0,
                         .new_array = report->rows[0]->shape == SHAPE_ARRAY && !job->tasks};

    for (guint i = 0; report->source == SOURCE_SQUEUE && i < report->count; i++)
        tasks_find_requeued(job, report->rows[i], requeued);
    for (guint i = 0; i < report->count + requeued->len; i++) {
        Record *row = i < report->count ? report->rows[i] : requeued->pdata[i - report->count];
        if (report->source == SOURCE_SACCT && !is_new && !is_news_from_sacct(job, row))
            continue;
        reconcile(job, row, is_new, &sighting);
        g_ptr_array_add(rows, row);
    }
    if (!rows->len)
        return false;
    if (sighting.requeued && job->plan && job->plan->marks)
        marks_watch_read(cache, job, NULL);

    bool changed = tasks_put(job, (Record **)rows->pdata, rows->len);
    g_autoptr(Ranges) told = job->tasks ? tasks_of_rows((Record **)rows->pdata, rows->len) : NULL;
    sighting.tasks = told;
    return tracking_seen(job, &sighting) || changed;
}

static void update(Cache *cache, Job *job, const Report *report)
{
    bool had_ended = job_has_ended(job, NO_TASK);
    if (tracking_facts(job)->acted_at > report->asked_at || !apply(cache, job, report, false))
        return;
    tracking_settle(cache, job);
    if (had_ended && job_is_live(job) && !state_is_final(job->record->state) && job->place == PLACE_HISTORY)
        jobs_relist(cache->jobs, job);
}

/* sacct has a row for each attempt, whose state is why it ended. */
static bool take_cause(Cache *cache, Job *job, const Record *row)
{
    Attempt *attempt = attempts_get(job, row->task, row->restarts);
    if (!attempt || attempt->cause || !row->ended)
        return false;
    attempts_close(job, row->task, row, row->state);
    g_autofree char *id = job_id(job, row->task);
    events_add(cache, job, NULL, "requeue of %s after attempt %d%s%s: %s", id, row->restarts + 1,
               row->nodes ? " on " : "", row->nodes ? row->nodes : "", row->state);
    return true;
}

static void take_causes(Cache *cache, Job *job, Record *const *rows, guint count)
{
    bool changed = false;
    for (guint i = 0; i < count; i++) {
        const Record *row = rows[i], *known = row->group ? NULL : job_record(job, row->task);
        for (guint a = 0; known && row->earlier && a < row->earlier->len; a++)
            changed |= take_cause(cache, job, row->earlier->pdata[a]);
        if (known && attempts_is_earlier(row, known))
            changed |= take_cause(cache, job, row);
    }
    if (changed)
        jobs_touch(cache->jobs, job);
}

/* Accounting can hear of a job's end seconds before it hears what the job was. */
static bool is_placeholder(const Record *row)
{
    return row->accounted && !row->workdir && g_strcmp0(row->name, "allocation") == 0;
}

static void adopt(Cache *cache, const Report *report)
{
    const Record *first = report->rows[0];
    gint64 archived = jobs_archived_at(cache->jobs, first->id);
    bool all_final = true;
    gint64 submitted = G_MAXINT64;

    for (guint i = 0; i < report->count; i++) {
        all_final &= state_is_final(report->rows[i]->state);
        submitted = MIN(submitted, report->rows[i]->submitted);
    }
    /* What sacct takes for live is squeue's to report; what history/ has stays there. */
    if ((!all_final && report->source == SOURCE_SACCT) || is_placeholder(first))
        return;
    if (all_final && archived && submitted <= archived)
        return;

    Job *job = job_new();
    job->life = JOB_SUBMITTED;
    job->foreign = true;
    tracking_begin(job, record_copy(first));
    job->first_submitted = submitted;
    job->dir = jobs_free_name(cache->jobs, first->name, first->id);
    apply(cache, job, report, true);
    tracking_settle(cache, job);
    job->changed = MAX(submitted, MAX(job->record->started, job->record->ended));
    job->place = tracker_has_expired(cache, job) ? PLACE_HISTORY : PLACE_JOBS;
    jobs_add(cache->jobs, job);
    if (job->place == PLACE_JOBS)
        events_add(cache, job, NULL, "%s, submitted elsewhere", job_status(job, NO_TASK));
}

/* The submission of ours that a row shows to have gone through, though its answer never came. */
static Job *claimant(Cache *cache, const Record *row)
{
    if (!g_hash_table_size(cache->jobs->by_staging_dir))
        return NULL;
    g_autofree char *stage = submit_stage_of(row->command, row->submit_line);
    return stage ? g_hash_table_lookup(cache->jobs->by_staging_dir, strrchr(stage, '/') + 1) : NULL;
}

/* Slurm keeps a record of some submissions that it refuses. One of ours is REJECTED, and is no job. */
static bool is_refusal(const Record *row)
{
    if (row->started || row->ended - row->submitted > 1 || state_of(row->state) != STATE_FAILED)
        return false;
    g_autofree char *stage = submit_stage_of(row->command, row->submit_line);
    return stage != NULL;
}

/*
 * squeue can list a job before sbatch has told its id. Where the site's sbatch submits a copy of the script,
 * the row does not name the staging folder, and would become a second directory.
 */
static bool may_be_on_its_way(Cache *cache, const Record *row)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, cache->jobs->by_staging_dir);
    for (void *job; g_hash_table_iter_next(&each, NULL, &job);)
        if (cache->awaits_sbatch(cache, job) && row->submitted > ((Job *)job)->created - ID_TRUSTED_SECONDS &&
            resembles_plan(job, row))
            return true;
    return false;
}

/* The rows of a job in pieces go to `gathered`, a table from that job to its rows. */
static void take_report(Cache *cache, const Report *report, GHashTable *gathered)
{
    const Record *first = report->rows[0];
    if (!jobs_by_id(cache->jobs, first->id) &&
        (is_refusal(first) || (!claimant(cache, first) && may_be_on_its_way(cache, first))))
        return;
    Job *ours = claimant(cache, first);
    if (ours)
        cache->found(cache, ours, first->id);
    if (ours && ours->pieces->len)
        return;

    Job *job = ours ? ours : jobs_by_id(cache->jobs, first->id);
    bool same = job && is_same_job(job, first), revoked = state_of(first->state) == STATE_REVOKED;
    if (job && report->source == SOURCE_SQUEUE && !job->pieces->len)
        tracking_id_listed(job, same, revoked);
    if (revoked)
        return;
    if (same && job->pieces->len) {
        if (!g_hash_table_contains(gathered, job))
            g_hash_table_insert(gathered, job, g_ptr_array_new());
        for (guint i = 0; i < report->count; i++)
            g_ptr_array_add(g_hash_table_lookup(gathered, job), report->rows[i]);
    } else if (same)
        update(cache, job, report);
    else if (!job || first->submitted > (job->earliest ? job->earliest : job->first_submitted))
        adopt(cache, report);
    if (report->source == SOURCE_SACCT && (job = tracker_job_of(cache, first)))
        take_causes(cache, job, report->rows, report->count);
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
        if (job->record && !job_itself_has_ended(job) && tracking_absent(job, asked_at))
            tracking_settle(cache, job);
    }
}

void tracker_take(Cache *cache, GPtrArray *records, Source source, gint64 asked_at)
{
    Record **rows = (Record **)records->pdata;
    g_autoptr(GHashTable) gathered =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    GHashTableIter each;
    GPtrArray *own;
    Job *job;

    g_ptr_array_sort(records, compare_rows);
    for (guint start = 0, end = 0; start < records->len; start = end) {
        while (end < records->len && rows[end]->id == rows[start]->id)
            end++;
        take_report(cache, &(Report){rows + start, end - start, source, asked_at}, gathered);
    }
    for (g_hash_table_iter_init(&each, gathered);
         g_hash_table_iter_next(&each, (void **)&job, (void **)&own);)
        update(cache, job, &(Report){(Record **)own->pdata, own->len, source, asked_at});
    if (source == SOURCE_SQUEUE)
        note_absent(cache, asked_at);
}
