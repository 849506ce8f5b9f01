/* The mount's `events`: "TIME DIRECTORY ID what happened (by PROCESS[PID])", with "-" for what is missing. */
#pragma once

#include "cache/context.h"

/* `job` and `who` may be NULL. The text is made printable. */
void events_add(Cache *cache, Job *job, const char *who, const char *format, ...) G_GNUC_PRINTF(4, 5);
void events_add_status(Cache *cache, Job *job);

/* The last lines of earlier mounts. */
GString *events_load(Cache *cache);
