#include "remote/files/local.h"

#include "remote/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_FETCHED_LIST = 256 << 20
};

bool path_is_within(const char *path, const char *folder)
{
    size_t length = g_str_equal(folder, "/") ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

char *path_below(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", 0);
    if (*path == '/' || g_strv_contains((const char *const *)parts, ".."))
        return NULL;
    g_autofree char *rooted = g_canonicalize_filename(path, "/");
    return g_strdup(rooted + 1);
}

char *size_in_words(guint64 size)
{
    g_autofree char *words = g_format_size_full(size, G_FORMAT_SIZE_IEC_UNITS);
    GString *plain = g_string_new(words);
    text_replace(plain, "\xc2\xa0", " ");
    return g_string_free(plain, FALSE);
}

struct timespec time_parse(const char *text)
{
    char *at;
    struct timespec time = {.tv_sec = g_ascii_strtoll(text, &at, 10)};
    for (long unit = 100000000; *at && unit && g_ascii_isdigit(*++at); unit /= 10)
        time.tv_nsec += unit * (*at - '0');
    return time;
}

int time_compare(struct timespec a, struct timespec b)
{
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

char *path_resolve(const char *path)
{
    g_autofree char *head = g_strdup(path);
    char real[PATH_MAX];
    while (!realpath(*head ? head : "/", real)) {
        char *slash = strrchr(head, '/');
        if (!slash)
            return g_strdup(path);
        *slash = '\0';
    }
    g_autofree char *joined = g_build_filename(real, path + strlen(head), NULL);
    return g_canonicalize_filename(joined, "/");
}

static bool overlaps(const char *path, const char *mountpoint)
{
    return mountpoint && (path_is_within(path, mountpoint) || path_is_within(mountpoint, path));
}

char *local_resolve(const char *path, const char *mountpoint, char **resolved)
{
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    g_autofree char *real = overlaps(plain, mountpoint) ? NULL : path_resolve(path);
    if (real && !overlaps(real, mountpoint)) {
        *resolved = g_steal_pointer(&real);
        return NULL;
    }
    return text_message("%s overlaps the mount at %s; name a folder that neither holds it nor lies in it",
                        path, mountpoint);
}

static GBytes *read_all(int fd, size_t max)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return NULL;
    if (!S_ISREG(status.st_mode) || (guint64)status.st_size > max) {
        errno = EFBIG;
        return NULL;
    }
    size_t size = status.st_size, got = 0;
    g_autofree char *bytes = g_malloc(size + 1);
    for (ssize_t count = 1; count && got < size; got += count)
        if ((count = TEMP_FAILURE_RETRY(read(fd, bytes + got, size - got))) < 0)
            return NULL;
    bytes[got] = '\0';
    return g_bytes_new_take(g_steal_pointer(&bytes), got);
}

GBytes *local_read(int folder, const char *name, size_t max)
{
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    GBytes *bytes = read_all(fd, max);
    int error = errno;
    close(fd);
    errno = error;
    return bytes;
}

static int write_all(int fd, const char *bytes, size_t size)
{
    for (ssize_t count = 0; size; bytes += count, size -= count)
        if ((count = TEMP_FAILURE_RETRY(write(fd, bytes, size))) < 0)
            return -errno;
    return 0;
}

int local_write(const char *path, int flags, const void *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, 0600);
    if (fd < 0)
        return -errno;
    int error = write_all(fd, bytes, size);
    return close(fd) < 0 && !error ? -errno : error;
}

char *local_fetched_item(const char *path, const struct stat *status)
{
    if (!status || S_ISDIR(status->st_mode))
        return g_strconcat(path, "/", NULL);
    return g_strdup_printf("%s/%" G_GINT64_FORMAT ".%09ld", path, (gint64)status->st_mtim.tv_sec,
                           status->st_mtim.tv_nsec);
}

void local_read_fetched(int folder, const char *prefix, GHashTable *paths)
{
    g_autoptr(GBytes) list = local_read(folder, FETCHED_LIST, MAX_FETCHED_LIST);
    size_t size = 0;
    const char *text = list ? g_bytes_get_data(list, &size) : NULL;
    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        g_hash_table_add(paths, g_strconcat(prefix, text + at, NULL));
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    remove(path);
    return 0;
}

void local_remove_tree(const char *path)
{
    nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
