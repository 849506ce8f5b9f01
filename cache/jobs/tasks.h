/*
 * The rows of a job: its one record, or its tasks and their summary. For the poller, which announces changes.
 */
#pragma once

#include "cache/jobs/job.h"

/* The `reason` of a task that Slurm does not have yet, and of one that waits for its turn in a running slot.
 */
#define REASON_UNSENT "NotSubmitted"
#define REASON_PACKED "Packed"

/* Puts rows in place of what was known of their job or tasks. Returns whether anything changed. */
bool tasks_put(Job *job, Record *const *rows, guint count);
/* Sets the state of a single job, or of those of `which`, unless it is final. */
void tasks_assume(Job *job, const Ranges *which, State state);
/* Has the row of a task that was changed in place written to the journal. */
void tasks_note_changed(Job *job, int task);
/* Makes the job's `record` the summary of its tasks. */
void tasks_summarise(Job *job);
void tasks_summarise_carried(Job *job);

/*
 * Adds to `rows` one for each task that had a row of its own, and that squeue now lists in the group `row`.
 */
void tasks_find_requeued(const Job *job, const Record *row, GPtrArray *rows);
Ranges *tasks_of_rows(Record *const *rows, guint count);
/* These leave out the tasks that it carries, as do tasks_assume() and tasks_summarise(). */
guint tasks_count(const Job *job);
Ranges *tasks_unfinished(const Job *job);
bool tasks_have_ended(const Job *job, const Ranges *which);
/* Those of `which` that have no row of their own. */
Ranges *tasks_never_started(const Job *job, const Ranges *which);
