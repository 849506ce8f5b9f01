/* What the files of fs/kernel share. */
#pragma once

#include "fs/kernel/kernel.h"
#include "fs/kernel/process.h"

#include <fuse_lowlevel.h>

/* An open that was answered ESTALE, or a stat. The kernel repeats each once. */
typedef struct {
    pid_t pid;
    guint64 ino;
    gint64 at;
} Repeat;

struct Kernel {
    KernelOptions options;
    struct fuse_session *session;
    struct fuse_buf buffer;
    guint source, ticker, announcer;
    GQueue waiting;                    /* of Operation */
    GHashTable *known;                 /* the nodes that the kernel remembers */
    GHashTable *handles;               /* Handle or Roster -> the function that closes it */
    GArray *stale_opens, *stale_stats; /* of Repeat */
    bool closing;
};

typedef struct Operation Operation;

/* One request of the kernel. What it points to is borrowed, until it has to wait. */
struct Operation {
    Request request;
    Kernel *kernel;
    fuse_req_t fuse;
    int (*run)(Operation *operation); /* answers and returns 0, or returns the error to answer with */
    bool firm;                        /* a signal does not end it */
    bool interrupted;
    Inspection *signals; /* once it is interrupted */

    Node *node, *to_node;
    const char *name, *to_name;
    Handle *handle;
    GBytes *data;
    guint64 offset, size;
    guint32 mode, flags;
    Change change;
};

Node *session_node(Kernel *kernel, fuse_ino_t id);
fuse_ino_t session_id(Kernel *kernel, const Node *node);
void session_remember(Kernel *kernel, Node *node);
void session_forget(Kernel *kernel, Node *node, guint64 count);

/* Runs the operation, now and, if it has to wait, again. */
void session_dispatch(fuse_req_t fuse, fuse_ino_t id, Operation operation);

extern const struct fuse_lowlevel_ops session_operations;
void session_init(void *data, struct fuse_conn_info *connection);

int run_lookup(Operation *op);
int run_getattr(Operation *op);
int run_access(Operation *op);
int run_setattr(Operation *op);
int run_readlink(Operation *op);
int run_make(Operation *op);
int run_remove(Operation *op);
int run_rename(Operation *op);
int run_open(Operation *op);
int run_create(Operation *op);
int run_read(Operation *op);
int run_write(Operation *op);
int run_flush(Operation *op);
int run_fsync(Operation *op);
int run_opendir(Operation *op);
int run_readdir(Operation *op);
void operation_release(Kernel *kernel, Handle *handle);
