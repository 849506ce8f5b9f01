/* Compiles a spec. That reads files which the user named, so it runs off the loop and with a deadline. */
#pragma once

#include "fs/node/node.h"

typedef struct Compilation Compilation;

typedef struct {
    Plan *plan; /* may be stolen */
    SyncOrder *sync;
    GPtrArray *files; /* what the plan was made from */
    char *error;      /* if there is neither plan nor order */
} Compiled;

/* The job's files must be loaded. `done` is not called once the compilation is released. */
Compilation *compilation_start(Tree *tree, const Job *job, const char *only_tasks, void (*done)(void *data),
                               void *data);
/* For `sync DIR`. The cache has news when it is over. */
Compilation *compilation_start_sync(Tree *tree, const char *folder);
/* NULL until it is over. */
Compiled *compilation_result(Compilation *compilation);
void compilation_release(Compilation *compilation);
