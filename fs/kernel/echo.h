/*
 * inotify events for changes that did not come through the mount. No notification of FUSE raises one, but a
 * real mkdir, unlink or utimensat does. So a helper process repeats each change as such a call, and the
 * session answers it from what is already so: a request of the helper never reaches an operation that changes
 * anything. Its calls make the mount busy, so it makes them only in folders that a program watches.
 */
#pragma once

#include "fs/kernel/node.h"

typedef struct Echo Echo;

/* Forks the helper, so it comes before any thread and any descriptor that must not be shared. */
Echo *echo_new(const char *mountpoint);
void echo_free(Echo *echo);

typedef enum {
    ECHO_CREATED,
    ECHO_DELETED,
    ECHO_MODIFIED,
    /* No event: the kernel lets go of the name and all below it, unless a program works in there. */
    ECHO_UNUSED,
} EchoKind;

/* `folder` may be NULL, for one that the kernel does not know and so nobody watches. */
void echo_send(Echo *echo, EchoKind kind, Node *folder, const char *name, guint32 mode);

/* The mount is going: nothing more is repeated. */
void echo_stop(Echo *echo);

/* For the session. Whether a request of `pid` is the helper's. */
bool echo_note_request(Echo *echo, pid_t pid);
/* The helper must find a name as it was before the change: -ENOENT, a stand-in in `out`, or neither. */
int echo_lookup(Echo *echo, Node *folder, const char *name, Node **out);
