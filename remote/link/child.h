/* The link's processes. They hold no descriptor of this one but those given, and run in the root folder. */
#pragma once

#include "remote/link/wire.h"

typedef enum {
    CHILD_DETACHED, /* in a session of its own; ends with this process */
    CHILD_TERMINAL, /* may ask on the terminal, yet outlives its closing and its Ctrl-C; ends with this
                       process */
    CHILD_FREE,     /* in a session of its own; left to end by itself */
} ChildKind;

typedef struct Child Child;

/* `ends` become its input and output, and its stderr; -1 is /dev/null. They stay the caller's. */
Child *child_spawn(const char *const *argv, const char *const *envp, WireEnds ends, ChildKind kind,
                   GError **error);

/* Ends it, unless it is CHILD_FREE. */
void child_free(Child *child);

bool child_is_running(Child *child);

/* Blocks: only for other threads. Returns the exit status, or -1. `out` and `err` are always set. */
int child_run(const char *const *argv, unsigned timeout_ms, char **out, char **err);

/* The path of this program. After an upgrade the running file is gone, and its successor stands there. */
char *child_own_program(void);
