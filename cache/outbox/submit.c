/*
 * A submission is sent until the cluster says what came of it: the claim there makes repeats harmless. Once
 * a request may have left, only the cluster can rule out that the job exists, so even a rejection that is
 * decided here first takes the claim.
 */
#include "cache/outbox/parts.h"

#include "cache/desk.h"
#include "cache/events.h"
#include "cache/poller/parts.h"
#include "remote/base/work.h"

#include <string.h>
#include <sys/stat.h>

static void reject(Cache *cache, Job *job, const char *error, const char *who)
{
    JobLedger *ledger = job->ledger;
    text_set(&job->error, error);
    g_strchomp(job->error);
    events_add(cache, job, who, "rejected: %s", job->error);
    job->stage = STAGE_REJECTED;
    text_set(&job->notice, NULL);
    text_set(&job->transfer, NULL);
    ledger->intent = 0;
    ledger->unsent = false;
    ledger->testing = ledger->giving_up = ledger->needs_sync = ledger->recovered = false;
    ledger->sends = 0;
    desk_thaw(cache->jobs, job);
    jobs_touch(cache->jobs, job);
}

/* sbatch's own words, and where the mount shows what to write instead. */
static void refuse(Cache *cache, Job *job, const char *words)
{
    static const struct {
        const char *phrase, *files;
    } hints[] = {
        {"nvalid partition", "cluster/partitions"},
        {"nvalid account", "cluster/accounts"},
        {"nvalid generic resource", "cluster/gpus"},
        {"node configuration is not available", "cluster/gpus and cluster/nodes"},
    };
    const char *files = NULL;
    for (size_t i = 0; !files && i < G_N_ELEMENTS(hints); i++)
        files = strstr(words, hints[i].phrase) ? hints[i].files : NULL;
    g_autofree char *error = g_strconcat(words, files ? "; see " : NULL, files, NULL);
    reject(cache, job, error, NULL);
}

/* For a status that only passes: neither `events` nor a hook is told of it. */
static void skip_status(Job *job)
{
    job->ledger->last_status = g_intern_string(job_status(job, NO_TASK));
}

/* The draft that a save in this job's directory goes to, with nothing left of an earlier save. */
static Job *clean_draft(Cache *cache, Job *job)
{
    if (!job_is_draft(job))
        job = jobs_succeed(cache->jobs, job);
    g_clear_pointer(&job->plan, plan_free);
    text_set(&job->error, NULL);
    text_set(&job->notice, NULL);
    g_ptr_array_set_size(job->warnings, 0);
    job->stage = STAGE_DRAFT;
    job->ledger->testing = job->ledger->recovered = job->ledger->doubted = false;
    job->ledger->sends = 0;
    job->ledger->failures = 0;
    job->ledger->retry_at = 0;
    job->ledger->saved_at = clock_now();
    job->ledger->saves++;
    return job;
}

void outbox_reject(Cache *cache, Job *job, const char *error, const char *who)
{
    reject(cache, clean_draft(cache, job), error, who);
}

static const char offline_sync[] =
    "the cluster is offline, and `sync` cannot wait, since the code would have moved "
    "on; save again once `connection` says connected";

void outbox_submit(Cache *cache, Job *job, Plan *plan, GPtrArray *files, const char *who)
{
    job = clean_draft(cache, job);
    job->plan = plan;
    if (plan->dry_run) {
        job->ledger->testing = true;
        events_add(cache, job, who, "dry run");
    } else if (plan->sync && !cache_is_connected(cache)) {
        reject(cache, job, offline_sync, who);
    } else {
        events_add(cache, job, who, "submit");
        desk_freeze(cache->jobs, job, files);
        job->stage = STAGE_SUBMITTING;
        job->protected |= plan->protect;
        job->created = clock_epoch();
        job->ledger->needs_sync = plan->sync != NULL;
        job->ledger->captured = false;
        job->ledger->unsent = !cache_is_connected(cache);
        job->ledger->intent = journal_commit(cache->journal);
        skip_status(job);
    }
    jobs_touch(cache->jobs, job);
}

