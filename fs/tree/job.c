#include "fs/tree/job.h"

#include "cache/jobs/files.h"
#include "cache/poller/poller.h"
#include "fs/save/await.h"
#include "fs/save/copy_detect.h"
#include "fs/save/recent.h"
#include "fs/save/user_files.h"
#include "fs/tree/ctl.h"
#include "fs/tree/generated.h"
#include "fs/tree/logs.h"
#include "fs/tree/shell.h"
#include "fs/tree/streams.h"
#include "fs/tree/tasks.h"
#include "fs/views/views.h"
#include "remote/base/clock.h"

#define TASKS_FOLDER ".tasks"
#define FAILED_FOLDER ".failed"
#define WORK_FOLDER ".work"
#define OUT_FOLDER ".out"

static GBytes *detail(const Node *node, Detail which)
{
    return details_peek(node->tree->cache->details, node->job, node->task, which);
}

static int need(Request *request, Node *node, Detail which)
{
    Cache *cache = node->tree->cache;
    int error = job_files_load_names(cache->jobs, node->job);
    if (!error)
        error = details_need(cache->details, node->job, node->task, which, request->since);
    return detail(node, which) ? unless_timed_out(request, error) : while_connected(request, node, error);
}

static int prepare_detail(Request *request, Node *node)
{
    int error = job_prepare(request, node);
    return error ? error : need(request, node, node->member->variant);
}

/* For the details that a file says enough without. They are fetched side by side. */
static int await_extras(Request *request, Node *node, unsigned details)
{
    bool waits = false;
    for (Detail each = 0; details >> each; each++)
        waits |= details >> each & 1 && need(request, node, each) == NOT_YET;
    return waits ? unless_timed_out(request, NOT_YET) : 0;
}

static int prepare_with(Request *request, Node *node, unsigned details)
{
    int error = job_prepare(request, node);
    return error ? error : await_extras(request, node, details);
}

static bool has_status_file(const Node *folder)
{
    g_autofree char *path = job_status_file(folder->job, folder->task);
    return path != NULL;
}

/* The details that tell whether a job that has ended used its GPUs. */
static unsigned details_of_gpus(const Node *node)
{
    const Record *record = job_record(node->job, node->task);

    if (!record || !record->gpus || !record->started || !job_has_ended(node->job, node->task))
        return 0;
    return 1U << (node->job->plan && node->job->plan->samples_gpus ? DETAIL_GPUS : DETAIL_USAGE);
}

/* Programs read it often while a job runs, so that costs no look at the GPUs. */
static int prepare_info(Request *request, Node *node)
{
    int error = job_prepare(request, node);
    return error ? error
                 : await_extras(request, node,
                                has_status_file(node) << DETAIL_PROGRESS | details_of_gpus(node));
}

static int prepare_diagnosis(Request *request, Node *node)
{
    int error = job_prepare(request, node);
    return error ? error
                 : await_extras(request, node,
                                1U << DETAIL_LOG_END | 1U << DETAIL_GPUS | details_of_gpus(node));
}

static int prepare_usage(Request *request, Node *node)
{
    int error = prepare_with(request, node, 1U << DETAIL_USAGE | 1U << DETAIL_GPUS);
    return error ? error : need(request, node, DETAIL_USAGE);
}

static int prepare_tasks(Request *request, Node *node)
{
    bool has_metrics = ranges_count(node->job->all_tasks) <= METRICS_MOST_TASKS;
    return prepare_with(request, node, 1U << DETAIL_LAST_HIGHLIGHTS | has_metrics << DETAIL_METRICS);
}

static int prepare_starter(Request *request, Node *node)
{
    Cache *cache = node->tree->cache;
    bool waits = details_need_topic(cache->details, TOPIC_PARTITIONS, request->since) == NOT_YET;
    waits |= job_files_load(cache->jobs, node->job) == NOT_YET;
    return waits ? unless_timed_out(request, NOT_YET) : 0;
}

