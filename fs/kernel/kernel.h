/* The FUSE session, on the default main context. */
#pragma once

#include "fs/kernel/inotify_helper.h"

typedef struct Kernel Kernel;

typedef struct {
    Node *root; /* its tree has the mount's options */
    InotifyHelper *helper;
    guint64 room;              /* the free space that `df` shows */
    void (*ready)(void *data); /* the mount answers */
    void *data;
    bool *unmounted; /* is set when somebody else unmounts it */
} KernelOptions;

/* NULL if the mount failed; libfuse has then said why. */
Kernel *kernel_mount(const KernelOptions *options);
/* Fails what waits, unmounts, and lets go of every handle and node. */
void kernel_free(Kernel *kernel);

/* Runs every parked request again. */
void kernel_wake(Kernel *kernel);

/*
 * The next stat() of the node reaches the tree. This is the only notification that is sent: it takes no lock
 * in the kernel, whereas dropping a name or a page waits for whoever holds the folder or the page, and that
 * may be a request which only this process can answer. A stale name is dropped by answering ESTALE instead.
 */
void kernel_forget_attributes(Kernel *kernel, Node *node);
