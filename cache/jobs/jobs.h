/* Changes to the table of jobs. Each is indexed, stored in the journal and announced through the hooks. */
#pragma once

#include "cache/jobs/files.h"

/* How long a job of history/ stays in memory, if nothing else holds it. */
#define JOB_UNUSED_AFTER (5 * G_TIME_SPAN_MINUTE)

/* Takes a new job, with its `dir` and `place` set. */
void jobs_add(Jobs *jobs, Job *job);
/* A draft with no files. */
Job *jobs_new_draft(Jobs *jobs, const char *dir);
/* To be called after any change to a job. */
void jobs_touch(Jobs *jobs, Job *job);
/* `dir` is NULL to keep the name. A job that is nowhere and not open leaves the journal. */
void jobs_move(Jobs *jobs, Job *job, JobPlace place, const char *dir);
/* Gives an ended job's directory to a new draft with the same files, and moves the job to history/. With
 * `keep` the job may be live, and becomes the draft's kept run instead. */
Job *jobs_succeed(Jobs *jobs, Job *job, bool keep);
/* Moves its kept runs to history/: all, or those that have ended. */
void jobs_release_kept_runs(Jobs *jobs, Job *job, bool all);
/* Brings a job that turns out to be live back into jobs/, as NAME-ID. */
void jobs_relist(Jobs *jobs, Job *job);
/* NAME-ID, or a variant of it that no directory in jobs/ has. */
char *jobs_free_name(Jobs *jobs, const char *name, guint32 id);
/* Drops from memory what history/ holds and nobody has used for a while. */
void jobs_evict(Jobs *jobs, void (*leaving)(Job *job, void *data), void *data);