static int prepare_id(Request *request, Node *node)
{
    int error = save_await(request, node->tree, node->job, AWAIT_ID);
    Job *job = node->parent->job;
    if (error)
        return error;
    return job->record ? 0 : job_is_submitting(job) ? -EHOSTUNREACH : -ENODATA;
}

static int prepare_script(Request *request, Node *node)
{
    bool known = node->job->plan && node->job->plan->script;
    return known || !node->job->record ? save_await(request, node->tree, node->job, AWAIT_ANSWER)
                                       : prepare_detail(request, node);
}

static JobView job_view(const Node *node)
{
    return view_of(node->tree->cache->details, node->job, node->task, poller_info(node->tree->cache).as_of);
}

static char *line(const char *text)
{
    return text ? g_strconcat(text, "\n", NULL) : NULL;
}

static char *render_status(const Node *node)
{
    return line(job_status(node->job, node->task));
}

static char *render_id(const Node *node)
{
    g_autofree char *id = job_id(node->job, node->task);
    return line(id);
}

static char *render_error(const Node *node)
{
    g_autofree char *error = text_printable_lines(node->job->error);
    return line(error);
}

static char *render_purged_log(const Node *node)
{
    g_autofree char *time = text_time(node->job->purged);
    return g_strdup_printf("slurmfs: this log is gone, since the job was purged at %s\n", time);
}

#define RENDER(name)                             \
    static char *render_##name(const Node *node) \
    {                                            \
        JobView view = job_view(node);           \
        return view_##name(&view);               \
    }

RENDER(info)
RENDER(info_json)
RENDER(diagnosis)
RENDER(usage)
RENDER(usage_json)
RENDER(tasks_tsv)
RENDER(tasks_json)
RENDER(metrics_tsv)
RENDER(metrics_svg)

static char *render_detail(const Node *node)
{
    return details_text(node->tree->cache->details, node->job, node->task, node->member->variant);
}

static char *render_script(const Node *node)
{
    return node->job->plan && node->job->plan->script ? g_strdup(node->job->plan->script)
                                                      : render_detail(node);
}

static char *render_starter(const Node *node)
{
    return view_starter(details_peek_topic(node->tree->cache->details, TOPIC_PARTITIONS),
                        job_files_lone_script(node->job));
}

static char *render_state_link(const Node *node)
{
    return g_strdup(STATE_LINK_TARGET);
}

static char *render_shell(const Node *node)
{
    return shell_script(node->tree->cache->link, node->job, node->task);
}

static char *render_run(const Node *node)
{
    return shell_run_script(node->tree->options->mountpoint, node->job);
}

/* `rm -r` does not follow a link, so it neither cancels an array task by task nor enters the results. */
static char *render_link(const Node *node)
{
    return g_str_equal(node->name, "stderr") ? g_strdup("stdout") : g_strconcat(".", node->name, NULL);
}

static bool has_id(const Node *folder)
{
    return !job_is_draft(folder->job) && folder->job->life != JOB_LOST;
}

static bool lacks_id(const Node *folder)
{
    return !has_id(folder);
}

static bool is_rejected(const Node *folder)
{
    return folder->job->life == JOB_REJECTED;
}

static bool in_slurm(const Node *folder)
{
    return folder->job->record != NULL;
}

static bool has_script(const Node *folder)
{
    return folder->job->plan ? folder->job->plan->script || in_slurm(folder) : in_slurm(folder);
}

static bool has_tasks(const Node *folder)
{
    return folder->job->tasks && folder->task == NO_TASK;
}

static bool is_array(const Node *folder)
{
    return has_tasks(folder) && folder->job->record->shape == SHAPE_ARRAY;
}

static bool has_failed_folder(const Node *folder)
{
    return is_array(folder) && !job_files_find(folder->job, FAILED_FOLDER);
}

static bool has_merged_logs(const Node *folder)
{
    return !is_array(folder) && job_logs_merged(folder->job, folder->task);
}

static bool has_purged_stdout(const Node *folder)
{
    return job_log_is_purged(folder->job, folder->task, STREAM_OUT);
}

