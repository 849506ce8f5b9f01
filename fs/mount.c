#include "fs/mount.h"

#include "fs/spec/spec.h"
#include "fs/tree/tree.h"
#include "remote/base/work.h"

#include <glib-unix.h>
#include <signal.h>
#include <unistd.h>

enum {
    TICK_MS = 20
};

/* At the unmount, how long a save that was just closed may take to reach sbatch. The journal keeps it anyway.
 */
static const gint64 last_saves = 3 * G_TIME_SPAN_SECOND;

typedef struct {
    const MountOptions *options;
    Echo *echo;
    Tree *tree;
    Cache *cache;
    Kernel *kernel;
    bool stopping;
    void (*ready)(void *data);
    void *data;
} Mount;

static void on_ready(void *data)
{
    Mount *mount = data;
    mount->ready(mount->data);
}

static void on_unmounted(void *data)
{
    ((Mount *)data)->stopping = true;
}

static gboolean on_signal(void *mount)
{
    on_unmounted(mount);
    return G_SOURCE_CONTINUE;
}

static gboolean on_tick(void *data)
{
    return G_SOURCE_CONTINUE;
}

static void report(const char *prefix, const char *text, const char *remedy)
{
    g_autofree char *line = g_strconcat(prefix, text, remedy ? "; " : "", remedy, NULL);
    g_autofree char *printable = text_printable(line);
    g_printerr("slurmfs: %s\n", printable);
}

static bool open_cache(Mount *mount)
{
    const MountOptions *options = mount->options;
    const Server *server = options->server;
    g_autofree char *warning = NULL, *error = NULL;
    CacheOptions cache = {
        .state_dir = options->state_dir,
        .cache_dir = options->cache_dir,
        .mountpoint = options->mountpoint,
        .link = {options->link, (const char *const *)server->hosts, options->ssh_config, server->identity,
                 options->timeout_ms, .interactive = true, .cluster = options->cluster},
        .poll_ms = options->poll_ms,
        .poll_floor_ms = options->poll_floor_ms,
        .keep_seconds = options->keep_seconds,
        .cache_size = options->cache_size,
        .read_only = options->read_only,
        .hooked = server->on_change != NULL,
    };

    if (spec_check_defaults(server, &error))
        mount->cache = cache_new(&cache, tree_hooks(mount->tree), &warning, &error);
    if (warning)
        report("warning: ", warning, NULL);
    if (error)
        report("", error, NULL);
    return mount->cache != NULL;
}

/* A cluster that was mounted before is mounted offline if the network fails, though not if it refuses us. */
static bool log_in(Mount *mount)
{
    while (!mount->stopping && link_info(mount->cache->link)->state == LINK_CONNECTING)
        g_main_context_iteration(NULL, TRUE);
    const LinkInfo *link = link_info(mount->cache->link);

    if (mount->stopping)
        return false;
    if (link->state == LINK_UP && !link->slurm_version) {
        report(link->host ? link->host : "this machine",
               " has no Slurm: a login shell there finds no sinfo that works",
               "name the cluster's login node, or put Slurm on the PATH in your profile there");
        return false;
    }
    if (link->cluster_warning)
        report("warning: ", link->cluster_warning, NULL);
    bool offline = link->state == LINK_DOWN && cache_home(mount->cache);
    if (link->state != LINK_UP)
        report(offline ? "warning: mounting offline: " : "", link->error, link->remedy);
    return link->state == LINK_UP || offline;
}

static void finish_saves(Mount *mount)
{
    gint64 deadline = clock_now() + last_saves;
    guint ticker = g_timeout_add(TICK_MS, on_tick, NULL);

    while (tree_is_saving(mount->tree, true) && (clock_now() < deadline || tree_has_edits(mount->tree)))
        g_main_context_iteration(NULL, TRUE);
    g_source_remove(ticker);
}

static bool serve(Mount *mount)
{
    const MountOptions *options = mount->options;
    KernelOptions kernel = {
        .mountpoint = options->mountpoint,
        .source = options->server->name,
        .root = tree_open(mount->tree, mount->cache),
        .echo = mount->echo,
        .timeout_ms = options->timeout_ms,
        .room = DRAFT_MAX_SIZE,
        .debug = options->debug,
        .ready = on_ready,
        .unmounted = on_unmounted,
        .data = mount,
    };
    if (!(mount->kernel = kernel_mount(&kernel))) {
        report("cannot mount on ", options->mountpoint, "`slurmfs --check` looks at FUSE on this machine");
        return false;
    }
    tree_set_kernel(mount->tree, mount->kernel);
    cache_start(mount->cache);
    while (!mount->stopping)
        g_main_context_iteration(NULL, TRUE);

    tree_set_kernel(mount->tree, NULL);
    kernel_free(mount->kernel);
    finish_saves(mount);
    return true;
}

int mount_run(const MountOptions *options, void (*ready)(void *data), void *data)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    Mount mount = {.options = options, .echo = echo_new(options->mountpoint), .ready = ready, .data = data};
    guint sources[G_N_ELEMENTS(signals)];

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sources[i] = g_unix_signal_add(signals[i], on_signal, &mount);
    mount.tree = tree_new(options, mount.echo);

    bool served = open_cache(&mount) && log_in(&mount) && serve(&mount);

    tree_set_kernel(mount.tree, NULL);
    echo_free(mount.echo);
    tree_free(mount.tree);
    cache_free(mount.cache);
    while (g_main_context_iteration(NULL, FALSE))
        ;
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        g_source_remove(sources[i]);
    return served ? 0 : 1;
}
