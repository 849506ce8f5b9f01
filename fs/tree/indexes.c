#include "fs/tree/item.h"

#include "cache/history.h"
#include "cache/poller/poller.h"

static char *render_target(const Item *item)
{
    g_autofree char *path = job_path(item->job, item->task);
    return g_strconcat(item->node.parent->type == &by_id_type ? "../" : "../../", path, NULL);
}

static int link_to_job(Node *folder, const char *name, Job *job, int task, Node **out)
{
    static const Member link = {"", &link_type, S_IFLNK, .render = render_target};
    *out = item_child(item_of(folder), name, &link_type, job, task);
    item_of(*out)->member = &link;
    (*out)->fleeting = true;
    return 0;
}

static int day_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Cache *cache = item_of(folder)->tree->cache;
    GHashTable *jobs = history_of_day(cache, folder->name);
    Job *job = jobs ? g_hash_table_lookup(jobs, name) : NULL;

    int error = job              ? 0
                : request->hasty ? -ENOENT
                                 : history_find_name(cache, folder->name, name, request->since, &job);
    if (!error)
        *out = job_folder(item_of(folder), name, job, NO_TASK);
    return error;
}

static int day_list(Request *request, Node *folder, Roster *roster)
{
    Cache *cache = item_of(folder)->tree->cache;
    int error = history_need_day(cache, folder->name, request->since);
    GHashTable *jobs = history_of_day(cache, folder->name);
    GHashTableIter iter;
    void *name;

    if (!jobs || unless_late(request, error))
        return error;
    for (g_hash_table_iter_init(&iter, jobs); g_hash_table_iter_next(&iter, &name, NULL);)
        roster_add(roster, name, S_IFDIR, false);
    roster_sort(roster);
    return 0;
}

static const NodeType day_type = {
    .stat = item_folder_stat,
    .lookup = day_lookup,
    .list = day_list,
    .list_attributes = true,
};

static int history_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    if (!history_of_day(item_of(folder)->tree->cache, name) && !history_is_day(name))
        return -ENOENT;
    *out = item_child(item_of(folder), name, &day_type, NULL, NO_TASK);
    return 0;
}

static int history_list(Request *request, Node *folder, Roster *roster)
{
    g_autoptr(GPtrArray) days = history_days(item_of(folder)->tree->cache);
    for (guint i = 0; i < days->len; i++)
        roster_add(roster, days->pdata[i], S_IFDIR, false);
    return 0;
}

const NodeType history_type = {.stat = item_folder_stat, .lookup = history_lookup, .list = history_list};

static int by_id_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Cache *cache = item_of(folder)->tree->cache;
    int task = NO_TASK;
    Job *job = history_peek_id(cache, name, &task);

    int error = job              ? 0
                : request->hasty ? -ENOENT
                                 : history_find_id(cache, name, request->since, &job, &task);
    return error ? error : link_to_job(folder, name, job, task, out);
}

static int by_id_list(Request *request, Node *folder, Roster *roster)
{
    Tree *tree = item_of(folder)->tree;
    GPtrArray *listed = NULL;
    int error = jobs_await_listing(request, tree, &listed);

    for (guint i = 0; !error && i < listed->len; i++) {
        Job *job = listed->pdata[i];
        g_autofree char *id = job_id(job, NO_TASK);
        if (id && jobs_by_id(tree->cache->jobs, job->record->id) == job)
            roster_add(roster, id, S_IFLNK, false);
    }
    return error;
}

const NodeType by_id_type = {.stat = item_folder_stat, .lookup = by_id_lookup, .list = by_id_list};

const char *state_folder(const char *status)
{
    static const char *const folders[][2] = {
        {"draft", "draft"},    {"pending", "pending"}, {"running", "running"},    {"paused", "running"},
        {"done", "completed"}, {"error", "failed"},    {"canceled", "cancelled"},
    };
    const char *phase = state_phase(status);
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        if (g_str_equal(folders[i][0], phase))
            return folders[i][1];
    return NULL;
}

static bool is_in(const Job *job, const Node *folder)
{
    return g_strcmp0(state_folder(job_status(job, NO_TASK)), folder->name) == 0;
}

static int by_state_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Cache *cache = item_of(folder)->tree->cache;
    Job *job = jobs_by_name(cache->jobs, name);

    if (job && !request->hasty &&
        unless_late(request, poller_need_job(cache, job, request->since)) == NOT_YET)
        return NOT_YET;
    return job && is_in(job, folder) ? link_to_job(folder, name, job, NO_TASK, out) : -ENOENT;
}

static int by_state_list(Request *request, Node *folder, Roster *roster)
{
    GPtrArray *listed = NULL;
    int error = jobs_await_listing(request, item_of(folder)->tree, &listed);

    for (guint i = 0; !error && i < listed->len; i++)
        if (is_in(listed->pdata[i], folder))
            roster_add(roster, ((Job *)listed->pdata[i])->dir, S_IFLNK, false);
    roster_sort(roster);
    return error;
}

const NodeType by_state_type = {.stat = item_folder_stat, .lookup = by_state_lookup, .list = by_state_list};
