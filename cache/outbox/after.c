#include "cache/outbox/after.h"

#include "cache/events.h"
#include "cache/history.h"
#include "cache/jobs/pieces.h"
#include "cache/outbox/submission.h"
#include "cache/poller/poller.h"
#include "cache/poller/tracking.h"
#include "remote/base/words.h"

#include <string.h>

static const char *const slurm_kinds[] = {
    [AFTER_OK] = "afterok",
    [AFTER_FAILED] = "afternotok",
    [AFTER_ANY] = "afterany",
    [AFTER_STARTED] = "after",
};

static char *complain(const After *after, const char *what)
{
    g_autofree char *name = text_printable(after->name);
    return g_strdup_printf("spec.yaml:%d:%d: `after` names `%s`, %s", after->line, after->column, name, what);
}

static const char unknown_name[] = "which is neither a directory in jobs/ nor the id of one of your jobs";

char *outbox_bind_after(Cache *cache, const Job *job, GPtrArray *after, bool drafts_count)
{
    for (guint i = 0; i < after->len; i++) {
        After *entry = after->pdata[i];
        Job *earlier = jobs_by_name(cache->jobs, entry->name);
        guint32 id = 0;
        int task = NO_TASK;

        if (earlier == job)
            return complain(entry, "which is this job itself");
        if (!earlier && !job_id_parse(entry->name, &id, &task))
            return complain(entry, unknown_name);
        bool saving = earlier && cache->hooks.is_saving(earlier, cache->hooks.data);
        if (earlier && job_is_draft(earlier) && !drafts_count && !saving)
            return complain(entry, "which has not been submitted; submit that first, then save this again");
        if (!earlier && task == NO_TASK)
            earlier = jobs_by_id(cache->jobs, id);
        entry->job_key = saving ? AFTER_UNBOUND : earlier ? earlier->key : 0;
    }
    return NULL;
}

static bool is_met(AfterKind kind, const char *status)
{
    if (kind == AFTER_OK)
        return state_of(status) == STATE_COMPLETED;
    return kind != AFTER_FAILED || (state_is_final(status) && state_of(status) != STATE_COMPLETED);
}

static void add_term(GString *terms, const char *kind, const char *id)
{
    g_string_append_printf(terms, "%s%s%s%s", terms->len ? "," : "", kind, *id ? ":" : "", id);
}

/*
 * Slurm refuses or ignores a dependency on a job that it has forgotten, so only one seen just now is passed
 * on.
 */
static int await_fresh(Cache *cache, Job *earlier)
{
    if (!poller_is_fresh(cache, earlier)) {
        poller_hurry(cache);
        return NOT_YET;
    }
    return tracking_facts(earlier)->state != TRACKING_LISTED && tracking_lacks(earlier, NO_TASK) ? NOT_YET
                                                                                                 : 0;
}

static int find_earlier(Cache *cache, const After *after, gint64 since, Job **earlier, int *task)
{
    if (after->job_key)
        return history_find_key(cache, after->job_key, since, earlier);
    /* It may have been submitted elsewhere a moment ago, so only a new squeue can rule it out. */
    int error = history_peek_id(cache, after->name, task) ? 0 : poller_refresh(cache, since);
    return error ? error : history_find_id(cache, after->name, since, earlier, task);
}

static bool stands_for_after(const Job *job, guint32 id)
{
    g_autofree char *entry = g_strdup_printf(":%u:", id);
    return job->after_ids && strstr(job->after_ids, entry);
}

static void note_after_id(Cache *cache, Job *job, guint32 id)
{
    if (stands_for_after(job, id))
        return;
    g_autofree char *known = job->after_ids;
    job->after_ids = g_strdup_printf("%s%u:", known ? known : ":", id);
    jobs_store(cache->jobs, job);
}

