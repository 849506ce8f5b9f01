/*
 * The Tracking machine: what is known of a job that Slurm has or had. squeue forgets an ended job, so the end
 * of one that is missing is looked up in sacct, and then in the marks that its script wrote. For an array,
 * "missing" means that some of its unfinished tasks are.
 *
 *   state          what holds                                    when                       goes on to
 *   LISTED         The last squeue had all that has not ended.   squeue lacks something     ASKING_SACCT
 *   ASKING_SACCT   Readers wait. The last known state shows.     no end; it writes marks    READING_MARKS
 *                                                                no end; it writes none     OVERDUE
 *   READING_MARKS  The same.                                     no end                     OVERDUE
 *   OVERDUE        What is missing is UNKNOWN, or as before if   no end for 30 s, and       GIVEN_UP
 *                  sacct calls it live. Records can come late,   every source has answered
 *                  so sacct and the marks are asked again.
 *   GIVEN_UP       UNKNOWN counts as an end.                     a source fails             OVERDUE
 *
 * From every state, a record of all that was missing leads to LISTED, and more that goes missing leads to
 * ASKING_SACCT. Beside its state a job has doubts, which can arise in any state. An end counts only in LISTED
 * or GIVEN_UP, and only without a doubt; until then the job is `provisional`.
 */
#include "cache/poller/tracking.h"

#include "cache/jobs/attempts.h"
#include "cache/jobs/tasks.h"
#include "remote/base/clock.h"
#include "remote/base/invariant.h"

static const gint64 record_delay = 30 * G_TIME_SPAN_SECOND;
/* sacct shows a job whose end it missed as running for ever. */
static const gint64 runaway_after = 5 * G_TIME_SPAN_MINUTE;
/* How long a failing sacct may keep an array from ending, which squeue says has ended. */
static const gint64 sacct_patience = 5 * G_TIME_SPAN_MINUTE;
/* A cancelled job can be COMPLETING for hours, which is no reason to poll fast all that time. */
static const gint64 settling_lasts = 2 * G_TIME_SPAN_MINUTE;
/* How long sacct is asked why a job was requeued, and how often about what it has long lacked. */
static const gint64 cause_delay = G_TIME_SPAN_MINUTE, slow_interval = G_TIME_SPAN_MINUTE;

typedef struct Tracking {
    TrackingFacts facts;
    bool doubts_state; /* the state was assumed or may be taken back, until the next squeue */
    bool doubts_tasks; /* the array may have tasks that only sacct still knows */
    bool absent;       /* the last squeue had no row of it at all */
    SacctAnswer sacct; /* the last one */
    gint64 provisional_since;
    gint64 requeued_at;
} Tracking;

#define FROM(state) (1U << TRACKING_##state)

/* The states from which each can be entered. */
static const unsigned entered_from[] = {
    [TRACKING_LISTED] = ~0U,
    [TRACKING_ASKING_SACCT] = ~0U,
    [TRACKING_READING_MARKS] = FROM(ASKING_SACCT),
    [TRACKING_OVERDUE] = ~FROM(LISTED),
    [TRACKING_GIVEN_UP] = ~FROM(LISTED),
};

static void enter(Job *job, TrackingState next)
{
    TrackingFacts *facts = &job->tracking->facts;
    INVARIANT(entered_from[next] & 1U << facts->state);

    facts->state = next;
    if (next == TRACKING_ASKING_SACCT) {
        facts->missing_since = clock_now();
    } else if (next == TRACKING_LISTED) {
        facts->missing_since = 0;
        g_clear_pointer(&facts->missing, ranges_free);
    }
}

static bool is_missing(const Job *job)
{
    return job->tracking->facts.state != TRACKING_LISTED;
}

static bool has_been_missing(const Job *job, gint64 span)
{
    return clock_now() - job->tracking->facts.missing_since >= span;
}

const TrackingFacts *tracking_facts(const Job *job)
{
    return &job->tracking->facts;
}

