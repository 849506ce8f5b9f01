#include "fs/mount.h"

#include "cache/cache.h"
#include "fs/kernel/trial.h"
#include "fs/save/save.h"
#include "fs/save/writing.h"
#include "fs/spec/spec.h"
#include "fs/tree/notify.h"
#include "fs/tree/ssh_hosts.h"
#include "fs/tree/tree.h"
#include "remote/base/clock.h"

#include <glib-unix.h>
#include <signal.h>
#include <unistd.h>

enum {
    /* How long an unmount waits for sbatch to answer the last saves, which the journal has in any case. */
    LAST_SAVES_MS = 3000
};

typedef struct {
    const MountOptions *options;
    InotifyHelper *helper;
    Tree *tree;
    Cache *cache;
    bool stopping;
    void (*ready)(void *data);
    void *data;
} Mount;

static gboolean set_flag(void *flag)
{
    *(bool *)flag = true;
    return G_SOURCE_CONTINUE;
}

static void report(const char *prefix, const char *text, const char *remedy)
{
    g_autofree char *line = g_strconcat(prefix, text, remedy ? "; " : "", remedy, NULL);
    g_autofree char *printable = text_printable(line);
    g_printerr("slurmfs: %s\n", printable);
}

LinkOptions mount_link_options(const MountOptions *options)
{
    return (LinkOptions){options->link,
                         (const char *const *)options->server->hosts,
                         options->ssh_config,
                         options->server->identity,
                         options->timeout_ms,
                         .interactive = true,
                         .cluster = options->cluster};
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
        .link = mount_link_options(options),
        .poll_ms = options->poll_ms,
        .poll_floor_ms = options->poll_floor_ms,
        .max_sbatch = options->max_sbatch,
        .keep_seconds = options->keep_seconds,
        .cache_size = options->cache_size,
        .read_only = options->read_only,
        .hooked = server->on_change != NULL,
    };

    if (spec_check_defaults(server, &error))
        mount->cache = cache_new(&cache, notify_hooks(mount->tree), &warning, &error);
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
        report(link->host ? link->host : "this computer",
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
    bool expired = false;
    guint timer = clock_timer(LAST_SAVES_MS, set_flag, &expired);

    while (saves_pending(mount->tree, !expired))
        g_main_context_iteration(NULL, TRUE);
    g_source_remove(timer);
}

static bool serve(Mount *mount)
{
    KernelOptions wanted = {
        .root = tree_open(mount->tree, mount->cache),
        .helper = mount->helper,
        .room = DRAFT_MAX_SIZE,
        .ready = mount->ready,
        .data = mount->data,
        .unmounted = &mount->stopping,
    };
    Kernel *kernel = mount->tree->kernel = kernel_mount(&wanted);
    if (!kernel) {
        const char *place = trial_find_place();
        g_autofree char *remedy = place ? g_strdup_printf("make a folder in %s and mount there", place)
                                        : g_strdup("`slurmfs --check` looks at FUSE on this computer");
        report("cannot mount on ", mount->options->mountpoint, remedy);
        return false;
    }
    cache_start(mount->cache);
    const char *user = link_info(mount->cache->link)->user;
    ssh_hosts_write(mount->options, user ? user : cache_user(mount->cache));
    while (!mount->stopping)
        g_main_context_iteration(NULL, TRUE);

    /* The exit of a cp that has just finished must be noticed first, or its copy would count as cut short. */
    g_main_context_iteration(NULL, FALSE);
    ssh_hosts_remove(mount->options);
    tree_unmounted(mount->tree);
    kernel_free(kernel);
    finish_saves(mount);
    return true;
}

int mount_run(const MountOptions *options, void (*ready)(void *data), void *data)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    Mount mount = {.options = options, .helper = inotify_helper_new(options), .ready = ready, .data = data};
    guint sources[G_N_ELEMENTS(signals)];

    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sources[i] = g_unix_signal_add(signals[i], set_flag, &mount.stopping);
    mount.tree = tree_new(options, mount.helper);

    bool served = open_cache(&mount) && log_in(&mount) && serve(&mount);

    tree_unmounted(mount.tree);
    inotify_helper_free(mount.helper);
    tree_free(mount.tree);
    cache_free(mount.cache);
    while (g_main_context_iteration(NULL, FALSE))
        ;
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        g_source_remove(sources[i]);
    return served ? 0 : 1;
}
