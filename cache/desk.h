/*
 * The files in a job's directory. Those that were submitted are frozen in the job's `files`; over them lies
 * its desk, with what has been written since. A draft has only a desk. All calls need jobs_load() first.
 *
 * The larger files of a job that Slurm has are shelved: their content stays in the journal until jobs_load()
 * is called. Names, modes and sizes need only desk_load_names().
 */
#pragma once

#include "cache/jobs.h"
#include "remote/slurm/submit.h"

#define SPEC_NAME "spec.yaml"

/* A draft with an empty desk. */
Job *desk_new_draft(Jobs *jobs, const char *dir);

/* As jobs_load(), but for the content of shelved files. */
int desk_load_names(Jobs *jobs, Job *job);
/* Shelves what has not been asked for lately. Nobody may be between jobs_load() and a use of the content. */
void desk_shelve(Jobs *jobs, Job *job);
guint64 desk_file_size(const StagedFile *file);

/* What the directory shows at `path`: borrowed until the desk next changes. */
const StagedFile *desk_find(const Job *job, const char *path);
/* All that it shows below `folder` ("" for everything), by path. The array is the caller's; it borrows. */
GPtrArray *desk_list(const Job *job, const char *folder);
/* Whether `path` was submitted. */
bool desk_is_frozen(const Job *job, const char *path);
/* Whether the desk holds nothing that would make a different submission. */
bool desk_is_unchanged(const Job *job);
guint64 desk_size(const Job *job);

/* Takes `file`. */
void desk_put(Jobs *jobs, Job *job, StagedFile *file);
/* Takes `path` off the desk, so that a frozen file there shows again. */
void desk_drop(Jobs *jobs, Job *job, const char *path);

/* Copies of the files that a submission would carry: all but what editors leave beside a file. */
GPtrArray *desk_collect(const Job *job);
bool desk_is_litter(const char *path);

/* For the outbox: `files` from desk_collect() become the frozen ones; and back. */
void desk_freeze(Jobs *jobs, Job *job, GPtrArray *files);
void desk_thaw(Jobs *jobs, Job *job);
