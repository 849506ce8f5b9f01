/* The requests of a submission: its sync, its sbatch, its withdrawal; and what their answers do to it. */
#pragma once

#include "cache/outbox/queue.h"

/* Starts the next request of a job that Slurm does not have yet, if it may. */
void send_step(OutboxEntry *entry);
/* Slurm's own records show that the submission has gone through. */
void send_found(Cache *cache, Job *job, guint32 id);
bool send_awaits_sbatch(Cache *cache, const Job *job);
