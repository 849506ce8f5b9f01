/*
 * A log whose path holds no job id, such as `output: train.log`, is overwritten by the next job that has the
 * same path. This notes that job in the earlier one, so that its text is not shown as the earlier one's.
 */
#pragma once

#include "cache/jobs/jobs.h"

typedef struct SharedLogs SharedLogs;

SharedLogs *shared_logs_new(Jobs *jobs);
void shared_logs_free(SharedLogs *shared);
/* After any change to a job. */
void shared_logs_notice(SharedLogs *shared, Job *job);
/* Forgets the jobs that have left memory. */
void shared_logs_sweep(SharedLogs *shared);

/*
 * NULL if the log, last changed at `mtime`, can still be this run's. Otherwise the line that is shown in its
 * place.
 */
char *shared_log_replacement(const Job *job, int task, Stream stream, gint64 mtime);
/* Whether a later job may have just begun to write it, though the mount has not seen that job start. */
bool shared_log_is_doubtful(const Job *job, int task, Stream stream, gint64 mtime);
/* The job that will overwrite that log once it starts, or NULL. */
Job *shared_log_next_job(Jobs *jobs, const Job *job, Stream stream);
