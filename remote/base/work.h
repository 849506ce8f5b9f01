/* Work that may block (a path the user named, /proc, name resolution), kept off the event loop. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Runs `run(data)` on another thread, then `done(data, false)` on the loop. If `timeout_ms` (0: none) passes
 * first, `done(data, true)` is called instead, while `run` may still be using `data`: it must then read only
 * what `run` never writes. `destroy(data)`, if given, runs on the loop once both are over.
 */
void work_start(void (*run)(void *data), void (*done)(void *data, bool late), GDestroyNotify destroy,
                void *data, unsigned timeout_ms);

/* Microseconds that never go back and keep counting while the machine sleeps. Every age is measured on it. */
gint64 clock_now(void);

/* Seconds since 1970 on this machine. */
gint64 clock_epoch(void);
