/*
 * The kernel keeps the attributes of these files only for a moment, and only while they are open. So fstat()
 * and read() learn the size, and it drops cached pages by itself when size or time have changed.
 */
#include "fs/tree/logs.h"

#include "cache/details/forms.h"
#include "cache/details/shared_logs.h"
#include "cache/poller/poller.h"
#include "fs/kernel/kernel.h"
#include "fs/node/member.h"
#include "fs/save/await.h"
#include "fs/save/copy_detect.h"
#include "fs/save/recent.h"
#include "fs/tree/log_events.h"
#include "remote/base/clock.h"

#include <string.h>

enum {
    MAX_PREFETCH = 1024,
};

static const WalkRule walk_rule = {2 * G_TIME_SPAN_SECOND, 2, 16, 3};

/* NULL while the job has no log. A file that is at a shared path before the job starts is an earlier run's.
 */
static Log *job_log(Cache *cache, const Job *job, int task, Stream stream)
{
    g_autofree char *path = job_log_path(job, task, stream);
    bool private_path = path && details_is_staged(job, path);
    if (!path || (!private_path && !job_has_started(job, task)))
        return NULL;

    g_autofree char *run = job_run_name(job, task);
    Log *log = logs_get(cache->logs, path, run);
    if (job_has_ended(job, task))
        log_seal(log);
    return log;
}

/* Which file a log is changes as the job starts and is requeued; open handles go along. */
static Log *current_log(Node *node)
{
    Cache *cache = node->tree->cache;
    g_autoptr(Log) log = node->remote_path ? logs_get(cache->logs, node->remote_path, "view")
                                           : job_log(cache, node->job, node->task, node->member->variant);
    if (log == node->log)
        return node->log;
    for (int i = 0; i < node->followers; i++) {
        if (node->log)
            log_unfollow(node->log);
        if (log)
            log_follow(log);
    }
    node->revision += 1 + (node->log ? log_peek(node->log).rewrites : 0);
    g_clear_pointer(&node->log, log_unref);
    node->log = g_steal_pointer(&log);
    return node->log;
}

typedef struct {
    char *name;
    const Job *job;
    int task;
} Sibling;

static void sibling_clear(void *sibling)
{
    g_free(((Sibling *)sibling)->name);
}

static int compare_siblings(const void *a, const void *b)
{
    return strcmp(((const Sibling *)a)->name, ((const Sibling *)b)->name);
}

/* In the order of a glob, or of the tasks' numbers if the walk goes by those. */
static GArray *siblings_of(Node *folder)
{
    GArray *siblings = g_array_new(FALSE, FALSE, sizeof(Sibling));
    Cache *cache = folder->tree->cache;
    GPtrArray *known = jobs_known(cache->jobs);

    g_array_set_clear_func(siblings, sibling_clear);
    for (int task = -1; folder->task != NO_TASK && (task = ranges_next(folder->job->all_tasks, task)) >= 0;)
        g_array_append_vals(siblings, &(Sibling){g_strdup_printf("%d", task), folder->job, task}, 1);
    for (guint i = 0; folder->task == NO_TASK && i < known->len; i++) {
        const Job *job = known->pdata[i];
        if (job->place == folder->job->place)
            g_array_append_vals(siblings, &(Sibling){job_path(job, NO_TASK), job, NO_TASK}, 1);
    }
    if (folder->task == NO_TASK || !folder->tree->log_walk_counts)
        g_array_sort(siblings, compare_siblings);
    return siblings;
}

static void note_step(Node *folder)
{
    Tree *tree = folder->tree;

    if (folder != tree->log_walk.last_step && folder->task != NO_TASK) {
        tree->log_walk_counts = ranges_next(folder->job->all_tasks, tree->log_walk_task) == folder->task;
        tree->log_walk_task = folder->task;
    }
    walk_step(&tree->log_walk, &walk_rule, folder, clock_now());
}

