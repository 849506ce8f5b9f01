/*
 * The marks that a job's script appends to STAGE_MARKS, a line each, written with one call:
 *
 *     KIND TASK RESTART EPOCH DETAIL
 *
 * TASK is the array task or "-"; RESTART is SLURM_RESTART_COUNT or 0.
 *
 *     start       DETAIL is the host
 *     exit        DETAIL is the exit status. Not written by an attempt that requeues itself or is killed.
 *                 For a packed task, its last highlighted line may follow after a space.
 *     retry       DETAIL is the cause in words; the script then requeues itself
 *     checkpoint  the same, before the time limit
 */
#pragma once

#include <glib.h>

typedef enum {
    MARK_START,
    MARK_EXIT,
    MARK_RETRY,
    MARK_CHECKPOINT,
} MarkKind;

typedef struct {
    MarkKind kind;
    int task, restart;
    gint64 time;
    char *detail;
    const char *highlight; /* the end of `detail`, or NULL */
} Mark;

/* An array of Mark. Lines that are torn or unknown are passed over. */
GPtrArray *marks_parse(const char *text, size_t length);
