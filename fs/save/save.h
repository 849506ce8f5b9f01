/*
 * The events of the Save machine, which takes a spec.yaml that was written whole to the outbox, once. save.c
 * has its states. `job` is always the one that holds the directory, with its files loaded.
 */
#pragma once

#include "fs/node/node.h"

typedef enum {
    SAVE_IDLE,
    SAVE_AWAITING_WRITER,
    SAVE_AWAITING_FILES,
    SAVE_COMPILING,
} SaveState;

#define COPY_CUT_SHORT "the copy into this directory was cut short; copy again, or save spec.yaml again"
#define NAME_IS_TAKEN                                                                                    \
    "`%s` was not copied, since slurmfs keeps that name in a job's directory; rename it or use `sync`, " \
    "then save spec.yaml again"

/* `writer` has stored a whole spec. `error` is from save_check(), or NULL. */
void save_written(Tree *tree, Job *job, const Caller *writer, const char *error);
/*
 * `submit` or `resubmit` was written to ctl: there is no waiting and no dry run, and an unchanged spec
 * counts.
 */
void save_ordered(Tree *tree, Job *job, const Caller *caller, const char *only_tasks, bool afresh);
/* The writer will bring no further files. */
void save_writer_done(Tree *tree, Job *job);
/* The spec is about to be changed or removed, so a save that still waits is off. */
void save_spec_changing(Tree *tree, Job *job);
/* A file of the directory was changed (0), or opened (+1) or closed (-1) for writing. */
void save_file_touched(Tree *tree, Job *job, int opened);
/* A file did not arrive whole, so the copy that it is part of must not run. `writer` is for caller_is(). */
void save_file_failed(Tree *tree, Job *job, pid_t writer, const char *why);
/* That family is copying another job's directory here. */
void save_clone_seen(Tree *tree, Job *job, pid_t family);
/* The job has left jobs/. Its successor, if it has one, has taken the directory. */
void save_job_left(Tree *tree, Job *job);
/* No writer can bring the rest of its files any more. */
void saves_unmounted(Tree *tree);
void saves_free(Tree *tree);

/* What a close or a rename can be told at once: NULL, or why `text` will be rejected. */
char *save_check(Tree *tree, Job *job, GBytes *text, const Caller *writer);

SaveState save_state(Tree *tree, const Job *job);
/* Whose save waits for its writer or for files; NULL in the other states. */
const Caller *save_waiting_writer(Tree *tree, const Job *job);
bool save_is_clone(Tree *tree, const Job *job, pid_t family);
/* Whether any save has yet to reach the outbox; with `until_answered`, also to be answered by sbatch. */
bool saves_pending(Tree *tree, bool until_answered);