/* Once reads go from one job's log to another's, the jobs that follow are fetched ahead. */
static void prefetch_siblings(Node *node, LogNeed need)
{
    Tree *tree = node->tree;
    guint batch = walk_miss(&tree->log_walk, &walk_rule, MAX_PREFETCH);
    if (batch == 1)
        return;

    g_autoptr(GArray) siblings = siblings_of(node->parent);
    guint start = 0;
    while (start < siblings->len && (g_array_index(siblings, Sibling, start).job != node->job ||
                                     g_array_index(siblings, Sibling, start).task != node->task))
        start++;
    /* Round the end too, since a shell's order is its locale's. */
    for (guint i = 1; i <= MIN(batch, siblings->len); i++) {
        const Sibling *sibling = &g_array_index(siblings, Sibling, (start + i) % siblings->len);
        g_autoptr(Log) log = job_log(tree->cache, sibling->job, sibling->task, node->member->variant);
        if (log)
            log_prefetch(log, need);
    }
}

static int refresh(Request *request, Node *node, LogNeed need)
{
    Log *log = current_log(node);
    int error = log ? while_connected(request, node, log_refresh(log, need, request->since)) : 0;

    if (log && !node->remote_path && !node->followers) {
        note_step(node->parent);
        if (error == NOT_YET && !request->progress.begun) {
            request->progress.begun = true;
            prefetch_siblings(node, need);
        }
    }
    return log && log_peek(log).known && !request->wait.no_deadline ? unless_timed_out(request, error)
                                                                    : error;
}

/* NULL while the file is this run's log. */
static char *replacement(const Node *node)
{
    return node->remote_path || !node->log
               ? NULL
               : shared_log_replacement(node->job, node->task, node->member->variant,
                                        log_peek(node->log).mtime);
}

static void set_following(Node *node, bool follows)
{
    node->followers += follows ? 1 : -1;
    if (node->log)
        (follows ? log_follow : log_unfollow)(node->log);
    if (!node->remote_path)
        (follows ? poller_add_waiter : poller_remove_waiter)(node->tree->cache, node->job);
}

static int log_stat(Request *request, Node *node, Attributes *out)
{
    if (!request->cached_only) {
        bool waiting = node->job->record && !node->remote_path && !job_has_started(node->job, node->task);
        if (waiting && !request->timed_out && !current_log(node) &&
            poller_need_job(node->tree->cache, node->job, request->since) == NOT_YET)
            return NOT_YET;
        if (refresh(request, node, node->followers ? LOG_CONTENT : LOG_SIZE) == NOT_YET &&
            (!request->timed_out || request->wait.no_deadline))
            return NOT_YET;
    }
    LogStat known = current_log(node) ? log_peek(node->log) : (LogStat){0};
    g_autofree char *line = replacement(node);
    log_events_add(node, set_following);
    out->size = line ? strlen(line) : known.size;
    out->mtime = known.exists ? known.mtime : node->job->changed;
    out->revision = node->revision + known.rewrites + (line != NULL);
    out->steady = node->followers && out->size && !request->cached_only;
    return 0;
}

/* As far as can be told, for a job that has only just been saved. */
static bool is_about_to_start(const Node *node)
{
    static const gint64 recently = 5 * G_TIME_SPAN_SECOND;
    const Job *job = node->job;

    return !node->remote_path && job->record && !job->held && !job_has_started(job, NO_TASK) &&
           outbox_saved_at(job) && clock_now() - outbox_saved_at(job) < recently;
}

static int log_open(Request *request, Handle *handle)
{
    Node *node = handle->node;

    int error = node->remote_path ? (handle->writes ? -EROFS : 0) : copy_open(request, handle);
    if (error || handle->writes)
        return error;
    /* A running job's log can be read whatever Slurm has to say. */
    bool running =
        node->job->record && job_has_started(node->job, node->task) && !job_has_ended(node->job, node->task);
    if (!node->remote_path && (!running || member_is_stale(handle->node)))
        error = job_prepare(request, node);
    if (!error && is_about_to_start(node))
        copy_begin_early(node->tree->cache, node->job);
    Job *next = node->remote_path
                    ? NULL
                    : shared_log_next_job(node->tree->cache->jobs, node->job, node->member->variant);
    if (!error && next)
        error = unless_timed_out(request, poller_need_job(node->tree->cache, next, request->since));
    if (error || (error = refresh(request, node, LOG_OPEN)))
        return error;

    /* What another reader was told a moment ago may be older than what this one is owed. */
    if (node->followers)
        kernel_forget_attributes(node->tree->kernel, handle->node);
    set_following(node, true);
    log_events_add(node, set_following);
    if (node->remote_path)
        log_doubt_growth(node->log);
    else if (node->log && is_about_to_start(node))
        log_await_start(node->log);
    return 0;
}