bool tracking_lacks(const Job *job, int task)
{
    return job->tracking->absent || ranges_has(job->tracking->facts.missing, task);
}

bool tracking_is_deciding(const Job *job)
{
    TrackingState state = job->tracking->facts.state;
    return state == TRACKING_ASKING_SACCT || state == TRACKING_READING_MARKS;
}

bool tracking_is_settling(const Job *job)
{
    return job->provisional && job->tracking->sacct != SACCT_FAILED &&
           clock_now() - job->tracking->provisional_since < settling_lasts;
}

gint64 tracking_sacct_interval(const Cache *cache, const Job *job, gint64 asked_at)
{
    const Tracking *tracking = job->tracking;
    bool missing = is_missing(job) && !job_itself_has_ended(job);
    bool lacks_cause = tracking->requeued_at && clock_now() - tracking->requeued_at < cause_delay &&
                       !cache->no_accounting && attempts_lack_cause(job);

    if ((missing && tracking->facts.missing_since > asked_at) ||
        (tracking->doubts_tasks && tracking->sacct != SACCT_FAILED))
        return 0;
    if (lacks_cause || (missing && !has_been_missing(job, 2 * record_delay)))
        return cache_max_age(cache);
    return missing || tracking->doubts_tasks ? slow_interval : -1;
}

void tracking_settle(Cache *cache, Job *job)
{
    Tracking *tracking = job->tracking;
    bool sacct_is_out = tracking->sacct == SACCT_FAILED && job->provisional &&
                        clock_now() - tracking->provisional_since > sacct_patience;
    bool provisional = tracking->doubts_state || (tracking->doubts_tasks && !sacct_is_out) ||
                       (is_missing(job) && tracking->facts.state != TRACKING_GIVEN_UP);

    if (job->tasks)
        tasks_summarise(job);
    if (provisional && !job->provisional)
        tracking->provisional_since = clock_now();
    job->provisional = provisional;

    INVARIANT(is_missing(job) == (tracking->facts.missing_since != 0));
    INVARIANT(ranges_count(tracking->facts.missing) ? is_missing(job) : !is_missing(job) || !job->tasks);
    INVARIANT(!tracking_is_deciding(job) || !job_itself_has_ended(job));
    jobs_touch(cache->jobs, job);
}

static void tracking_free(void *data)
{
    ranges_free(((Tracking *)data)->facts.missing);
    g_free(data);
}

void tracking_begin(Job *job, Record *taken)
{
    job->record = taken;
    job->tracking = job_attach(job, "tracking", sizeof(Tracking), tracking_free);
}

static Record *expected_record(const Plan *plan, guint32 id, bool held)
{
    Record *record = record_new();
    record->id = record->raw_id = id;
    record->batch = true;
    record->submitted = clock_epoch();
    record_set_state(record, STATE_PENDING);
    record_set(&record->reason, !id ? REASON_UNSENT : held ? "JobHeldUser" : NULL);
    record_set(&record->name, plan->name);
    record_set(&record->workdir, plan->workdir);
    record_set(&record->partition, plan->partition);
    record_set(&record->output, plan->output);
    record_set(&record->error, plan->error);
    return record;
}

static void expect_tasks(Job *job, guint32 id, const Ranges *tasks)
{
    g_autoptr(Record) row = expected_record(job->plan, id, job->held);
    row->shape = job->record->shape = SHAPE_ARRAY;
    row->raw_id = 0;
    row->packed = job->plan->pack;
    row->group = ranges_copy(tasks);
    tasks_put(job, &row, 1);
}

