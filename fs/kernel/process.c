#include "fs/kernel/process.h"

#include "remote/base/work.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DEADLINE_MS = 5000,
    /* Fields of /proc/PID/stat, counted from the one after the name. */
    FIELD_FLAGS = 6,
    FIELD_EXIT_CODE = 49,
    FLAG_EXITING = 4,
    RSYNC_GENERATIONS = 2,
    RSYNC_SIGNALLED = 20, /* its exit status */
};

/* PIDFD_GET_INFO, which tells a wait status from Linux 6.15 on. */
typedef struct {
    guint64 wanted, cgroup;
    guint32 ids[11];
    gint32 wait_status;
} PidInfo;

enum {
    PID_INFO_EXIT = 8
};

struct Inspection {
    pid_t thread;
    int pidfd; /* or -1 */
    char *suffix;
    Process found;  /* the worker's */
    Process result; /* the loop's */
    bool done, wanted;
    void (*news)(void *data);
    void *data;
};

static char *read_proc(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

/* By the end of the path, which is the same in every mount namespace. Reading the link does not enter the
 * mount. */
static bool holds(pid_t pid, const char *suffix)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/fd", pid);
    g_autoptr(GDir) descriptors = g_dir_open(folder, 0, NULL);

    for (const char *name; descriptors && (name = g_dir_read_name(descriptors));) {
        g_autofree char *link = g_build_filename(folder, name, NULL), *target = g_file_read_link(link, NULL);
        if (target && g_str_has_suffix(target, suffix))
            return true;
    }
    return false;
}

static guint64 status_field(const char *status, const char *label, guint base)
{
    const char *line = status ? strstr(status, label) : NULL;
    return line ? g_ascii_strtoull(line + strlen(label), NULL, base) : 0;
}

static pid_t first_rsync(pid_t pid)
{
    for (int generation = 0; generation < RSYNC_GENERATIONS; generation++) {
        g_autofree char *status = read_proc(pid, "status");
        pid_t parent = (pid_t)status_field(status, "\nPPid:", 10);
        g_autofree char *name = read_proc(parent, "comm");
        if (g_strcmp0(name, "rsync\n") != 0)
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
    return !status || (pending & ~status_field(status, "\nSigBlk:", 16));
}

static void read_exit(pid_t thread, Process *process)
{
    g_autofree char *stat = read_proc(thread, "stat");
    const char *after_name = stat ? strrchr(stat, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(after_name && after_name[1] ? after_name + 2 : "", " ", -1);

    if (g_strv_length(fields) > FIELD_EXIT_CODE) {
        process->exiting = g_ascii_strtoull(fields[FIELD_FLAGS], NULL, 10) & FLAG_EXITING;
        process->wait_status = (int)g_ascii_strtoll(fields[FIELD_EXIT_CODE], NULL, 10);
    }
}

static void inspect(void *data)
{
    Inspection *inspection = data;
    Process *process = &inspection->found;
    g_autofree char *status = read_proc(inspection->thread, "status");
    pid_t group = (pid_t)status_field(status, "\nTgid:", 10);

    process->pid = group ? group : inspection->thread;
    process->signalled = is_signalled(status);
    g_autofree char *name = read_proc(process->pid, "comm");
    g_strlcpy(process->name, name ? g_strchomp(name) : "", sizeof process->name);
    process->family = g_str_equal(process->name, "rsync") ? first_rsync(process->pid) : process->pid;
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", process->pid),
                    *file = g_file_read_link(link, NULL);
    const char *slash = file ? strrchr(file, '/') : NULL;
    g_strlcpy(process->program, slash ? slash + 1 : process->name, sizeof process->program);
    if (!inspection->suffix)
        return;

    read_exit(inspection->thread, process);
    process->holds = !process->exiting && holds(inspection->thread, inspection->suffix);
}

/* /proc tells until the parent has collected the process, and the descriptor only from then on. */
static void inspect_ended(void *data)
{
    Inspection *inspection = data;
    PidInfo info = {.wanted = PID_INFO_EXIT};

    read_exit(inspection->thread, &inspection->found);
    if (ioctl(inspection->pidfd, _IOWR(0xff, 11, PidInfo), &info) == 0 && (info.wanted & PID_INFO_EXIT))
        inspection->found.wait_status = info.wait_status;
}

static void inspected(void *data, bool late)
{
    Inspection *inspection = data;
    Process unknown = {inspection->thread, inspection->thread, .holds = true, .signalled = true,
                       .unknown = true};
    inspection->result = late ? unknown : inspection->found;
    inspection->done = true;
    if (inspection->wanted)
        inspection->news(inspection->data);
}

static void inspection_clear(void *data)
{
    Inspection *inspection = data;
    if (inspection->pidfd >= 0)
        close(inspection->pidfd);
    g_free(inspection->suffix);
}

static void inspection_unref(void *inspection)
{
    g_rc_box_release_full(inspection, inspection_clear);
}

static Inspection *launch(void (*run)(void *data), Inspection wanted)
{
    Inspection *inspection = g_rc_box_dup(sizeof wanted, &wanted);
    inspection->wanted = true;
    work_start(run, inspected, inspection_unref, g_rc_box_acquire(inspection), DEADLINE_MS);
    return inspection;
}

Inspection *inspection_start(pid_t thread, const char *path, void (*news)(void *data), void *data)
{
    char *suffix = path ? g_strconcat("/", path, NULL) : NULL;
    return launch(inspect, (Inspection){thread, -1, suffix, .news = news, .data = data});
}

Inspection *inspection_start_ended(pid_t pid, int pidfd, void (*news)(void *data), void *data)
{
    return launch(inspect_ended, (Inspection){pid, pidfd, .news = news, .data = data});
}

const Process *inspection_result(const Inspection *inspection)
{
    return inspection->done ? &inspection->result : NULL;
}

void inspection_release(Inspection *inspection)
{
    if (!inspection)
        return;
    inspection->wanted = false;
    inspection_unref(inspection);
}

char *process_describe(const Process *process)
{
    return g_strdup_printf("%s[%d]", *process->name ? process->name : "?", process->pid);
}

bool process_is_shell(const Process *process)
{
    static const char *const shells[] = {"sh",   "bash", "dash", "ash",  "zsh", "ksh",
                                         "mksh", "fish", "csh",  "tcsh", NULL};
    return g_strv_contains(shells, process->program) || g_strv_contains(shells, process->name);
}

bool process_was_killed(const Process *process)
{
    int status = process->wait_status;
    return WIFSIGNALED(status) ||
           (g_str_equal(process->name, "rsync") && WEXITSTATUS(status) == RSYNC_SIGNALLED);
}

bool process_is_copier(const Process *process)
{
    static const char *const copiers[] = {"cp",    "mv",  "rsync",   "tar", "bsdtar",
                                          "unzip", "scp", "install", NULL};
    return g_strv_contains(copiers, process->name);
}