static bool has_purged_stderr(const Node *folder)
{
    return job_log_is_purged(folder->job, folder->task, STREAM_ERR) && !has_merged_logs(folder);
}

static bool has_stdout(const Node *folder)
{
    return !is_array(folder) && !has_purged_stdout(folder);
}

static bool has_own_stderr(const Node *folder)
{
    return !is_array(folder) && !has_merged_logs(folder) && !has_purged_stderr(folder);
}

static bool has_workdir(const Node *folder)
{
    return in_slurm(folder) && job_workdir(folder->job) &&
           !job_has_purged(folder->job, job_workdir(folder->job));
}

static bool has_out(const Node *folder)
{
    return in_slurm(folder) && folder->job->plan && !folder->job->purged &&
           (folder->task != NO_TASK || !job_files_find(folder->job, OUT_FOLDER));
}

static bool has_run(const Node *folder)
{
    return folder->job->plan && folder->job->place == PLACE_JOBS && folder->task == NO_TASK;
}

static bool has_starter(const Node *folder)
{
    return folder->job->life == JOB_DRAFT && folder->in_jobs && !job_files_find(folder->job, SPEC_NAME);
}

#define IS_IN(name, phases)                                                             \
    static bool is_##name(const Node *folder)                                           \
    {                                                                                   \
        return in_slurm(folder) && (phases)&1U << job_phase(folder->job, folder->task); \
    }

IS_IN(pending, 1U << PHASE_PENDING)
IS_IN(running, 1U << PHASE_RUNNING | 1U << PHASE_PAUSED)
IS_IN(completed, 1U << PHASE_DONE)
IS_IN(failed, 1U << PHASE_ERROR)
IS_IN(cancelled, 1U << PHASE_CANCELED)
IS_IN(unknown, 1U << PHASE_UNKNOWN)

/* cp and tar fail if a name that they have just listed is gone, and reading `status` can bring a new state.
 */
static bool was_just_listed(const Node *folder)
{
    static const gint64 grace = 20;
    return in_slurm(folder) && folder->listed_at &&
           clock_now() - folder->listed_at < grace * G_TIME_SPAN_SECOND &&
           (folder->task != NO_TASK || clock_epoch() - folder->job->changed < grace);
}

static bool has_check(const Node *folder)
{
    return in_slurm(folder) && folder->job->plan && folder->job->plan->check;
}

/* info.json comes first, so that a copier brings it first: fs/save/copy_detect.c tells a clone by it. */
/* clang-format off */
#define STATE_LINK(word, ...) {"STATE-" word, &link_type, S_IFLNK, __VA_ARGS__, .render = render_state_link, .yields = true}

