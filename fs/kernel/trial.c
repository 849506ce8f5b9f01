#include "fs/kernel/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

static bool mount_and_unmount(const char *folder)
{
    char *words[] = {"slurmfs", "-osubtype=slurmfs", NULL};
    struct fuse_args args = FUSE_ARGS_INIT(2, words);
    const struct fuse_lowlevel_ops none = {0};
    struct fuse_session *session = fuse_session_new(&args, &none, sizeof none, NULL);
    bool mounted = session && fuse_session_mount(session, folder) == 0;

    if (mounted)
        fuse_session_unmount(session);
    if (session)
        fuse_session_destroy(session);
    fuse_opt_free_args(&args);
    return mounted;
}

/* libfuse and fusermount3 give the cause only on stderr. */
char *trial_mount(const char *folder)
{
    int own = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), messages = memfd_create("messages", MFD_CLOEXEC);
    char said[512] = "";

    dup2(messages, STDERR_FILENO);
    bool mounted = mount_and_unmount(folder);
    dup2(own, STDERR_FILENO);
    bool has_cause = pread(messages, said, sizeof said - 1, 0) > 0;
    close(own);
    close(messages);
    return mounted ? NULL : g_strdup(has_cause ? g_strchomp(said) : "the mount was refused");
}

char *trial_mount_below(const char *place)
{
    g_autofree char *folder = g_build_filename(place, "slurmfs-trial.XXXXXX", NULL);

    if (!g_mkdtemp(folder))
        return g_strdup(g_strerror(errno));
    char *refusal = trial_mount(folder);
    rmdir(folder);
    return refusal;
}

const char *trial_find_place(void)
{
    const char *places[] = {g_get_home_dir(), g_get_user_runtime_dir(), "/tmp"};

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *refusal = trial_mount_below(places[i]);
        if (!refusal)
            return places[i];
    }
    return NULL;
}
