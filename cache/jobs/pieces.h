/*
 * A job whose tasks go to Slurm in pieces. It is still one `Job`, with rows under its own task numbers. A
 * task that no piece has yet is in a group without an id.
 */
#pragma once

#include "cache/jobs/job.h"

/* The tasks that are still to be submitted, with those of the offer. */
Ranges *pieces_unsent(const Job *job);
bool pieces_are_owed(const Job *job);

/*
 * For a job with an id: those of its own submission, whether it has pieces or not. Each is a guint32. With
 * `among`, only of the pieces that have one of those tasks.
 */
GArray *pieces_ids(const Job *job, const Ranges *among);
/* The same as one text: all, or those of the pieces that wait or run. */
char *pieces_format_ids(const Job *job, bool only_live, const char *separator);
/* About how many of Slurm's jobs it has that wait or run. */
guint pieces_count_live(const Job *job);
guint pieces_count_slots(const Job *job);