static const Member job_members[] = {
    {"info.json",  &generated_type,     FILE_MODE,    NULL,            prepare_info,        render_info_json},
    {"info",       &generated_type,     FILE_MODE,    NULL,            prepare_info,        render_info},
    {"status",     &generated_type,     FILE_MODE,    NULL,            job_prepare,         render_status},
    {"id",         &generated_type,     FILE_MODE,    has_id,          prepare_id,          render_id,        .waits_long = true},
    {"id",         &generated_type,     FILE_MODE,    lacks_id,        prepare_id,          render_id,        .unlisted = true, .waits_long = true},
    {"error",      &generated_type,     FILE_MODE,    is_rejected,     job_prepare,         render_error},
    {"script",     &generated_type,     FILE_MODE,    has_script,      prepare_script,      render_script,    .variant = DETAIL_SCRIPT},
    {"diagnosis",  &generated_type,     FILE_MODE,    NULL,            prepare_diagnosis,   render_diagnosis},
    {"usage",      &generated_type,     FILE_MODE,    in_slurm,        prepare_usage,       render_usage},
    {"usage.json", &generated_type,     FILE_MODE,    in_slurm,        prepare_usage,       render_usage_json, .yields = true},
    {"metrics.tsv", &generated_type,    FILE_MODE,    in_slurm,        prepare_detail,      render_metrics_tsv, .variant = DETAIL_METRICS, .costly = true, .yields = true},
    {"metrics.svg", &generated_type,    FILE_MODE,    in_slurm,        prepare_detail,      render_metrics_svg, .variant = DETAIL_METRICS, .costly = true, .yields = true},
    {"starter.yaml", &generated_type,   FILE_MODE,    has_starter,     prepare_starter,     render_starter,   .yields = true, .in_drafts = true},
    {"highlights", &generated_type,     FILE_MODE,    in_slurm,        prepare_detail,      render_detail,    .variant = DETAIL_HIGHLIGHTS},
    {"progress",   &generated_type,     FILE_MODE,    has_status_file, prepare_detail,      render_detail,    .variant = DETAIL_PROGRESS},
    {"check",      &generated_type,     FILE_MODE,    has_check,       prepare_detail,      render_detail,    .variant = DETAIL_CHECK, .unlisted = true},
    {"tasks.tsv",  &generated_type,     FILE_MODE,    is_array,        prepare_tasks,       render_tasks_tsv, .costly = true},
    {"tasks.json", &generated_type,     FILE_MODE,    is_array,        prepare_tasks,       render_tasks_json, .costly = true, .yields = true},
    {"shell",      &generated_type,     PROGRAM_MODE, has_id,          job_prepare,         render_shell},
    {"run",        &generated_type,     PROGRAM_MODE, has_run,         .render = render_run, .yields = true},
    {"stdout",     &log_type,           FILE_MODE,    has_stdout,      .variant = STREAM_OUT},
    {"stderr",     &log_type,           FILE_MODE,    has_own_stderr,  .variant = STREAM_ERR},
    {"stdout",     &generated_type,     FILE_MODE,    has_purged_stdout, .render = render_purged_log},
    {"stderr",     &generated_type,     FILE_MODE,    has_purged_stderr, .render = render_purged_log},
    {"stderr",     &link_type,          S_IFLNK,      has_merged_logs, .render = render_link},
    {"events",     &events_type,        FILE_MODE},
    {"ctl",        &ctl_type,           FILE_MODE},
    {"wait",       &wait_type,          FILE_MODE,    .unlisted = true, .waits_long = true},
    {"tasks",      &link_type,          S_IFLNK,      has_tasks,       .render = render_link},
    {TASKS_FOLDER, &tasks_type,         S_IFDIR,      has_tasks,       .unlisted = true},
    {"failed",     &link_type,          S_IFLNK,      has_failed_folder, .render = render_link, .yields = true},
    {FAILED_FOLDER, &failed_tasks_type, S_IFDIR,      is_array,        .unlisted = true, .yields = true},
    {"work",       &link_type,          S_IFLNK,      has_workdir,     .render = render_link},
    {WORK_FOLDER,  &remote_folder_type, S_IFDIR,      has_workdir,     .variant = VIEW_WORK, .unlisted = true},
    {"out",        &link_type,          S_IFLNK,      has_out,         .render = render_link, .yields = true},
    {OUT_FOLDER,   &remote_folder_type, S_IFDIR,      has_out,         .variant = VIEW_OUT, .unlisted = true, .yields = true},
    STATE_LINK("PENDING",   is_pending),
    STATE_LINK("PENDING",   was_just_listed, .unlisted = true),
    STATE_LINK("RUNNING",   is_running),
    STATE_LINK("RUNNING",   was_just_listed, .unlisted = true),
    STATE_LINK("COMPLETED", is_completed),
    STATE_LINK("FAILED",    is_failed),
    STATE_LINK("CANCELLED", is_cancelled),
    STATE_LINK("UNKNOWN",   is_unknown),
    STATE_LINK("REJECTED",  is_rejected, .in_drafts = true),
    {NULL},
};
/* clang-format on */

static bool job_is_stale(Node *node)
{
    if (node->task != NO_TASK)
        return member_is_stale(node->parent);
    return node->job->place != (node->in_jobs ? PLACE_JOBS : PLACE_HISTORY);
}

/* The caller's last listing, if it was of this folder: for each member, '1' until the caller has removed it.
 */
