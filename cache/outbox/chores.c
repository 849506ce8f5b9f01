#include "cache/outbox/parts.h"

#include "cache/events.h"
#include "remote/base/work.h"
#include "remote/files/registry.h"
#include "remote/slurm/submit.h"

extern const char import_failure_sh[];

enum {
    /* On NFS the login node may see a job's last files only after a minute. */
    SECOND_LOOK_MS = 90000,
    JUST_ENDED_SECONDS = 600,
};

typedef enum {
    FETCH_ASKED,
    FETCH_PLANNED,
    FETCH_SECOND_LOOK,
} FetchKind;

/* Something that a user asked for and waits on, or with `errand` a fetch that the spec asked for. */
typedef struct {
    Cache *cache;
    Job *job;
    char *what, *who;
    Ticket *ticket;
    Errand *errand;
    gint64 ended; /* the job's, when the errand began */
} Chore;

static Chore *chore_new(Cache *cache, Job *job, char *what, const Asker *asker)
{
    Chore *chore = g_new0(Chore, 1);
    chore->cache = cache;
    chore->job = job ? job_ref(job) : NULL;
    chore->what = what;
    chore->who = asker ? g_strdup(asker->who) : NULL;
    chore->ticket = asker ? ticket_issue(*asker) : NULL;
    return chore;
}

static void chore_free(Chore *chore)
{
    job_unref(chore->job);
    g_free(chore->what);
    g_free(chore->who);
    g_free(chore);
}

static void fetch(Cache *cache, Job *job, FetchKind kind, const char *to, const Asker *asker);

static void planned_fetch_ended(Chore *chore, int error)
{
    Job *job = chore->job;
    bool ran_again = !job_has_ended(job, NO_TASK) || job->record->ended != chore->ended;
    job->ledger->needs_fetch = error == -EHOSTUNREACH || ran_again;
    errand_end(chore->errand, error == -EHOSTUNREACH);
    if (!error && !ran_again && clock_epoch() - chore->ended < JUST_ENDED_SECONDS)
        fetch(chore->cache, job, FETCH_SECOND_LOOK, NULL, NULL);
}

static void chore_end(int error, const char *message, void *data)
{
    Chore *chore = data;
    Job *job = chore->job;
    g_autofree char *outcome = g_strdup_printf("%s%s: %s", chore->what, error ? " failed" : "", message);

    if (!job || g_strcmp0(job->transfer, outcome) != 0 || chore->ticket)
        events_add(chore->cache, job, chore->who, "%s", outcome);
    if (job) {
        text_set(&job->transfer, outcome);
        jobs_touch(chore->cache->jobs, job);
    }
    if (chore->errand && job)
        planned_fetch_ended(chore, error);
    if (chore->ticket)
        ticket_close(chore->cache, chore->ticket, error);
    chore_free(chore);
}

static void looked_again(const TransferReply *reply, void *chore)
{
    if (reply->brought || reply->error == -EIO)
        chore_end(reply->error, reply->message, chore);
    else
        chore_free(chore);
}

static void transferred(const TransferReply *reply, void *chore)
{
    chore_end(reply->error, reply->message, chore);
}

static void fetch_progressed(const char *text, void *data)
{
    Chore *chore = data;
    g_free(chore->job->transfer);
    chore->job->transfer = g_strconcat("fetching: ", text, NULL);
    jobs_touch(chore->cache->jobs, chore->job);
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
    g_string_replace(to, "{job}", name, 0);
    return g_string_free(to, FALSE);
}

/* `to` is NULL for the spec's own folder. */
static void fetch(Cache *cache, Job *job, FetchKind kind, const char *to, const Asker *asker)
{
    static const char *const nothing[] = {NULL};
    g_autofree char *planned = destination(job);
    to = to ? to : planned;
    g_autoptr(GPtrArray) logs = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *out = job->plan ? g_build_filename(job->plan->stage, STAGE_OUT, NULL) : NULL;
    Chore *chore = chore_new(cache, job, g_strconcat("fetch to ", to, NULL), asker);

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
        .second_look = kind == FETCH_SECOND_LOOK,
        .delay_ms = kind == FETCH_SECOND_LOOK ? SECOND_LOOK_MS : 0,
    };
    TransferWatch watch = {.progress = fetch_progressed, .done = transferred, .data = chore};
    if (kind == FETCH_SECOND_LOOK)
        watch = (TransferWatch){.done = looked_again, .data = chore};
    chore->errand = kind == FETCH_PLANNED ? errand_begin(cache, job, false) : NULL;
    chore->ended = job->record->ended;
    projects_fetch(cache->outbox->projects, &order, watch);
}

