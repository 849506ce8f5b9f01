#include "fs/tree/notify.h"

#include "fs/node/member.h"
#include "fs/save/save.h"
#include "fs/tree/describe.h"
#include "fs/tree/hook.h"
#include "remote/base/clock.h"

enum {
    NOTIFY_MS = 200,
};

const char *state_folder(const char *status)
{
    static const char *const folders[] = {
        [PHASE_DRAFT] = "draft",        [PHASE_PENDING] = "pending", [PHASE_RUNNING] = "running",
        [PHASE_PAUSED] = "running",     [PHASE_DONE] = "completed",  [PHASE_ERROR] = "failed",
        [PHASE_CANCELED] = "cancelled",
    };
    return folders[state_phase(status)];
}

char *overview_name(const Job *job, const char *status)
{
    g_autofree char *name = g_strconcat(status, " - ", job->dir, NULL);
    return g_strndup(name, NAME_MAX);
}

/* The node at a path of up to two names from the root, if the kernel knows it. */
static Node *known(Tree *tree, const char *first, const char *second)
{
    Node *node = node_child(tree->root, first);
    return second ? node_child(node, second) : node;
}

static void on_changed(Job *job, void *data)
{
    Tree *tree = data;
    for (GList *link = nodes_of_job(tree, job); link; link = link->next)
        if (!((Node *)link->data)->fleeting)
            kernel_forget_attributes(tree->kernel, link->data);
}

static void notify_modified(Tree *tree, Node *folder, const char *const *names)
{
    for (; *names; names++)
        if (node_child(folder, *names))
            inotify_helper_send(tree->helper, NOTIFY_MODIFIED, folder, *names, S_IFREG);
}

/* The names that a job's directory shows now and did not show, or the reverse. Departures come first. */
static void notify_members(Tree *tree, Node *folder)
{
    const Member *rows = folder->member->members;
    g_autofree char *before = folder->shown;

    folder->shown = members_shown(folder);
    for (const char *now = "01"; *now; now++)
        for (size_t i = 0; before[i]; i++)
            if (before[i] != *now && folder->shown[i] == *now)
                inotify_helper_send(tree->helper, *now == '1' ? NOTIFY_CREATED : NOTIFY_DELETED, folder,
                                    rows[i].name, rows[i].mode & S_IFMT);
}

static gboolean tell_watchers(void *data)
{
    static const char *const of_job[] = {"status", "info", "info.json", "events", "tasks.tsv", NULL};
    static const char *const of_root[] = {"queue", "queue.json", "overview.html", "events", NULL};
    Tree *tree = data;
    GHashTableIter iter;
    void *job;

    tree->notify_source = 0;
    for (g_hash_table_iter_init(&iter, tree->unnotified); g_hash_table_iter_next(&iter, &job, NULL);) {
        for (GList *link = nodes_of_job(tree, job); link; link = link->next) {
            Node *node = link->data;
            if (!node->type->is_job)
                continue;
            if (node->shown)
                notify_members(tree, node);
            notify_modified(tree, node, of_job);
            if (node->in_jobs && node->parent->listed_at)
                inotify_helper_send(tree->helper, NOTIFY_MODIFIED, node->parent, node->name, S_IFDIR);
        }
    }
    g_hash_table_remove_all(tree->unnotified);
    notify_modified(tree, tree->root, of_root);
    return G_SOURCE_REMOVE;
}

static void notify_soon(Job *job, void *data)
{
    Tree *tree = data;
    if (!tree->kernel)
        return;
    if (job && g_hash_table_contains(tree->by_job, job) && !g_hash_table_contains(tree->unnotified, job))
        g_hash_table_add(tree->unnotified, job_ref(job));
    if (!tree->notify_source)
        tree->notify_source = clock_timer(NOTIFY_MS, tell_watchers, tree);
}

static void on_news(void *tree)
{
    kernel_wake(((Tree *)tree)->kernel);
}

static void notify_overview(Tree *tree, NotifyKind kind, const Job *job, const char *status)
{
    g_autofree char *name = overview_name(job, status);
    inotify_helper_send(tree->helper, kind, known(tree, "overview", NULL), name, S_IFLNK);
}

static void notify_state(Tree *tree, NotifyKind kind, const Job *job, const char *status)
{
    notify_overview(tree, kind, job, status);
    const char *folder = state_folder(status);
    if (folder)
        inotify_helper_send(tree->helper, kind, known(tree, "by-state", folder), job->dir, S_IFLNK);
}

void notify_draft(Tree *tree, NotifyKind kind, const Job *job)
{
    notify_state(tree, kind, job, job_status(job, NO_TASK));
    notify_soon(NULL, tree);
}

static void on_status(Job *job, const char *previous, void *data)
{
    Tree *tree = data;
    const char *status = job_status(job, NO_TASK);

    if (job->place == PLACE_JOBS && g_strcmp0(state_folder(previous), state_folder(status)) != 0) {
        notify_state(tree, NOTIFY_DELETED, job, previous);
        notify_state(tree, NOTIFY_CREATED, job, status);
    } else if (job->place == PLACE_JOBS) {
        notify_overview(tree, NOTIFY_DELETED, job, previous);
        notify_overview(tree, NOTIFY_CREATED, job, status);
    }
    if (tree->hook && job->place != PLACE_KEPT)
        hook_run(tree->hook, job, previous);
    notify_soon(job, tree);
}

static void notify_history(Tree *tree, const Job *job)
{
    g_autofree char *day = job_day(job), *name = job_history_name(job);
    if (!known(tree, "history", day))
        inotify_helper_send(tree->helper, NOTIFY_CREATED, known(tree, "history", NULL), day, S_IFDIR);
    inotify_helper_send(tree->helper, NOTIFY_CREATED, known(tree, "history", day), name, S_IFDIR);
}

static void on_moved(Job *job, JobPlace from, void *data)
{
    Tree *tree = data;
    Node *folder = known(tree, "jobs", job->dir);
    bool stays = from == PLACE_JOBS && job->successor;

    tree->jobs_changed_at = clock_epoch();
    on_changed(job, tree);
    if (stays && folder && folder->job == job)
        node_bind(folder, job->successor, NO_TASK);
    if (from == PLACE_JOBS)
        save_job_left(tree, job);

    /* The kernel itself tells of the user's own mkdir and rmdir. */
    if (!stays && (from == PLACE_JOBS || job->place == PLACE_JOBS)) {
        NotifyKind kind = from == PLACE_JOBS ? NOTIFY_DELETED : NOTIFY_CREATED;
        if (kind == NOTIFY_CREATED ? !job_is_draft(job) : !folder || !folder->removals)
            inotify_helper_send(tree->helper, kind, known(tree, "jobs", NULL), job->dir, S_IFDIR);
        notify_state(tree, kind, job, job_status(job, NO_TASK));
        notify_soon(NULL, tree);
    }
    if (job->place == PLACE_HISTORY && (from == PLACE_JOBS || from == PLACE_KEPT))
        notify_history(tree, job);
}

static bool is_saving(const Job *job, void *tree)
{
    return save_state(tree, job) != SAVE_IDLE;
}

CacheHooks notify_hooks(Tree *tree)
{
    return (CacheHooks){on_news, on_changed, on_status, on_moved, is_saving, notify_soon, job_describe, tree};
}
