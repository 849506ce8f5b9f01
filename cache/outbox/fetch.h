/* Transfers besides a submission's own: results to this machine, a project or a login to the cluster. */
#pragma once

#include "cache/outbox/outcome.h"
#include "cache/outbox/queue.h"

/* These are as outcome.h says. `to` is absolute, or NULL for the spec's. */
int chores_fetch(Cache *cache, Job *job, const char *to, Asker asker);
int chores_sync(Cache *cache, const SyncOrder *order, Asker asker);
int chores_registry_login(Cache *cache, const char *host, const char *user, const char *password,
                          Asker asker);

/* For the outbox: the fetch that the spec of an ended job asked for. */
void fetch_as_planned(OutboxEntry *entry);