int chores_fetch(Cache *cache, Job *job, const char *to, Asker asker)
{
    if (*asker.ticket)
        return (*asker.ticket)->result;
    if (!job->record || (!to && !(job->plan && job->plan->fetch_to))) {
        events_add(cache, job, asker.who, "fetch was refused: %s",
                   job->record ? "the spec names no folder for it; write `fetch DIR`"
                               : "the job has not run");
        return -EPERM;
    }
    fetch(cache, job, FETCH_ASKED, to, &asker);
    return NOT_YET;
}

int chores_sync(Cache *cache, const SyncOrder *order, Asker asker)
{
    if (*asker.ticket)
        return (*asker.ticket)->result;
    Chore *chore = chore_new(cache, NULL, g_strconcat("sync of ", order->from, NULL), &asker);
    projects_sync(cache->outbox->projects, order, (TransferWatch){.done = transferred, .data = chore});
    return NOT_YET;
}

int chores_registry_login(Cache *cache, const char *host, const char *user, const char *password, Asker asker)
{
    if (*asker.ticket)
        return (*asker.ticket)->result;
    Chore *chore = chore_new(cache, NULL, g_strconcat("registry-login to ", host, NULL), &asker);
    registry_login(cache->link, host, user, password, chore_end, chore);
    return NOT_YET;
}

static void secrets_removed(const LinkReply *reply, void *data)
{
    Errand *errand = data;
    errand->job->ledger->holds_secrets = reply->error != 0;
    if (!reply->error && reply->status)
        events_add(errand->cache, errand->job, NULL, "its secrets file could not be removed: %s", reply->err);
    errand_end(errand, reply->error != 0);
}

static void remove_secrets(Cache *cache, Job *job)
{
    g_autofree char *path = g_build_filename(job->plan->stage, STAGE_SECRETS, NULL);
    LinkRequest request = {
        .lane = LANE_FILES,
        .script = "rm -f -- \"$1\"",
        .args = (const char *[]){path, NULL},
        .changes = true,
    };
    link_request(cache->link, &request, secrets_removed, errand_begin(cache, job, true));
}

static void import_explained(const LinkReply *reply, void *data)
{
    Errand *errand = data;
    Job *job = errand->job;
    if (!reply->error)
        text_set(&job->plan->image, NULL);
    if (!reply->error && g_bytes_get_size(reply->out)) {
        g_autofree char *said = g_strchomp(text_from_bytes(reply->out));
        text_set(&job->notice, said);
        events_add(errand->cache, job, NULL, "%s", said);
    }
    errand_end(errand, reply->error != 0);
}

/* A job whose image could not be imported is cancelled before it starts, so it has no log of its own. */
static void explain_import(Cache *cache, Job *job)
{
    LinkRequest request = {
        .lane = LANE_FILES,
        .script = import_failure_sh,
        .args = (const char *[]){job->plan->stage, job->plan->image, NULL},
    };
    link_request(cache->link, &request, import_explained, errand_begin(cache, job, true));
}

static void fetch_as_planned(Cache *cache, Job *job)
{
    /* An array's own row may be that of a task that never ran. */
    if (job->plan && job->plan->fetch_to &&
        (job_has_started(job, NO_TASK) || (job->tasks && job->record->started))) {
        fetch(cache, job, FETCH_PLANNED, NULL, NULL);
    } else {
        job->ledger->needs_fetch = false;
        jobs_touch(cache->jobs, job);
    }
}

bool chores_remain(const Job *job)
{
    return job->ledger->holds_secrets || job->ledger->needs_fetch || (job->plan && job->plan->image);
}

void chores_step(Cache *cache, Job *job)
{
    if (job->ledger->holds_secrets)
        remove_secrets(cache, job);
    else if (job->plan && job->plan->image)
        explain_import(cache, job);
    else
        fetch_as_planned(cache, job);
}