/* Whether `start` is `job`, or cannot be sent before it. */
static bool waits_for(Cache *cache, Job *start, const Job *job)
{
    g_autoptr(GPtrArray) reached = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_ptr_array_add(reached, start);
    for (guint i = 0; i < reached->len; i++) {
        const Job *next = reached->pdata[i];
        if (next == job)
            return true;
        for (guint a = 0; job_is_submitting(next) && a < next->plan->after->len; a++) {
            Job *earlier = jobs_by_key(cache->jobs, ((After *)next->plan->after->pdata[a])->job_key);
            if (earlier && g_hash_table_add(seen, job_latest(earlier)))
                g_ptr_array_add(reached, job_latest(earlier));
        }
    }
    return false;
}

static bool may_be_singleton(const Plan *plan)
{
    for (GStrv arg = plan->args; *arg; arg++)
        if (strstr(*arg, "singleton"))
            return true;
    return (plan->dependency && strstr(plan->dependency, "singleton")) ||
           (plan->script && strstr(plan->script, "singleton"));
}

bool after_is_behind_namesake(const OutboxEntry *entry)
{
    const Job *job = entry->job;
    bool singleton = may_be_singleton(job->plan);

    for (GList *link = entry->cache->outbox->entries.head; link->data != entry; link = link->next) {
        Job *earlier = ((OutboxEntry *)link->data)->job;
        if (job_is_submitting(earlier) && g_strcmp0(earlier->plan->name, job->plan->name) == 0 &&
            (singleton || may_be_singleton(earlier->plan)) && !waits_for(entry->cache, earlier, job))
            return true;
    }
    return false;
}

void outbox_note_save_ended(Cache *cache, Job *saved)
{
    for (GList *link = cache->outbox->entries.head; link; link = link->next) {
        Job *job = ((OutboxEntry *)link->data)->job;
        for (guint a = 0; job->plan && a < job->plan->after->len; a++) {
            After *after = job->plan->after->pdata[a];
            if (after->job_key != AFTER_UNBOUND || !g_str_equal(after->name, saved->dir) ||
                waits_for(cache, saved, job))
                continue;
            after->job_key = saved->key;
            jobs_store_plan(cache->jobs, job);
        }
    }
    cache_news(cache);
}

/* The run that is on its way to replace `earlier`, else that itself. */
static Job *coming_run(Cache *cache, const Job *job, Job *earlier)
{
    Job *next = earlier->successor;
    return next && job_is_submitting(next) && !(next->owed & OWED_CANCEL) && !waits_for(cache, next, job)
               ? next
               : earlier;
}

static int add_job(OutboxEntry *entry, GString *terms, AfterKind kind, Job *earlier, int task)
{
    g_autofree char *target = task != NO_TASK && earlier->record->shape == SHAPE_ARRAY
                                  ? job_id(earlier, task)
                                  : pieces_format_ids(earlier, true, ":");
    g_autoptr(GArray) ids = pieces_ids(earlier, NULL);

    if (target && *target)
        add_term(terms, slurm_kinds[kind], target);
    for (guint i = 0; i < ids->len; i++)
        note_after_id(entry->cache, entry->job, g_array_index(ids, guint32, i));
    return await_fresh(entry->cache, earlier);
}

/* Whether Slurm cannot be told what to wait for, as yet, since `earlier` goes in pieces. */
static bool awaits_pieces(const Job *job, AfterKind kind, const Job *earlier)
{
    bool live = !job_has_ended(earlier, NO_TASK);

    if (!earlier->pieces->len || kind == AFTER_STARTED)
        return false;
    if (pieces_are_owed(earlier) || (kind == AFTER_FAILED && live))
        return true;
    /* As in Slurm, a job that has waited for the array goes on waiting after a failure, for a rerun. */
    if (kind != AFTER_OK ||
        !(live || (earlier->place == PLACE_JOBS && stands_for_after(job, earlier->record->id))))
        return false;
    for (int task = -1; (task = ranges_next(earlier->all_tasks, task)) >= 0;)
        if (job_phase(earlier, task) > PHASE_PENDING && job_phase(earlier, task) != PHASE_DONE)
            return true;
    return false;
}

