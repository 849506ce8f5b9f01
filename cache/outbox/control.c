#include "cache/outbox/control.h"

#include "cache/events.h"
#include "cache/jobs/pieces.h"
#include "cache/outbox/later.h"
#include "cache/outbox/submission.h"
#include "cache/poller/poller.h"
#include "cache/poller/tracking.h"

#include <string.h>

/* Beyond this age an id may have passed to another job, so it is checked before it is acted on. */
static const gint64 trusted_for = 10 * G_TIME_SPAN_MINUTE;
/* How long a removal waits for the answer to a submission, to cancel the job in the ordinary way. */
static const gint64 id_patience = 2 * G_TIME_SPAN_SECOND;

static const char *const action_names[] = {
    [ACTION_CANCEL] = "cancel",   [ACTION_HOLD] = "hold",     [ACTION_RELEASE] = "release",
    [ACTION_REQUEUE] = "requeue", [ACTION_SIGNAL] = "signal", [ACTION_UPDATE] = "set",
};

typedef struct {
    Cache *cache;
    Job *job;
    int task;
    Action action;
    bool removal;
    bool respects_protection; /* also that from another machine */
    char *what, *who;
    Outcome *outcome;
    char *argument;
    guint pieces;      /* how many `job` had when it was asked */
    GPtrArray *others; /* of Job: the live kept runs, whose turn comes next */
} Act;

static void assume_done(Cache *cache, Job *job, int task, Action action)
{
    tracking_acted(job, task, action);
    tracking_settle(cache, job);
    if (action == ACTION_REQUEUE && job->place == PLACE_HISTORY)
        jobs_relist(cache->jobs, job);
}

static void leave_jobs(Cache *cache, Job *job, const char *who)
{
    events_add(cache, job, who, "removed");
    jobs_move(cache->jobs, job, job->record ? PLACE_HISTORY : PLACE_NOWHERE, NULL);
    journal_commit(cache->journal);
}

/* What Slurm leaves unsaid, and surprises people. */
static const char *remark(const Act *act, const SlurmReply *reply)
{
    if (act->action == ACTION_HOLD && !reply->error && job_state(act->job, act->task) == STATE_RUNNING)
        return "; what runs keeps running, since a hold only prevents a start";
    if (reply->error == -EPERM && strstr(act->what, " TimeLimit") &&
        strstr(reply->message, "permission denied"))
        return "; only an administrator can raise a job's time limit, so save it anew with more `time`";
    return "";
}

static void acted(const SlurmReply *reply, void *data);

static gboolean act_locally(void *act)
{
    acted(&(SlurmReply){.message = ""}, act);
    return G_SOURCE_REMOVE;
}

/* What a job's pieces that are not submitted yet must share. The journal has it before the user is answered.
 */
static void act_on_unsent(const Act *act)
{
    Job *job = act->job;
    const Record *row = job_record(job, act->task);
    g_autoptr(Ranges) one = act->task == NO_TASK ? NULL : ranges_new();

    if (one)
        ranges_add(one, act->task);
    if (one && act->action == ACTION_CANCEL && job_piece(job, row->id))
        job_piece(job, row->id)->trimmed = true;
    if (one && act->action == ACTION_CANCEL)
        later_cancel(act->cache, job, one);
    if (!one && (act->action == ACTION_HOLD || act->action == ACTION_RELEASE))
        job->held = act->action == ACTION_HOLD;
    jobs_store(act->cache->jobs, job);
    outcome_await_commit(act->cache, act->outcome);
}

