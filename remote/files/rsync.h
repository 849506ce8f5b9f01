/* One run of rsync against the cluster, whatever the login shell is and prints. */
#pragma once

#include "remote/link/link.h"

typedef struct Rsync Rsync;

typedef struct {
    bool sending;
    const char *local, *remote; /* absolute folders that exist */
    const char *list;           /* a local file of the paths to carry, each ended by NUL */
    const char *const *options;
    unsigned timeout_ms; /* the link's */
    void (*progress)(guint percent, void *data);
    /*
     * `error` is 0, -EHOSTUNREACH or -EIO; with -EIO some files may have been carried. It may call
     * rsync_free().
     */
    void (*done)(int error, const char *message, void *data);
    void *data;
} RsyncOrder;

/* Makes no callback from inside the call. */
Rsync *rsync_start(Link *link, const RsyncOrder *order);

/* Stops it if it still runs; no callback follows. */
void rsync_free(Rsync *rsync);
