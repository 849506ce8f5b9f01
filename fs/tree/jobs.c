#include "fs/tree/item.h"

#include "cache/desk.h"
#include "cache/poller/poller.h"
#include "fs/tree/save.h"

#include <string.h>

Node *job_folder(Item *parent, const char *name, Job *job, int task)
{
    Node *node = item_child(parent, name, &job_type, job, task);
    item_of(node)->member = &job_member;
    item_of(node)->follows = parent->node.type == &jobs_type;
    return node;
}

/* The name could be that of a job which was submitted elsewhere since the last poll. */
static int await_newcomer(Request *request, Cache *cache, const char *name)
{
    const char *dash = strrchr(name, '-');
    guint64 id = 0;
    if (!dash || !g_ascii_string_to_unsigned(dash + 1, 10, 1, G_MAXUINT32, &id, NULL))
        return 0;
    return unless_late(request, poller_need_id(cache, id, request->since));
}

static int jobs_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Cache *cache = item_of(folder)->tree->cache;
    Job *job = jobs_by_name(cache->jobs, name);

    if (!job && !request->hasty && await_newcomer(request, cache, name) == NOT_YET)
        return NOT_YET;
    if (!job)
        return -ENOENT;
    *out = job_folder(item_of(folder), name, job, NO_TASK);
    return 0;
}

int jobs_await_listing(Request *request, Tree *tree, GPtrArray **listed)
{
    poller_note_listing(tree->cache);
    *listed = jobs_listed(tree->cache->jobs);
    return unless_late(request, poller_need_all(tree->cache, request->since));
}

static int jobs_list(Request *request, Node *folder, Roster *roster)
{
    GPtrArray *listed = NULL;
    int error = jobs_await_listing(request, item_of(folder)->tree, &listed);

    for (guint i = 0; !error && i < listed->len; i++)
        roster_add(roster, ((Job *)listed->pdata[i])->dir, S_IFDIR, false);
    roster_sort(roster);
    return error;
}

/* With a trash folder, a file manager's Delete would be a rename that cancels nothing. */
static int check_name(Tree *tree, const char *name)
{
    if (tree->options->read_only)
        return -EROFS;
    if (g_str_has_prefix(name, ".Trash"))
        return -EPERM;
    return jobs_by_name(tree->cache->jobs, name) ? -EEXIST : 0;
}

static int jobs_make(Request *request, Node *folder, const char *name, guint32 mode, const char *target,
                     Node **out)
{
    Tree *tree = item_of(folder)->tree;
    const Process *maker = NULL;
    int error = S_ISDIR(mode) ? check_name(tree, name) : -EPERM;
    if (error || (error = call_inspect(request, tree, NULL, &maker)))
        return error;

    Job *job = desk_new_draft(tree->cache->jobs, name);
    if (process_is_copier(maker))
        trace_set(tree->made, request->pid, job, "");
    *out = job_folder(item_of(folder), name, job, NO_TASK);
    item_of(*out)->maker = request->pid;
    return 0;
}

static void end_removal(void *data)
{
    Item *item = data;
    item->removals--;
    node_unref(&item->node);
}

static int jobs_remove(Request *request, Node *folder, const char *name, bool is_folder)
{
    Tree *tree = item_of(folder)->tree;
    Call *call = call_of(request);
    Item *item = call->extra ? call->extra : item_of(node_child(folder, name));
    Asker asker;

    if (tree->options->read_only)
        return -EROFS;
    if (!item || (!call->ticket && item->job->place != PLACE_JOBS))
        return call->extra ? 0 : -ENOENT;
    if (!call->extra) {
        item->removals++;
        call->extra = node_ref(&item->node);
        call->extra_free = end_removal;
    }
    int error = call_asker(request, tree, &asker);
    return error ? error : control_remove(tree->cache, item->job, asker);
}

static int jobs_rename(Request *request, Node *folder, const char *name, Node *to_folder, const char *to_name,
                       bool replace)
{
    Tree *tree = item_of(folder)->tree;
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
    tree_echo_draft(tree, ECHO_DELETED, job);
    control_rename_draft(tree->cache, job, to_name);
    tree_echo_draft(tree, ECHO_CREATED, job);
    if (node_child(folder, name))
        node_move(node_child(folder, name), folder, to_name);
    return 0;
}

static int accept_change(Request *request, Node *node, const Change *change)
{
    return 0;
}

const NodeType jobs_type = {
    .stat = item_folder_stat,
    .change = accept_change,
    .lookup = jobs_lookup,
    .list = jobs_list,
    .list_attributes = true,
    .make = jobs_make,
    .remove = jobs_remove,
    .rename = jobs_rename,
};

static int parse_task(const Job *job, const char *name)
{
    guint64 task = 0;
    bool plain = name[0] != '0' || !name[1];
    return plain && g_ascii_string_to_unsigned(name, 10, 0, G_MAXINT, &task, NULL) &&
                   ranges_has(job->all_tasks, (int)task)
               ? (int)task
               : NO_TASK;
}

static int tasks_lookup(Request *request, Node *node, const char *name, Node **out)
{
    Item *folder = item_of(node);
    int task = parse_task(folder->job, name);
    if (task == NO_TASK)
        return -ENOENT;
    *out = job_folder(folder, name, folder->job, task);
    return 0;
}

static int tasks_list(Request *request, Node *node, Roster *roster)
{
    Item *folder = item_of(node);
    int error = job_prepare(request, folder);
    char name[16];

    for (int task = -1; !error && (task = ranges_next(folder->job->all_tasks, task)) >= 0;) {
        g_snprintf(name, sizeof name, "%d", task);
        roster_add(roster, name, S_IFDIR, false);
    }
    roster_sort(roster);
    return error;
}

static int tasks_remove(Request *request, Node *node, const char *name, bool is_folder)
{
    Item *folder = item_of(node);
    int task = parse_task(folder->job, name);
    Asker asker;

    if (folder->tree->options->read_only || task == NO_TASK)
        return task == NO_TASK ? -ENOENT : -EROFS;
    int error = call_asker(request, folder->tree, &asker);
    return error ? error : control_remove_task(folder->tree->cache, folder->job, task, asker);
}

const NodeType tasks_type = {
    .stat = item_folder_stat,
    .is_stale = item_is_stale,
    .lookup = tasks_lookup,
    .list = tasks_list,
    .list_attributes = true,
    .remove = tasks_remove,
};
