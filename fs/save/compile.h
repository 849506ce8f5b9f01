/* Compiles a spec. That reads files which the user named, so it runs off the loop and with a deadline. */
#pragma once

#include "fs/node/node.h"

typedef struct Compilation Compilation;

typedef struct {
    Plan *plan; /* may be stolen */
    SyncOrder *sync;
    GPtrArray *files; /* what the plan was made from */
    char *error;      /* if there is neither plan nor order */
    bool unchanged;   /* it was compared, and would run what the job has run */
    bool in_part;     /* it is for some of an array's tasks */
} Compiled;

/*
 * The job's files must be loaded. `done` is not called once the compilation is released. With `compare` they
 * are as the job ran with them, and all else that it would run is looked at too.
 */
Compilation *compilation_start(Tree *tree, const Job *job, const Job *last_run, const char *only_tasks,
                               bool compare, void (*done)(void *data), void *data);
/* For `sync DIR`. The cache has news when it is over. */
Compilation *compilation_start_sync(Tree *tree, const char *folder);
/* NULL until it is over. */
Compiled *compilation_result(Compilation *compilation);
void compilation_release(Compilation *compilation);
