/*
 * An *offer* is a further try at sbatch for a job that did not fit, or that must go in pieces: some of its
 * tasks, or the whole of a job with `wait_for_room`. Each has a claim of its own, and is in the journal
 * before it leaves. A job has one at a time, and the next only once the cluster has said what came of the
 * last. So each task reaches Slurm once.
 *
 * Up to the first id, the Submission machine sends the offers. Later ones are later.c's.
 */
#pragma once

#include "cache/outbox/queue.h"

/* Whether the job's next request is about an offer. */
bool offer_is_needed(const Job *job);
/*
 * Makes an offer if the job has none. 0 once the journal has it, NOT_YET while none can be made, or -EINVAL
 * with `error` if none ever can.
 */
int offer_make(OutboxEntry *entry, char **error);

/* Sends `order` as the job's offer, if it has one. A withdrawal has no `files`. */
void offer_send(OutboxEntry *entry, SubmitOrder *order, SubmitDone done);
/* Drops the offer. Returns NULL if there may be another, else the reason for the user. */
char *offer_refused(OutboxEntry *entry, const char *words);
