#include "cache/outbox/fetch.h"

#include "cache/events.h"
#include "cache/outbox/copy.h"
#include "cache/poller/poller.h"
#include "remote/base/text.h"
#include "remote/base/words.h"
#include "remote/files/registry.h"

enum {
    /* On NFS the login node may see a job's last files only after a minute. */
    SECOND_LOOK_MS = 90000,
    JUST_ENDED_SECONDS = 600,
};

/*
 * A user waits for its `outcome`, or the outbox for its `entry`. With neither, it is a fetch's second look.
 */
typedef struct {
    Cache *cache;
    Job *job;
    char *what, *who;
    Outcome *outcome;
    OutboxEntry *entry;
    bool after_end; /* it is a fetch, and began when the job had ended */
    bool meanwhile; /* the job still runs, so its fetch stays owed */
} Operation;

static Operation *operation_new(Cache *cache, Job *job, char *what, const Requester *requester)
{
    Operation *operation = g_new0(Operation, 1);
    operation->cache = cache;
    operation->job = job ? job_ref(job) : NULL;
    operation->what = what;
    operation->who = requester ? g_strdup(requester->who) : NULL;
    operation->outcome = requester ? outcome_issue(*requester) : NULL;
    return operation;
}

static void operation_free(Operation *operation)
{
    job_unref(operation->job);
    g_free(operation->what);
    g_free(operation->who);
    g_free(operation);
}

static void fetch(Cache *cache, Job *job, const char *to, const Requester *requester, OutboxEntry *entry,
                  GStrv descriptions);

static void operation_end(int error, const char *message, void *data)
{
    Operation *operation = data;
    Job *job = operation->job;
    g_autofree char *outcome = g_strdup_printf("%s%s: %s", operation->what, error ? " failed" : "", message);

    if (!job || g_strcmp0(job->transfer, outcome) != 0 || operation->outcome)
        events_add(operation->cache, job, operation->who, "%s", outcome);
    if (job) {
        text_set(&job->transfer, outcome);
        jobs_touch(operation->cache->jobs, job);
    }
    if (operation->entry && job && !operation->meanwhile) {
        entry_end(operation->entry, error == -EHOSTUNREACH, OWED_FETCH);
        if (!error && !(job->owed & OWED_FETCH) && clock_epoch() - job->record->ended < JUST_ENDED_SECONDS)
            fetch(operation->cache, job, NULL, NULL, NULL, NULL);
    }
    if (operation->outcome)
        outcome_close(operation->cache, operation->outcome, error);
    operation_free(operation);
}

/* Nobody has asked for this fetch, so it is mentioned only if it brought something or failed. */
static void looked_again(const TransferReply *reply, void *data)
{
    Operation *operation = data;
    if (operation->entry) {
        operation->entry->next_fetch_at =
            clock_now() + operation->job->plan->fetch_every * G_TIME_SPAN_SECOND;
        entry_end(operation->entry, false, 0);
    }
    operation->job->fetched &= reply->error != -EIO;
    if (reply->brought || reply->error == -EIO)
        operation_end(reply->error, reply->message, operation);
    else
        operation_free(operation);
}

static void transferred(const TransferReply *reply, void *data)
{
    Operation *operation = data;
    if (operation->after_end)
        operation->job->fetched = reply->complete && job_has_ended(operation->job, NO_TASK);
    operation_end(reply->error, reply->message, operation);
}

static void fetch_progressed(const char *text, void *data)
{
    Operation *operation = data;
    g_free(operation->job->transfer);
    operation->job->transfer = g_strconcat("fetching: ", text, NULL);
    jobs_touch(operation->cache->jobs, operation->job);
}

static void add_logs(GPtrArray *logs, const Job *job, int task)
{
    for (Stream stream = STREAM_OUT; stream <= STREAM_ERR && job_has_started(job, task); stream++) {
        char *path =
            stream == STREAM_ERR && job_logs_merged(job, task) ? NULL : job_log_path(job, task, stream);
        if (path)
            g_ptr_array_add(logs, path);
    }
}

static char *destination(const Job *job)
{
    if (!job->plan || !job->plan->fetch_to)
        return NULL;
    g_autofree char *name = job_history_name(job);
    GString *to = g_string_new(job->plan->fetch_to);
    text_replace(to, "{job}", name);
    return g_string_free(to, FALSE);
}

/* `to` is NULL for the spec's own folder. */
static void fetch(Cache *cache, Job *job, const char *to, const Requester *requester, OutboxEntry *entry,
                  GStrv descriptions)
{
    bool second_look = !requester && !entry;
    static const char *const nothing[] = {NULL};
    g_autofree char *planned = destination(job);
    to = to ? to : planned;
    g_autoptr(GPtrArray) logs = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *out = job->plan ? g_build_filename(job->plan->staging_dir, STAGE_OUT, NULL) : NULL;
    Operation *operation = operation_new(cache, job, g_strconcat("fetch to ", to, NULL), requester);

    if (job->record->shape != SHAPE_ARRAY)
        add_logs(logs, job, NO_TASK);
    for (int task = -1; job->record->shape == SHAPE_ARRAY && (task = ranges_next(job->all_tasks, task)) >= 0;)
        add_logs(logs, job, task);
    g_ptr_array_add(logs, NULL);

    FetchOrder order = {
        .to = to,
        .workdir = job_workdir(job) ? job_workdir(job) : "/",
        .paths = job->plan ? (const char *const *)job->plan->fetch_paths : nothing,
        .out = out,
        .logs = (const char *const *)logs->pdata,
        .exclude = job->plan ? (const char *const *)job->plan->fetch_exclude : NULL,
        .descriptions = (const char *const *)descriptions,
        .second_look = second_look,
        .delay_ms = second_look ? SECOND_LOOK_MS : 0,
    };
    TransferCallbacks watch = {.progress = fetch_progressed, .done = transferred, .data = operation};
    operation->after_end = job_has_ended(job, NO_TASK);
    operation->meanwhile = entry && !job_has_ended(job, NO_TASK);
    if (second_look || operation->meanwhile)
        watch = (TransferCallbacks){.done = looked_again, .data = operation};
    operation->entry = entry;
    projects_fetch(cache->outbox->projects, &order, watch);
}

