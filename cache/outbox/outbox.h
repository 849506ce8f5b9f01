/* What must happen on the cluster, once: submissions, and what users ask of a job. See cache/ready.h. */
#pragma once

#include "cache/outbox/after.h"
#include "cache/outbox/cancel_many.h"
#include "cache/outbox/control.h"
#include "cache/outbox/copy.h"
#include "cache/outbox/fetch.h"
#include "cache/outbox/purge.h"
#include "cache/outbox/submission.h"

/* How a submission is getting on, for a reader who may wait for it. */
typedef enum {
    OUTBOX_IDLE,       /* nothing of the job is on its way to sbatch */
    OUTBOX_SENDING,    /* its first answer is expected any moment */
    OUTBOX_CAPTURING,  /* its project is being read, and an edit now would still reach it */
    OUTBOX_SYNCING,    /* that waits for a transfer, which has a deadline of its own */
    OUTBOX_OBSTRUCTED, /* it waits for the link or for Slurm */
} OutboxState;

OutboxState outbox_state(Cache *cache, const Job *job);
/* Whether the results of an ended job, or the log of what it waited for in vain, are still to come. */
bool outbox_is_fetching(Cache *cache, const Job *job);

/* The rest is for cache.c. */
Outbox *outbox_new(Cache *cache);
void outbox_start(Cache *cache);
/* Ends transfers and searches. Requests end with the link. */
void outbox_stop(Cache *cache);
void outbox_free(Outbox *outbox);
void outbox_link_up(Cache *cache);
/* The job changed, and there may be work for it now. */
void outbox_notice(Cache *cache, Job *job);
void outbox_pump(Cache *cache);
