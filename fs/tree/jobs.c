#include "fs/tree/jobs.h"

#include "cache/jobs/files.h"
#include "cache/poller/poller.h"
#include "fs/save/await.h"
#include "fs/save/recent.h"
#include "fs/tree/job.h"
#include "fs/tree/notify.h"

#include <string.h>

/* The name could be that of a job which was submitted elsewhere since the last poll. */
static int await_newcomer(Request *request, Cache *cache, const char *name)
{
    const char *dash = strrchr(name, '-');
    guint64 id = 0;
    if (!dash || !g_ascii_string_to_unsigned(dash + 1, 10, 1, G_MAXUINT32, &id, NULL))
        return 0;
    return unless_timed_out(request, poller_need_id(cache, id, request->since));
}

static int jobs_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Cache *cache = folder->tree->cache;
    Job *job = jobs_by_name(cache->jobs, name);

    if (!job && !request->cached_only && await_newcomer(request, cache, name) == NOT_YET)
        return NOT_YET;
    if (!job)
        return -ENOENT;
    *out = job_folder(folder, name, job);
    (*out)->in_jobs = true;
    return 0;
}

int jobs_await_listing(Request *request, Tree *tree, GPtrArray **listed)
{
    poller_note_listing(tree->cache);
    *listed = jobs_listed(tree->cache->jobs);
    return unless_timed_out(request, poller_need_all(tree->cache, request->since));
}

static int jobs_list(Request *request, Node *folder, DirList *list)
{
    GPtrArray *listed = NULL;
    int error = jobs_await_listing(request, folder->tree, &listed);

    for (guint i = 0; !error && i < listed->len; i++)
        dir_list_add(list, ((Job *)listed->pdata[i])->dir, S_IFDIR, false);
    dir_list_sort(list);
    return error;
}

/*
 * gio and file managers make .Trash-UID if they can. Then a file manager's Delete would be a rename that
 * cancels nothing.
 */
static int check_name(Tree *tree, const char *name)
{
    if (g_str_has_prefix(name, ".Trash"))
        return -EPERM;
    return jobs_by_name(tree->cache->jobs, name) ? -EEXIST : 0;
}

static int jobs_make(Request *request, Node *folder, const char *name, guint32 mode, const char *target,
                     Node **out)
{
    Tree *tree = folder->tree;
    int error = S_ISDIR(mode) ? check_name(tree, name) : -EPERM;
    if (error || (error = request_need_caller(request)))
        return error;

    Job *job = jobs_new_draft(tree->cache->jobs, name);
    *out = job_folder(folder, name, job);
    (*out)->in_jobs = true;
    (*out)->maker = request->thread;
    if (request->caller.kind == CALLER_COPIER)
        recent_note(*out, RECENT_MADE_DRAFT, request->thread, "");
    return 0;
}

static void end_removal(void *data)
{
    Node *node = data;
    node->removals--;
    node_unref(node);
}

static int jobs_remove(Request *request, Node *folder, const char *name, bool is_folder)
{
    Progress *progress = &request->progress;
    Node *node = progress->data ? progress->data : node_child(folder, name);

    if (!node || (!progress->outcome && node->job->place != PLACE_JOBS))
        return progress->data ? 0 : -ENOENT;
    if (!progress->data) {
        node->removals++;
        progress->data = node_ref(node);
        progress->data_free = end_removal;
    }
    int error = request_need_caller(request);
    return error ? error : control_remove(folder->tree->cache, node->job, request_requester(request));
}

static int jobs_rename(Request *request, Node *folder, const char *name, Node *to_folder, const char *to_name,
                       bool replace)
{
    Tree *tree = folder->tree;
    Job *job = jobs_by_name(tree->cache->jobs, name);
    if (!job)
        return -ENOENT;
    int error = save_await(request, tree, job, AWAIT_SAVE);
    if (error)
        return error;

    /* Not EXDEV, on which mv would copy the job and then cancel it. */
    if (to_folder != folder || !job_is_draft(job))
        return -EPERM;
    if ((error = check_name(tree, to_name)))
        return error;
    notify_draft(tree, NOTIFY_DELETED, job);
    control_rename_draft(tree->cache, job, to_name);
    notify_draft(tree, NOTIFY_CREATED, job);
    if (node_child(folder, name))
        node_move(node_child(folder, name), folder, to_name);
    return 0;
}

const NodeType jobs_type = {
    .stat = node_stat_folder,
    .change = node_ignore_change,
    .lookup = jobs_lookup,
    .list = jobs_list,
    .list_attributes = true,
    .make = jobs_make,
    .remove = jobs_remove,
    .rename = jobs_rename,
};
