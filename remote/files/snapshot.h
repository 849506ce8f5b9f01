/*
 * A project as it stood at one moment. Small files that the cluster lacks are held in memory, so that later
 * edits cannot reach a transfer; for others it can only be told afterwards whether they changed. Once taken
 * it never changes, and any thread may share it. Functions that return text may block, and return NULL or
 * what went wrong.
 */
#pragma once

#include "remote/files/project.h"

#include <sys/stat.h>

enum {
    SUM_SIZE = 33,
    STAMP_SIZE = 80,
};

typedef struct {
    char *path; /* relative */
    struct stat status;
    GBytes *content;    /* a file's bytes or a symlink's target, if it is held; else NULL */
    char sum[SUM_SIZE]; /* of its mode and content; for a large file, of its stamp; "" for a folder */
} SnapshotItem;

typedef struct {
    char *root;          /* without symlinks */
    GPtrArray *items;    /* of SnapshotItem: files, symlinks and folders, each folder before its content */
    GHashTable *by_path; /* the same */
    guint64 size;
    guint files;
    gint64 began_at; /* g_get_real_time() */
    char *digest;    /* equal for snapshots that are */
    char *commit;    /* or NULL */
    bool dirty;
} Snapshot;

/* Finds the items to send, without their content or sums. */
char *snapshot_list(const SyncOrder *order, const char *mountpoint, Snapshot **out);
/* Reads the items that have no `sum` yet. What `earlier` (or NULL) holds unchanged is shared with it. */
char *snapshot_read(Snapshot *snapshot, const SyncOrder *order, const Snapshot *earlier);
Snapshot *snapshot_ref(Snapshot *snapshot);
void snapshot_unref(Snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_unref)

/* What any change to the file changes. */
void snapshot_stamp(const struct stat *status, char stamp[STAMP_SIZE]);

/*
 * Writes those of `items` that are held into the empty `folder`, and appends each item to `list` as rsync's
 * --files-from takes it. A folder must come before its content.
 */
char *snapshot_write(const Snapshot *snapshot, const GPtrArray *items, const char *folder, GString *list);

/* Complains of a file among `items` that is not held and is no longer as it was. */
char *snapshot_check(const Snapshot *snapshot, const GPtrArray *items);

/* For snapshot.c, from walk.c: adds the items, the commit and `dirty`. */
char *snapshot_walk(Snapshot *snapshot, const SyncOrder *order);