static void send_act(Act *act)
{
    g_autofree char *id =
        act->task == NO_TASK ? pieces_format_ids(act->job, true, ",") : job_id(act->job, act->task);
    const char *argument = act->argument;

    act->pieces = act->job->pieces->len;
    if (pieces_are_owed(act->job))
        act_on_unsent(act);
    /* Only the cluster knows whether another machine has protected it. */
    if (id && !*id && act->respects_protection) {
        g_free(id);
        id = job_id(act->job, NO_TASK);
    }
    g_free(act->what);
    act->what =
        g_strdup_printf("%s %s%s%s", action_names[act->action], id && *id ? id : "of what is not submitted",
                        argument ? " " : "", argument ? argument : "");
    Action action =
        act->action == ACTION_CANCEL && act->job->foreign ? ACTION_CANCEL_UNLESS_CRON : act->action;
    /* An `unprotect` may not have arrived yet. */
    if (act->respects_protection && !(act->job->owed & OWED_PROTECTION))
        argument = CANCEL_UNLESS_PROTECTED;
    if (id && *id)
        slurm_act(act->cache->link, action, id, argument, acted, act);
    else
        g_idle_add_full(G_PRIORITY_DEFAULT, act_locally, act, NULL);
}

static void acted(const SlurmReply *reply, void *data)
{
    Act *act = data;
    Cache *cache = act->cache;
    Job *job = act->job;

    if (!reply->error) {
        events_add(cache, job, act->who, "%s%s", act->what, remark(act, reply));
        bool cancels_pieces = act->pieces && act->action == ACTION_CANCEL && act->task == NO_TASK;
        bool is_done = !cancels_pieces || later_end_cancel(cache, job, act->pieces);
        assume_done(cache, job, act->task, is_done ? act->action : ACTION_UPDATE);
        if (act->removal && job->place == PLACE_JOBS)
            leave_jobs(cache, job, act->who);
        if (cancels_pieces)
            outcome_await_commit(cache, act->outcome);
        else if (act->removal)
            outcome_await_attempt(cache, act->outcome);
    } else if (reply->error == -ETIMEDOUT) {
        events_add(cache, job, act->who, "%s: no answer came, so the outcome is unknown", act->what);
        tracking_distrust(job);
    } else {
        const char *outcome = reply->partial           ? "was done in part"
                              : reply->error == -EPERM ? "was refused"
                                                       : "failed";
        events_add(cache, job, act->who, "%s %s: %s%s", act->what, outcome, reply->message,
                   remark(act, reply));
        /* Slurm may have done it for some of the tasks. */
        if (job->tasks)
            tracking_distrust(job);
    }
    job_unref(job);
    if (!reply->error && act->others->len) {
        act->job = g_ptr_array_steal_index(act->others, 0);
        send_act(act);
        return;
    }
    outcome_close(cache, act->outcome,
                  !reply->error || reply->error == -EPERM ? reply->error : -EHOSTUNREACH);
    g_ptr_array_unref(act->others);
    g_free(act->argument);
    g_free(act->what);
    g_free(act->who);
    g_free(act);
}

int control_check_id(Cache *cache, Job *job, gint64 since)
{
    gint64 known_at = MAX(tracking_facts(job)->seen_at, tracking_facts(job)->acted_at);
    if (job_has_ended(job, NO_TASK) ||
        (known_at && since - known_at < MAX(trusted_for, cache_max_age(cache))))
        return 0;
    return poller_need_job(cache, job, since);
}

bool control_holds_id(Cache *cache, Job *job)
{
    return jobs_by_id(cache->jobs, job->record->id) == job && !tracking_facts(job)->displaced;
}

static int start(Act act, const char *argument, Requester requester)
{
    Cache *cache = act.cache;

    if (act.job->record && !control_holds_id(cache, act.job)) {
        events_add(cache, act.job, requester.who, "%s was refused: its id now belongs to another job",
                   action_names[act.action]);
        return -EPERM;
    }
    act.others = g_ptr_array_new_with_free_func((GDestroyNotify)job_unref);
    for (guint i = 0; act.task == NO_TASK && i < act.job->kept_runs->len; i++)
        if (!job_itself_has_ended(act.job->kept_runs->pdata[i]) &&
            control_holds_id(cache, act.job->kept_runs->pdata[i]))
            g_ptr_array_add(act.others, job_ref(act.job->kept_runs->pdata[i]));
    act.job = act.others->len && (!act.job->record || job_itself_has_ended(act.job))
                  ? g_ptr_array_steal_index(act.others, 0)
                  : job_ref(act.job);
    if (!act.job->record) {
        job_unref(act.job);
        g_ptr_array_unref(act.others);
        return 0;
    }
    act.argument = g_strdup(argument);
    act.who = g_strdup(requester.who);
    act.outcome = outcome_issue(requester);
    send_act(g_memdup(&act, sizeof act));
    return NOT_YET;
}

