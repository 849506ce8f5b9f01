/* What came of something that a user asked for. The caller asks again until there is a result. */
#pragma once

#include "cache/context.h"

typedef struct Outcome Outcome;

/*
 * A call that takes one of these acts once however often it is made: it notes what it has begun in
 * `*outcome`, which starts as NULL and is released with outcome_release(). A refusal is -EPERM, and `events`
 * has its cause.
 */
typedef struct {
    const char *who; /* the process that asked, for `events`; or NULL */
    gint64 since;    /* see cache/ready.h */
    Outcome **outcome;
} Requester;

void outcome_release(Outcome *outcome);

/* The rest is for the outbox. */

/* An open one, with a second reference in the requester. */
Outcome *outcome_issue(Requester requester);
int outcome_result(Cache *cache, const Outcome *outcome);
/* Releases it. */
void outcome_close(Cache *cache, Outcome *outcome, int result);
/* Success will count only once all changes so far are on the disk, and becomes an error if they cannot be. */
void outcome_await_commit(Cache *cache, Outcome *outcome);
/* The same wait, for what Slurm has done already, and so is a success even if the disk is full. */
void outcome_await_attempt(Cache *cache, Outcome *outcome);
