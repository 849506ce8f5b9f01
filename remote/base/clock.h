/* Time and timers. A unit test that must set the clock links tests/unit/lib/clock.c in place of clock.c. */
#pragma once

#include <glib.h>

/* Microseconds that never go back and keep counting while the machine sleeps. Every age is measured on it. */
gint64 clock_now(void);

/* The same, except that it stands still while the machine sleeps. */
gint64 clock_awake(void);

/* Seconds since 1970 on this machine. */
gint64 clock_epoch(void);

/* As g_timeout_add(). */
guint clock_timer(guint ms, GSourceFunc due, void *data);