static Record *expected_record(const Plan *plan, guint32 id)
{
    Record *record = record_new();
    record->id = record->raw_id = id;
    record->batch = true;
    record->submitted = clock_epoch();
    record_set(&record->state, "PENDING");
    record_set(&record->reason, plan->hold ? "JobHeldUser" : NULL);
    record_set(&record->name, plan->name);
    record_set(&record->workdir, plan->workdir);
    record_set(&record->partition, plan->partition);
    record_set(&record->output, plan->output);
    record_set(&record->error, plan->error);
    return record;
}

void outbox_accept(Cache *cache, Job *job, guint32 id)
{
    JobLedger *ledger = job->ledger;
    if (job->stage == STAGE_SUBMITTED)
        return;
    bool just_taken = job->stage == STAGE_SUBMITTING && ledger->sends == 1 && !ledger->recovered;

    /* Its name in history/ is about to change. */
    if (job->place == PLACE_HISTORY)
        jobs_move(cache->jobs, job, PLACE_NOWHERE, NULL);
    job->stage = STAGE_SUBMITTED;
    job->record = expected_record(job->plan, id);
    job->first_submitted = job->created;
    g_autoptr(Record) group = record_copy(job->record);
    if (job->plan->array && (group->group = ranges_parse(job->plan->array))) {
        group->shape = job->record->shape = SHAPE_ARRAY;
        group->raw_id = 0;
        job_expect_tasks(job);
        tasks_put(job, &group, 1);
    }
    text_set(&job->error, NULL);
    text_set(&job->notice, NULL);
    ledger->intent = 0;
    ledger->giving_up = ledger->needs_sync = ledger->unsent = false;
    ledger->needs_fetch = job->plan->fetch;
    g_ptr_array_set_size(job->plan->files, 0);
    text_set(&job->plan->prepare, NULL);
    ledger->holds_secrets = job->plan->secrets[0] != NULL;
    ledger->acted_at = clock_now();
    /*
     * PENDING is true of a job that sbatch has just taken, not of one that a receipt tells of. Unless the
     * plan names both logs, only Slurm knows where they are.
     */
    ledger->seen_at = just_taken && job->plan->error ? ledger->acted_at : 0;

    if (job->place == PLACE_NOWHERE && ledger->withdrawn)
        jobs_move(cache->jobs, job, PLACE_HISTORY, NULL);
    else if (job->place == PLACE_NOWHERE)
        tracker_relist(cache, job);
    jobs_touch(cache->jobs, job);
    after_inherit(cache, job);
    poller_note_live(cache, job);
}

static void take_remarks(Job *job, const SubmitReply *reply)
{
    for (GStrv warning = reply->warnings; *warning; warning++)
        g_ptr_array_add(job->warnings, g_strdup(*warning));
    if (reply->script && !job->plan->script)
        job->plan->script = g_strdup(reply->script);
}

static void note_obstacle(Cache *cache, Job *job, const char *obstacle)
{
    if (g_strcmp0(job->notice, obstacle) != 0)
        events_add(cache, job, NULL, "the submission waits: %s", obstacle);
    text_set(&job->notice, obstacle);
}

static void take_outcome(Cache *cache, Job *job, const SubmitReply *reply)
{
    switch (reply->outcome) {
    case SUBMIT_ACCEPTED:
        take_remarks(job, reply);
        if (*reply->message)
            events_add(cache, job, NULL, "sbatch said: %s", reply->message);
        outbox_accept(cache, job, reply->id);
        break;
    case SUBMIT_REFUSED:
    case SUBMIT_WITHDRAWN:
        if (job->ledger->withdrawn) {
            events_add(cache, job, NULL, "withdrawn before Slurm had it");
            job->stage = STAGE_DRAFT;
            skip_status(job);
        } else if (reply->outcome == SUBMIT_WITHDRAWN) {
            reject(cache, job, job->error ? job->error : "the submission was withdrawn; save again", NULL);
        } else {
            refuse(cache, job, reply->message);
        }
        break;
    case SUBMIT_LOST:
        /* A controller that has just woken may answer squeue before the sbatch that waited for it. */
        if (!job->ledger->doubted) {
            job->ledger->doubted = true;
            break;
        }
        job->stage = STAGE_LOST;
        text_set(&job->notice, reply->message);
        events_add(cache, job, NULL, "not sent again, since nobody can tell whether Slurm took it: %s",
                   reply->message);
        break;
    case SUBMIT_LATER:
        note_obstacle(cache, job, reply->message);
        break;
    }
}

