#include "cache/outbox/cancel_many.h"

#include "cache/events.h"
#include "cache/jobs/pieces.h"
#include "cache/outbox/control.h"
#include "cache/outbox/later.h"
#include "cache/outbox/submission.h"
#include "cache/poller/tracking.h"

#include <fnmatch.h>

typedef struct {
    Cache *cache;
    GPtrArray *jobs; /* those that scancel is told of */
    GArray *pieces;  /* how many each of them had then, as a guint */
    bool only_pending;
    char *who;
    Outcome *outcome;
} Cancel;

static bool is_only(const char *const *which, const char *word)
{
    return g_str_equal(which[0], word) && !which[1];
}

/* A shell at the top of the mount turns `jobs/a*` into paths. */
static bool is_named(const Job *job, const char *glob)
{
    g_autofree char *name = g_path_get_basename(glob);
    return g_str_equal(name, job->dir) || fnmatch(name, job->dir, 0) == 0;
}

/* Adds the jobs that `which` names, with their kept runs. Returns a glob that names none, or NULL. */
static const char *select_jobs(Cache *cache, const char *const *which, GPtrArray *jobs)
{
    GPtrArray *listed = jobs_listed(cache->jobs);
    g_autoptr(GHashTable) used = g_hash_table_new(NULL, NULL);
    bool all = is_only(which, "all") || is_only(which, "pending");

    for (guint i = 0; i < listed->len; i++) {
        Job *job = listed->pdata[i];
        bool named = all;
        for (const char *const *glob = which; !all && *glob; glob++)
            if (is_named(job, *glob)) {
                g_hash_table_add(used, (char *)*glob);
                named = true;
            }
        if (named) {
            g_ptr_array_add(jobs, job);
            g_ptr_array_extend(jobs, job->kept_runs, NULL, NULL);
        }
    }
    for (const char *const *glob = which; !all && *glob; glob++)
        if (!g_hash_table_contains(used, *glob))
            return *glob;
    return NULL;
}

static bool may_be_waiting(const Job *job)
{
    return job->groups->len || job_phase(job, NO_TASK) == PHASE_PENDING;
}

/* Never empty, so that the cluster can say if it spares the job. */
static char *ids_to_cancel(const Job *job)
{
    g_autofree char *live = pieces_format_ids(job, true, " ");
    return *live ? g_steal_pointer(&live) : job_id(job, NO_TASK);
}

static bool is_among(GStrv spared, const Job *job)
{
    for (GStrv id = spared; *id; id++) {
        guint32 number = g_ascii_strtoull(*id, NULL, 10);
        if (number == job->record->id || job_piece(job, number))
            return true;
    }
    return false;
}

static void answered(const SlurmReply *reply, void *data)
{
    g_autofree Cancel *cancel = data;
    g_autoptr(GPtrArray) jobs = cancel->jobs;
    g_autoptr(GArray) pieces = cancel->pieces;
    g_autofree char *who = cancel->who;
    g_auto(GStrv) spared = g_strsplit(reply->error ? "" : reply->message, "\n", -1);
    Cache *cache = cancel->cache;

    for (guint i = 0; i < jobs->len; i++) {
        Job *job = jobs->pdata[i];
        g_autofree char *id = job_id(job, NO_TASK);
        bool is_spared = is_among(spared, job);
        /* Only the next squeue tells which jobs were still waiting, or which of them a failure left alive. */
        bool is_known = !reply->error && !is_spared && !cancel->only_pending;
        if (is_spared || is_known)
            events_add(cache, job, who,
                       is_spared ? "cancel spared %s, which scrontab runs or another machine has protected"
                                 : "cancel %s",
                       id);
        else if (!reply->error && may_be_waiting(job))
            events_add(cache, job, who, "cancel %s, as far as it has not started", id);
        if (!reply->error && !is_spared && job->pieces->len) {
            is_known &= later_end_cancel(
                cache, job, cancel->only_pending ? job->pieces->len : g_array_index(pieces, guint, i));
            outcome_await_commit(cache, cancel->outcome);
        }
        tracking_acted(job, NO_TASK, is_known ? ACTION_CANCEL : ACTION_UPDATE);
        tracking_settle(cache, job);
    }
    if (reply->error)
        events_add(cache, NULL, who, "cancel failed, and some jobs may still be live: %s", reply->message);
    outcome_close(cache, cancel->outcome,
                  !reply->error || reply->error == -EPERM ? reply->error : -EHOSTUNREACH);
}

