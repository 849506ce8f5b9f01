/*
 * A job that squeue no longer lists has its end looked up in sacct, then in its marks. Without either it is
 * UNKNOWN, but not over: records come late, and a query can be empty by mistake.
 */
#include "cache/poller/parts.h"

#include "remote/base/work.h"

static const gint64 record_delay = 30 * G_TIME_SPAN_SECOND;
/* sacct shows a job whose end it missed as running for ever. */
static const gint64 runaway_after = 5 * G_TIME_SPAN_MINUTE;
static const gint64 slow_interval = G_TIME_SPAN_MINUTE;

bool missing_note(Job *job, const Ranges *seen)
{
    JobLedger *ledger = job->ledger;
    bool news = !ledger->missing_since;

    ledger->absent = !seen;
    if (job->tasks) {
        g_autoptr(Ranges) gone = tasks_unfinished(job);
        if (seen)
            ranges_subtract(gone, seen);
        if (!ledger->missing)
            ledger->missing = ranges_new();
        ranges_subtract(gone, ledger->missing);
        ranges_unite(ledger->missing, gone);
        news = ranges_count(gone) > 0;
    }
    if (news) {
        ledger->missing_since = clock_now();
        ledger->resolving = true;
        ledger->given_up = false;
    }
    return news;
}

void missing_forget(Job *job, const Ranges *found)
{
    JobLedger *ledger = job->ledger;
    if (found && ledger->missing)
        ranges_subtract(ledger->missing, found);
    if (!found || ranges_count(ledger->missing) == 0) {
        ledger->missing_since = 0;
        ledger->resolving = ledger->given_up = false;
    }
}

/* A task that is cancelled on its own while it waits leaves no row anywhere. */
static void assume_cancelled(Job *job)
{
    g_autoptr(Ranges) never_started = ranges_copy(job->ledger->missing);
    g_autoptr(Ranges) others = ranges_copy(job->ledger->missing);

    for (guint i = 0; i < job->groups->len; i++)
        ranges_subtract(others, ((Record *)job->groups->pdata[i])->group);
    ranges_subtract(never_started, others);
    tasks_assume(job, never_started, "CANCELLED");
}

static bool lacks_an_end(const Job *job)
{
    g_autoptr(Ranges) ended = ranges_copy(job->ledger->missing);
    g_autoptr(Ranges) unfinished = tasks_unfinished(job);
    ranges_subtract(ended, unfinished);
    return ranges_count(ended) < ranges_count(job->ledger->missing);
}

/* With `failed`, a source could not be asked, so the verdict stays open. */
static void conclude(Cache *cache, Job *job, bool starts_are_known, bool failed)
{
    JobLedger *ledger = job->ledger;
    if (ledger->missing_since) {
        bool overdue = clock_now() - ledger->missing_since >= record_delay;
        if (job->tasks && starts_are_known && (!ledger->absent || ledger->account_knows || overdue))
            assume_cancelled(job);
        tracker_assume(job, ledger->missing, "UNKNOWN");
        g_autoptr(Ranges) unknown = job->tasks ? tasks_unfinished(job) : NULL;
        bool all_final = unknown ? ranges_count(unknown) == 0 : state_is_final(job->record->state);
        ledger->given_up = !failed && (overdue || (all_final && !job->tasks));
        /* The rest of the array may go on for days, and sacct has no more to say of these tasks. */
        if (ledger->given_up && job->tasks && !ledger->absent && !lacks_an_end(job))
            missing_forget(job, NULL);
    }
    ledger->resolving = false;
    tracker_settle(cache, job);
}

static void take_mark(Job *job, const Mark *mark, GHashTable *rows)
{
    const Record *known = job_record(job, mark->task);
    if (!known || (job->tasks && !ranges_has(job->ledger->missing, mark->task)) ||
        mark->restart < known->restarts)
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
        row->ended = mark->time;
        record_set(&row->state, row->exit_code ? "FAILED" : "COMPLETED");
    }
}

