/* For the drivers. strerrorname_np() needs glibc 2.32. */
#pragma once

#include <errno.h>
#include <string.h>

#define ERRNO_NAME(name) [name] = #name

static inline const char *errno_name(int number)
{
    static const char *const names[256] = {
        ERRNO_NAME(EACCES),       ERRNO_NAME(EAGAIN),    ERRNO_NAME(ECONNRESET), ERRNO_NAME(EFBIG),
        ERRNO_NAME(EHOSTUNREACH), ERRNO_NAME(EINVAL),    ERRNO_NAME(EIO),        ERRNO_NAME(EMSGSIZE),
        ERRNO_NAME(ENOENT),       ERRNO_NAME(ENOTDIR),   ERRNO_NAME(EOPNOTSUPP), ERRNO_NAME(EPERM),
        ERRNO_NAME(ERANGE),       ERRNO_NAME(ETIMEDOUT),
    };
    return number > 0 && number < 256 && names[number] ? names[number] : strerror(number);
}
