/* Slurm's rows of a job in pieces are about slots (cache/jobs/piece.h). This makes them rows of its tasks. */
#pragma once

#include "cache/poller/marks_watch.h"
#include "remote/slurm/slurm.h"

/*
 * Hands `reply` on to `done`, with such rows replaced. Only its marks tell how a packed task fares, so those
 * are read first, and if they cannot be, the query has failed.
 */
void slots_translate(Cache *cache, const SlurmReply *reply, SlurmDone done, void *data);
/* For a packed job that Slurm has no rows of: the marks of each slot with an unfinished task. */
void slots_read_marks(Cache *cache, Job *job, MarksRead done);
