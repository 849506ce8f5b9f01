#include "cache/poller/parts.h"

#include "cache/events.h"
#include "remote/base/work.h"

static const gint64 cause_delay = G_TIME_SPAN_MINUTE;

Attempt *attempts_get(Job *job, int task, int restart)
{
    guint place = job->attempts->len;
    for (guint i = job->attempts->len; i > 0; i--) {
        Attempt *other = job->attempts->pdata[i - 1];
        if (other->task == task && other->restart == restart)
            return other;
        if (other->task == task && other->restart > restart)
            place = i - 1;
    }
    if (job->attempts->len >= MAX_ATTEMPTS)
        return NULL;
    Attempt *attempt = g_new0(Attempt, 1);
    attempt->task = task;
    attempt->restart = restart;
    g_ptr_array_insert(job->attempts, (int)place, attempt);
    return attempt;
}

void attempts_close(Job *job, int task, const Record *row, const char *cause)
{
    Attempt *attempt = attempts_get(job, task, row->restarts);
    if (!attempt)
        return;
    if (!attempt->started)
        attempt->started = row->started;
    if (!attempt->ended)
        attempt->ended = row->ended;
    if (!attempt->nodes)
        attempt->nodes = g_strdup(row->nodes);
    if (!attempt->cause)
        attempt->cause = g_strdup(cause);
}

void attempts_note_restarts(Cache *cache, Job *job, const Record *old, const Record *row)
{
    int known = old ? old->restarts : 0;
    if (row->restarts <= known)
        return;
    if (old)
        attempts_close(job, row->task, old, state_is_final(old->state) ? old->state : NULL);
    for (int restart = known; restart < row->restarts && attempts_get(job, row->task, restart);)
        restart++;
    job->ledger->restarted_at = clock_now();
    if (job->plan && job->plan->marks)
        watch_read_marks(cache, job);
}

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

void attempts_take_causes(Cache *cache, Job *job, Record *const *rows, guint count)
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

bool attempts_is_earlier(const Record *row, const Record *known)
{
    return row->restarts < known->restarts && row->submitted < known->submitted;
}

bool attempts_lack_cause(Job *job)
{
    JobLedger *ledger = job->ledger;
    for (guint i = 0; ledger->restarted_at && i < job->attempts->len; i++)
        if (!((Attempt *)job->attempts->pdata[i])->cause && clock_now() - ledger->restarted_at < cause_delay)
            return true;
    ledger->restarted_at = 0;
    return false;
}
