/* Files on this machine, for transfers. What touches the disk may block, so it is for work_start(). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <time.h>

/* Names that start so are slurmfs's own: they are neither sent nor fetched. */
#define OWN_PREFIX ".slurmfs-"
/* In a fetch's destination: an item for each path below it that a fetch wrote, ended by NUL. */
#define FETCHED_LIST OWN_PREFIX "fetched"

/* By their text alone. A folder is within itself. */
bool path_is_within(const char *path, const char *folder);

/* `path` without empty and "." components; NULL if it is absolute or has a "..". */
char *path_below(const char *path);

/* "1.5 GiB", in ASCII. */
char *size_in_words(guint64 size);

/* Seconds with a fraction, as stat and find print them. */
struct timespec time_parse(const char *text);
int time_compare(struct timespec a, struct timespec b);

/* An absolute path without symlinks. Its end need not exist, and a mount there is not asked anything. */
char *path_resolve(const char *path);
/* The same into *resolved, unless the path overlaps the mount: then it returns a complaint. */
char *local_resolve(const char *path, const char *mountpoint, char **resolved);

/*
 * A regular file of at most `max` bytes, NUL-terminated; NULL with errno otherwise. Follows no final symlink.
 */
GBytes *local_read(int folder, const char *name, size_t max);

/* Writes to a private file, made if missing, with open()'s further `flags`. Returns 0 or a negative errno. */
int local_write(const char *path, int flags, const void *bytes, size_t size);

/*
 * An item of a FETCHED_LIST. A file's holds its time, so it is no longer listed once edited. NULL: a folder.
 */
char *local_fetched_item(const char *path, const struct stat *status);
/* The items of a FETCHED_LIST in `folder`, each behind `prefix`, go into the set `paths`. */
void local_read_fetched(int folder, const char *prefix, GHashTable *paths);

/* Removes a folder that slurmfs made, with all that it holds. */
void local_remove_tree(const char *path);
