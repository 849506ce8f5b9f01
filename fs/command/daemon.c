#include "fs/command/daemon.h"

#include "fs/command/say.h"
#include "remote/base/clock.h"
#include "remote/base/descriptors.h"
#include "remote/base/text.h"
#include "remote/base/version.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child says with this that the mount answers. A pipe would stay open in whatever the child forks. */
#define READY_SIGNAL SIGUSR1

enum {
    LOG_SIZE = 64 << 10,
    LOG_LINE_SIZE = 4096,
};

/* GLib passes no data to a print handler. */
static const char *log_folder;

/* The log's room is reserved ahead, since a full disk is what it most often has to report. */
static void append_to_log(const char *message)
{
    g_autofree char *path = g_build_filename(log_folder, MOUNT_LOG_NAME, NULL);
    g_autofree char *old_path = g_strconcat(path, ".old", NULL), *time = text_time(clock_epoch());
    struct stat file;

    if (stat(path, &file) == 0 && file.st_size > LOG_SIZE - 2 * LOG_LINE_SIZE)
        rename(path, old_path);
    g_mkdir_with_parents(log_folder, 0700);
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, LOG_SIZE);
    dprintf(fd, "%s %.*s", time, LOG_LINE_SIZE, message);
    close(fd);
}

/* Only this process's own messages are logged. What ssh or an on_change prints may hold secrets. */
static void print_and_log(const char *message)
{
    fputs(message, stderr);
    append_to_log(message);
}

static void start_log(void)
{
    g_autofree char *line = g_strconcat(version_text, " has mounted\n", NULL);
    append_to_log(line);
    g_set_printerr_handler(print_and_log);
}

static int run_from_root(const MountOptions *options, void (*ready)(void *data), void *data)
{
    if (chdir("/") != 0) {
        complain("cannot enter /: %s", g_strerror(errno));
        return EXIT_FAILURE;
    }
    log_folder = options->state_dir;
    g_unsetenv("OLDPWD");
    g_setenv("PWD", "/", TRUE);
    return mount_run(options, ready, data);
}

static void tell_systemd(void *data)
{
    static const char message[] = "READY=1";
    const char *path = data;
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    start_log();
    if (!path || g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return;
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    sendto(fd, message, strlen(message), MSG_DONTWAIT, (struct sockaddr *)&address,
           offsetof(struct sockaddr_un, sun_path) + strlen(path));
    close(fd);
}

int daemon_run(const MountOptions *options)
{
    g_autofree char *notify = g_strdup(g_getenv("NOTIFY_SOCKET"));

    g_unsetenv("NOTIFY_SOCKET");
    return run_from_root(options, tell_systemd, notify);
}

static void leave_terminal(void *data)
{
    const pid_t *parent = data;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    start_log();
    prctl(PR_SET_PDEATHSIG, 0);
    setsid();
    if (null >= 0) {
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(null, fd);
        close(null);
    }
    if (getppid() == *parent)
        kill(*parent, READY_SIGNAL);
}

static void add_unless_ignored(sigset_t *set, int number)
{
    struct sigaction action;

    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(set, number);
}

static int failure_status(int status)
{
    if (WIFSIGNALED(status)) {
        complain("ended before the mount answered: %s", g_strsignal(WTERMSIG(status)));
        return 128 + WTERMSIG(status);
    }
    return WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* A signal that was passed on to the child is raised again, and ends this process once it is unblocked. */
static int await_child(pid_t child, const sigset_t *awaited)
{
    int interruption = 0, status = 0;

    while (waitpid(child, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(awaited, NULL);
        if (number == READY_SIGNAL && !interruption)
            return EXIT_SUCCESS;
        if (number > 0 && number != READY_SIGNAL && number != SIGCHLD) {
            kill(child, interruption ? SIGKILL : number);
            interruption = number;
        }
    }
    for (int number; (number = sigtimedwait(awaited, NULL, &(struct timespec){0})) > 0;) {
        if (number != READY_SIGNAL && number != SIGCHLD)
            interruption = number;
    }
    if (!interruption)
        return failure_status(status);
    raise(interruption);
    return 128 + interruption;
}

int daemon_start(const MountOptions *options)
{
    sigset_t awaited, before;
    pid_t parent = getpid();

    sigemptyset(&awaited);
    sigaddset(&awaited, READY_SIGNAL);
    sigaddset(&awaited, SIGCHLD);
    add_unless_ignored(&awaited, SIGINT);
    add_unless_ignored(&awaited, SIGTERM);
    add_unless_ignored(&awaited, SIGHUP);
    sigprocmask(SIG_BLOCK, &awaited, &before);

    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        sigprocmask(SIG_SETMASK, &before, NULL);
        descriptors_close_from(STDERR_FILENO + 1);
        exit(run_from_root(options, leave_terminal, &parent));
    }
    if (child < 0)
        complain("cannot start a process: %s", g_strerror(errno));
    int status = child < 0 ? EXIT_FAILURE : await_child(child, &awaited);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}
