/*
 * Folders on the cluster, a round trip for each, remembered for a few seconds. See cache/ready.h.
 *
 * A symlink shows as what it points to on the cluster, so that none can point into this machine. Dangling
 * ones, and whatever is neither a file nor a folder, are left out. Errors are -ENOENT, -EACCES, -ENOTDIR,
 * -EHOSTUNREACH, -ETIMEDOUT for a folder that hangs, -EFBIG for a listing of more than 16 MiB, and -EIO.
 * Offline, a listing serves however old it is.
 */
#pragma once

#include "cache/ready.h"
#include "remote/files/listing.h"

typedef struct Browser Browser;

Browser *browser_new(Link *link, void (*news)(void *data), void *data);
/* After link_free(). */
void browser_free(Browser *browser);
void browser_forget(Browser *browser, const char *path);

/* Paths are absolute. Results are borrowed until the next turn of the loop. */

/* An array of RemoteEntry, sorted by name, without "." and "..". */
int browser_list(Browser *browser, const char *path, gint64 since, GPtrArray **entries);

int browser_stat(Browser *browser, const char *path, gint64 since, const RemoteEntry **entry);
