/*
 * What sync.c and fetch.c share. A transfer is a chain of steps, one at a time: work on this machine, a
 * request, or rsync. Each names the next, which is not called if the step failed or the transfer has ended
 * meanwhile.
 */
#pragma once

#include "remote/files/project.h"
#include "remote/files/rsync.h"

typedef struct Transfer Transfer;
typedef void (*Step)(Transfer *transfer);

typedef enum {
    TRANSFER_SYNC,
    TRANSFER_FETCH,
    TRANSFER_KINDS,
} TransferKind;

struct Projects {
    Link *link;
    char *mountpoint, *cache_dir;
    unsigned timeout_ms;
    GQueue transfers[TRANSFER_KINDS]; /* oldest first */
    /* Each starts the transfers of its kind whose turn it is. It is set with the first of them. */
    void (*advance[TRANSFER_KINDS])(Projects *projects);
    guint advancing;
};

/* The first member of a counted box. */
struct Transfer {
    Projects *projects; /* NULL once it has ended */
    TransferKind kind;
    TransferCallbacks watch;
    GDestroyNotify clear;
    char *mountpoint, *cache_dir;
    guint64 size;                                             /* for progress */
    void (*progressed)(Transfer *transfer, const char *text); /* or NULL */

    Step next;
    char *(*work)(Transfer *transfer);
    char *failure; /* of `work` or of rsync */
    GBytes *answer;
    Rsync *rsync;
};

void projects_advance_soon(Projects *projects);

/* `size` is that of the whole, which comes zeroed. */
void *transfer_new(Projects *projects, TransferKind kind, size_t size, GDestroyNotify clear,
                   TransferCallbacks watch);
void transfer_end(Transfer *transfer, const TransferReply *reply);
void transfer_fail(Transfer *transfer, int error, const char *message);

/* `work` runs on another thread, and returns NULL or what went wrong. */
void transfer_work(Transfer *transfer, char *(*work)(Transfer *transfer), Step next);

/* The script fails with its reason on stderr; else its output is in `answer`. */
void transfer_ask(Transfer *transfer, LinkRequest request, Step next);

/* Fills in the order's timeout and callbacks. Unless the link failed, `next` runs, with any `failure`. */
void transfer_rsync(Transfer *transfer, RsyncOrder order, Step next);
