#include "fs/kernel/process.h"

#include "remote/base/work.h"

#include <string.h>

enum {
    DEADLINE_MS = 2000,
    /* Fields of /proc/PID/stat, counted from the one after the name. */
    FIELD_FLAGS = 6,
    FIELD_EXIT_CODE = 49,
    FLAG_EXITING = 4,
};

struct Inspection {
    pid_t thread;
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

static void inspect(void *data)
{
    Inspection *inspection = data;
    Process *process = &inspection->found;
    g_autofree char *status = read_proc(inspection->thread, "status");
    const char *group = status ? strstr(status, "\nTgid:") : NULL;

    process->pid = group ? (pid_t)g_ascii_strtoll(group + strlen("\nTgid:"), NULL, 10) : inspection->thread;
    g_autofree char *name = read_proc(process->pid, "comm");
    g_strlcpy(process->name, name ? g_strchomp(name) : "", sizeof process->name);
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", process->pid),
                    *file = g_file_read_link(link, NULL);
    const char *slash = file ? strrchr(file, '/') : NULL;
    g_strlcpy(process->program, slash ? slash + 1 : process->name, sizeof process->program);
    if (!inspection->suffix)
        return;

    g_autofree char *stat = read_proc(inspection->thread, "stat");
    const char *after_name = stat ? strrchr(stat, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(after_name && after_name[1] ? after_name + 2 : "", " ", -1);
    if (g_strv_length(fields) > FIELD_EXIT_CODE) {
        process->exiting = g_ascii_strtoull(fields[FIELD_FLAGS], NULL, 10) & FLAG_EXITING;
        process->wait_status = (int)g_ascii_strtoll(fields[FIELD_EXIT_CODE], NULL, 10);
    }
    process->holds = !process->exiting && holds(inspection->thread, inspection->suffix);
}

static void inspected(void *data, bool late)
{
    Inspection *inspection = data;
    inspection->result = late ? (Process){.pid = inspection->thread, .holds = true} : inspection->found;
    inspection->done = true;
    if (inspection->wanted)
        inspection->news(inspection->data);
}

static void inspection_clear(void *inspection)
{
    g_free(((Inspection *)inspection)->suffix);
}

static void inspection_unref(void *inspection)
{
    g_rc_box_release_full(inspection, inspection_clear);
}

Inspection *inspection_start(pid_t thread, const char *path, void (*news)(void *data), void *data)
{
    Inspection *inspection = g_rc_box_new(Inspection);
    *inspection = (Inspection){
        .thread = thread,
        .suffix = path ? g_strconcat("/", path, NULL) : NULL,
        .wanted = true,
        .news = news,
        .data = data,
    };
    work_start(inspect, inspected, inspection_unref, g_rc_box_acquire(inspection), DEADLINE_MS);
    return inspection;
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

bool process_is_copier(const Process *process)
{
    static const char *const copiers[] = {"cp",    "mv",  "rsync",   "tar", "bsdtar",
                                          "unzip", "scp", "install", NULL};
    return g_strv_contains(copiers, process->name);
}
