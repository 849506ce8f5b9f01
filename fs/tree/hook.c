#include "fs/tree/hook.h"

#include "remote/base/words.h"

#include <signal.h>
#include <unistd.h>

enum {
    MOST_RUNNING = 4,
    MOST_OVERDUE = 32,    /* beyond this the oldest is killed */
    MOST_WAITING = 10000, /* beyond this the oldest is dropped */
    PATIENCE_MS = 30000,
};

typedef struct {
    Hook *hook;
    gint64 job;
    GStrv variables; /* names and values in turn */
    GPid pid;
    guint watch, timer;
} Call;

struct Hook {
    const char *command, *cluster, *mountpoint;
    unsigned patience_ms;
    GQueue waiting, running, overdue; /* of Call, oldest first */
    guint starter;
    bool overflowed;
};

static void call_free(void *data)
{
    Call *call = data;

    g_clear_handle_id(&call->watch, g_source_remove);
    g_clear_handle_id(&call->timer, g_source_remove);
    g_strfreev(call->variables);
    g_free(call);
}

static gboolean start_next(void *data);

static void schedule(Hook *hook)
{
    if (!hook->starter)
        hook->starter = g_idle_add_full(G_PRIORITY_DEFAULT, start_next, hook, NULL);
}

static void call_ended(GPid pid, int status, void *data)
{
    Call *call = data;
    Hook *hook = call->hook;

    g_queue_remove(call->timer ? &hook->running : &hook->overdue, call);
    call->watch = 0;
    call_free(call);
    schedule(hook);
}

static gboolean call_overdue(void *data)
{
    Call *call = data;
    Hook *hook = call->hook;

    call->timer = 0;
    g_queue_remove(&hook->running, call);
    g_queue_push_tail(&hook->overdue, call);
    if (hook->overdue.length > MOST_OVERDUE) {
        const Call *oldest = g_queue_peek_nth(&hook->overdue, hook->overdue.length - MOST_OVERDUE - 1);
        kill(-oldest->pid, SIGKILL);
    }
    schedule(hook);
    return G_SOURCE_REMOVE;
}

static void own_session(void *data)
{
    setsid();
}

static void call_start(Call *call)
{
    Hook *hook = call->hook;
    /* The shell changes folder itself: spawning waits for the exec, and a home folder can hang. */
    const char *argv[] = {"/bin/sh", "-c", "cd; exec /bin/sh -c \"$0\" on_change", hook->command, NULL};
    g_auto(GStrv) environment = g_get_environ();
    g_autoptr(GError) error = NULL;

    for (GStrv pair = call->variables; *pair; pair += 2)
        environment = g_environ_setenv(environment, pair[0], pair[1], TRUE);
    if (!g_spawn_async(NULL, (char **)argv, environment, G_SPAWN_DO_NOT_REAP_CHILD, own_session, NULL,
                       &call->pid, &error)) {
        g_printerr("slurmfs: cannot run on_change: %s\n", error->message);
        call_free(call);
        return;
    }
    call->watch = g_child_watch_add(call->pid, call_ended, call);
    call->timer = g_timeout_add(hook->patience_ms, call_overdue, call);
    g_queue_push_tail(&hook->running, call);
}

static int compare_jobs(const void *a, const void *b)
{
    return ((const Call *)a)->job != ((const Call *)b)->job;
}

static gboolean start_next(void *data)
{
    Hook *hook = data;

    for (GList *at = hook->waiting.head; at && hook->running.length < MOST_RUNNING; at = at->next) {
        Call *call = at->data;
        if (!g_queue_find_custom(&hook->running, call, compare_jobs)) {
            g_queue_delete_link(&hook->waiting, at);
            call_start(call);
            return G_SOURCE_CONTINUE;
        }
    }
    hook->overflowed &= hook->waiting.length > 0;
    hook->starter = 0;
    return G_SOURCE_REMOVE;
}

static GStrv describe(const Hook *hook, const Job *job, const char *previous)
{
    const Record *record = job_record(job, NO_TASK);
    const char *state = job_status(job, NO_TASK);
    bool exited = record && job_has_ended(job, NO_TASK) && record->exit_code >= 0;
    g_autofree char *exit_code = exited ? g_strdup_printf("%d", record->exit_code) : NULL;
    g_autofree char *id = job_id(job, NO_TASK);
    g_autofree char *place = job_path(job, NO_TASK);
    g_autofree char *path = g_build_filename(hook->mountpoint, place, NULL);
    const char *const pairs[][2] = {
        {"SLURMFS_JOB", job->dir},
        {"SLURMFS_ID", id},
        {"SLURMFS_STATE", state},
        {"SLURMFS_PREVIOUS_STATE", previous},
        {"SLURMFS_PHASE", phase_word(state_phase(state))},
        {"SLURMFS_REASON", record ? record->reason : NULL},
        {"SLURMFS_EXIT_CODE", exit_code},
        {"SLURMFS_PATH", path},
        {"SLURMFS_CLUSTER", hook->cluster},
        {"SLURMFS_MOUNT", hook->mountpoint},
    };
    g_autoptr(Words) variables = words_new();

    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        words_add_many(variables, pairs[i][0], pairs[i][1] ? pairs[i][1] : "", NULL);
    return words_end(variables);
}

void hook_run(Hook *hook, const Job *job, const char *previous)
{
    if (!hook)
        return;
    Call *call = g_new0(Call, 1);
    *call = (Call){.hook = hook, .job = job->key, .variables = describe(hook, job, previous)};
    g_queue_push_tail(&hook->waiting, call);

    if (hook->waiting.length > MOST_WAITING) {
        call_free(g_queue_pop_head(&hook->waiting));
        if (!hook->overflowed)
            g_printerr("slurmfs: on_change cannot keep up and misses changes; make it return sooner\n");
        hook->overflowed = true;
    }
    schedule(hook);
}

Hook *hook_new(const char *command, const char *cluster, const char *mountpoint)
{
    if (!command)
        return NULL;
    Hook *hook = g_new(Hook, 1);
    *hook = (Hook){command, cluster, mountpoint, PATIENCE_MS};
    return hook;
}

void hook_set_patience(Hook *hook, unsigned milliseconds)
{
    hook->patience_ms = milliseconds;
}

void hook_free(Hook *hook)
{
    if (!hook)
        return;
    g_clear_handle_id(&hook->starter, g_source_remove);
    g_queue_clear_full(&hook->waiting, call_free);
    g_queue_clear_full(&hook->running, call_free);
    g_queue_clear_full(&hook->overdue, call_free);
    g_free(hook);
}
