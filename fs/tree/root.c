#include "fs/tree/root.h"

#include "cache/cache.h"
#include "cache/details/storage.h"
#include "cache/poller/poller.h"
#include "fs/spec/spec.h"
#include "fs/tree/ctl.h"
#include "fs/tree/generated.h"
#include "fs/tree/indexes.h"
#include "fs/tree/jobs.h"
#include "fs/tree/shell.h"
#include "fs/tree/ssh_hosts.h"
#include "fs/tree/streams.h"
#include "fs/tree/summary.h"
#include "fs/views/format.h"
#include "fs/views/views.h"
#include "remote/base/work.h"

static char *render_readme(const Node *node)
{
    g_autofree char *name = text_printable(node->tree->options->server->name);
    return g_strdup_printf(
        "Your Slurm jobs on %s, as directories.\n"
        "\n"
        "./run time=10m -- hostname             # runs a job, shows its output, returns its status\n"
        "./run gpus=1 sync=~/code/bert -- python train.py      # runs in a copy of that folder\n"
        "./run gpus=1                           # an interactive shell; see ./run --help\n"
        "\n"
        "The same with files:\n"
        "mkdir jobs/train\n"
        "cat > jobs/train/spec.yaml <<'END'     # saving this file submits the job\n"
        "command: echo training on $(hostname) | tee $SLURMFS_OUT/result; sleep 60\n"
        "cpus_per_task: 1\n"
        "time: 10m\n"
        "END\n"
        "cat jobs/train/status                  # if REJECTED: cat jobs/train/error\n"
        "tail -f jobs/train/stdout\n"
        "cat jobs/train/wait                    # returns when the job has ended\n"
        "rm -r jobs/train                       # cancels the job; deletes nothing on the cluster\n"
        "\n"
        "More keys: sync (a folder on your computer to send with the job), setup (shell lines to run first),\n"
        "           environment, fetch, script, partition, gpus, mem, env, modules, sweep, after.\n"
        "           spec.txt explains every key. spec.schema.json has them for editors.\n"
        "Results:   have the job write them to $SLURMFS_OUT on the cluster, and read them in jobs/NAME/out/.\n"
        "In a job:  info, diagnosis (why it waits or failed), usage, metrics.svg, stderr, work/, tasks/, shell, run,\n"
        "           ctl (echo cancel > ctl; likewise hold, release, requeue and resubmit).\n"
        "Here:      queue, overview.html, overview/, events, connection, history/, by-state/, cluster/, shell.\n"
        "As JSON:   queue.json, a job's info.json, and cluster/*.json.\n"
        "In vim, E512 means that the spec was rejected: read the file error, fix the spec, and save with :w!\n"
        "\n"
        "Unmount with fusermount3 -u; jobs keep running. The manual: man 5 slurmfs\n",
        name);
}

static ClusterView cluster_view(const Node *node)
{
    Cache *cache = node->tree->cache;
    PollerInfo poller = poller_info(cache);
    return (ClusterView){node->tree->options->server->name,
                         cache_is_connected(cache) && !poller.error,
                         poller.as_of,
                         clock_epoch(),
                         poller.overdue,
                         cache->details};
}

static int prepare_queue(Request *request, Node *node)
{
    return node->member->variant
               ? summary_await_phases(request, node->tree)
               : unless_timed_out(request, poller_need_all(node->tree->cache, request->since));
}

static char *render_queue(const Node *node)
{
    ClusterView view = cluster_view(node);
    return (node->member->variant ? view_queue_json : view_queue)(&view,
                                                                  jobs_listed(node->tree->cache->jobs));
}

static int prepare_overview(Request *request, Node *node)
{
    return summary_await_overview(request, node->tree);
}

static char *render_overview(const Node *node)
{
    Cache *cache = node->tree->cache;
    ClusterView view = cluster_view(node);
    return view_overview(&view, jobs_listed(cache->jobs), details_peek_topic(cache->details, TOPIC_GPUS));
}

