/* The earlier runs of a requeued job or task, and why each ended. */
#pragma once

#include "cache/jobs/job.h"

/* The entry of the job's `attempts` for that run, made if missing; NULL once there are too many. */
Attempt *attempts_get(Job *job, int task, int restart);
/* Fills in what is not yet known of the run that `row` is about. `cause` may be NULL. */
void attempts_close(Job *job, int task, const Record *row, const char *cause);
/* `row` is about to replace `old`, which may be NULL. Returns whether there was a requeue in between. */
bool attempts_note_restarts(Job *job, const Record *old, const Record *row);
/* Shows the job or task as waiting again, after a requeue through `ctl`. */
void attempts_assume_requeued(Job *job, int task);

/* Whether sacct's `row` lags behind `known` by a requeue. */
bool attempts_is_earlier(const Record *row, const Record *known);
bool attempts_lack_cause(const Job *job);
