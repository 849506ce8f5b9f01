/* What lies in stage_dir, and how full its disk is. See cache/ready.h. */
#pragma once

#include "cache/context.h"

typedef struct Storage Storage;

Storage *storage_new(void);
/* After link_free(). */
void storage_free(Storage *storage);

int storage_need(Cache *cache, const char *stage_dir, gint64 since);
/* The content of cluster/storage.json. Borrowed; NULL if it was never fetched. */
json_t *storage_peek(Cache *cache);
/* The mount has changed what is there. */
void storage_forget(Cache *cache);