static void add_line(GString *text, const char *key, const char *value)
{
    g_autofree char *printable = text_printable(value);
    if (value)
        g_string_append_printf(text, "%s: %s\n", key, printable);
}

static char *render_connection(const Node *node)
{
    Cache *cache = node->tree->cache;
    const LinkInfo *link = link_info(cache->link);
    PollerInfo poller = poller_info(cache);
    bool up = cache_is_connected(cache);
    GString *text = g_string_new(NULL);

    add_line(text, "state", up ? "connected" : "offline");
    add_line(text, "cluster", node->tree->options->server->name);
    add_line(text, "host", link->host);
    add_line(text, "user", cache_user(cache));
    add_line(text, "link", link->kind);
    add_line(text, "why", link->why);
    add_line(text, "slurm", cache_slurm_version(cache));
    add_line(text, "slurm_cluster", link->cluster && *link->cluster ? link->cluster : NULL);
    g_autofree char *accounting =
        cache->no_accounting ? g_strconcat("none: ", cache->no_accounting, NULL) : NULL;
    add_line(text, "accounting", accounting);
    if (poller.as_of)
        g_string_append_printf(text, "age: %" G_GINT64_FORMAT " s\n", MAX(clock_epoch() - poller.as_of, 0));
    else
        add_line(text, "age", "no data yet");
    add_line(text, up && !poller.error ? "last_error" : "error",
             up && poller.error ? poller.error : link->error);
    if (!up)
        add_line(text, "remedy", link->remedy);
    else if (poller.error)
        add_line(text, "remedy", "Slurm does not answer; it is asked again by itself");
    add_line(text, "journal_error", cache_journal_error(cache));
    g_string_append_printf(text,
                           "requests: %" G_GUINT64_FORMAT "\nsqueue_calls: %" G_GUINT64_FORMAT
                           "\nbytes_sent: %" G_GUINT64_FORMAT "\nbytes_received: %" G_GUINT64_FORMAT "\n",
                           link->requests, poller.calls, link->bytes_sent, link->bytes_received);
    g_string_append_printf(text, "jobs_in_memory: %u\n", jobs_known(cache->jobs)->len);
    g_autofree char *log = g_build_filename(node->tree->options->state_dir, MOUNT_LOG_NAME, NULL);
    add_line(text, "log", log);
    g_autofree char *ssh_config = g_build_filename(node->tree->options->state_dir, SSH_HOSTS_NAME, NULL);
    add_line(text, "ssh_include", ssh_config);
    if (poller.took)
        g_string_append_printf(text, "squeue_took: %.2f s\n", (double)poller.took / G_TIME_SPAN_SECOND);
    return g_string_free(text, FALSE);
}

static char *render_shell(const Node *node)
{
    return shell_script(node->tree->cache->link, NULL, NO_TASK);
}

static char *render_run(const Node *node)
{
    return shell_run_script(node->tree->options->mountpoint, NULL);
}

static char *render_reference(const Node *node)
{
    return node->member->variant ? spec_schema() : spec_reference();
}

static char *render_login(const Node *node)
{
    return shell_login_script(node->tree->cache->link);
}

static int prepare_topic(Request *request, Node *node)
{
    Details *details = node->tree->cache->details;
    int error = details_need_topic(details, node->member->variant, request->since);
    return details_peek_topic(details, node->member->variant) ? unless_timed_out(request, error) : error;
}

/*
 * The content until the first fetch. tar does not open a file of size 0, so it would never cause that fetch.
 */
static const char unfetched[] = "null\n";

static char *render_topic(const Node *node)
{
    Details *details = node->tree->cache->details;
    const json_t *content = details_peek_topic(details, node->member->variant);
    gint64 outdated = details_topic_outdated(details, node->member->variant);
    ClusterView view = {.online = !outdated, .as_of = outdated, .now = clock_epoch()};

    return content ? view_topic(&view, node->member->variant, content) : g_strdup(unfetched);
}

