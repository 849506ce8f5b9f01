/* What /proc says of the process behind a request. It is read off the loop, since that can block. */
#pragma once

#include "fs/kernel/node.h"

typedef struct {
    pid_t pid;        /* of the whole process; the thread's own if /proc did not tell */
    pid_t family;     /* the same; but rsync works as three processes, and this is the first */
    char name[16];    /* as ps shows it: for a script, the script's */
    char program[16]; /* its executable's */
    bool exiting;
    int wait_status; /* if it is exiting */
    bool holds;      /* it has a descriptor on the path that was asked about */
    bool signalled;  /* a signal waits for it that may be meant to end its call */
    bool unknown;    /* /proc did not answer in time */
} Process;

typedef struct Inspection Inspection;

/* `path` is relative to the mount's root, or NULL. `news` is called when the result is there. */
Inspection *inspection_start(pid_t thread, const char *path, void (*news)(void *data), void *data);
/* For a process that has ended: `wait_status` is 0 unless the kernel still tells it. Takes `pidfd`. */
Inspection *inspection_start_ended(pid_t pid, int pidfd, void (*news)(void *data), void *data);
/* NULL until it is there. */
const Process *inspection_result(const Inspection *inspection);
void inspection_release(Inspection *inspection);

/* "vim[4711]", for `events`. */
char *process_describe(const Process *process);
bool process_is_shell(const Process *process);
/* Whether a signal ended it, if it is exiting. */
bool process_was_killed(const Process *process);
/* Whether it copies trees, and ends when it has. */
bool process_is_copier(const Process *process);
