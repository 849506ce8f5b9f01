#include "remote/base/clock.h"

#include <time.h>

gint64 clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / 1000;
}

gint64 clock_awake(void)
{
    return g_get_monotonic_time();
}

gint64 clock_epoch(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

guint clock_timer(guint ms, GSourceFunc due, void *data)
{
    return g_timeout_add(ms, due, data);
}
