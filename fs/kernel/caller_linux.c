#include "fs/kernel/caller_linux.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The programs of which something is known. The first row that fits counts. */
typedef struct {
    const char *names; /* each between spaces */
    CallerKind kind;
    CallerRepeats repeats;
    bool skips_taken_names;
    int ancestors;      /* how many generations of the same name may lie above the process that writes */
    int killed_status;  /* what it exits with after catching a signal, or 0 */
    bool reads_at_once; /* it does nothing between opening a file and reading it */
} Program;

static const Program programs[] = {
    {" sh bash dash ash zsh mksh fish ", CALLER_SHELL, REPEATS_SHORT_WRITE},
    {" ksh csh tcsh ", CALLER_SHELL, REPEATS_WRITE},
    {" cp mv ", CALLER_COPIER, .skips_taken_names = true},
    {" rsync ", CALLER_COPIER, .ancestors = 2, .killed_status = 20},
    {" tar bsdtar unzip scp install ", CALLER_COPIER},
    {" cat head grep ", CALLER_OTHER, .reads_at_once = true},
    {" python ", CALLER_OTHER, REPEATS_OPEN | REPEATS_READ | REPEATS_WRITE},
    {" slurmfs ", CALLER_OTHER, REPEATS_ANY_OPEN | REPEATS_READ | REPEATS_WRITE},
    {NULL, CALLER_OTHER},
};

enum {
    /* Fields of /proc/PID/stat, counted from the one after the name. */
    FIELD_FLAGS = 6,
    FIELD_EXIT_CODE = 49,
    FLAG_EXITING = 4,
    PID_INFO_EXIT = 8,
};

/* For the ioctl PIDFD_GET_INFO, which tells a wait status from Linux 6.15 on. */
typedef struct {
    guint64 wanted, cgroup;
    guint32 ids[11];
    gint32 wait_status;
} PidInfo;

typedef struct {
    Caller caller;
    int fd;
    ExitSeen seen;
    void *data;
} ExitWatch;

/* "" if it cannot be read. */
static char *read_proc(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text) : g_strdup("");
}

static guint64 status_field(const char *status, const char *label, guint base)
{
    const char *line = strstr(status, label);
    return line ? g_ascii_strtoull(line + strlen(label), NULL, base) : 0;
}

static const Program *find_program(const char *name)
{
    g_autofree char *word = g_strconcat(" ", name, " ", NULL);
    const Program *program = programs;
    while (program->names && (strchr(name, ' ') || !strstr(program->names, word)))
        program++;
    return program;
}

/* A script goes by its own name, so only the executable shows what runs it. A version is left out. */
static const Program *find_executable(pid_t pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid), *file = g_file_read_link(link, NULL);
    g_autofree char *name = g_path_get_basename(file ? file : "");
    name[strcspn(name, "-0123456789")] = '\0';
    return find_program(name);
}

static pid_t find_family(pid_t pid, const char *name, int ancestors)
{
    for (; ancestors > 0; ancestors--) {
        g_autofree char *status = read_proc(pid, "status");
        pid_t parent = (pid_t)status_field(status, "\nPPid:", 10);
        g_autofree char *parents_name = read_proc(parent, "comm");
        if (!g_str_equal(parents_name, name))
            break;
        pid = parent;
    }
    return pid;
}

static bool is_signalled(const char *status)
{
    static const int stray[] = {SIGCHLD, SIGWINCH, SIGURG, SIGPROF, SIGVTALRM, SIGCONT};
    guint64 pending = status_field(status, "\nSigPnd:", 16) | status_field(status, "\nShdPnd:", 16);

    for (size_t i = 0; i < G_N_ELEMENTS(stray); i++)
        pending &= ~(G_GUINT64_CONSTANT(1) << (stray[i] - 1));
    return pending & ~status_field(status, "\nSigBlk:", 16);
}

/* Returns whether the thread is exiting, and then sets `wait_status`. */
static bool read_exit(pid_t thread, int *wait_status)
{
    g_autofree char *stat = read_proc(thread, "stat");
    const char *after_name = strrchr(stat, ')');
    g_auto(GStrv) fields = g_strsplit(after_name && after_name[1] ? after_name + 2 : "", " ", -1);

    if (g_strv_length(fields) <= FIELD_EXIT_CODE ||
        !(g_ascii_strtoull(fields[FIELD_FLAGS], NULL, 10) & FLAG_EXITING))
        return false;
    *wait_status = (int)g_ascii_strtoll(fields[FIELD_EXIT_CODE], NULL, 10);
    return true;
}

/* With AT_STATX_DONT_SYNC the kernel answers by itself, and sends no request to the mount. */
static bool on_same_device(const char *one, const char *other)
{
    struct statx a, b;
    return statx(AT_FDCWD, one, AT_STATX_DONT_SYNC, 0, &a) == 0 &&
           statx(AT_FDCWD, other, AT_STATX_DONT_SYNC, 0, &b) == 0 && a.stx_dev_major == b.stx_dev_major &&
           a.stx_dev_minor == b.stx_dev_minor;
}

/*
 * Only the end of the path is the same in every mount namespace, and the device tells the file from one with
 * that ending elsewhere. The mode of a link in /proc/PID/fd says what the descriptor is open for.
 */
