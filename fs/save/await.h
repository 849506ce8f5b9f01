/*
 * Holds a request back until a save has got far enough. close() does not wait for the release that starts the
 * save, so without this `echo ... > spec.yaml; cat status` would show the state from before.
 */
#pragma once

#include "fs/node/node.h"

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

/*
 * For the call that completes a spec with `sync`: the next command may edit the project. NOT_YET, or 0 with
 * `writer` marked. If it then `awaits_capture`, the call must go on to save_await() that.
 */
int save_guard_project(Request *request, Tree *tree, GBytes *spec, Caller *writer, bool is_done);

/*
 * Waits for a save and for fresh data of the node's job. ESTALE if the node is no longer what its path means.
 */
int job_prepare(Request *request, Node *node);
