/*
 * The kernel keeps the attributes of these files only for a moment, and only while they are open. So fstat()
 * and read() learn the size, and it drops cached pages by itself when size or time have changed.
 */
#include "fs/tree/item.h"

#include "cache/poller/poller.h"
#include "remote/base/work.h"

#include <fcntl.h>
#include <string.h>

enum {
    MAX_PREFETCH = 1024,
};

static const WalkRule walk_rule = {2 * G_TIME_SPAN_SECOND, 128, 2};

/* NULL while the job has no log. A file that is at a shared path before the job starts is an earlier run's.
 */
static Log *job_log(Cache *cache, const Job *job, int task, Stream stream)
{
    g_autofree char *path = job_log_path(job, task, stream);
    bool private_path = path && job->plan && g_str_has_prefix(path, job->plan->stage);
    if (!path || (!private_path && !job_has_started(job, task)))
        return NULL;

    g_autofree char *run = job_run_name(job, task);
    Log *log = logs_get(cache->logs, path, run);
    if (job_has_ended(job, task))
        log_seal(log);
    return log;
}

/* Which file a log is changes as the job starts and is requeued; open handles go along. */
static Log *current_log(Item *item)
{
    Cache *cache = item->tree->cache;
    g_autoptr(Log) log = item->remote_path ? logs_get(cache->logs, item->remote_path, "view")
                                           : job_log(cache, item->job, item->task, item->member->variant);
    if (log == item->log)
        return item->log;
    for (int i = 0; i < item->followers; i++) {
        if (item->log)
            log_unfollow(item->log);
        if (log)
            log_follow(log);
    }
    item->revision += 1 + (item->log ? log_peek(item->log).rewrites : 0);
    g_clear_pointer(&item->log, log_unref);
    item->log = g_steal_pointer(&log);
    return item->log;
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

static GArray *siblings_of(Item *folder)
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
    g_array_sort(siblings, compare_siblings);
    return siblings;
}

/* A thread that goes from one job's log to another's is walking, and the jobs that follow are fetched with
 * it. */
static void prefetch_siblings(Request *request, Item *item, LogNeed need)
{
    Tree *tree = item->tree;
    Item *folder = item_of(item->node.parent);
    g_autofree char *here =
        item->task == NO_TASK ? job_path(item->job, NO_TASK) : g_strdup(folder->node.name);

    walk_step(&tree->log_walk, &walk_rule, folder, clock_now());
    guint batch = walk_miss(&tree->log_walk, &walk_rule, MAX_PREFETCH);
    if (batch == 1)
        return;

    g_autoptr(GArray) siblings = siblings_of(folder);
    guint start = 0;
    while (start < siblings->len && strcmp(g_array_index(siblings, Sibling, start).name, here) <= 0)
        start++;
    /* Round the end too, since a shell's order is its locale's, or numeric. */
    for (guint i = 0; i < MIN(batch, siblings->len); i++) {
        const Sibling *sibling = &g_array_index(siblings, Sibling, (start + i) % siblings->len);
        g_autoptr(Log) log = job_log(tree->cache, sibling->job, sibling->task, item->member->variant);
        if (log)
            log_prefetch(log, need);
    }
}

static int refresh(Request *request, Item *item, LogNeed need)
{
    Log *log = current_log(item);
    int error = log ? log_refresh(log, need, request->since) : 0;

    if (error == NOT_YET && !item->remote_path && !item->followers && !call_of(request)->begun) {
        call_of(request)->begun = true;
        prefetch_siblings(request, item, need);
    }
    return log && log_peek(log).known ? unless_late(request, error) : error;
}

static int log_stat(Request *request, Node *node, Attributes *out)
{
    Item *item = item_of(node);
    if (!request->hasty && !request->late) {
        bool waiting = item->job->record && !item->remote_path && !job_has_started(item->job, item->task);
        if (waiting && !current_log(item) &&
            poller_need_job(item->tree->cache, item->job, request->since) == NOT_YET)
            return NOT_YET;
        if (refresh(request, item, item->followers ? LOG_CONTENT : LOG_SIZE) == NOT_YET)
            return NOT_YET;
    }
    LogStat known = current_log(item) ? log_peek(item->log) : (LogStat){0};
    out->mode = FILE_MODE;
    out->size = known.size;
    out->mtime = known.exists ? known.mtime : item->job->changed;
    out->revision = item->revision + known.rewrites;
    out->steady = item->followers && !request->hasty;
    return 0;
}

