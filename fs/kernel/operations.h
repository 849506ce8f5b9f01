/* Each request of the kernel, as a call on a node and an answer. These are values of Operation.run. */
#pragma once

#include "fs/kernel/dispatch.h"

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

/* For a Handle that leaves Kernel.handles. */
void handle_release(void *data);
