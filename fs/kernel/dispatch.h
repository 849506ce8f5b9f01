/* Runs the kernel's requests, and parks those that must wait. Private to fs/kernel. */
#pragma once

#include "fs/kernel/kernel.h"
#include "fs/kernel/suspend_linux.h"

#include <fuse_lowlevel.h>

/* An open or a stat that was answered ESTALE. The kernel repeats each once. */
typedef struct {
    pid_t thread;
    guint64 ino;
    gint64 at;
} Repeat;

struct Kernel {
    KernelOptions options;
    struct fuse_session *session;
    struct fuse_buf buffer;
    guint source, timer, announcer;
    gint64 timer_at;
    GQueue parked;                     /* of Operation */
    GQueue interrupted;                /* of Operation: writes that were let go for a suspend */
    GHashTable *known;                 /* the nodes that the kernel remembers */
    GHashTable *handles;               /* a set, which releases the Handle that is removed from it */
    GArray *stale_opens, *stale_stats; /* of Repeat */
    GHashTable *diversions;            /* by thread; see diversion.h */
    void (*also_wake)(Kernel *kernel); /* at each kernel_wake() */
    Suspend *suspend;
    bool closing;
};

typedef struct Operation Operation;

/* One request of the kernel. What it points to is borrowed, until it is parked. */
struct Operation {
    Request request;
    Kernel *kernel;
    fuse_req_t fuse;
    guint64 id;                       /* the kernel's */
    int (*run)(Operation *operation); /* answers and returns 0, or returns the error to answer with */
    bool is_close;                    /* no signal ends it, and the caller's hold on the file is inspected */
    bool missed_link;                 /* an open that was diverted in vain */
    bool for_page_cache;              /* a read */
    gint64 look_for_signal_at;        /* 0 until the kernel reports a signal */
    struct CallerQuery *inspection;   /* of the caller, while that runs */
    CallerRepeats repeated_by;        /* callers with one of these may be let go for a suspend */
    LeftAnswer left_answer;

    Node *node, *to_node;
    const char *name, *to_name;
    Handle *handle;
    GBytes *data;
    guint64 offset, size;
    guint32 mode, flags;
    Change change;
};

Node *kernel_node(Kernel *kernel, fuse_ino_t id);
fuse_ino_t kernel_id(Kernel *kernel, const Node *node);
void kernel_remember(Kernel *kernel, Node *node);
void kernel_forget(Kernel *kernel, Node *node, guint64 count);

/* Sees to a kernel_wake() no later than `at`, unless that is 0. */
void kernel_wake_by(Kernel *kernel, gint64 at);

/* Runs the operation on the node `id`, now and, if it has to wait, again. */
void dispatch(fuse_req_t fuse, fuse_ino_t id, Operation operation);
/* Forgets the interrupted writes to a handle, or for NULL to all. */
void dispatch_drop_interrupted(Kernel *kernel, const Handle *handle);
