/* Transfers besides a submission's own: results to this machine, a project or a login to the cluster. */
#pragma once

#include "cache/outbox/outcome.h"
#include "cache/outbox/queue.h"

/* These are as outcome.h says. `to` is absolute, or NULL for the spec's. */
int outbox_fetch(Cache *cache, Job *job, const char *to, Requester requester);
int outbox_sync(Cache *cache, const SyncOrder *order, Requester requester);
/* Brings the project as it is now into a live job's copy. */
int outbox_sync_job(Cache *cache, Job *job, Requester requester);
int outbox_registry_login(Cache *cache, const char *host, const char *user, const char *password,
                          Requester requester);

/* For the outbox: the fetch that the spec of an ended job asked for. */
void fetch_as_planned(OutboxEntry *entry);
/* The same for `every`, while it runs. */
void fetch_meanwhile(OutboxEntry *entry);
