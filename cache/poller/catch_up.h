/* Finds in sacct the jobs that came and went between two squeues, as while the laptop was shut. */
#pragma once

#include "cache/context.h"

struct CatchUp *catch_up_new(void);

/* `previous` is when squeue answered before this time, in seconds since 1970. */
void catch_up_after_poll(Cache *cache, gint64 previous);
/* Whether such jobs are about to appear. */
bool catch_up_is_running(Cache *cache);
