#include "fs/tree/item.h"

#include "cache/desk.h"
#include "cache/poller/poller.h"
#include "fs/tree/save.h"
#include "fs/tree/shell.h"
#include "fs/views/views.h"

#define TASKS_FOLDER ".tasks"
#define WORK_FOLDER ".work"

int job_prepare(Request *request, Item *item)
{
    int error = save_await(request, item->tree, item->job, AWAIT_ANSWER);
    if (error)
        return error;
    if (!request->again && item->node.type != &job_type && item_is_stale(&item->node))
        return -ESTALE;
    return unless_late(request, poller_need_job(item->tree->cache, item->job, request->since));
}

static GBytes *detail(const Item *item, Detail which)
{
    return details_peek(item->tree->cache->details, item->job, item->task, which);
}

static int need(Request *request, Item *item, Detail which)
{
    Cache *cache = item->tree->cache;
    int error = desk_load_names(cache->jobs, item->job);
    if (!error)
        error = details_need(cache->details, item->job, item->task, which, request->since);
    return detail(item, which) ? unless_late(request, error) : error;
}

static int prepare_detail(Request *request, Item *item)
{
    int error = job_prepare(request, item);
    return error ? error : need(request, item, item->member->variant);
}

/* For a file that says enough without the detail. */
static int prepare_with_detail(Request *request, Item *item)
{
    int error = job_prepare(request, item);
    if (error)
        return error;
    return need(request, item, item->member->variant) == NOT_YET ? unless_late(request, NOT_YET) : 0;
}

static bool has_status_file(const Item *folder)
{
    return folder->job->record && folder->job->plan && folder->job->plan->status_file;
}

static int prepare_info(Request *request, Item *item)
{
    return has_status_file(item) ? prepare_with_detail(request, item) : job_prepare(request, item);
}

static int prepare_id(Request *request, Item *item)
{
    int error = save_await(request, item->tree, item->job, AWAIT_ID);
    Job *job = item_of(item->node.parent)->job;
    if (error)
        return error;
    return job->record ? 0 : job_is_submitting(job) ? -EHOSTUNREACH : -ENODATA;
}

static int prepare_script(Request *request, Item *item)
{
    bool known = item->job->plan && item->job->plan->script;
    return known || !item->job->record ? save_await(request, item->tree, item->job, AWAIT_ANSWER)
                                       : prepare_detail(request, item);
}

static JobView job_view(const Item *item)
{
    return (JobView){item->job, item->task, poller_info(item->tree->cache).as_of,
                     has_status_file(item) ? detail(item, DETAIL_PROGRESS) : NULL};
}

static char *line(const char *text)
{
    return text ? g_strconcat(text, "\n", NULL) : NULL;
}

static char *render_status(const Item *item)
{
    return line(job_status(item->job, item->task));
}

static char *render_id(const Item *item)
{
    g_autofree char *id = job_id(item->job, item->task);
    return line(id);
}

static char *render_error(const Item *item)
{
    g_autofree char *error = text_printable_lines(item->job->error);
    return line(error);
}

static char *render_info(const Item *item)
{
    JobView view = job_view(item);
    return view_info(&view);
}

static char *render_info_json(const Item *item)
{
    JobView view = job_view(item);
    return view_info_json(&view);
}

static char *render_detail(const Item *item)
{
    return details_text(item->tree->cache->details, item->job, item->task, item->member->variant);
}

static char *render_script(const Item *item)
{
    return item->job->plan && item->job->plan->script ? g_strdup(item->job->plan->script)
                                                      : render_detail(item);
}

static char *render_usage(const Item *item)
{
    JobView view = job_view(item);
    return view_usage(&view, detail(item, DETAIL_USAGE));
}

static char *render_diagnosis(const Item *item)
{
    JobView view = job_view(item);
    return view_diagnosis(&view, detail(item, DETAIL_LOG_END));
}

static char *render_tasks_tsv(const Item *item)
{
    JobView view = job_view(item);
    return view_tasks_tsv(&view, detail(item, DETAIL_LAST_HIGHLIGHTS));
}

static char *render_shell(const Item *item)
{
    return shell_script(item->tree->cache->link, item->job, item->task);
}

/* `rm -r` does not follow a link, so it neither cancels an array task by task nor enters the results. */
static char *render_link(const Item *item)
{
    const char *name = item->node.name;
    return g_strdup(g_str_equal(name, "stderr")  ? "stdout"
                    : g_str_equal(name, "tasks") ? TASKS_FOLDER
                                                 : WORK_FOLDER);
}

static bool has_id(const Item *folder)
{
    return !job_is_draft(folder->job) && folder->job->stage != STAGE_LOST;
}

static bool lacks_id(const Item *folder)
{
    return !has_id(folder);
}

static bool is_rejected(const Item *folder)
{
    return folder->job->stage == STAGE_REJECTED;
}

static bool in_slurm(const Item *folder)
{
    return folder->job->record != NULL;
}

static bool has_script(const Item *folder)
{
    return folder->job->plan ? folder->job->plan->script || in_slurm(folder) : in_slurm(folder);
}

static bool has_tasks(const Item *folder)
{
    return folder->job->tasks && folder->task == NO_TASK;
}

static bool is_array(const Item *folder)
{
    return has_tasks(folder) && folder->job->record->shape == SHAPE_ARRAY;
}

static bool has_stdout(const Item *folder)
{
    return !is_array(folder);
}

static bool has_merged_logs(const Item *folder)
{
    return has_stdout(folder) && job_logs_merged(folder->job, folder->task);
}