static void answered(const SubmitReply *reply, void *data)
{
    Errand *errand = data;
    Cache *cache = errand->cache;
    Job *job = errand->job;

    if (reply->outcome != SUBMIT_LATER)
        cache->outbox->answered_at = clock_now();
    if (reply->untouched)
        job->ledger->sends--;
    /* squeue may have told first. */
    if (job->stage == STAGE_SUBMITTING && !(cache->closing && reply->outcome == SUBMIT_LATER))
        take_outcome(cache, job, reply);
    else if (reply->outcome == SUBMIT_ACCEPTED)
        take_remarks(job, reply);
    errand_end(errand, job->stage == STAGE_SUBMITTING);
}

static void tested(const SubmitReply *reply, void *data)
{
    Errand *errand = data;
    Job *job = errand->job;

    if (job->ledger->testing && job->ledger->saves == job->ledger->tested_save) {
        job->ledger->testing = false;
        take_remarks(job, reply);
        if (reply->outcome == SUBMIT_REFUSED) {
            refuse(errand->cache, job, reply->message);
        } else {
            g_free(job->notice);
            job->notice = g_strconcat(reply->outcome == SUBMIT_ACCEPTED ? "dry run passed: "
                                                                        : "the dry run did not reach Slurm: ",
                                      reply->message, NULL);
            events_add(errand->cache, job, NULL, "%s", job->notice);
        }
    }
    errand_end(errand, false);
}

bool submit_may_have_left(const Job *job)
{
    return job->ledger->sends > 0 || (job->ledger->recovered && !job->ledger->unsent);
}

static void give_up(Cache *cache, Job *job, const char *error)
{
    if (!submit_may_have_left(job)) {
        reject(cache, job, error, NULL);
        return;
    }
    text_set(&job->error, error);
    job->ledger->giving_up = true;
    cache_news(cache);
}

static void add_file(GPtrArray *files, const char *path, guint32 mode, const char *text)
{
    g_autoptr(GBytes) content = text ? text_to_bytes(g_strdup(text)) : NULL;
    g_ptr_array_add(files, staged_file_new(path, mode, clock_epoch(), content));
}

/* NULL, with `error`, if a secret is not set in this mount. */
static GPtrArray *gather_files(const Job *job, char **error)
{
    const Plan *plan = job->plan;
    g_autoptr(GPtrArray) files = desk_collect(job);
    g_autoptr(GString) secrets = g_string_new(NULL);

    for (GStrv name = plan->secrets; *name && !job->ledger->testing; name++) {
        if (!g_getenv(*name)) {
            *error = g_strdup_printf("the secret %s is not set in this mount's environment; export it, mount "
                                     "again and save again",
                                     *name);
            return NULL;
        }
        g_autofree char *value = g_shell_quote(g_getenv(*name));
        g_string_append_printf(secrets, "export %s=%s\n", *name, value);
    }
    add_file(files, STAGE_PRIVATE, S_IFDIR | 0700, NULL);
    if (plan->script)
        add_file(files, STAGE_SCRIPT, S_IFREG | 0700, plan->script);
    if (secrets->len) {
        /* The first line tells claim.sh what to keep from sbatch. */
        g_autofree char *names = g_strjoinv(" ", plan->secrets);
        g_autofree char *text = g_strconcat("# ", names, "\n", secrets->str, NULL);
        add_file(files, STAGE_SECRETS, S_IFREG | 0600, text);
    }
    for (guint i = 0; i < plan->files->len; i++) {
        const StagedFile *file = plan->files->pdata[i];
        g_ptr_array_add(files, staged_file_new(file->path, file->mode, file->mtime, file->data));
    }
    return g_steal_pointer(&files);
}

static void send_to_sbatch(Cache *cache, Job *job)
{
    const Plan *plan = job->plan;
    JobLedger *ledger = job->ledger;
    g_autoptr(GString) dependency = g_string_new(NULL);
    g_autofree char *error = NULL;

    if (!ledger->testing && after_resolve(cache, job, dependency, &error) == NOT_YET)
        return;
    if (plan->dependency)
        g_string_append_printf(dependency, "%s%s", dependency->len ? "," : "", plan->dependency);
    g_autoptr(GPtrArray) files = error ? NULL : gather_files(job, &error);
    if (!files) {
        give_up(cache, job, error);
        return;
    }

    Submission submission = {
        .stage = plan->stage,
        .files = files,
        .prepare = plan->prepare,
        .directory = ledger->testing && plan->sync ? NULL : plan->workdir,
        .args = (const char *const *)plan->args,
        .dependency = dependency->len ? dependency->str : NULL,
        .test_only = ledger->testing,
        .return_script = !plan->script,
        .first_sent = !ledger->testing && submit_may_have_left(job) ? job->created : 0,
        .await_queue = outbox_await_queue,
    };
    ledger->tested_save = ledger->saves;
    ledger->sends += !ledger->testing;
    slurm_submit(cache->link, &submission, ledger->testing ? tested : answered,
                 errand_begin(cache, job, true));
}