static int wait_here(OutboxEntry *entry, const After *after, const Job *earlier)
{
    Job *job = entry->job;
    g_autofree char *name = text_printable(after->name);
    g_autofree char *notice = g_strdup_printf(
        job_has_ended(earlier, NO_TASK)
            ? "it waits here for `%s`, some of whose tasks did not complete; write `resubmit unfinished` to its ctl"
            : "it is not submitted until all of `%s` is. Keep the cluster mounted.",
        name);

    /* Unless a failed task keeps it waiting in Slurm, it would start meanwhile. So it is held. */
    if (job->record && (after->kind != AFTER_OK || !earlier->carried_state) &&
        !(job->record->dependency && strstr(job->record->dependency, "(failed)")))
        return -EINVAL;
    note_after_id(entry->cache, job, earlier->record->id);
    entry_retry_at(entry, clock_now() + G_TIME_SPAN_SECOND * (1 + ranges_count(earlier->all_tasks) / 5000));
    if (!job->record && g_strcmp0(job->notice, notice) != 0) {
        text_set(&job->notice, notice);
        jobs_touch(entry->cache->jobs, job);
    }
    return NOT_YET;
}

static void note_out(OutboxEntry *entry, After *after, const Job *earlier, int task)
{
    g_autofree char *out = job_out_path(earlier, task);
    if (g_strcmp0(out, after->out) == 0)
        return;
    text_set(&after->out, out);
    jobs_store_plan(entry->cache->jobs, entry->job);
}

/* 0 with the run that `after` means, which has an id. */
static int find_run(OutboxEntry *entry, const After *after, Job **run, int *task, char **error)
{
    Cache *cache = entry->cache;
    Job *job = entry->job;
    Job *earlier = NULL;

    if (after->job_key == AFTER_UNBOUND) {
        earlier = jobs_by_name(cache->jobs, after->name);
        if (earlier && cache->hooks.is_saving(earlier, cache->hooks.data))
            return NOT_YET;
        *error = complain(after,
                          "which itself waits for this job, or whose spec was not saved completely; fix that "
                          "first, then save this again");
        return -EINVAL;
    }
    int found = find_earlier(cache, after, entry->resolving_since, &earlier, task);
    if (found && found != -ENOENT && found != NOT_YET)
        entry_retry_at(entry, entry->resolving_since = clock_now() + cache_max_age(cache));
    if (found && found != -ENOENT)
        return NOT_YET;
    if (earlier && after->job_key)
        earlier = coming_run(cache, job, earlier);
    if (earlier && job_is_submitting(earlier)) {
        const OutboxEntry *other = queue_find(cache, earlier);
        entry->behind_sync = (earlier->plan->sync && submission_state(earlier) < SUBMISSION_QUEUED) ||
                             (other && other->behind_sync);
        return NOT_YET;
    }
    if (!earlier)
        *error = complain(after, after->job_key ? "which was removed before it was submitted" : unknown_name);
    else if (earlier->life != JOB_SUBMITTED)
        *error = complain(after, "which did not reach Slurm; fix that first, then save this again");
    *run = earlier;
    return *error ? -EINVAL : 0;
}