static int log_read_range(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    Log *log = handle->node->log;
    char *line = replacement(handle->node);

    if (line) {
        g_autoptr(GBytes) whole = text_to_bytes(line);
        gsize length = g_bytes_get_size(whole), start = MIN(offset, length);
        *out = g_bytes_new_from_bytes(whole, start, MIN(size, length - start));
        return 0;
    }
    return log ? while_connected(request, handle->node, log_read(log, offset, size, request->since, out)) : 0;
}

static void log_release(Handle *handle)
{
    set_following(handle->node, false);
    kernel_forget_attributes(handle->node->tree->kernel, handle->node);
}

const NodeType log_type = {
    .stat = log_stat,
    .is_stale = member_is_stale,
    .change = copy_change,
    .open = log_open,
    .handle = {.read = log_read_range, .release = log_release},
    .new_each_run = true,
};

static bool is_out(const Node *node)
{
    return !node->remote_path && node->member->variant == VIEW_OUT;
}

static char *remote_path(const Node *node)
{
    if (is_out(node))
        return job_out_path(node->job, node->task);
    const Record *row = node->remote_path ? NULL : job_record(node->job, node->task);
    if (row && row->out && row->workdir)
        return g_strdup(row->workdir);
    return g_strdup(node->remote_path ? node->remote_path : job_workdir(node->job));
}

/* From the folder's listing, unless the file is open. */
static int remote_stat(Request *request, Node *node, Attributes *out)
{
    out->mode = node->type == &remote_folder_type ? S_IFDIR | 0500 : S_IFREG | 0400;
    return node->followers ? log_stat(request, node, out) : 0;
}

static const NodeType remote_file_type = {
    .stat = remote_stat,
    .read_only = true,
    .open = log_open,
    .handle = {.read = log_read_range, .release = log_release},
};

/* Offline, what is known of the folder serves as ever. */
static int await_code(Request *request, Node *folder)
{
    Cache *cache = folder->tree->cache;
    if (folder->remote_path || is_out(folder) || !cache_is_connected(cache))
        return 0;
    int error = copy_need_filled(cache, folder->job, request->since);
    request->wait.no_deadline |= error == NOT_YET;
    return error;
}

static int remote_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    g_autofree char *parent = remote_path(folder), *path = g_build_filename(parent, name, NULL);
    const RemoteEntry *entry = NULL;
    RecentCall *met = recent_last(folder->tree, RECENT_MET_LINK, request->thread);

    if (met)
        met->thread = 0;
    int error = await_code(request, folder);
    if (error || (error = browser_stat(folder->tree->cache->browser, path, request->since, &entry)))
        return while_connected(request, folder, error);
    *out = node_get(folder, name, S_ISDIR(entry->mode) ? &remote_folder_type : &remote_file_type, folder->job,
                    folder->task);
    (*out)->fleeting = true;
    (*out)->size = entry->size;
    (*out)->mtime = entry->mtime;
    text_set(&(*out)->remote_path, path);
    return 0;
}

static int remote_list(Request *request, Node *folder, DirList *list)
{
    g_autofree char *path = remote_path(folder);
    GPtrArray *entries = NULL;

    int error = await_code(request, folder);
    if (error)
        return error;
    error = browser_list(folder->tree->cache->browser, path, request->since, &entries);
    /* The job makes the folder as it starts. */
    if (error == -ENOENT && is_out(folder) &&
        !(job_has_started(folder->job, folder->task) && job_has_ended(folder->job, folder->task)))
        return 0;
    for (guint i = 0; !error && i < entries->len; i++) {
        const RemoteEntry *entry = entries->pdata[i];
        dir_list_add(list, entry->name, entry->mode, false);
    }
    return while_connected(request, folder, error);
}

const NodeType remote_folder_type = {
    .stat = remote_stat,
    .is_stale = member_is_stale,
    .read_only = true,
    .lookup = remote_lookup,
    .list = remote_list,
};
