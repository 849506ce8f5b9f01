/*
 * Reads the marks of jobs (cache/jobs/marks.h): once when asked, and as they grow while somebody waits for
 * the job. They tell why it was requeued, and they show its start and its end before the next squeue would.
 */
#pragma once

#include "cache/context.h"
#include "cache/jobs/marks.h"

struct MarksWatch *marks_watch_new(void);
void marks_watch_free(struct MarksWatch *all);

/* `marks` is of Mark, and NULL if they could not be read afresh. With `holes`, NFS has lost some. */
typedef void (*MarksRead)(Cache *cache, Job *job, const GPtrArray *marks, bool holes);
/* `done` may be NULL. */
void marks_watch_read(Cache *cache, Job *job, MarksRead done);

/* `change` is 1 when somebody begins to wait for the job, and -1 when they stop. */
void marks_watch_count_waiter(Cache *cache, Job *job, int change);
bool marks_watch_has_live_waiter(Cache *cache);

void marks_watch_log_changed(Cache *cache, Log *log, bool rewritten);
/* These two return whether some job's marks are ahead of Slurm, so that squeue should be asked early. */
bool marks_watch_pump(Cache *cache);
bool marks_watch_after_poll(Cache *cache);
