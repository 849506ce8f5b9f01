#include "fs/command/mountpoint.h"

#include "fs/command/options.h"
#include "fs/command/say.h"
#include "remote/base/text.h"
#include "remote/files/local.h"

#include <errno.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

static const char own_type[] = "fuse.slurmfs";

enum {
    PROBE_SECONDS = 3
};

static char *resolve_given(const char *path)
{
    g_autofree char *absolute = options_absolute_path(path);
    return path_resolve(absolute);
}

/* The type of the topmost mount at `path`, or NULL. An automounter's trigger is there to be mounted on. */
static char *mounted_type(const char *path)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    char *type = NULL;

    if (!table)
        return NULL;
    for (const struct mntent *entry; (entry = getmntent(table));) {
        if (g_str_equal(entry->mnt_dir, path) && !g_str_equal(entry->mnt_type, "autofs"))
            text_set(&type, entry->mnt_type);
    }
    endmntent(table);
    return type;
}

/* statfs() always reaches the daemon. A child makes the call, since a stopped daemon would block it. */
static bool is_dead(const char *path)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0) {
        struct statfs ignored;
        alarm(PROBE_SECONDS);
        _exit(statfs(path, &ignored) != 0 && (errno == ENOTCONN || errno == ECONNABORTED));
    }
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 1;
}

static bool detach(const char *path)
{
    const char *argv[] = {"fusermount3", "-u", "-z", "--", path, NULL};
    g_autofree char *said = NULL;
    g_autoptr(GError) error = NULL;
    int status = 0;

    if (g_spawn_sync("/", (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, &said, &status,
                     &error) &&
        status == 0)
        return true;
    return complain("cannot clear the dead mount at %s (%s); unmount it as root", path,
                    error ? error->message : g_strchomp(said));
}

static bool make_vacant(const char *path)
{
    for (;;) {
        g_autofree char *type = mounted_type(path);
        if (!type)
            return true;
        if (!g_str_equal(type, own_type))
            return complain("%s is already mounted on (%s); choose another folder", path, type);
        if (!is_dead(path)) {
            g_autofree char *quoted = text_quote(path);
            return complain("%s is already mounted; to unmount it: fusermount3 -u %s", path, quoted);
        }
        if (!detach(path))
            return false;
    }
}

static bool is_usable(const char *path)
{
    g_autofree char *quoted = text_quote(path);
    struct stat status;

    if (stat(path, &status) != 0) {
        if (errno == ENOENT)
            return complain("the mountpoint %s does not exist; make it: mkdir -p %s", path, quoted);
        return complain("cannot mount on %s: %s; choose another folder", path, g_strerror(errno));
    }
    if (!S_ISDIR(status.st_mode))
        return complain("the mountpoint %s is not a folder; name an empty folder", path);
    if (access(path, W_OK | X_OK) != 0)
        return complain("the mountpoint %s is not writable for you; choose a folder of your own", path);
    return true;
}

/* The daemon would wait for itself on a file that it needs and that lies under its own mount. */
static bool leaves_visible(const char *mountpoint, const char *needed, const char *what)
{
    g_autofree char *real = needed ? path_resolve(needed) : NULL;

    return !real || !path_is_within(real, mountpoint) ||
           complain("a mount on %s would hide %s, %s; choose another mountpoint", mountpoint, what, needed);
}

bool mountpoint_prepare(MountOptions *options, const char *path)
{
    if (!*path)
        return complain("the mountpoint is an empty word; name a folder");
    const char *real = options->mountpoint = resolve_given(path);

    return make_vacant(real) && is_usable(real) &&
           leaves_visible(real, options->state_dir, "the state folder") &&
           leaves_visible(real, options->cache_dir, "the cache folder") &&
           leaves_visible(real, g_get_home_dir(), "your home folder") &&
           leaves_visible(real, options->ssh_config, "the ssh configuration") &&
           leaves_visible(real, options->server->identity, "the ssh key");
}

bool mountpoint_is_served(const char *path)
{
    g_autofree char *real = resolve_given(path);
    g_autofree char *type = mounted_type(real);

    return g_strcmp0(type, own_type) == 0 && !is_dead(real);
}
