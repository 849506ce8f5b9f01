/*
 * Named blobs in a private folder, bounded in size; the least recently used go first. A thread of its own
 * does all I/O. Any blob may be lost at any time, as when the disk is full, damaged or stuck, but none comes
 * back altered.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Store Store;

Store *store_new(const char *folder, guint64 limit);
/* Gives pending writes a moment to finish. Pending reads are answered with NULL. */
void store_free(Store *store);

/* Whether store_get() is worth a try. Names are made of hex digits and dashes. */
bool store_has(Store *store, const char *name);

/* `done` gets the borrowed blob or NULL, soon, and never from inside this call. */
void store_get(Store *store, const char *name, void (*done)(GBytes *blob, void *data), void *data);

void store_put(Store *store, const char *name, GBytes *blob);