static int refuse_protected(Cache *cache, Job *job, const char *who)
{
    events_add(cache, job, who, "removal was refused: the job is protected; `echo unprotect > ctl` first");
    return -EPERM;
}

/* 0 once the job has an id, or may as well be treated as having none. */
static int await_answer(Cache *cache, Job *job, gint64 since)
{
    const OutboxEntry *entry = queue_find(cache, job);
    SubmissionState state = submission_state(job);
    bool expected = job_is_submitting(job) && entry && !entry->failures && !entry->behind_sync &&
                    cache_is_connected(cache) && (state >= SUBMISSION_QUEUED || !job->plan->sync);
    return expected && !cache_has_reached(cache, since + id_patience) ? NOT_YET : 0;
}

static const char *obstacle_in_pieces(const Job *job, int task, Action action)
{
    if (task != NO_TASK && job_record(job, task) &&
        (job_record(job, task)->packed || (job->plan && job->plan->pack)))
        return "a packed task shares its job in Slurm with others; use the sweep's own ctl";
    if (task != NO_TASK && job_record(job, task) && !job_record(job, task)->id &&
        (action != ACTION_CANCEL || job_record(job, task)->out))
        return "the task is not submitted yet";
    if (task == NO_TASK && action == ACTION_UPDATE && pieces_are_owed(job))
        return "`set` cannot change the tasks that are not submitted yet; cancel, change the spec, and save it with "
               "`reuse: true`";
    return NULL;
}

static int act_on(Act act, const char *argument, Requester requester)
{
    Cache *cache = act.cache;
    Job *job = act.job;
    int task = act.task;
    Action action = act.action;

    if (*requester.outcome)
        return outcome_result(cache, *requester.outcome);
    int error = await_answer(cache, job, requester.since);
    if (error)
        return error;
    if (action == ACTION_CANCEL && job_is_draft(job) && job_has_live_kept_run(job))
        return start(act, argument, requester);
    if (job->life != JOB_SUBMITTED) {
        events_add(cache, job, requester.who, "%s was refused: Slurm does not have the job, which is %s%s",
                   action_names[action], job_status(job, NO_TASK),
                   job_is_submitting(job) ? "; removing its directory withdraws it" : "");
        return -EPERM;
    }
    if ((error = control_check_id(cache, job, requester.since)))
        return error;
    if (action == ACTION_CANCEL && job_has_ended(job, task))
        return 0;
    for (guint i = 0; i <= job->kept_runs->len; i++) {
        const Job *run = i ? job->kept_runs->pdata[i - 1] : job;
        const char *obstacle = !i || task == NO_TASK ? obstacle_in_pieces(run, task, action) : NULL;
        if (obstacle) {
            events_add(cache, job, requester.who, "%s was refused: %s", action_names[action], obstacle);
            return -EPERM;
        }
        /* Only a cancel of the whole job reaches a piece that is on its way. */
        if (run->offer && (task == NO_TASK ? action != ACTION_CANCEL : ranges_has(run->offer->tasks, task)))
            return NOT_YET;
    }
    const Record *row = job_record(job, task);
    if (row && row->out) {
        act.job = jobs_by_id(cache->jobs, row->id);
        if (act.job && act.job->place == PLACE_KEPT && !row->shift)
            return start(act, argument, requester);
        events_add(cache, job, requester.who,
                   "%s was refused: task %d ran in an earlier submission, which has ended",
                   action_names[action], task);
        return -EPERM;
    }
    /* Nothing keeps an ended job's state fresh, and only squeue tells whether its id has passed on. */
    if (job_has_ended(job, NO_TASK) && (error = poller_need_all(cache, requester.since)))
        return error;
    return start(act, argument, requester);
}