static int resolve(OutboxEntry *entry, After *after, GString *terms, char **error)
{
    Job *job = entry->job;
    Job *earlier = NULL;
    int task = NO_TASK, result = find_run(entry, after, &earlier, &task, error);

    if (result)
        return result;
    if (task == NO_TASK && awaits_pieces(job, after->kind, earlier))
        return wait_here(entry, after, earlier);

    /* Slurm would never count an array as COMPLETED whose failed tasks another one has run again. */
    AfterKind kind = after->kind;
    bool is_whole = task == NO_TASK, judges = kind == AFTER_OK || kind == AFTER_FAILED;
    bool must_wait = is_whole && judges && job_has_live_kept_run(earlier);
    /* The failure that it waits for in Slurm would start it meanwhile. */
    if (must_wait)
        return kind == AFTER_FAILED && job->record ? -EINVAL : NOT_YET;
    bool is_spoilt =
        is_whole && earlier->carried_state && state_of(earlier->carried_state) != STATE_COMPLETED;

    if (is_spoilt && kind == AFTER_OK) {
        *error = complain(after, "some of whose tasks did not complete and are not being run again; write "
                                 "`resubmit unfinished` to its ctl first");
    } else if (!job_has_ended(earlier, task)) {
        kind = is_spoilt && kind == AFTER_FAILED ? AFTER_ANY : kind;
        int fresh = task != NO_TASK || !job_itself_has_ended(earlier)
                        ? add_job(entry, terms, kind, earlier, task)
                        : 0;
        for (guint i = 0; is_whole && kind == AFTER_ANY && i < earlier->kept_runs->len; i++) {
            Job *kept = earlier->kept_runs->pdata[i];
            if (pieces_are_owed(kept) ||
                (!job_itself_has_ended(kept) && add_job(entry, terms, kind, kept, NO_TASK)))
                fresh = NOT_YET;
        }
        note_out(entry, after, earlier, task);
        return fresh;
    } else if (!is_met(after->kind, job_status(earlier, task))) {
        g_autofree char *what = g_strdup_printf("which ended as %s, so this dependency can never be met; run "
                                                "that again first, or wait for it with `after: {any: ...}`",
                                                job_status(earlier, task));
        *error = complain(after, what);
    } else {
        note_out(entry, after, earlier, task);
    }
    return *error ? -EINVAL : 0;
}

int after_resolve(OutboxEntry *entry, GString *terms, char **error)
{
    const GPtrArray *after = entry->job->plan->after;
    int result = 0;

    entry->behind_sync = false;
    if (!entry->resolving_since)
        entry->resolving_since = clock_now();
    for (guint i = 0; !result && i < after->len; i++)
        if (((After *)after->pdata[i])->kind != AFTER_EACH)
            result = resolve(entry, after->pdata[i], terms, error);
    if (result != NOT_YET)
        entry->resolving_since = 0;
    return result;
}

static int keep_ready(OutboxEntry *entry, After *after, Ranges *tasks, char **why)
{
    g_autoptr(Ranges) waiting = ranges_new(), strangers = ranges_copy(tasks);
    Job *earlier = NULL;
    int task = NO_TASK, result = find_run(entry, after, &earlier, &task, why);
    guint failed = 0;

    if (result)
        return result;
    /* Only squeue tells that a script is an array. */
    if (!earlier->tasks && !earlier->earliest && job_is_live(earlier)) {
        poller_hurry(entry->cache);
        return NOT_YET;
    }
    if (earlier->tasks)
        ranges_subtract(strangers, earlier->all_tasks);
    if (ranges_count(strangers) || task != NO_TASK) {
        g_autofree char *what =
            g_strdup_printf("which has no task %d; `each` needs an array with the same tasks",
                            MAX(ranges_next(strangers, -1), 0));
        *why = complain(after, what);
        return -EINVAL;
    }
    for (task = -1; (task = ranges_next(tasks, task)) >= 0;) {
        if (job_state(earlier, task) != STATE_COMPLETED)
            ranges_add(waiting, task);
        failed += job_state(earlier, task) != STATE_COMPLETED && job_phase(earlier, task) > PHASE_PENDING;
    }
    if (failed == ranges_count(tasks) && failed && earlier->place == PLACE_HISTORY &&
        (!earlier->successor || earlier->successor->record)) {
        *why = complain(
            after,
            "which was removed, or had its points renumbered, before the tasks that this job needs had completed");
        return -EINVAL;
    }
    ranges_subtract(tasks, waiting);
    note_out(entry, after, earlier, NO_TASK);
    if (job_is_live(earlier))
        poller_note_listing(entry->cache);

    g_autofree char *name = text_printable(after->name);
    g_autofree char *advice =
        g_strdup_printf(", where %u did not complete; write `resubmit unfinished` to that job's ctl", failed);
    if (ranges_count(waiting))
        *why = g_strdup_printf("each waits for its task of `%s`%s", name, failed ? advice : "");
    return 0;
}

