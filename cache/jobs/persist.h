/* Moves jobs and their tasks between the table and the journal. See cache/ready.h. */
#pragma once

#include "cache/jobs/table.h"

/* Reads the jobs that are listed or still owed something. NULL if the journal cannot be read. */
Jobs *jobs_new(Journal *journal, TableHooks hooks);

/* Brings jobs of history/ back into memory: 0 once they are, or -EIO. */
int jobs_recall_day(Jobs *jobs, const char *name, gint64 since);
/* The same, answering `question`. */
void jobs_recall_id(Jobs *jobs, guint32 id, Question *question);
void jobs_recall_key(Jobs *jobs, gint64 key, Question *question);
