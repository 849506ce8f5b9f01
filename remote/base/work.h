/* Work that may block (a path the user named, /proc, name resolution), kept off the event loop. */
#pragma once

#include "remote/base/clock.h"

#include <stdbool.h>

/*
 * Runs `run(data)` on another thread, then `done(data, false)` on the loop. If `timeout_ms` (0: none) passes
 * first, `done(data, true)` is called instead, while `run` may still be using `data`: it must then read only
 * what `run` never writes. `destroy(data)`, if given, runs on the loop once both are over.
 */
void work_start(void (*run)(void *data), void (*done)(void *data, bool late), GDestroyNotify destroy,
                void *data, unsigned timeout_ms);
