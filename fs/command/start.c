/* Mounting one cluster, or every configured one. */
#include "fs/command/daemon.h"
#include "fs/command/mountpoint.h"
#include "fs/command/say.h"
#include "fs/command/verbs.h"
#include "remote/base/text.h"

#include <errno.h>

static int start(const Arguments *arguments, const char *cluster, const char *path)
{
    g_autoptr(MountOptions) options = options_new(arguments, cluster);

    if (!options || !mountpoint_prepare(options, path))
        return EXIT_FAILURE;
    return arguments->foreground ? daemon_run(options) : daemon_start(options);
}

int verb_mount(const Arguments *arguments)
{
    const GPtrArray *words = arguments->words;

    return start(arguments, words->len == 2 ? words->pdata[0] : NULL, words->pdata[words->len - 1]);
}

static bool start_below(const Arguments *arguments, const char *cluster, const char *folder)
{
    g_autofree char *name = text_component(cluster, NAME_MAX);
    g_autofree char *path = g_build_filename(folder, name, NULL);

    if (mountpoint_is_served(path)) {
        say("%s is already mounted at %s", cluster, path);
        return true;
    }
    /* It fails on a dead mount too, which start() clears away. */
    if (g_mkdir_with_parents(path, 0777) != 0 && errno == EACCES)
        return complain("cannot make %s: %s; choose a folder of your own", path, g_strerror(errno));
    if (start(arguments, cluster, path) != EXIT_SUCCESS) {
        say("%s is not mounted", cluster);
        return false;
    }
    say("%s is mounted at %s", cluster, path);
    return true;
}

int verb_all(const Arguments *arguments)
{
    if (arguments->foreground || options_have(arguments, "state")) {
        complain("--all gives each server its own process and state folder; leave out -f, -d and state=");
        return EXIT_USAGE;
    }
    g_autoptr(Config) config = options_load_config();
    if (!config)
        return EXIT_FAILURE;
    g_auto(GStrv) names = config_server_names(config);
    if (!names[0]) {
        complain("~/.cluster.yaml has no servers; add one with slurmfs --init CLUSTER");
        return EXIT_FAILURE;
    }

    /* One after another, since each login may ask on the terminal. */
    g_autofree char *folder = options_absolute_path(arguments->words->pdata[0]);
    int status = EXIT_SUCCESS;
    for (GStrv name = names; *name; name++) {
        if (!start_below(arguments, *name, folder))
            status = EXIT_FAILURE;
    }
    return status;
}
