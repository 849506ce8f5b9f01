#include "fs/kernel/inotify_scan.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define INO_FIELD " ino:"

struct InotifyScan {
    GHashTable *inodes;
    GHashTable *occupied; /* working directories and all that lies above them */
};

/* A 32-bit kernel folds an inode number in this way before it shows it in fdinfo. */
static void *key_of(guint64 ino)
{
    return GUINT_TO_POINTER((guint32)(ino ^ (ino >> 32)));
}

static void add_descriptor(InotifyScan *scan, const char *process, const char *fd)
{
    g_autofree char *link = g_build_filename(process, "fd", fd, NULL), *target = g_file_read_link(link, NULL);
    if (g_strcmp0(target, "anon_inode:inotify") != 0)
        return;

    g_autofree char *path = g_build_filename(process, "fdinfo", fd, NULL), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return;
    for (char *at = text; (at = strstr(at, INO_FIELD));)
        g_hash_table_add(scan->inodes, key_of(g_ascii_strtoull(at + strlen(INO_FIELD), &at, 16)));
}

static void add_working_directory(InotifyScan *scan, const char *process)
{
    g_autofree char *link = g_build_filename(process, "cwd", NULL), *path = g_file_read_link(link, NULL);
    for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0')
        g_hash_table_add(scan->occupied, g_strdup(path));
}

static void add_process(InotifyScan *scan, const char *pid)
{
    g_autofree char *process = g_build_filename("/proc", pid, NULL);
    struct stat owner;
    if (stat(process, &owner) != 0 || owner.st_uid != getuid())
        return;

    add_working_directory(scan, process);
    g_autofree char *folder = g_build_filename(process, "fd", NULL);
    g_autoptr(GDir) descriptors = g_dir_open(folder, 0, NULL);
    for (const char *fd; descriptors && (fd = g_dir_read_name(descriptors));)
        add_descriptor(scan, process, fd);
}

InotifyScan *inotify_scan_new(void)
{
    InotifyScan *scan = g_new(InotifyScan, 1);
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);

    scan->inodes = g_hash_table_new(NULL, NULL);
    scan->occupied = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));)
        if (g_ascii_isdigit(*name))
            add_process(scan, name);
    return scan;
}

void inotify_scan_free(InotifyScan *scan)
{
    if (!scan)
        return;
    g_hash_table_unref(scan->inodes);
    g_hash_table_unref(scan->occupied);
    g_free(scan);
}

bool inotify_scan_is_watched(InotifyScan *scan, guint64 ino)
{
    return g_hash_table_contains(scan->inodes, key_of(ino));
}

bool inotify_scan_is_occupied(InotifyScan *scan, const char *path)
{
    return g_hash_table_contains(scan->occupied, path);
}
