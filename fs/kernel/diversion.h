/*
 * Lets a program wait for `wait` or `id` outside FUSE. A process in an unanswered FUSE request cannot be
 * frozen, and so keeps the machine from sleeping. One that waits to open a FIFO can. This is for programs
 * that suspend_linux.h cannot let go: after EINTR GNU's cat gives up an open, and that of uutils takes a read
 * for the end of the file.
 *
 * The open is answered ESTALE, so the kernel looks the name up once more. That thread alone is then shown a
 * link to a FIFO of its own, which gets the file's content when there is any. Nothing opens the FIFO before,
 * so a crash here never reads as an empty file. A FIFO cannot carry an error: for that the reader is made to
 * repeat its open (see caller_reopen()), and so meets the error itself.
 */
#pragma once

#include "fs/kernel/dispatch.h"

/*
 * For an open that has come to `error`, and to `handle` if that is 0. Returns 0 to let that stand. Else it
 * has taken or released the handle, and returns the open's answer.
 */
int diversion_consider(Operation *op, Handle *handle, int error);
/* The link that this lookup is to find, or NULL. */
Node *diversion_link(const Operation *op);
/* Both are called once the mountpoint has changed, and send back whoever still waits in a FIFO. */
void diversions_begin(Kernel *kernel);
void diversions_end(Kernel *kernel);
