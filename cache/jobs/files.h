/*
 * The files in a job's directory, in two layers. Below are those that were submitted, which are frozen; over
 * them lies what has been edited since. A draft has only the upper layer.
 *
 * Every call needs job_files_load_names() first. The content of a file other than the spec or a link needs
 * job_files_load() too, and may leave memory again in a later turn of the loop: see
 * job_files_keep_loaded_if().
 */
#pragma once

#include "cache/jobs/table.h"
#include "remote/slurm/submit.h"

#define SPEC_NAME "spec.yaml"

/* 0 once the job's files, with their content, and its `kept_details` are in memory. */
int job_files_load(Jobs *jobs, Job *job);

/* Stores a note in the journal, and in `kept_details` if they are loaded. */
void job_files_keep_note(Jobs *jobs, Job *job, const char *name, GBytes *content);

/*
 * 0 once the names, modes and sizes of the job's files, its spec and its `kept_details` are read from the
 * journal.
 */
int job_files_load_names(Jobs *jobs, Job *job);
/*
 * A job's content is not unloaded while `needs_content` (or NULL) says that it will be used without a load.
 */
void job_files_keep_loaded_if(Jobs *jobs, bool (*needs_content)(Job *job, void *data), void *data);
guint64 staged_file_size(const StagedFile *file);

/* What the directory shows at `path`: borrowed until its files next change. */
const StagedFile *job_files_find(const Job *job, const char *path);
/* All that it shows below `folder` ("" for everything), by path. The array is the caller's; it borrows. */
GPtrArray *job_files_list(const Job *job, const char *folder);
/* The same for what was submitted, whatever has been edited since. */
const StagedFile *job_files_find_submitted(const Job *job, const char *path);
/* Whether `path` was submitted. */
bool job_files_is_frozen(const Job *job, const char *path);
/* Whether nothing was edited that would make a different submission. */
bool job_files_is_unchanged(const Job *job);
guint64 job_files_size(const Job *job);

/* The name of the only file at its top that starts with #!, as far as their content is loaded; else NULL. */
const char *job_files_lone_script(const Job *job);

/* Takes `file`. */
void job_files_put(Jobs *jobs, Job *job, StagedFile *file);
/* Removes the edited file at `path`, so that a frozen file there shows again. */
void job_files_drop(Jobs *jobs, Job *job, const char *path);

/* Copies of the files that a submission would carry: all but what editors leave. Needs their content. */
GPtrArray *job_files_collect(const Job *job);
bool job_files_is_editor_leftover(const char *path);

/* For the outbox: `files` from job_files_collect() become the frozen ones; and back. */
void job_files_freeze(Jobs *jobs, Job *job, GPtrArray *files);
void job_files_thaw(Jobs *jobs, Job *job);

/* Drops the submitted files but for the spec. */
void job_files_keep_only_spec(Jobs *jobs, Job *job);

/* For jobs.c. A new job starts with no files, or with those that `from` shows, as edited ones. */
void job_files_start_empty(Job *job);
void job_files_copy(Jobs *jobs, Job *from, Job *to);
void job_files_drop_edits(Jobs *jobs, Job *job);
void job_files_erase(Jobs *jobs, Job *job);
