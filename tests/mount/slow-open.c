/*
 * Preloaded into a user's programs on the cluster, it gives their home the latency of a busy parallel
 * filesystem: opening a file or folder there takes SLOW_OPEN_MS milliseconds.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int delayed(int fd)
{
    static const char homes[] = "/srv/home/";
    const char *delay = getenv("SLOW_OPEN_MS");
    char link[32], path[sizeof homes] = "";

    if (fd < 0 || !delay)
        return fd;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && strcmp(path, homes) == 0)
        usleep((useconds_t)strtol(delay, NULL, 10) * 1000);
    return fd;
}

/* glibc has several names for each call, and its headers would rename these definitions. */
#define EXPORTED_AS(name) __asm__(#name)
#define ALSO_AS(name, original) \
    extern __typeof__(slow_##original) also_##name EXPORTED_AS(name) __attribute__((alias(#original)))

int slow_open(const char *path, int flags, mode_t mode) EXPORTED_AS(open);
int slow_openat(int folder, const char *path, int flags, mode_t mode) EXPORTED_AS(openat);

int slow_openat(int folder, const char *path, int flags, mode_t mode)
{
    return delayed((int)syscall(SYS_openat, folder, path, flags, mode));
}

int slow_open(const char *path, int flags, mode_t mode)
{
    return delayed((int)syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

ALSO_AS(open64, open);
ALSO_AS(__open_2, open);
ALSO_AS(__open64_2, open);
ALSO_AS(openat64, openat);
ALSO_AS(__openat_2, openat);