static int log_open(Request *request, Handle *handle)
{
    Item *item = item_of(handle->node);
    bool writing = (handle->flags & O_ACCMODE) != O_RDONLY;

    int error = item->remote_path ? (writing ? -EROFS : 0) : clone_open(request, handle);
    if (error || writing)
        return error;
    /* A running job's log can be read whatever Slurm has to say. */
    bool running =
        item->job->record && job_has_started(item->job, item->task) && !job_has_ended(item->job, item->task);
    if (!item->remote_path && (!running || item_is_stale(handle->node)))
        error = job_prepare(request, item);
    if (error || (error = refresh(request, item, LOG_OPEN)))
        return error;

    /* What another reader was told a moment ago may be older than what this one is owed. */
    if (item->followers++)
        kernel_forget_attributes(item->tree->kernel, handle->node);
    if (item->log)
        log_follow(item->log);
    if (item->remote_path)
        log_doubt_growth(item->log);
    else
        watch_begin(item->tree->cache, item->job);
    return 0;
}

static int log_read_range(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    Log *log = item_of(handle->node)->log;
    return log ? log_read(log, offset, size, request->since, out) : 0;
}

static void log_release(Handle *handle)
{
    Item *item = item_of(handle->node);
    item->followers--;
    kernel_forget_attributes(item->tree->kernel, handle->node);
    if (item->log)
        log_unfollow(item->log);
    if (!item->remote_path)
        watch_end(item->tree->cache, item->job);
}

const NodeType log_type = {
    .stat = log_stat,
    .is_stale = item_is_stale,
    .change = clone_change,
    .open = log_open,
    .handle = {.read = log_read_range, .release = log_release},
};

static const char *remote_path(const Item *item)
{
    return item->remote_path ? item->remote_path : job_workdir(item->job);
}

/* From the folder's listing, unless the file is open. */
static int remote_stat(Request *request, Node *node, Attributes *out)
{
    Item *item = item_of(node);
    int error = item->followers ? log_stat(request, node, out) : 0;

    if (!item->followers) {
        out->size = item->size;
        out->mtime = item->mtime ? item->mtime : item->job->changed;
    }
    out->mode = node->type == &remote_folder_type ? S_IFDIR | 0500 : S_IFREG | 0400;
    return error;
}

static int refuse_change(Request *request, Node *node, const Change *change)
{
    return -EROFS;
}

static const NodeType remote_file_type = {
    .stat = remote_stat,
    .change = refuse_change,
    .open = log_open,
    .handle = {.read = log_read_range, .release = log_release},
};

static int remote_lookup(Request *request, Node *node, const char *name, Node **out)
{
    Item *folder = item_of(node);
    g_autofree char *path = g_build_filename(remote_path(folder), name, NULL);
    const RemoteEntry *entry = NULL;

    int error = browser_stat(folder->tree->cache->browser, path, request->since, &entry);
    if (error)
        return error;
    *out = item_child(folder, name, S_ISDIR(entry->mode) ? &remote_folder_type : &remote_file_type,
                      folder->job, folder->task);
    (*out)->fleeting = true;
    item_of(*out)->size = entry->size;
    item_of(*out)->mtime = entry->mtime;
    text_set(&item_of(*out)->remote_path, path);
    return 0;
}

static int remote_list(Request *request, Node *node, Roster *roster)
{
    Item *folder = item_of(node);
    GPtrArray *entries = NULL;

    int error = browser_list(folder->tree->cache->browser, remote_path(folder), request->since, &entries);
    for (guint i = 0; !error && i < entries->len; i++) {
        const RemoteEntry *entry = entries->pdata[i];
        roster_add(roster, entry->name, entry->mode, false);
    }
    return error;
}

static int refuse_make(Request *request, Node *folder, const char *name, guint32 mode, const char *target,
                       Node **out)
{
    return -EROFS;
}

static int refuse_remove(Request *request, Node *folder, const char *name, bool is_folder)
{
    return -EROFS;
}

const NodeType remote_folder_type = {
    .stat = remote_stat,
    .is_stale = item_is_stale,
    .change = refuse_change,
    .lookup = remote_lookup,
    .list = remote_list,
    .make = refuse_make,
    .remove = refuse_remove,
};