/* NULL while they are not ready. */
static GStrv describe(Cache *cache, Job *job, gint64 since)
{
    g_autoptr(Words) files = words_new();
    return cache->hooks.describe(job, since, files, cache->hooks.data) ? NULL : words_end(files);
}

int outbox_fetch(Cache *cache, Job *job, const char *to, Requester requester)
{
    if (*requester.outcome)
        return outcome_result(cache, *requester.outcome);
    if (!job->record || (!to && !(job->plan && job->plan->fetch_to))) {
        events_add(cache, job, requester.who, "fetch was refused: %s",
                   job->record ? "the spec names no folder for it; write `fetch DIR`"
                               : "the job has not run");
        return -EPERM;
    }
    if (job->purged) {
        events_add(cache, job, requester.who, "fetch was refused: the job was purged");
        return -EPERM;
    }
    g_auto(GStrv) descriptions = describe(cache, job, requester.since);
    if (descriptions)
        fetch(cache, job, to, &requester, NULL, descriptions);
    return NOT_YET;
}

int outbox_sync(Cache *cache, const SyncOrder *order, Requester requester)
{
    if (*requester.outcome)
        return outcome_result(cache, *requester.outcome);
    Operation *operation = operation_new(cache, NULL, g_strconcat("sync of ", order->from, NULL), &requester);
    projects_sync(cache->outbox->projects, order,
                  (TransferCallbacks){.done = transferred, .data = operation});
    return NOT_YET;
}

static void job_synced(const TransferReply *reply, void *data)
{
    Operation *operation = data;
    Job *job = operation->job;
    if (!reply->error) {
        job->synced_again = clock_epoch();
        job->dirty_tree = reply->dirty;
        text_set(&job->commit, reply->commit);
    }
    /* It has run a mix, so no later save counts as unchanged. */
    if (job->digest)
        text_set(&job->digest, "mixed");
    operation_end(reply->error, reply->message, operation);
}

int outbox_sync_job(Cache *cache, Job *job, Requester requester)
{
    if (*requester.outcome)
        return outcome_result(cache, *requester.outcome);
    int error = poller_need_job(cache, job, requester.since);
    if (error)
        return error;
    if (!job->plan || !job->plan->sync || !job->record || !job_is_live(job)) {
        events_add(cache, job, requester.who, "sync was refused: %s",
                   job->plan && job->plan->sync ? "the job is not waiting or running in Slurm"
                                                : "its spec has no `sync`");
        return -EPERM;
    }
    if ((error = copy_need_own(cache, job, requester.since)))
        return error;

    /* A file that the job has written since your edit is kept. */
    g_autofree char *stage_dir = g_path_get_dirname(job->plan->staging_dir);
    SyncOrder order = *job->plan->sync;
    order.remote_path = order.copy ? order.copy : order.remote_path;
    order.stage_dir = stage_dir;
    order.copy = NULL;
    order.in_place = true;
    order.saved_at = 0;
    Operation *operation = operation_new(cache, job, g_strdup("sync into the live job"), &requester);
    projects_sync(cache->outbox->projects, &order,
                  (TransferCallbacks){.done = job_synced, .data = operation});
    return NOT_YET;
}

int outbox_registry_login(Cache *cache, const char *host, const char *user, const char *password,
                          Requester requester)
{
    if (*requester.outcome)
        return outcome_result(cache, *requester.outcome);
    Operation *operation =
        operation_new(cache, NULL, g_strconcat("registry-login to ", host, NULL), &requester);
    registry_login(cache->link, host, user, password, operation_end, operation);
    return NOT_YET;
}

static void fetch_for(OutboxEntry *entry)
{
    entry->describing_since = entry->describing_since ? entry->describing_since : clock_now();
    g_auto(GStrv) descriptions = describe(entry->cache, entry->job, entry->describing_since);
    if (!descriptions)
        return;
    entry->describing_since = 0;
    fetch(entry->cache, entry->job, NULL, NULL, entry_begin(entry, ENTRY_TRANSFERRING), descriptions);
}

void fetch_as_planned(OutboxEntry *entry)
{
    Job *job = entry->job;
    /* An array's own row may be that of a task that never ran. */
    if (job->plan->fetch_to && (job_has_started(job, NO_TASK) || (job->tasks && job->record->started)))
        fetch_for(entry);
    else
        entry_end(entry_begin(entry, ENTRY_TRANSFERRING), false, OWED_FETCH);
}

void fetch_meanwhile(OutboxEntry *entry)
{
    Job *job = entry->job;
    if (!job->record->started)
        return;
    if (!entry->next_fetch_at) {
        gint64 left = job->record->started + job->plan->fetch_every - clock_epoch();
        entry->next_fetch_at = clock_now() + CLAMP(left, 0, job->plan->fetch_every) * G_TIME_SPAN_SECOND;
    }
    if (cache_has_reached(entry->cache, entry->next_fetch_at))
        fetch_for(entry);
}