static char *render_topic_json(const Node *node)
{
    const json_t *content = details_peek_topic(node->tree->cache->details, node->member->variant);
    return content ? format_json(content) : g_strdup(unfetched);
}

/* Counting many files can take minutes, and is no sign of a silent cluster. */
static int prepare_storage(Request *request, Node *node)
{
    Cache *cache = node->tree->cache;
    g_autofree char *stage_dir = spec_stage_dir(node->tree->options->server, cache_home(cache));
    return while_connected(request, node, storage_need(cache, stage_dir, request->since));
}

static char *render_storage(const Node *node)
{
    const json_t *content = storage_peek(node->tree->cache);
    return content ? (node->member->variant ? format_json : view_storage)(content) : g_strdup(unfetched);
}

/* clang-format off */
#define TOPIC(name, topic) \
    {name,         &generated_type, FILE_MODE, NULL, prepare_topic, render_topic,      .variant = (topic)}, \
    {name ".json", &generated_type, FILE_MODE, NULL, prepare_topic, render_topic_json, .variant = (topic)}

static const Member cluster_members[] = {
    TOPIC("accounts", TOPIC_ACCOUNTS),
    TOPIC("gpus", TOPIC_GPUS),
    TOPIC("nodes", TOPIC_NODES),
    TOPIC("partitions", TOPIC_PARTITIONS),
    TOPIC("queue", TOPIC_QUEUE),
    {"storage",      &generated_type, FILE_MODE, NULL, prepare_storage, render_storage},
    {"storage.json", &generated_type, FILE_MODE, NULL, prepare_storage, render_storage, .variant = 1},
    {NULL},
};

static const Member state_members[] = {
    {"cancelled", &by_state_type, S_IFDIR},
    {"completed", &by_state_type, S_IFDIR},
    {"draft",     &by_state_type, S_IFDIR},
    {"failed",    &by_state_type, S_IFDIR},
    {"pending",   &by_state_type, S_IFDIR},
    {"running",   &by_state_type, S_IFDIR},
    {NULL},
};

static const Member root_members[] = {
    {"README",        &generated_type,    FILE_MODE,    .render = render_readme},
    {"queue",         &generated_type,    FILE_MODE,    .prepare = prepare_queue, .render = render_queue, .costly = true},
    {"queue.json",    &generated_type,    FILE_MODE,    .prepare = prepare_queue, .render = render_queue, .costly = true, .variant = 1},
    {"overview.html", &generated_type,    FILE_MODE,    .prepare = prepare_overview, .render = render_overview, .costly = true},
    {"connection",    &generated_type,    FILE_MODE,    .render = render_connection},
    {"shell",         &generated_type,    PROGRAM_MODE, .render = render_shell},
    {"run",           &generated_type,    PROGRAM_MODE, .render = render_run},
    {"spec.txt",      &generated_type,    FILE_MODE,    .render = render_reference, .costly = true},
    {"spec.schema.json", &generated_type, FILE_MODE,    .render = render_reference, .costly = true, .variant = 1},
    {".login",        &generated_type,    PROGRAM_MODE, .render = render_login, .unlisted = true},
    {"events",        &events_type,       FILE_MODE},
    {"ctl",           &ctl_type,          FILE_MODE},
    {"jobs",          &jobs_type,         S_IFDIR},
    {"history",       &history_type,      S_IFDIR},
    {"overview",      &overview_type,     S_IFDIR},
    {"by-id",         &by_id_type,        S_IFDIR},
    {"by-state",      &table_folder_type, S_IFDIR,      .members = state_members},
    {"cluster",       &table_folder_type, S_IFDIR,      .members = cluster_members},
    {NULL},
};
/* clang-format on */

const Member root_member = {"", &table_folder_type, S_IFDIR, .members = root_members};
