/* A spec's `after` as Slurm's dependencies. See cache/ready.h. */
#pragma once

#include "cache/outbox/queue.h"

/* Sets each entry's `job_key`. Returns the error for a name that means no job to wait for, else NULL. */
char *outbox_bind_after(Cache *cache, const Job *job, GPtrArray *after, bool drafts_count);
/* The hook is_saving() has ceased to hold for `saved`, which is in jobs/. Those that are `after` it go on. */
void outbox_note_save_ended(Cache *cache, Job *saved);

/*
 * The plan's `after` as a list for --dependency, leaving out what is already met. NOT_YET while an earlier
 * job has no id or no fresh state; -EINVAL, with `error`, if it can never be met.
 */
int after_resolve(OutboxEntry *entry, GString *terms, char **error);
/*
 * Leaves in `tasks` those that `each` lets run, and says in `why` what the others wait for. NOT_YET while
 * that is unknown; -EINVAL, with `why`, if they never can.
 */
int after_keep_ready(OutboxEntry *entry, Ranges *tasks, char **why);
/* `job` has its id: those that waited for the job it replaces now wait for it. */
void after_inherit(Cache *cache, Job *job);
/* Tells Slurm of that, for a job that it has already. */
void after_retarget(OutboxEntry *entry);
/*
 * Slurm runs the `singleton` jobs of one name in the order of their ids. So this is whether a job of the same
 * name was saved earlier and has no id yet, if either is such a job.
 */
bool after_is_behind_namesake(const OutboxEntry *entry);
