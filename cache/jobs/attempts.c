#include "cache/jobs/attempts.h"

#include "cache/jobs/tasks.h"

enum {
    MAX_ATTEMPTS = 1000
};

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

bool attempts_note_restarts(Job *job, const Record *old, const Record *row)
{
    int known = old ? old->restarts : 0;
    if (row->restarts <= known)
        return false;
    if (old)
        attempts_close(job, row->task, old, state_is_final(old->state) ? old->state : NULL);
    for (int restart = known; restart < row->restarts && attempts_get(job, row->task, restart);)
        restart++;
    return true;
}

static void requeue_row(Job *job, Record *row)
{
    if (!row || !row->started)
        return;
    attempts_close(job, row->task, row, state_is_final(row->state) ? row->state : "requeued through ctl");
    row->restarts++;
    row->started = row->ended = 0;
    row->exit_code = row->signal = -1;
    record_set_state(row, STATE_PENDING);
    record_set(&row->reason, NULL);
    record_set(&row->nodes, NULL);
    if (job->tasks)
        tasks_note_changed(job, row->task);
}

void attempts_assume_requeued(Job *job, int task)
{
    GHashTableIter iter;
    Record *row;

    if (!job->tasks) {
        requeue_row(job, job->record);
        return;
    }
    for (g_hash_table_iter_init(&iter, job->tasks); g_hash_table_iter_next(&iter, NULL, (void **)&row);)
        if (!row->out && (task == NO_TASK || row->task == task))
            requeue_row(job, row);
}

bool attempts_is_earlier(const Record *row, const Record *known)
{
    return row->restarts < known->restarts && row->submitted < known->submitted;
}

bool attempts_lack_cause(const Job *job)
{
    for (guint i = 0; i < job->attempts->len; i++)
        if (!((Attempt *)job->attempts->pdata[i])->cause)
            return true;
    return false;
}