static bool has_own_stderr(const Item *folder)
{
    return has_stdout(folder) && !has_merged_logs(folder);
}

static bool has_workdir(const Item *folder)
{
    return in_slurm(folder) && job_workdir(folder->job);
}

static bool has_check(const Item *folder)
{
    return in_slurm(folder) && folder->job->plan && folder->job->plan->check;
}

/* info.json comes first: it is what tells a copy of a job from a project. */
/* clang-format off */
static const Member job_members[] = {
    {"info.json",  &generated_type,     FILE_MODE,    NULL,            prepare_info,        render_info_json, .variant = DETAIL_PROGRESS},
    {"info",       &generated_type,     FILE_MODE,    NULL,            prepare_info,        render_info,      .variant = DETAIL_PROGRESS},
    {"status",     &generated_type,     FILE_MODE,    NULL,            job_prepare,         render_status},
    {"id",         &generated_type,     FILE_MODE,    has_id,          prepare_id,          render_id},
    {"id",         &generated_type,     FILE_MODE,    lacks_id,        prepare_id,          render_id,        .unlisted = true},
    {"error",      &generated_type,     FILE_MODE,    is_rejected,     job_prepare,         render_error},
    {"script",     &generated_type,     FILE_MODE,    has_script,      prepare_script,      render_script,    .variant = DETAIL_SCRIPT},
    {"diagnosis",  &generated_type,     FILE_MODE,    NULL,            prepare_with_detail, render_diagnosis, .variant = DETAIL_LOG_END},
    {"usage",      &generated_type,     FILE_MODE,    in_slurm,        prepare_detail,      render_usage,     .variant = DETAIL_USAGE},
    {"highlights", &generated_type,     FILE_MODE,    in_slurm,        prepare_detail,      render_detail,    .variant = DETAIL_HIGHLIGHTS},
    {"progress",   &generated_type,     FILE_MODE,    has_status_file, prepare_detail,      render_detail,    .variant = DETAIL_PROGRESS},
    {"check",      &generated_type,     FILE_MODE,    has_check,       prepare_detail,      render_detail,    .variant = DETAIL_CHECK, .unlisted = true},
    {"tasks.tsv",  &generated_type,     FILE_MODE,    is_array,        prepare_with_detail, render_tasks_tsv, .variant = DETAIL_LAST_HIGHLIGHTS, .costly = true},
    {"shell",      &generated_type,     PROGRAM_MODE, in_slurm,        job_prepare,         render_shell},
    {"stdout",     &log_type,           FILE_MODE,    has_stdout,      .variant = STREAM_OUT},
    {"stderr",     &log_type,           FILE_MODE,    has_own_stderr,  .variant = STREAM_ERR},
    {"stderr",     &link_type,          S_IFLNK,      has_merged_logs, .render = render_link},
    {"events",     &events_type,        FILE_MODE},
    {"ctl",        &ctl_type,           FILE_MODE},
    {"wait",       &wait_type,          FILE_MODE,    .unlisted = true},
    {"tasks",      &link_type,          S_IFLNK,      has_tasks,       .render = render_link},
    {TASKS_FOLDER, &tasks_type,         S_IFDIR,      has_tasks,       .unlisted = true},
    {"work",       &link_type,          S_IFLNK,      has_workdir,     .render = render_link},
    {WORK_FOLDER,  &remote_folder_type, S_IFDIR,      has_workdir,     .unlisted = true},
    {NULL},
};
/* clang-format on */

const Member job_member = {"", &job_type, S_IFDIR, .members = job_members};

bool job_name_is_generated(const char *name)
{
    return members_find(job_members, NULL, name) != NULL;
}

static bool job_is_stale(Node *node)
{
    Item *item = item_of(node);
    if (item->task != NO_TASK)
        return item_is_stale(node->parent);
    return item->job->place != (item->follows ? PLACE_JOBS : PLACE_HISTORY);
}

static int job_lookup(Request *request, Node *node, const char *name, Node **out)
{
    Item *folder = item_of(node);
    Tree *tree = folder->tree;

    if (!job_name_is_generated(name))
        return desk_lookup(request, node, name, out);
    if (request->hasty)
        return members_lookup(request, node, name, out);

    if (job_is_draft(folder->job))
        trace_set(tree->probed, request->pid, folder->job, name);
    if (desk_hides(request, folder, name))
        return -ENOENT;
    /* Which of these names exist, and what they are, can depend on a save that is under way. */
    const Member *any = members_find(job_members, NULL, name);
    int error = any->exists ? save_await(request, tree, folder->job, AWAIT_NAMES) : 0;
    if (!error && !members_find(job_members, folder, name))
        error = unless_late(request, poller_need_job(tree->cache, folder->job, request->since));
    return error ? error : members_lookup(request, node, name, out);
}

static int job_list(Request *request, Node *node, Roster *roster)
{
    Item *folder = item_of(node);
    int error = save_await(request, folder->tree, folder->job, AWAIT_NAMES);
    if (!error)
        error = desk_load_names(folder->tree->cache->jobs, folder->job);
    if (error)
        return error;
    poller_note_listing(folder->tree->cache);
    members_list(request, node, roster);
    return desk_roster(request, node, roster);
}

const NodeType job_type = {
    .stat = item_folder_stat,
    .is_stale = job_is_stale,
    .change = desk_change,
    .lookup = job_lookup,
    .list = job_list,
    .make = desk_make,
    .remove = desk_remove,
    .rename = desk_rename,
};
