/* What users ask of a job: scancel and scontrol, and taking it out of jobs/. See outcome.h. */
#pragma once

#include "cache/outbox/outcome.h"
#include "cache/outbox/queue.h"
#include "remote/slurm/slurm.h"

int control_act(Cache *cache, Job *job, int task, Action action, const char *argument, Requester requester);
/* Cancels the job if it is live, and takes it out of jobs/. */
int control_remove(Cache *cache, Job *job, Requester requester);
int control_remove_task(Cache *cache, Job *job, int task, Requester requester);

void control_protect(Cache *cache, Job *job, bool protect, const char *who);
void control_rename_draft(Cache *cache, Job *job, const char *dir);
/* Moves ended jobs to history/, but for those that are protected or being saved, or that `chosen` (or NULL)
 * rejects. */
void control_clean(Cache *cache, bool (*chosen)(Job *job, void *data), void *data, const char *who);

/* The rest is for the outbox. 0 once control_holds_id() can be trusted. */
int control_check_id(Cache *cache, Job *job, gint64 since);
/* False if Slurm has given the job's id to another. */
bool control_holds_id(Cache *cache, Job *job);
/* Cancels a job that turned up in Slurm after it was removed or cancelled. */
void control_cancel_withdrawn(OutboxEntry *entry);
/* The duty OWED_PROTECTION. */
void control_tell_protection(OutboxEntry *entry);