/* 0 once each of the jobs can be cancelled or rejected. */
static int prepare(Cache *cache, GPtrArray *jobs, gint64 since)
{
    int result = 0;
    for (guint i = 0; i < jobs->len; i++) {
        Job *job = jobs->pdata[i];
        int error = cache->hooks.is_saving(job, cache->hooks.data) ? NOT_YET
                    : job_is_submitting(job)                       ? job_files_load_names(cache->jobs, job)
                    : job->record                                  ? control_check_id(cache, job, since)
                                                                   : 0;
        result = error ? error : result;
    }
    return result;
}

int cancel_many(Cache *cache, const char *const *which, Requester requester)
{
    if (*requester.outcome)
        return outcome_result(cache, *requester.outcome);
    g_autoptr(GPtrArray) named = g_ptr_array_new();
    const char *stray = select_jobs(cache, which, named);
    if (stray) {
        events_add(cache, NULL, requester.who,
                   "cancel was refused, and nothing was cancelled: `%s` matches no directory in jobs/",
                   stray);
        return -EINVAL;
    }
    int error = prepare(cache, named, requester.since);
    if (error)
        return error;

    g_autoptr(GString) ids = g_string_new(NULL);
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_unref);
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(guint));
    bool only_pending = is_only(which, "pending");
    guint protected = 0, unsent = 0, known = 0;
    for (guint i = 0; i < named->len; i++) {
        Job *job = named->pdata[i];
        if (!job_is_live(job))
            continue;
        if ((job->place == PLACE_KEPT ? jobs_by_key(cache->jobs, job->owner) : job)->protected) {
            protected++;
        } else if (job_is_submitting(job) && only_pending && submission_may_have_left(job)) {
            events_add(cache, job, requester.who,
                       "cancel pending spared it: Slurm may have started it already");
        } else if (job_is_submitting(job)) {
            submission_cancel(cache, job);
            unsent++;
        } else if (control_holds_id(cache, job)) {
            g_autofree char *own = ids_to_cancel(job);
            g_array_append_val(pieces, job->pieces->len);
            g_string_append_printf(ids, "%s%s%s", ids->len ? " " : "", own, job->foreign ? "?" : "");
            g_ptr_array_add(jobs, job_ref(job));
            known += !only_pending || may_be_waiting(job);
        }
    }
    if (protected && !jobs->len && !unsent && !only_pending && !is_only(which, "all")) {
        events_add(cache, NULL, requester.who,
                   "cancel was refused: what it names is protected; `echo unprotect > ctl` in the job first");
        return -EPERM;
    }
    events_add(cache, NULL, requester.who,
               "cancel%s: %u jobs in Slurm and %u not yet submitted; %u protected jobs are spared",
               only_pending ? " of what is pending" : "", known, unsent, protected);

    Outcome *outcome = outcome_issue(requester);
    if (unsent)
        outcome_await_commit(cache, outcome);
    if (!jobs->len) {
        outcome_close(cache, outcome, 0);
        return NOT_YET;
    }
    Cancel *cancel = g_new(Cancel, 1);
    *cancel = (Cancel){cache,        g_steal_pointer(&jobs),  g_steal_pointer(&pieces),
                       only_pending, g_strdup(requester.who), outcome};
    slurm_act(cache->link, ACTION_CANCEL_MANY, ids->str, only_pending ? "PENDING" : "", answered, cancel);
    return NOT_YET;
}
