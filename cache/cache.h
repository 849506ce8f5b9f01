/* What is known of one cluster and what is owed to it: the parts of this layer, wired together. */
#pragma once

#include "cache/context.h"
#include "cache/details/details.h"

/* Opens the journal and starts connecting. The options' strings must outlive it. `warning` may be set too. */
Cache *cache_new(const CacheOptions *options, CacheHooks hooks, char **warning, char **error);
/* Once the link has been seen to work, or the mount is to start offline: begins to poll and to send. */
void cache_start(Cache *cache);
/* Every Log must have been released. */
void cache_free(Cache *cache);

/* From this login, else from the last one. NULL if the cluster was never reached. */
const char *cache_home(Cache *cache);
const char *cache_user(Cache *cache);
const char *cache_slurm_version(Cache *cache);

/* For `refresh`: whatever was asked of the cluster before is asked again, unless the answer is final. */
void cache_expire(Cache *cache);
/* Why nothing can be recorded, or NULL. */
const char *cache_journal_error(Cache *cache);
/* 0 once all that was changed before the first call is on the disk. `commit_seq` starts as 0. */
int cache_flush(Cache *cache, guint64 *commit_seq);