static void sync_progressed(const char *text, void *data)
{
    Errand *errand = data;
    g_free(errand->job->transfer);
    errand->job->transfer = g_strconcat("syncing: ", text, NULL);
    jobs_touch(errand->cache->jobs, errand->job);
}

static void sync_captured(void *data)
{
    Errand *errand = data;
    errand->job->ledger->captured = true;
    cache_news(errand->cache);
}

static void synced(const TransferReply *reply, void *data)
{
    Errand *errand = data;
    Job *job = errand->job;

    if (job->stage == STAGE_SUBMITTING && reply->error) {
        g_autofree char *error =
            g_strconcat("the sync failed, so nothing was submitted: ", reply->message, NULL);
        reject(errand->cache, job, error, NULL);
    } else if (job->stage == STAGE_SUBMITTING) {
        job->ledger->needs_sync = false;
        job->dirty_tree = reply->dirty;
        text_set(&job->commit, reply->commit);
        text_set(&job->transfer, NULL);
        events_add(errand->cache, job, NULL, "synced: %s", reply->message);
    }
    errand_end(errand, false);
}

void submit_check_intent(Cache *cache, Job *job)
{
    int state = outbox_is_recording(job) ? journal_reached(cache->journal, job->ledger->intent) : NOT_YET;
    if (state == NOT_YET)
        return;
    if (state) {
        g_autofree char *error =
            g_strdup_printf("not submitted, since it cannot be recorded in %s; then save again",
                            journal_error(cache->journal));
        reject(cache, job, error, NULL);
    } else {
        job->ledger->intent = 0;
        jobs_touch(cache->jobs, job);
    }
}

static bool has_files(Cache *cache, Job *job)
{
    int error = jobs_load(cache->jobs, job);
    if (error && error != NOT_YET)
        note_obstacle(cache, job, "its files cannot be read from the journal; mount again");
    return !error;
}

/* Nothing leaves while the journal says that nothing has. */
static bool may_leave(Cache *cache, Job *job)
{
    JobLedger *ledger = job->ledger;
    if (ledger->unsent) {
        ledger->unsent = ledger->recovered = false;
        jobs_touch(cache->jobs, job);
        ledger->departure = journal_commit(cache->journal);
    }
    int error = journal_reached(cache->journal, ledger->departure);
    if (error && error != NOT_YET)
        note_obstacle(cache, job, journal_error(cache->journal));
    return !error;
}

static void send_withdrawal(Cache *cache, Job *job)
{
    Submission submission = {
        .stage = job->plan->stage,
        .first_sent = job->created,
        .await_queue = outbox_await_queue,
    };
    job->ledger->sends++;
    slurm_withdraw(cache->link, &submission, answered, errand_begin(cache, job, true));
}

void submit_step(Cache *cache, Job *job)
{
    JobLedger *ledger = job->ledger;
    bool leaving = ledger->withdrawn || ledger->giving_up;
    bool syncs = ledger->needs_sync && !leaving;
    bool can_send = outbox_has_room(cache) && (cache_is_connected(cache) || ledger->testing);

    if (outbox_is_recording(job) || (!syncs && !can_send) || !has_files(cache, job))
        return;
    if (syncs && ledger->recovered) {
        give_up(cache, job,
                "the mount ended during the sync, and the code may have moved on since; save again");
    } else if (syncs) {
        projects_sync(cache->outbox->projects, job->plan->sync,
                      (TransferWatch){.progress = sync_progressed,
                                      .captured = sync_captured,
                                      .done = synced,
                                      .data = errand_begin(cache, job, false)});
    } else if (leaving) {
        send_withdrawal(cache, job);
    } else if (may_leave(cache, job)) {
        send_to_sbatch(cache, job);
    }
}
