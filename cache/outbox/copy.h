/* What the mount does for a job's copy of its project: see remote/files/copy.sh, and cache/ready.h. */
#pragma once

#include "cache/outbox/queue.h"

/* Whether the job has a copy that copy.sh fills. */
bool copy_is_lazy(const Job *job);

/* 0 once the copy has its files, also if the job has not started. */
int copy_need_filled(Cache *cache, Job *job, gint64 since);

/* The same, and no file is shared with another job. It asks anew for each `since`. */
int copy_need_own(Cache *cache, Job *job, gint64 since);

/* Makes it while Slurm decides, instead of in the job. Only one waiting job at a time gets that. */
void copy_begin_early(Cache *cache, Job *job);

/* The duty OWED_SHARE. */
void copy_share(OutboxEntry *entry);