int after_keep_ready(OutboxEntry *entry, Ranges *tasks, char **why)
{
    const GPtrArray *after = entry->job->plan->after;
    int result = 0;

    if (!entry->resolving_since)
        entry->resolving_since = clock_now();
    for (guint i = 0; !result && i < after->len; i++) {
        g_autofree char *own = NULL;
        if (((After *)after->pdata[i])->kind == AFTER_EACH)
            result = keep_ready(entry, after->pdata[i], tasks, &own);
        if (own)
            text_set(why, own);
    }
    if (result != NOT_YET)
        entry->resolving_since = 0;
    return result;
}

static bool is_waiting(const Job *job)
{
    if (job->life != JOB_SUBMITTED)
        return job_is_submitting(job);
    /* Only a first piece has dependencies. */
    return job_phase(job, NO_TASK) == PHASE_PENDING &&
           !(job->pieces->len && (job->pieces->len > 1 || job->record->started));
}

/* Whether a point of the run before now has another number, so that `each` would pair it wrongly. */
static bool is_renumbered(Cache *cache, const Job *job)
{
    const Job *before = jobs_by_key(cache->jobs, job->replaces);
    g_autoptr(GHashTable) old = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    if (!before || !before->plan || !before->plan->sweep->len || !job->plan->sweep->len)
        return false;
    for (int task = 0; task < plan_points(before->plan); task++)
        g_hash_table_add(old, plan_point(before->plan, task));
    for (int task = 0; task < plan_points(job->plan); task++) {
        g_autofree char *now = plan_point(job->plan, task), *then = plan_point(before->plan, task);
        if (g_strcmp0(now, then) != 0 && g_hash_table_contains(old, now))
            return true;
    }
    return false;
}

void after_inherit(Cache *cache, Job *job)
{
    if (!job->replaces)
        return;
    GPtrArray *known = jobs_known(cache->jobs);
    for (guint i = 0; i < known->len; i++) {
        Job *dependent = known->pdata[i];
        for (guint a = 0; dependent != job && dependent->plan && a < dependent->plan->after->len; a++) {
            After *after = dependent->plan->after->pdata[a];
            bool each = after->kind == AFTER_EACH;
            if (after->job_key != job->replaces ||
                !(each ? job_is_live(dependent) && !is_renumbered(cache, job) : is_waiting(dependent)))
                continue;
            after->job_key = job->key;
            jobs_store_plan(cache->jobs, dependent);
            queue_owe(cache, dependent, !each && submission_may_have_left(dependent) ? OWED_RETARGET : 0);
            jobs_touch(cache->jobs, dependent);
        }
    }
}

static AfterKind kind_of(const char *term)
{
    for (AfterKind kind = 0; kind < G_N_ELEMENTS(slurm_kinds); kind++)
        if (g_str_has_prefix(term, slurm_kinds[kind]) && term[strlen(slurm_kinds[kind])] == ':')
            return kind;
    return AFTER_OK;
}

/*
 * Adds what else the job still waits for in Slurm, where a term reads "afterok:12(unfulfilled)". Returns
 * false if one of those has failed: a new list would forget that.
 */
static bool add_other_terms(Cache *cache, const Job *job, GString *terms)
{
    g_auto(GStrv) current = g_strsplit(job->record->dependency ? job->record->dependency : "", ",", -1);

    for (GStrv term = current; *term; term++) {
        bool failed = strstr(*term, "(failed)");
        (*term)[strcspn(*term, "(")] = '\0';
        const char *colon = strchr(*term, ':');
        guint32 id = colon ? g_ascii_strtoull(colon + 1, NULL, 10) : 0;
        Job *other = jobs_by_id(cache->jobs, id);
        bool ended = other && !other->tasks && job_has_ended(other, NO_TASK);

        if (stands_for_after(job, id))
            continue;
        if (failed || (ended && !is_met(kind_of(*term), job_status(other, NO_TASK))))
            return false;
        if (!ended)
            add_term(terms, *term, "");
    }
    return true;
}

