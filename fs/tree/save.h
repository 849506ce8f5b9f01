/*
 * From a spec.yaml that has been written whole to the outbox, once.
 *
 * A shell's save goes at once. Any other writer may be copying a folder in any order, so its save waits until
 * it exits, reads the job's state, or leaves the directory alone for a moment. `job` is always the one that
 * holds the directory, with its files loaded.
 */
#pragma once

#include "fs/tree/item.h"

/* What a close or a rename can be told: NULL, or why `text` will be rejected. */
char *save_check(Tree *tree, Job *job, GBytes *text, const Process *writer);

/* `writer`, in its thread `thread`, has put a whole spec on the desk. `error` is from save_check(), or NULL.
 */
void save_request(Tree *tree, Job *job, const Process *writer, pid_t thread, const char *error);
/* For `submit` and `resubmit`: no waiting, no dry run, and an unchanged spec counts. */
void save_order(Tree *tree, Job *job, const Process *asker, const char *only_tasks);
/* Ends the wait for the writer. */
void save_hurry(Tree *tree, Job *job);

/* The spec is about to be changed or removed, so a save that still waits for its writer is off. */
void save_note_spec_change(Tree *tree, Job *job);
/* A file of the directory was changed, or opened (+1) or closed (-1) for writing. */
void save_note_activity(Tree *tree, Job *job, int opened);
/* Here `who` is a thread, or the `family` of a Process. */
/* A file of `who` did not arrive whole, so the copy that it is part of must not run. */
void save_note_loss(Tree *tree, Job *job, pid_t who, const char *why);
/* Another job's directory is being copied here. */
void save_note_clone(Tree *tree, Job *job, pid_t who);
bool save_is_clone(Tree *tree, const Job *job, pid_t who);
/* No copier that still runs can bring the rest of its files. */
void save_note_unmount(Tree *tree);

#define COPY_CUT_SHORT "the copy into this directory was cut short; copy again, or save spec.yaml again"

bool save_is_under_way(Tree *tree, const Job *job);

typedef enum {
    AWAIT_COMPILED, /* for a change to the directory: only a save that can no longer be put off */
    AWAIT_SAVE,     /* until a save has reached the outbox */
    AWAIT_NAMES,    /* briefly, for that and for sbatch's answer; never for the writer itself */
    AWAIT_ANSWER,   /* the same, and a writer that asks is done */
    AWAIT_CAPTURE,  /* until the project that it syncs has been read */
    AWAIT_ID,       /* until Slurm has answered, or cannot */
} Await;

/* 0 or NOT_YET. `job` may be one that has been succeeded. */
int save_await(Request *request, Tree *tree, Job *job, Await what);

/* The job has left jobs/. `successor` is NULL unless one has taken its directory. */
void save_pass_on(Tree *tree, Job *job, Job *successor);
void save_forget_all(Tree *tree);
