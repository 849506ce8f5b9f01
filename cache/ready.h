/*
 * How the cache answers without blocking. A call that may need the cluster or the disk returns 0 when its
 * answer is there, a negative errno when it cannot be had, and NOT_YET after starting whatever will settle
 * it. The cache's owner is then told that there is news, and simply calls again. `since` is the clock_now()
 * at which the caller first asked: an attempt that failed after that is the caller's failure, while one that
 * failed before is made anew.
 */
#pragma once

#include <errno.h>

enum {
    NOT_YET = -EINPROGRESS
};