static void end_retarget(const SlurmReply *reply, OutboxEntry *entry, const char *success)
{
    if (reply->error == -EPERM)
        events_add(entry->cache, entry->job, NULL, "it could not be made to wait for the new run: %s",
                   reply->message);
    else if (!reply->error)
        events_add(entry->cache, entry->job, NULL, "%s", success);
    tracking_acted(entry->job, NO_TASK, ACTION_UPDATE);
    entry_end(entry, reply->error && reply->error != -EPERM, OWED_RETARGET);
}

static void retargeted(const SlurmReply *reply, void *entry)
{
    end_retarget(reply, entry, "now waits for the new run of the job that it is `after`");
}

static void held(const SlurmReply *reply, void *entry)
{
    end_retarget(reply, entry,
                 "held, since it cannot be made to wait for the new run of the job that it is `after`; "
                 "`echo release > ctl` lets it run");
}

static void update_dependency(const LinkReply *reply, void *data)
{
    OutboxEntry *entry = data;
    g_autofree char *id = job_id(entry->job, NO_TASK), *update = g_steal_pointer(&entry->dependency);

    if (reply->error)
        entry_end(entry, true, 0);
    else if (reply->status)
        slurm_act(entry->cache->link, ACTION_HOLD, id, NULL, held, entry);
    else
        slurm_act(entry->cache->link, ACTION_UPDATE, id, update, retargeted, entry);
}

/* The links behind $SLURMFS_AFTER_NAME must lead to the new run before Slurm may start the job. */
static void relink(OutboxEntry *entry)
{
    const Plan *plan = entry->job->plan;
    g_autoptr(Words) builder = words_new();

    for (guint i = 0; i < plan->after->len; i++) {
        const After *after = plan->after->pdata[i];
        g_autofree char *link = g_strdup_printf("%s/" STAGE_AFTER "%u", plan->staging_dir, i);
        if (after->out)
            words_add_many(builder, after->out, link, NULL);
    }
    g_auto(GStrv) args = words_end(builder);
    LinkRequest request = {
        .lane = LANE_SLURM,
        .script = "while [ $# != 0 ]; do ln -sfT -- \"$1\" \"$2\" || exit; shift 2; done",
        .args = (const char *const *)args,
    };
    link_request(entry->cache->link, &request, update_dependency, entry);
}

void after_retarget(OutboxEntry *entry)
{
    Cache *cache = entry->cache;
    Job *job = entry->job;
    g_autoptr(GString) terms = g_string_new(NULL);
    g_autofree char *error = NULL;

    /* Its other dependencies are read from squeue's row. */
    if (is_waiting(job) && (!tracking_facts(job)->seen_at || !job->earliest)) {
        if (tracking_facts(job)->state == TRACKING_LISTED)
            poller_hurry(cache);
        return;
    }
    int result = is_waiting(job) ? after_resolve(entry, terms, &error) : -EINVAL;
    if (result == NOT_YET)
        return;
    bool possible = !result && add_other_terms(cache, job, terms);
    g_autofree char *id = job_id(job, NO_TASK);
    entry_begin(entry, ENTRY_REQUESTING);
    if (possible) {
        entry->dependency = g_strconcat("Dependency=", terms->str, NULL);
        relink(entry);
    } else if (is_waiting(job) && !(job->record->dependency && strstr(job->record->dependency, "(failed)"))) {
        /* Slurm would start it on the strength of the earlier run. */
        slurm_act(cache->link, ACTION_HOLD, id, NULL, held, entry);
    } else {
        entry_end(entry, false, OWED_RETARGET);
    }
}
