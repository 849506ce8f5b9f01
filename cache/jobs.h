/* The table of jobs, kept in the journal. See cache/ready.h for NOT_YET. */
#pragma once

#include "cache/job.h"
#include "cache/ready.h"

typedef struct Jobs Jobs;

/* How long a job of history/ stays in memory, if nothing else holds it. */
#define JOB_UNUSED_AFTER (5 * G_TIME_SPAN_MINUTE)

/* The jobs in jobs/, oldest first. The array is borrowed, and holds until the loop's next turn. */
GPtrArray *jobs_listed(Jobs *jobs);
/* Every job in memory, those of history/ that were looked at too, in the order of their keys. Borrowed. */
GPtrArray *jobs_known(Jobs *jobs);

Job *jobs_by_name(Jobs *jobs, const char *dir);
/* Only among the jobs in memory; see history_find_id(). */
Job *jobs_by_id(Jobs *jobs, guint32 id);
Job *jobs_by_key(Jobs *jobs, gint64 key);

/* 0 once the job's files, with their content, and its `notes` are in memory. */
int jobs_load(Jobs *jobs, Job *job);

/* Stores a note in the journal, and in `notes` if they are loaded. */
void jobs_keep_note(Jobs *jobs, Job *job, const char *name, GBytes *content);