void tracking_accepted(Job *job, guint32 id, gint64 answered_at, bool by_sbatch)
{
    g_autoptr(Ranges) tasks = ranges_parse(job->plan->array);
    bool in_pieces = job->offer && job->offer->tasks;

    tracking_begin(job, expected_record(job->plan, id, job->held));
    job->first_submitted = job->created;
    job->tracking->facts.acted_at = answered_at;
    /*
     * PENDING is true of a job that sbatch has just taken, not of one that a receipt tells of. Unless the
     * plan names both logs, only Slurm knows where they are.
     */
    job->tracking->facts.seen_at = by_sbatch && job->plan->error ? answered_at : 0;
    if (tasks)
        expect_tasks(job, in_pieces ? 0 : id, tasks);
    if (in_pieces) {
        job->offer->id = id;
        tracking_add_piece(job, by_sbatch);
    }
    g_clear_pointer(&job->offer, piece_free);
}

void tracking_add_piece(Job *job, bool by_sbatch)
{
    expect_tasks(job, job->offer->id, job->offer->tasks);
    g_ptr_array_add(job->pieces, g_steal_pointer(&job->offer));
    /* The rows of a query that is under way were not made rows of its tasks. */
    job->tracking->facts.acted_at = clock_now();
    if (!by_sbatch)
        tracking_distrust(job);
}

void tracking_store(const Job *job, json_t *document)
{
    if (job->tracking && job->tracking->doubts_tasks)
        json_object_set_new(document, "wants_account", json_true());
}

/* Whatever made it provisional before, the next squeue starts the search anew. */
void tracking_load(Job *job, const json_t *document)
{
    if (!job->record)
        return;
    tracking_begin(job, job->record);
    job->tracking->doubts_state = job->provisional;
    job->tracking->doubts_tasks = json_is_true(json_object_get(document, "wants_account"));
    job->tracking->provisional_since = clock_now();
}

void tracking_distrust(Job *job)
{
    job->tracking->facts.seen_at = 0;
}

void tracking_acted(Job *job, int task, Action action)
{
    Tracking *tracking = job->tracking;
    g_autoptr(Ranges) one = ranges_new();
    if (task != NO_TASK)
        ranges_add(one, task);

    if (action == ACTION_CANCEL) {
        tasks_assume(job, task == NO_TASK ? job->all_tasks : one, STATE_CANCELLED);
        tracking->doubts_tasks |= job->tasks && task == NO_TASK && g_hash_table_size(job->tasks);
    } else if (action == ACTION_REQUEUE) {
        attempts_assume_requeued(job, task);
    } else if ((action == ACTION_HOLD || action == ACTION_RELEASE) && !job->tasks &&
               state_of(job->record->state) == STATE_PENDING) {
        record_set(&job->record->reason, action == ACTION_HOLD ? "JobHeldUser" : NULL);
    }
    tracking->doubts_state |= action == ACTION_REQUEUE || action == ACTION_CANCEL;
    tracking->facts.acted_at = clock_now();
    tracking_distrust(job);
}

/* After an squeue that listed only the tasks in `listed`, or with NULL none. Returns whether that is news. */
static bool note_missing(Job *job, const Ranges *listed)
{
    TrackingFacts *facts = &job->tracking->facts;
    g_autoptr(Ranges) gone = job->tasks ? tasks_unfinished(job) : NULL;

    job->tracking->absent = !listed;
    /* Slurm cannot list the tasks that have no id. */
    for (guint i = 0; gone && i < job->groups->len; i++)
        if (!((Record *)job->groups->pdata[i])->id)
            ranges_subtract(gone, ((Record *)job->groups->pdata[i])->group);
    if (gone && listed)
        ranges_subtract(gone, listed);
    if (gone && facts->missing)
        ranges_subtract(gone, facts->missing);
    if (gone ? !ranges_count(gone) : is_missing(job))
        return false;
    if (gone && facts->missing)
        ranges_unite(gone, facts->missing);
    ranges_free(facts->missing);
    facts->missing = g_steal_pointer(&gone);
    enter(job, TRACKING_ASKING_SACCT);
    return true;
}

