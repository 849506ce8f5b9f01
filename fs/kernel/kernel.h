/* The FUSE session, on the default main context. */
#pragma once

#include "fs/kernel/echo.h"

typedef struct Kernel Kernel;

typedef struct {
    const char *mountpoint;
    const char *source; /* as `df` shows it */
    Node *root;
    Echo *echo;
    unsigned timeout_ms;
    guint64 room; /* the free space that `df` shows */
    bool debug;
    void (*ready)(void *data);
    void (*unmounted)(void *data);
    void *data;
} KernelOptions;

/* NULL if the mount failed; libfuse has then said why. */
Kernel *kernel_mount(const KernelOptions *options);
/* Fails what waits, unmounts, and lets go of every handle and node. */
void kernel_free(Kernel *kernel);

/* Tries every waiting request again. */
void kernel_wake(Kernel *kernel);

/*
 * The next stat() of the node reaches the tree. This is the only notification that is sent: it takes no lock
 * in the kernel, whereas dropping a name or a page waits for whoever holds the folder or the page, and that
 * may be a request which only this process can answer. A stale name is dropped by answering ESTALE instead.
 */
void kernel_forget_attributes(Kernel *kernel, Node *node);
