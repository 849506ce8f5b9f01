#include "fs/tree/tasks.h"

#include "fs/node/member.h"
#include "fs/save/await.h"
#include "fs/tree/generated.h"

static int parse_task(const Job *job, const char *name)
{
    guint64 task = 0;
    bool plain = name[0] != '0' || !name[1];
    return plain && g_ascii_string_to_unsigned(name, 10, 0, G_MAXINT, &task, NULL) &&
                   ranges_has(job->all_tasks, (int)task)
               ? (int)task
               : NO_TASK;
}

static int tasks_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    int task = parse_task(folder->job, name);
    if (task == NO_TASK)
        return -ENOENT;
    /* A task's directory is of the same kind as its job's. */
    *out = node_get(folder, name, folder->parent->type, folder->job, task);
    (*out)->member = folder->parent->member;
    return 0;
}

static int tasks_list(Request *request, Node *folder, DirList *list)
{
    int error = job_prepare(request, folder);
    char name[16];

    for (int task = -1; !error && (task = ranges_next(folder->job->all_tasks, task)) >= 0;) {
        g_snprintf(name, sizeof name, "%d", task);
        dir_list_add(list, name, S_IFDIR, false);
    }
    dir_list_sort(list);
    return error;
}

static int tasks_remove(Request *request, Node *folder, const char *name, bool is_folder)
{
    int task = parse_task(folder->job, name);
    int error = task == NO_TASK ? -ENOENT : request_need_caller(request);
    return error ? error
                 : control_remove_task(folder->tree->cache, folder->job, task, request_requester(request));
}

const NodeType tasks_type = {
    .stat = node_stat_folder,
    .is_stale = member_is_stale,
    .lookup = tasks_lookup,
    .list = tasks_list,
    .list_attributes = true,
    .remove = tasks_remove,
};

static char *render_task_link(const Node *node)
{
    return g_strconcat("../tasks/", node->name, NULL);
}

static int failed_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    static const Member link = {"", &link_type, S_IFLNK, .render = render_task_link};
    int error = request->cached_only ? 0 : job_prepare(request, folder), task = parse_task(folder->job, name);
    if (error || task == NO_TASK || job_phase(folder->job, task) != PHASE_ERROR)
        return error ? error : -ENOENT;
    *out = node_get(folder, name, &link_type, folder->job, task);
    (*out)->member = &link;
    (*out)->fleeting = true;
    return 0;
}

static int failed_list(Request *request, Node *folder, DirList *list)
{
    int error = job_prepare(request, folder);
    char name[16];

    for (int task = -1; !error && (task = ranges_next(folder->job->all_tasks, task)) >= 0;) {
        g_snprintf(name, sizeof name, "%d", task);
        if (job_phase(folder->job, task) == PHASE_ERROR)
            dir_list_add(list, name, S_IFLNK, false);
    }
    dir_list_sort(list);
    return error;
}

const NodeType failed_tasks_type = {
    .stat = node_stat_folder,
    .is_stale = member_is_stale,
    .lookup = failed_lookup,
    .list = failed_list,
};
