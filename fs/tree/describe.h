/* The files of a job's directory that a fetch puts beside its results. */
#pragma once

#include "cache/jobs/job.h"
#include "remote/base/words.h"

/* As CacheHooks' `describe`. */
int job_describe(Job *job, gint64 since, Words *files, void *tree);
