/* The files of a job's directory that a fetch puts beside its results. */
#pragma once

#include "cache/jobs/job.h"

/* As CacheHooks' `describe`. */
int job_describe(Job *job, gint64 since, GStrvBuilder *files, void *tree);
