/* Freeing the cluster's disk. See cache/ready.h. */
#pragma once

#include "cache/outbox/outcome.h"
#include "cache/outbox/queue.h"

typedef struct {
    Job *job; /* or NULL for all that ended at least `older` seconds ago, and what no job uses */
    gint64 older;
    bool force;            /* also a job with results that were never fetched */
    bool dry;              /* only say in `events` what would go */
    const char *stage_dir; /* absolute */
} PurgeOrder;

/* 0 once the folders are gone. If the order's one job is spared, -EPERM. */
int purge(Cache *cache, const PurgeOrder *order, Requester requester);

/* For the outbox: the duty OWED_PURGE, and what follows those of one order. */
void purge_remove(OutboxEntry *entry);
void purge_pump(Cache *cache);
