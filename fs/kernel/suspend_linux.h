/*
 * Answers waiting requests at the moment when the machine goes to sleep.
 *
 * A process in an unanswered FUSE request cannot be frozen, and so keeps the machine awake. By then this
 * process is frozen, and cannot answer. But a system call that is under way runs to its end. So a thread
 * waits inside one io_submit(), whose first step is a read that never ends and whose other steps write the
 * answers. The freezer interrupts the read, and the kernel itself goes on to the writes.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Suspend Suspend;

/* Where an answer is left. All zero for none. */
typedef struct {
    int slot;
    guint period;
} LeftAnswer;

/*
 * `woken` is called on the loop after each suspend. NULL if the kernel lacks io_submit(); the other functions
 * then do nothing.
 */
Suspend *suspend_new(int fuse_fd, void (*woken)(void *data), void *data);
void suspend_free(Suspend *suspend);

/* The answer is `error`, a negative errno; or for 0, that no byte was written. Up to 1,024 can be left. */
LeftAnswer suspend_leave_answer(Suspend *suspend, guint64 request_id, int error);
/* Returns whether the answer may have been given. If not, it never will be. */
bool suspend_take_back(Suspend *suspend, LeftAnswer *answer);
