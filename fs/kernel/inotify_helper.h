/*
 * inotify events for changes that did not come through the mount. No notification of FUSE raises one, but a
 * real mkdir, unlink or utimensat does. So a helper process repeats each change as such a call, and the
 * session answers it from what is already so: a request of the helper never reaches an operation that changes
 * anything. Its calls make the mount busy, so it makes them only in folders that a program watches.
 */
#pragma once

#include "fs/node/node.h"

typedef struct InotifyHelper InotifyHelper;

/* Forks the helper, so it comes before any thread and any descriptor that must not be shared. */
InotifyHelper *inotify_helper_new(const MountOptions *options);
void inotify_helper_free(InotifyHelper *helper);

typedef enum {
    NOTIFY_CREATED,
    NOTIFY_DELETED,
    NOTIFY_MODIFIED,
    /* No event: the kernel lets go of the name and all below it, unless a program works in there. */
    NOTIFY_UNUSED,
    NOTIFY_IS_WATCHED, /* no event: it sets the node's `is_watched` */
} NotifyKind;

/* `folder` may be NULL, for one that the kernel does not know and so nobody watches. */
void inotify_helper_send(InotifyHelper *helper, NotifyKind kind, Node *folder, const char *name,
                         guint32 mode);

/* The mount is going: nothing more is repeated. */
void inotify_helper_stop(InotifyHelper *helper);

/* For the session. Whether a request of `pid` is the helper's. */
bool inotify_helper_note_request(InotifyHelper *helper, pid_t pid);
/* The helper must find a name as it was before the change: -ENOENT, a stand-in in `out`, or neither. */
int inotify_helper_lookup(InotifyHelper *helper, Node *folder, const char *name, Node **out);
