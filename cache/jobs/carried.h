/*
 * An array that runs only some points of its directory *carries* the others: it has a copy of their rows,
 * each with the id that it ran under. The run before it is *kept* until it has an id, and for as long as
 * that run is live. Meanwhile the copies follow the kept run's own rows.
 */
#pragma once

#include "cache/jobs/job.h"

/* For a job that has just got its id: copies the rows that its plan names from the run before it. */
void carried_take(Job *job);
/* Brings the copies of a kept run's rows up to date. */
void carried_follow(Job *job, const Job *run);
/* For a job that was removed, which cancels its kept runs too. */
void carried_stop_following(Job *job);