static char *last_listing(const Request *request, const Node *folder)
{
    RecentCall *call = recent_last(folder->tree, RECENT_LISTED, request->thread);
    return call && call->job_key == folder->job->key && call->mode == (guint32)folder->task ? call->name
                                                                                            : NULL;
}

static int job_remove(Request *request, Node *folder, const char *name, bool is_folder)
{
    int error = user_files_remove(request, folder, name, is_folder);
    char *listed = error ? NULL : last_listing(request, folder);

    for (size_t i = 0; listed && listed[i]; i++)
        if (g_str_equal(job_members[i].name, name))
            listed[i] = '0';
    return error;
}

/*
 * `rm -r` gives up before the rmdir that cancels if a name that it has listed is gone, as when the job's
 * state has changed meanwhile. So whoever has removed the first name of a listing still finds the others,
 * until they have removed those too.
 */
static bool is_about_to_remove(const Request *request, const Node *folder, const char *name)
{
    const char *listed = last_listing(request, folder);

    for (size_t i = 0; listed && listed[0] == '0' && listed[i]; i++)
        if (listed[i] == '1' && g_str_equal(job_members[i].name, name))
            return true;
    return false;
}

static Node *link_for_missing(Node *folder, const char *name)
{
    static const Member member = {"", &link_type, S_IFLNK, .render = render_state_link};
    Node *node = node_get(folder, name, &link_type, folder->job, folder->task);
    node->member = &member;
    node->mode = S_IFLNK;
    node->fleeting = true;
    return node;
}

static int job_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    const Member *any = members_find_any(folder, name);
    int error = !any || any->yields ? user_files_lookup(request, folder, name, out) : -ENOENT;
    if (!any || error != -ENOENT)
        return error;
    if (request->cached_only)
        return members_lookup(request, folder, name, out);

    if (job_is_draft(folder->job) && !any->yields)
        recent_note(folder, RECENT_LOOKED_UP, request->thread, name);
    if (recent_find(folder, RECENT_REMOVED, request->thread, name))
        return -ENOENT;
    /* Which of these names exist, and what they are, can depend on a save that is under way. */
    error = any->exists ? save_await(request, folder->tree, folder->job, AWAIT_NAMES) : 0;
    bool is_missing = !error && !members_find(folder, name);
    if (is_missing && is_about_to_remove(request, folder, name)) {
        *out = link_for_missing(folder, name);
        return 0;
    }
    if (is_missing)
        error = unless_timed_out(request, poller_need_job(folder->tree->cache, folder->job, request->since));
    if (error)
        return error;
    bool shown = members_find(folder, name) && !copy_hides(request, folder, name);
    /* cp does not put a folder in the place of a link, and goes on with its other files. */
    if (shown && any->yields && S_ISLNK(any->mode))
        recent_note(folder, RECENT_MET_LINK, request->thread, name);
    return (shown ? members_lookup : copy_lookup)(request, folder, name, out);
}

static int job_list(Request *request, Node *folder, DirList *list)
{
    int error = save_await(request, folder->tree, folder->job, AWAIT_NAMES);
    if (!error)
        error = job_files_load_names(folder->tree->cache->jobs, folder->job);
    if (error)
        return error;
    poller_note_listing(folder->tree->cache);
    g_autofree char *shown = members_shown(folder);
    members_list_shown(folder, shown, list);
    recent_note(folder, RECENT_LISTED, request->thread, shown)->mode = (guint32)folder->task;
    return user_files_list(request, folder, list);
}

static const NodeType job_type = {
    .stat = node_stat_folder,
    .is_stale = job_is_stale,
    .change = node_ignore_change,
    .lookup = job_lookup,
    .list = job_list,
    .make = user_files_make,
    .remove = job_remove,
    .rename = user_files_rename,
    .is_job = true,
};

Node *job_folder(Node *parent, const char *name, Job *job)
{
    static const Member member = {"", &job_type, S_IFDIR, .members = job_members};
    Node *node = node_get(parent, name, &job_type, job, NO_TASK);
    node->member = &member;
    return node;
}
