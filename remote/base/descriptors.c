#include "remote/base/descriptors.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

/* closefrom() needs glibc 2.34. */
void descriptors_close_from(int first)
{
    DIR *open = opendir("/proc/self/fd");

    if (!open)
        return;
    for (const struct dirent *entry; (entry = readdir(open));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= first && fd != dirfd(open))
            close(fd);
    }
    closedir(open);
}
