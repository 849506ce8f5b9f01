#include "fs/tree/indexes.h"

#include "cache/details/periods.h"
#include "cache/history.h"
#include "cache/jobs/pieces.h"
#include "cache/poller/poller.h"
#include "fs/tree/generated.h"
#include "fs/tree/job.h"
#include "fs/tree/jobs.h"
#include "fs/tree/notify.h"
#include "fs/tree/period.h"

#include <string.h>

static char *render_target(const Node *node)
{
    g_autofree char *path = job_path(node->job, node->task);
    return g_strconcat(node->parent->type != &by_state_type ? "../" : "../../", path, NULL);
}

static int link_to_job(Node *folder, const char *name, Job *job, int task, Node **out)
{
    static const Member link = {"", &link_type, S_IFLNK, .render = render_target};
    *out = node_get(folder, name, &link_type, job, task);
    (*out)->member = &link;
    (*out)->fleeting = true;
    return 0;
}

static int day_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Cache *cache = folder->tree->cache;
    GHashTable *jobs = history_of_day(cache, folder->name);
    Job *job = jobs ? g_hash_table_lookup(jobs, name) : NULL;

    /* These are not listed, so that all which a day lists is a job. */
    if (!job && members_find(folder, name))
        return members_lookup(request, folder, name, out);
    int error = job                    ? 0
                : request->cached_only ? -ENOENT
                                       : history_find_name(cache, folder->name, name, request->since, &job);
    if (!error)
        *out = job_folder(folder, name, job);
    return error;
}

static int day_list(Request *request, Node *folder, DirList *list)
{
    Cache *cache = folder->tree->cache;
    int error = history_need_day(cache, folder->name, request->since);
    GHashTable *jobs = history_of_day(cache, folder->name);
    GHashTableIter iter;
    void *name;

    if (!jobs || unless_timed_out(request, error))
        return error;
    for (g_hash_table_iter_init(&iter, jobs); g_hash_table_iter_next(&iter, &name, NULL);)
        dir_list_add(list, name, S_IFDIR, false);
    dir_list_sort(list);
    return 0;
}

static const NodeType day_type = {
    .stat = node_stat_folder,
    .lookup = day_lookup,
    .list = day_list,
    .list_attributes = true,
};

static int history_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    gint64 from = 0, to = 0;
    bool is_day = history_of_day(folder->tree->cache, name) || history_is_day(name);

    if (!is_day && !period_parse(name, &from, &to))
        return -ENOENT;
    *out = node_get(folder, name, is_day ? &day_type : &table_folder_type, NULL, NO_TASK);
    (*out)->member = &period_member;
    return 0;
}

static int history_list(Request *request, Node *folder, DirList *list)
{
    g_autoptr(GPtrArray) days = history_days(folder->tree->cache);
    for (guint i = 0; i < days->len; i++)
        dir_list_add(list, days->pdata[i], S_IFDIR, false);
    return 0;
}

const NodeType history_type = {.stat = node_stat_folder, .lookup = history_lookup, .list = history_list};

static int by_id_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Cache *cache = folder->tree->cache;
    int task = NO_TASK;
    Job *job = history_peek_id(cache, name, &task);

    int error = job                    ? 0
                : request->cached_only ? -ENOENT
                                       : history_find_id(cache, name, request->since, &job, &task);
    return error ? error : link_to_job(folder, name, job, task, out);
}

static int by_id_list(Request *request, Node *folder, DirList *list)
{
    Tree *tree = folder->tree;
    GPtrArray *listed = NULL;
    int error = jobs_await_listing(request, tree, &listed);

    for (guint i = 0; !error && i < listed->len; i++) {
        Job *job = listed->pdata[i];
        g_autoptr(GArray) ids = job->record ? pieces_ids(job, NULL) : NULL;
        for (guint n = 0; ids && n < ids->len; n++) {
            g_autofree char *id = g_strdup_printf("%u", g_array_index(ids, guint32, n));
            if (jobs_by_id(tree->cache->jobs, g_array_index(ids, guint32, n)) == job)
                dir_list_add(list, id, S_IFLNK, false);
        }
    }
    return error;
}

const NodeType by_id_type = {.stat = node_stat_folder, .lookup = by_id_lookup, .list = by_id_list};

static bool is_in(const Job *job, const Node *folder)
{
    return g_strcmp0(state_folder(job_status(job, NO_TASK)), folder->name) == 0;
}

static int by_state_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Cache *cache = folder->tree->cache;
    Job *job = jobs_by_name(cache->jobs, name);

    if (job && !request->cached_only &&
        unless_timed_out(request, poller_need_job(cache, job, request->since)) == NOT_YET)
        return NOT_YET;
    return job && is_in(job, folder) ? link_to_job(folder, name, job, NO_TASK, out) : -ENOENT;
}

static int by_state_list(Request *request, Node *folder, DirList *list)
{
    GPtrArray *listed = NULL;
    int error = jobs_await_listing(request, folder->tree, &listed);

    for (guint i = 0; !error && i < listed->len; i++)
        if (is_in(listed->pdata[i], folder))
            dir_list_add(list, ((Job *)listed->pdata[i])->dir, S_IFLNK, false);
    dir_list_sort(list);
    return error;
}

const NodeType by_state_type = {.stat = node_stat_folder, .lookup = by_state_lookup, .list = by_state_list};

static Job *find_by_link_name(Jobs *jobs, const char *name)
{
    const char *dash = strstr(name, " - ");
    Job *job = dash ? jobs_by_name(jobs, dash + strlen(" - ")) : NULL;
    GPtrArray *listed = jobs_listed(jobs);

    /* The name may have been cut. */
    for (guint i = 0; !job && dash && strlen(name) == NAME_MAX && i < listed->len; i++)
        if (g_str_has_prefix(((Job *)listed->pdata[i])->dir, dash + strlen(" - ")))
            job = listed->pdata[i];
    return job;
}

static int overview_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Job *job = find_by_link_name(folder->tree->cache->jobs, name);
    g_autofree char *now = job ? overview_name(job, job_status(job, NO_TASK)) : NULL;
    return g_strcmp0(now, name) == 0 ? link_to_job(folder, name, job, NO_TASK, out) : -ENOENT;
}

static int overview_list(Request *request, Node *folder, DirList *list)
{
    GPtrArray *listed = NULL;
    int error = jobs_await_listing(request, folder->tree, &listed);

    for (guint i = 0; !error && i < listed->len; i++) {
        g_autofree char *name = overview_name(listed->pdata[i], job_status(listed->pdata[i], NO_TASK));
        dir_list_add(list, name, S_IFLNK, false);
    }
    dir_list_sort(list);
    return error;
}

const NodeType overview_type = {.stat = node_stat_folder, .lookup = overview_lookup, .list = overview_list};