int control_act(Cache *cache, Job *job, int task, Action action, const char *argument, Requester requester)
{
    /* Slurm would also run the attempts again that a later one has replaced. */
    if (action == ACTION_REQUEUE && task == NO_TASK && (job->carried_state || job->pieces->len) &&
        !*requester.outcome) {
        events_add(
            cache, job, requester.who,
            "requeue was refused: its tasks belong to several submissions; requeue single ones, or `resubmit`");
        return -EPERM;
    }
    if (action == ACTION_REQUEUE && job->purged && !*requester.outcome) {
        events_add(cache, job, requester.who,
                   "requeue was refused: the job was purged; `resubmit` runs it anew");
        return -EPERM;
    }
    return act_on((Act){.cache = cache, .job = job, .task = task, .action = action}, argument, requester);
}

int control_remove_task(Cache *cache, Job *job, int task, Requester requester)
{
    if (!*requester.outcome && job->protected)
        return refuse_protected(cache, job, requester.who);
    return act_on(
        (Act){.cache = cache, .job = job, .task = task, .action = ACTION_CANCEL, .respects_protection = true},
        NULL, requester);
}

/* Removes the directory at once, and leaves it to the outbox to see that nothing of it runs. */
static int withdraw(Cache *cache, Job *job, Requester requester)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)job_unref);
    bool was_draft = job_is_draft(job) && !job_has_live_kept_run(job);

    if (job_is_submitting(job))
        events_add(cache, job, requester.who,
                   submission_may_have_left(job) ? "withdrawn; if Slurm has it, it will be cancelled"
                                                 : "withdrawn");
    g_ptr_array_add(all, job_ref(job));
    for (guint i = 0; i < job->kept_runs->len; i++)
        if (job_is_live(job->kept_runs->pdata[i]))
            g_ptr_array_add(all, job_ref(job->kept_runs->pdata[i]));
    leave_jobs(cache, job, requester.who);
    for (guint i = 0; i < all->len; i++) {
        submission_withdraw(cache, all->pdata[i]);
        later_cancel(cache, all->pdata[i], NULL);
    }
    if (was_draft)
        return 0;
    /* Until the journal knows, a crash would bring the job back and send it. */
    outcome_await_commit(cache, outcome_issue(requester));
    outcome_close(cache, *requester.outcome, 0);
    return NOT_YET;
}

int control_remove(Cache *cache, Job *job, Requester requester)
{
    if (*requester.outcome)
        return outcome_result(cache, *requester.outcome);
    if (job->protected)
        return refuse_protected(cache, job, requester.who);
    /* While a removal waited for one answer, the saves behind it would reach Slurm. */
    int error = queue_has_room_to_claim(cache) ? await_answer(cache, job, requester.since) : 0;
    if (error)
        return error;
    if (job->life != JOB_SUBMITTED || job->kept_runs->len)
        return withdraw(cache, job, requester);
    if ((error = control_check_id(cache, job, requester.since)))
        return error;

    bool already_cancelled = job_state(job, NO_TASK) == STATE_CANCELLED && !job->tasks;
    if (!job_has_ended(job, NO_TASK) && !already_cancelled && control_holds_id(cache, job))
        return start((Act){.cache = cache,
                           .job = job,
                           .task = NO_TASK,
                           .action = ACTION_CANCEL,
                           .removal = true,
                           .respects_protection = true},
                     NULL, requester);
    leave_jobs(cache, job, requester.who);
    return 0;
}

