/*
 * Preloaded into the daemon, it gives that one process the faults of a machine. In the folder MACHINE_FAULTS:
 *
 *     clock   seconds by which the date is moved
 *     slept   seconds for which the machine was suspended
 *     disk    the errno with which a sync fails, or -1 for one that waits; it then creates `disk.reached`
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static int folder = -1;

__attribute__((constructor)) static void start(void)
{
    const char *path = getenv("MACHINE_FAULTS");
    folder = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    unsetenv("LD_PRELOAD");
}

static long setting(const char *name)
{
    char text[32] = "";
    int saved = errno, fd = folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        syscall(SYS_read, fd, text, sizeof text - 1);
        close(fd);
    }
    long number = strtol(text, NULL, 10);
    errno = saved;
    return number;
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (clock_id == CLOCK_REALTIME)
        tp->tv_sec += setting("clock");
    if (clock_id == CLOCK_REALTIME || clock_id == CLOCK_BOOTTIME)
        tp->tv_sec += setting("slept");
    return result;
}

int gettimeofday(struct timeval *tv, void *tz)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    *tv = (struct timeval){.tv_sec = now.tv_sec, .tv_usec = now.tv_nsec / 1000};
    return 0;
}

int fdatasync(int fildes)
{
    long fault;
    while ((fault = setting("disk")) < 0) {
        int mark = openat(folder, "disk.reached", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (mark >= 0)
            close(mark);
        usleep(20000);
    }
    if (!fault)
        return (int)syscall(SYS_fdatasync, fildes);
    errno = (int)fault;
    return -1;
}

int fsync(int fd)
{
    return fdatasync(fd);
}
