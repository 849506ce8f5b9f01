#include "remote/link/child.h"

#include "remote/base/words.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Counted: one reference is the owner's, the other lasts until the process is reaped. */
struct Child {
    GPid pid; /* 0 once it has ended */
    ChildKind kind;
    pid_t parent;
};

static void prepare(void *data)
{
    static const int from_terminal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTSTP};
    const Child *child = data;
    sigset_t none;

    for (size_t i = 0; i < G_N_ELEMENTS(from_terminal); i++)
        signal(from_terminal[i], child->kind == CHILD_TERMINAL ? SIG_IGN : SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (child->kind != CHILD_TERMINAL)
        setsid();
    if (child->kind != CHILD_FREE && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != child->parent))
        _exit(1);
}

static void on_exit_of(GPid pid, int status, void *data)
{
    Child *child = data;
    child->pid = 0;
}

Child *child_spawn(const char *const *argv, const char *const *envp, WireEnds ends, ChildKind kind,
                   GError **error)
{
    GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD;
    Child *child = g_rc_box_new(Child);

    *child = (Child){.kind = kind, .parent = getpid()};
    if (ends.main < 0)
        flags |= G_SPAWN_STDOUT_TO_DEV_NULL;
    if (ends.side < 0)
        flags |= G_SPAWN_STDERR_TO_DEV_NULL;
    if (!g_spawn_async_with_fds("/", (char **)argv, (char **)envp, flags, prepare, child, &child->pid,
                                ends.main, ends.main, ends.side, error)) {
        g_rc_box_release(child);
        return NULL;
    }
    g_child_watch_add_full(G_PRIORITY_DEFAULT, child->pid, on_exit_of, g_rc_box_acquire(child),
                           g_rc_box_release);
    return child;
}

void child_free(Child *child)
{
    if (!child)
        return;
    if (child->kind != CHILD_FREE && child_is_running(child))
        kill(child->kind == CHILD_DETACHED ? -child->pid : child->pid, SIGTERM);
    g_rc_box_release(child);
}

bool child_is_running(Child *child)
{
    siginfo_t ended = {0};
    return child->pid && waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           ended.si_pid == 0;
}

int child_run(const char *const *argv, unsigned timeout_ms, char **out, char **err)
{
    g_autoptr(Words) builder = words_new();
    g_autofree char *seconds = g_strdup_printf("%u", timeout_ms / 1000 + 1);
    words_add_many(builder, "timeout", "-k1", seconds, NULL);
    words_add_all(builder, (const char **)argv);
    g_auto(GStrv) bounded = words_end(builder);
    g_autoptr(GError) error = NULL;
    Child child = {.kind = CHILD_FREE};
    int status = 0;

    if (!g_spawn_sync("/", bounded, NULL, G_SPAWN_SEARCH_PATH, prepare, &child, out, err, &status, &error)) {
        *out = g_strdup("");
        *err = g_strdup(error->message);
        return -1;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

char *child_own_program(void)
{
    static const char gone[] = " (deleted)";
    char *path = g_file_read_link("/proc/self/exe", NULL);

    if (path && g_str_has_suffix(path, gone))
        path[strlen(path) - strlen(gone)] = '\0';
    return path ? path : g_strdup("slurmfs");
}
