/* A folder on the cluster, with symlinks followed there. Only files and folders show. */
#pragma once

#include "remote/link/link.h"

typedef struct {
    char *name;
    guint32 mode; /* as st_mode */
    guint64 size;
    gint64 mtime;
} RemoteEntry;

typedef struct {
    /* Why there are no entries: -ENOENT, -EACCES, -ENOTDIR, -EFBIG, -EHOSTUNREACH, -ETIMEDOUT or -EIO. */
    int error;
    RemoteEntry *self;  /* what the path itself is, or NULL; it may be known despite `error` */
    GPtrArray *entries; /* of RemoteEntry, sorted by name; NULL with `error` */
} Listing;

void listing_clear(Listing *listing);

/* The entry of that name, or NULL. */
const RemoteEntry *listing_find(const Listing *listing, const char *name);

/* `done` is called once, as by link_request(), and owns the listing. */
void listing_start(Link *link, const char *path, void (*done)(Listing listing, void *data), void *data);