bool tracking_seen(Job *job, const Sighting *sighting)
{
    Tracking *tracking = job->tracking;
    bool changed = is_missing(job);

    if (sighting->tasks && tracking->facts.missing)
        ranges_subtract(tracking->facts.missing, sighting->tasks);
    if (!ranges_count(tracking->facts.missing))
        enter(job, TRACKING_LISTED);
    if (sighting->requeued)
        tracking->requeued_at = clock_now();
    if (!sighting->squeue_at)
        return changed;

    changed |= sighting->revocable != tracking->doubts_state || (job->provisional && !sighting->revocable);
    tracking->doubts_state = sighting->revocable;
    tracking->doubts_tasks |= sighting->new_array;
    tracking->facts.seen_at = sighting->squeue_at;
    return (sighting->tasks && note_missing(job, sighting->tasks)) || changed;
}

bool tracking_absent(Job *job, gint64 squeue_at)
{
    Tracking *tracking = job->tracking;
    if (tracking->facts.seen_at >= squeue_at || tracking->facts.acted_at > squeue_at)
        return false;
    bool doubted = tracking->doubts_state;
    tracking->facts.seen_at = squeue_at;
    tracking->doubts_state = false;
    return note_missing(job, NULL) || doubted || !is_missing(job);
}

void tracking_id_listed(Job *job, bool own, bool revoked)
{
    job->tracking->facts.displaced = !own;
    /* Another cluster of the federation has the job and has not told of it. It is missing, but not lost. */
    if (own && revoked && is_missing(job))
        job->tracking->facts.missing_since = clock_now();
}

/*
 * No source had an end for what is missing. With `failed`, one could not be asked, so there may still be one.
 */
static void conclude(Cache *cache, Job *job, bool starts_are_known, bool failed)
{
    Tracking *tracking = job->tracking;
    if (is_missing(job)) {
        const Ranges *missing = tracking->facts.missing;
        bool overdue = has_been_missing(job, record_delay);

        /* A task that is cancelled on its own while it waits leaves no row anywhere. */
        if (job->tasks && starts_are_known &&
            (!tracking->absent || tracking->sacct == SACCT_KNOWS_JOB || overdue)) {
            g_autoptr(Ranges) never_started = tasks_never_started(job, missing);
            tasks_assume(job, never_started, STATE_CANCELLED);
        }
        tasks_assume(job, missing, STATE_UNKNOWN);
        bool over = !failed && (overdue || (!job->tasks && state_is_final(job->record->state)));
        /* The rest of the array may go on for days, and sacct has no more to say of these tasks. */
        if (over && job->tasks && !tracking->absent && tasks_have_ended(job, missing))
            enter(job, TRACKING_LISTED);
        else
            enter(job, over ? TRACKING_GIVEN_UP : TRACKING_OVERDUE);
    }
    tracking_settle(cache, job);
}

bool tracking_sacct_answered(Cache *cache, Job *job, SacctAnswer answer)
{
    Tracking *tracking = job->tracking;
    bool doubted = tracking->doubts_tasks;

    tracking->sacct = answer == SACCT_SAYS_LIVE ? SACCT_KNOWS_JOB : answer;
    tracking->doubts_tasks &= answer == SACCT_FAILED;
    if (doubted)
        tracking_settle(cache, job);
    if (!is_missing(job) || job_itself_has_ended(job))
        return false;
    if (answer == SACCT_SAYS_LIVE && !has_been_missing(job, runaway_after)) {
        if (tracking_is_deciding(job))
            enter(job, TRACKING_OVERDUE);
        return false;
    }
    bool has_marks = job->plan && job->plan->marks;
    if (!has_marks)
        conclude(cache, job, tracking->sacct == SACCT_KNOWS_JOB, answer == SACCT_FAILED);
    else if (tracking->facts.state == TRACKING_ASKING_SACCT)
        enter(job, TRACKING_READING_MARKS);
    return has_marks;
}

void tracking_marks_read(Cache *cache, Job *job, bool failed, bool whole)
{
    SacctAnswer sacct = job->tracking->sacct;
    failed |= sacct == SACCT_FAILED;
    conclude(cache, job, sacct == SACCT_KNOWS_JOB || (!failed && whole), failed);
}
