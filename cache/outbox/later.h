/* The pieces of a job after its first: see offer.h. */
#pragma once

#include "cache/outbox/queue.h"

/* Sends, repeats or withdraws the job's offer, if it may. */
void later_step(OutboxEntry *entry);
/* Slurm's own records show that the offer has gone through. */
void later_found(Cache *cache, Job *job, guint32 id);
/* Cancels those of `which` that Slurm does not have; with NULL, all. Returns whether there were any. */
bool later_cancel(Cache *cache, Job *job, const Ranges *which);
/*
 * Slurm has cancelled the job, which had so many pieces when it was asked. Cancels the rest, and returns
 * false if a piece has reached Slurm meanwhile, so that another scancel is owed.
 */
bool later_end_cancel(Cache *cache, Job *job, guint pieces);