static void withdrawn_cancelled(const SlurmReply *reply, void *data)
{
    OutboxEntry *entry = data;
    Job *job = entry->job;
    const char *after = job->place == PLACE_HISTORY ? "removal" : "cancellation";

    if (!reply->error) {
        events_add(entry->cache, job, NULL,
                   job->owner || job->carried_state ? "cancelled by the %s of its directory"
                                                    : "cancelled, since it turned up after its %s",
                   after);
        assume_done(entry->cache, job, NO_TASK, ACTION_CANCEL);
    } else if (reply->error == -EPERM) {
        events_add(entry->cache, job, NULL,
                   "the job reached Slurm after its %s, and Slurm refused to cancel it: %s", after,
                   reply->message);
        if (job->place == PLACE_HISTORY)
            jobs_relist(entry->cache->jobs, job);
    }
    entry_end(entry, reply->error && reply->error != -EPERM, OWED_CANCEL);
}

void control_cancel_withdrawn(OutboxEntry *entry)
{
    Job *job = entry->job;
    g_autofree char *id = pieces_format_ids(job, true, ",");

    later_cancel(entry->cache, job, NULL);
    if (control_check_id(entry->cache, job, clock_now()) == NOT_YET)
        return;
    entry_begin(entry, ENTRY_REQUESTING);
    if (!*id || job_has_ended(job, NO_TASK) || !control_holds_id(entry->cache, job))
        entry_end(entry, false, OWED_CANCEL);
    else
        slurm_act(entry->cache->link, ACTION_CANCEL, id, NULL, withdrawn_cancelled, entry);
}

void control_protect(Cache *cache, Job *job, bool protect, const char *who)
{
    job->protected = protect;
    /* Another machine may have told the cluster otherwise. */
    if (job->record)
        queue_owe(cache, job, OWED_PROTECTION);
    events_add(cache, job, who, protect ? "protect" : "unprotect");
    jobs_touch(cache->jobs, job);
}

static void protection_told(const LinkReply *reply, void *data)
{
    OutboxEntry *entry = data;
    if (!reply->error && reply->status)
        events_add(
            entry->cache, entry->job, NULL,
            "the protection could not be recorded on the cluster, so your other computers will not see the change: %s",
            reply->err);
    if (!reply->error)
        entry->job->protected_there = entry->job->protected;
    entry_end(entry, reply->error, OWED_PROTECTION);
}

void control_tell_protection(OutboxEntry *entry)
{
    g_autofree char *id = pieces_format_ids(entry->job, false, " ");
    LinkRequest request = {
        .lane = LANE_SLURM,
        .priority = PRIORITY_ACTION,
        .script = entry->job->protected
                      ? "umask 077; mkdir -p " PROTECTED_FOLDER
                        " && for id in $1; do true >>" PROTECTED_FILE("$id") " || exit; done"
                      : "for id in $1; do rm -f " PROTECTED_FILE("$id") " || exit; done",
        .args = (const char *[]){id, NULL},
        .changes = true,
    };
    link_request(entry->cache->link, &request, protection_told, entry_begin(entry, ENTRY_REQUESTING));
}

void control_rename_draft(Cache *cache, Job *job, const char *dir)
{
    jobs_move(cache->jobs, job, PLACE_JOBS, dir);
}

void control_clean(Cache *cache, bool (*chosen)(Job *job, void *data), void *data, const char *who)
{
    GPtrArray *listed = jobs_listed(cache->jobs);
    guint moved = 0;

    for (guint i = 0; i < listed->len; i++) {
        Job *job = listed->pdata[i];
        if (!job_has_ended(job, NO_TASK) || job->protected ||
            cache->hooks.is_saving(job, cache->hooks.data) || (chosen && !chosen(job, data)))
            continue;
        jobs_move(cache->jobs, job, PLACE_HISTORY, NULL);
        moved++;
    }
    events_add(cache, NULL, who, "clean: %u ended jobs went to history/", moved);
}
