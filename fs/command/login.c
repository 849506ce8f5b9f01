/* slurmfs --login: the mount says how to log in, and this process has the terminal to do it on. */
#include "fs/command/mountpoint.h"
#include "fs/command/run_follow.h"
#include "fs/command/say.h"
#include "fs/command/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    PAUSE_MICROSECONDS = 100 * 1000,
    MOST_LOOKS = 300,
};

static char *read_file(const char *mountpoint, const char *name)
{
    g_autofree char *path = g_build_filename(mountpoint, name, NULL);
    g_autoptr(GError) error = NULL;
    char *text = NULL;

    if (!g_file_get_contents(path, &text, NULL, &error))
        complain("%s", error->message);
    return text;
}

static bool log_in(const char *mountpoint)
{
    g_autofree char *script = read_file(mountpoint, ".login");
    const char *argv[] = {"/bin/sh", "-c", script, NULL};
    int status = 0;

    if (!script)
        return false;
    return (g_spawn_sync("/", (char **)argv, NULL, G_SPAWN_CHILD_INHERITS_STDIN, NULL, NULL, NULL, NULL,
                         &status, NULL) &&
            status == 0) ||
           complain("the login failed, and %s stays offline; fix what ssh reported and try again",
                    mountpoint);
}

static bool reconnect(const char *mountpoint)
{
    int error = run_write_file(mountpoint, "ctl", "reconnect\n");
    return !error || complain("cannot reconnect: %s; see %s/connection", g_strerror(error), mountpoint);
}

static bool is_connected(const char *mountpoint)
{
    g_autofree char *text = read_file(mountpoint, "connection");

    return text && g_regex_match_simple("^state: +connected", text, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

static bool await_connection(const char *mountpoint)
{
    for (int look = 0; look < MOST_LOOKS && mountpoint_is_served(mountpoint); look++) {
        if (is_connected(mountpoint))
            return true;
        g_usleep(PAUSE_MICROSECONDS);
    }
    return complain("the mount is still offline; see %s/connection", mountpoint);
}

int verb_login(const Arguments *arguments)
{
    g_autofree char *mountpoint = options_absolute_path(arguments->words->pdata[0]);

    /* Also keeps the .login of some ordinary folder from being run. */
    if (!mountpoint_is_served(mountpoint)) {
        complain("no slurmfs is mounted at %s; name the mountpoint itself, or mount it first", mountpoint);
        return EXIT_FAILURE;
    }
    if (!is_connected(mountpoint) &&
        !(log_in(mountpoint) && reconnect(mountpoint) && await_connection(mountpoint)))
        return EXIT_FAILURE;
    say("%s is connected", mountpoint);
    return EXIT_SUCCESS;
}