static void find_descriptor(Caller *caller, const char *mountpoint, const char *path)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/fd", caller->thread);
    g_autofree char *ending = g_strconcat("/", path, NULL);
    g_autoptr(GDir) descriptors = g_dir_open(folder, 0, NULL);
    struct stat access;

    if (!descriptors)
        caller->inspection = CALLER_HIDDEN;
    for (const char *name; descriptors && !caller->holds_file && (name = g_dir_read_name(descriptors));) {
        g_autofree char *link = g_build_filename(folder, name, NULL), *target = g_file_read_link(link, NULL);
        caller->holds_file = target && g_str_has_suffix(target, ending) && lstat(link, &access) == 0 &&
                             (access.st_mode & S_IWUSR) && on_same_device(link, mountpoint);
    }
}

static bool shares_with_us(pid_t thread, const char *name)
{
    g_autofree char *its = g_strdup_printf("/proc/%d/%s", thread, name),
                    *ours = g_strconcat("/proc/self/", name, NULL);
    g_autofree char *a = g_file_read_link(its, NULL), *b = g_file_read_link(ours, NULL);
    return a && b && g_str_equal(a, b);
}

/* Some kernels before 5.16 give "0" for every thread, and all do for one that is running. */
static bool shows_wait(pid_t thread)
{
    g_autofree char *waits_in = read_proc(thread, "wchan");
    return *waits_in && !g_str_equal(waits_in, "0");
}

static bool may_wait_in_fifo(pid_t thread)
{
    static int kernel_shows_waits;

    for (int tries = 0; tries < 20 && !g_atomic_int_get(&kernel_shows_waits); tries++)
        if (shows_wait(thread) || shows_wait(getpid()))
            g_atomic_int_set(&kernel_shows_waits, true);
        else
            sched_yield();
    return g_atomic_int_get(&kernel_shows_waits) && shares_with_us(thread, "ns/mnt") &&
           shares_with_us(thread, "root");
}

bool caller_exists(pid_t thread)
{
    return kill(thread, 0) == 0;
}

bool caller_reopen(pid_t thread)
{
    g_autofree char *waits_in = read_proc(thread, "wchan");

    if (!g_str_has_prefix(waits_in, "wait_for_partner") && !g_str_equal(waits_in, "fifo_open") &&
        !g_str_equal(waits_in, "pipe_wait"))
        return false;
    kill(thread, SIGSTOP);
    kill(thread, SIGCONT);
    return true;
}

void callers_reopen_all(const char *folder)
{
    g_autoptr(GDir) fifos = g_dir_open(folder, 0, NULL);

    for (const char *name; fifos && (name = g_dir_read_name(fifos));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        pid_t thread = (pid_t)g_ascii_strtoll(name, NULL, 10);
        if (thread > 0 && unlink(path) == 0)
            caller_reopen(thread);
    }
}

Caller caller_unknown(pid_t thread, CallerInspection why)
{
    Caller caller = {why, CALLER_OTHER, thread, thread, thread, .signalled = true};
    g_snprintf(caller.label, sizeof caller.label, "?[%d]", MAX(thread, 0));
    return caller;
}

Caller caller_inspect(pid_t thread, const char *mountpoint, const char *path)
{
    g_autofree char *status = read_proc(thread, "status");
    pid_t pid = (pid_t)status_field(status, "\nTgid:", 10);
    if (!pid)
        return caller_unknown(thread, CALLER_HIDDEN);

    g_autofree char *name = read_proc(pid, "comm");
    const Program *program = find_program(name);
    const Program *executable = find_executable(pid), *runner = executable->repeats ? executable : program;
    Caller caller = {CALLER_INSPECTED, runner->kind, thread, pid, .repeats = runner->repeats};
    int wait_status = 0;

    caller.family = find_family(pid, name, program->ancestors);
    caller.skips_taken_names = program->skips_taken_names;
    caller.may_wait_in_fifo = program->reads_at_once && may_wait_in_fifo(thread);
    caller.signalled = is_signalled(status);
    g_snprintf(caller.label, sizeof caller.label, "%s[%d]", name, pid);
    if (path && !read_exit(thread, &wait_status))
        find_descriptor(&caller, mountpoint, path);
    caller.failed = wait_status != 0;
    caller.killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGPIPE;
    return caller;
}

/*
 * /proc tells the status until the parent has collected the process, and the pidfd only from then on. Neither
 * blocks for a process that has exited.
 */
static gboolean on_exited(int fd, GIOCondition condition, void *data)
{
    ExitWatch *watch = data;
    g_autofree char *name = g_strndup(watch->caller.label, strcspn(watch->caller.label, "["));
    PidInfo info = {.wanted = PID_INFO_EXIT};
    int status = 0;

    read_exit(watch->caller.family, &status);
    if (ioctl(fd, _IOWR(0xff, 11, PidInfo), &info) == 0 && (info.wanted & PID_INFO_EXIT))
        status = info.wait_status;
    watch->seen(WIFSIGNALED(status) || (status && WEXITSTATUS(status) == find_program(name)->killed_status),
                watch->data);
    return G_SOURCE_REMOVE;
}

static void exit_watch_free(void *watch)
{
    close(((ExitWatch *)watch)->fd);
    g_free(watch);
}

guint caller_watch_exit(const Caller *caller, ExitSeen seen, void *data)
{
    ExitWatch watch = {*caller, (int)syscall(SYS_pidfd_open, caller->family, 0), seen, data};

    /* It is gone already, so any descriptor that is readable at once will do. */
    if (watch.fd < 0 && errno == ESRCH)
        watch.fd = eventfd(1, EFD_CLOEXEC);
    if (watch.fd < 0)
        return 0;
    return g_unix_fd_add_full(G_PRIORITY_DEFAULT, watch.fd, G_IO_IN, on_exited,
                              g_memdup(&watch, sizeof watch), exit_watch_free);
}
