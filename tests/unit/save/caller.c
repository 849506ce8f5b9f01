/* What is found out about real processes. */
#include "fs/kernel/caller_linux.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static Caller inspect_as(const char *name)
{
    prctl(PR_SET_NAME, name);
    return caller_inspect(getpid(), "/", NULL);
}

Test(caller, a_name_gives_a_kind)
{
    cr_assert_eq(inspect_as("zsh").kind, CALLER_SHELL);
    cr_assert_eq(inspect_as("rsync").kind, CALLER_COPIER);
    cr_assert(inspect_as("mv").skips_taken_names && !inspect_as("tar").skips_taken_names);
    cr_assert_eq(inspect_as("vim").kind, CALLER_OTHER);
    cr_assert_eq(inspect_as("cp mv").kind, CALLER_OTHER);
    cr_assert_eq(inspect_as("c").kind, CALLER_OTHER);
    cr_assert_eq(inspect_as("").kind, CALLER_OTHER);

    Caller caller = inspect_as("nano");
    g_autofree char *label = g_strdup_printf("nano[%d]", getpid());
    cr_assert_str_eq(caller.label, label);
    cr_assert(caller.inspection == CALLER_INSPECTED && caller.family == getpid() && !caller.signalled);
}

Test(caller, one_without_an_id_is_hidden)
{
    Caller caller = caller_inspect(-1, "/", "spec.yaml");
    cr_assert(caller.inspection == CALLER_HIDDEN && caller.kind == CALLER_OTHER && !caller.failed);
    cr_assert_eq(caller_watch_exit(&caller, NULL, NULL), 0);
}

Test(caller, a_file_is_held_only_if_it_is_open_for_writing_on_that_mount)
{
    g_autofree char *path = g_strdup("/dev/shm/slurmfs-unit-XXXXXX");
    int writing = g_mkstemp(path), reading = open(path, O_RDONLY);
    const char *name = strrchr(path, '/') + 1;

    bool here = caller_inspect(getpid(), "/dev/shm", name).holds_file;
    bool elsewhere = caller_inspect(getpid(), "/proc", name).holds_file;
    bool other = caller_inspect(getpid(), "/dev/shm", name + 1).holds_file;
    close(writing);
    bool read_only = caller_inspect(getpid(), "/dev/shm", name).holds_file;
    close(reading);
    g_unlink(path);
    cr_assert(here && !elsewhere && !other && !read_only);
}

static void on_exit_seen(bool killed, void *data)
{
    *(int *)data = killed;
}

/* `status` is negative for a signal. */
static bool counts_as_killed(const char *name, int status, bool collected)
{
    prctl(PR_SET_NAME, "test");
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_NAME, name);
        raise(SIGSTOP);
        _exit(status < 0 ? raise(-status) : status);
    }
    waitpid(child, NULL, WUNTRACED);
    Caller caller = caller_inspect(child, "/", NULL);
    int killed = -1;

    kill(child, SIGCONT);
    if (collected)
        waitpid(child, NULL, 0);
    cr_assert(caller_watch_exit(&caller, on_exit_seen, &killed));
    while (killed < 0)
        g_main_context_iteration(NULL, TRUE);
    waitpid(child, NULL, 0);
    return killed;
}

Test(caller, an_exit_is_seen_with_its_cause)
{
    cr_assert(counts_as_killed("cp", -SIGKILL, false));
    cr_assert(counts_as_killed("rsync", 20, false));
    cr_assert_not(counts_as_killed("cp", 20, false));
    cr_assert_not(counts_as_killed("cp", 0, false));
    cr_assert_not(counts_as_killed("cp", 0, true));
}