void missing_take_marks(Cache *cache, Job *job, GPtrArray *marks, bool holes)
{
    g_autoptr(GHashTable) rows = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)record_free);
    bool array = job->record->shape == SHAPE_ARRAY;
    GHashTableIter iter;
    Record *row;

    for (guint i = 0; marks && job->ledger->missing_since && i < marks->len; i++) {
        Mark *mark = marks->pdata[i];
        if (job->tasks ? array && mark->task != NO_TASK : mark->task == NO_TASK)
            take_mark(job, mark, rows);
    }
    for (g_hash_table_iter_init(&iter, rows); g_hash_table_iter_next(&iter, NULL, (void **)&row);) {
        g_autoptr(Ranges) found = job->tasks ? tasks_of_rows(&row, 1) : NULL;
        if (job->tasks) {
            tasks_put(job, &row, 1);
        } else {
            record_free(job->record);
            job->record = record_copy(row);
        }
        if (state_is_final(row->state))
            missing_forget(job, found);
    }
    bool failed = job->ledger->account_failed || !marks;
    conclude(cache, job, job->ledger->account_knows || (!failed && marks->len && !holes), failed);
}

typedef struct {
    Cache *cache;
    Inquiry *inquiry;
    GPtrArray *jobs;
} Question;

/* What sacct says of each id: whether it knows the job, and whether it takes a missing part for live. */
static void index_rows(Cache *cache, GPtrArray *records, GHashTable *known, GHashTable *live)
{
    for (guint i = 0; records && i < records->len; i++) {
        const Record *row = records->pdata[i];
        Job *job = jobs_by_id(cache->jobs, row->id);
        if (!job || !tracker_is_same_job(job, row))
            continue;
        g_hash_table_add(known, job);
        const Record *latest = row->group ? NULL : job_record(job, row->task);
        if ((!state_is_final(row->state) || (latest && attempts_is_earlier(row, latest))) &&
            (job->ledger->absent || ranges_has(job->ledger->missing, row->task)))
            g_hash_table_add(live, job);
    }
}

static void answered(int error, GPtrArray *records, void *data)
{
    g_autofree Question *question = data;
    g_autoptr(GPtrArray) jobs = question->jobs;
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL), live = g_hash_table_new(NULL, NULL);
    Cache *cache = question->cache;
    if (cache->closing)
        return;

    question->inquiry->asking = false;
    index_rows(cache, records, known, live);
    for (guint i = 0; i < jobs->len; i++) {
        Job *job = jobs->pdata[i];
        JobLedger *ledger = job->ledger;
        ledger->account_failed = error && error != -EOPNOTSUPP;
        ledger->account_knows = g_hash_table_contains(known, job);
        bool was_wanted = ledger->wants_account;
        ledger->wants_account &= ledger->account_failed;
        if (was_wanted)
            tracker_settle(cache, job);
        if (!ledger->missing_since || job_has_ended(job, NO_TASK) ||
            (g_hash_table_contains(live, job) && clock_now() - ledger->missing_since < runaway_after)) {
            ledger->resolving = false;
        } else if (job->plan && job->plan->marks) {
            ledger->last_resort = true;
            watch_read_marks(cache, job);
        } else {
            conclude(cache, job, ledger->account_knows, ledger->account_failed);
        }
    }
    missing_inquire(cache, question->inquiry);
    cache_news(cache);
}

static bool is_due(Cache *cache, const Job *job, const Inquiry *inquiry, gint64 now)
{
    const JobLedger *ledger = job->ledger;
    if (ledger->missing_since > inquiry->asked_at || (ledger->wants_account && !ledger->account_failed))
        return true;
    bool recent =
        ledger->restarted_at || (ledger->missing_since && now - ledger->missing_since < 2 * record_delay);
    return now - inquiry->asked_at >= (recent ? poller_max_age(cache) : slow_interval);
}

void missing_inquire(Cache *cache, Inquiry *inquiry)
{
    if (inquiry->asking)
        return;
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_unref);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(guint32));
    GPtrArray *known = jobs_known(cache->jobs);
    gint64 now = clock_now();
    bool due = false;

    for (guint i = 0; i < known->len; i++) {
        Job *job = known->pdata[i];
        bool lacks_cause = attempts_lack_cause(job) && !cache->no_accounting;
        if (!lacks_cause && !job->ledger->wants_account &&
            (!job->ledger->missing_since || job_has_ended(job, NO_TASK)))
            continue;
        due |= is_due(cache, job, inquiry, now);
        g_ptr_array_add(jobs, job_ref(job));
        g_array_append_val(ids, job->record->id);
    }
    if (!due)
        return;
    Question question = {cache, inquiry, g_steal_pointer(&jobs)};
    inquiry->asking = true;
    inquiry->asked_at = now;
    account_ids(cache, ids, answered, g_memdup2(&question, sizeof question));
}
