/* `cancel` on the mount's own ctl: many jobs with one scancel. Their directories stay. See outcome.h. */
#pragma once

#include "cache/outbox/outcome.h"

/*
 * `which` has globs for directories in jobs/, or is the one word "all" or "pending". Protected jobs and those
 * of scrontab are spared. A submission that Slurm does not have yet is rejected.
 */
int cancel_many(Cache *cache, const char *const *which, Requester requester);
