/* The program behind a request, as far as saving must know it. fs/kernel/caller_linux.c finds this out. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    CALLER_OTHER,  /* an editor, a file manager or a script, which may go on running for hours */
    CALLER_SHELL,  /* it writes one file at a time, in the order that the user chose */
    CALLER_COPIER, /* it copies a tree in any order, and exits when it has */
} CallerKind;

/* docs/saving.md says what becomes of a save in the last two cases. */
typedef enum {
    CALLER_NOT_INSPECTED,
    CALLER_INSPECTED,
    CALLER_HIDDEN,    /* the system does not show it to this process, so its death would go unnoticed */
    CALLER_TIMED_OUT, /* the system did not answer in time */
} CallerInspection;

/* The calls that a program is known to make again, and in which it can so be let go for a suspend. */
typedef enum {
    REPEATS_OPEN = 1 << 0,     /* of `wait` or `id`; this and the next three after EINTR */
    REPEATS_ANY_OPEN = 1 << 1, /* no library in it gives up either */
    REPEATS_READ = 1 << 2,
    REPEATS_WRITE = 1 << 3,
    REPEATS_SHORT_WRITE = 1 << 4, /* one of which no byte was taken */
} CallerRepeats;

typedef struct {
    CallerInspection inspection;
    CallerKind kind;
    pid_t thread, pid;
    pid_t family;   /* the same as `pid`; but of a program that works as several processes, the first */
    char label[32]; /* "vim[4711]", for `events` */
    CallerRepeats repeats;
    bool skips_taken_names; /* it leaves out a folder whose name a file has, without trying to make it */
    bool may_wait_in_fifo;  /* it reads what it opens at once, sees our files, and can be sent back */
    bool signalled;         /* a signal waits for it that may be meant to end its call */

    /* Of one that saves: its call returns only once the project has been read. Else, when it went on, or 0.
     */
    bool awaits_capture;
    gint64 went_on_at; /* g_get_real_time() */

    /* Known only during a close(). */
    bool failed;     /* it is exiting, and not with success */
    bool killed;     /* the cause of that is a signal, other than for a broken pipe */
    bool holds_file; /* it has the file open for writing through another descriptor */
} Caller;

/*
 * Calls `seen` once, on the loop, when the caller's family has exited. Returns the id of the GSource that
 * waits for that, or 0 if the exit cannot be seen.
 */
typedef void (*ExitSeen)(bool killed, void *data);
typedef guint (*ExitWatcher)(const Caller *caller, ExitSeen seen, void *data);

/* Whether `id` names the caller's thread, process or family. */
static inline bool caller_is(const Caller *caller, pid_t id)
{
    return id && (id == caller->thread || id == caller->pid || id == caller->family);
}
