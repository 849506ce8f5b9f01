/*
 * A project as it stood at one moment. Small files are held in memory, so that later edits cannot reach a
 * transfer; for large ones it can only be told afterwards whether they changed. Once taken it never changes,
 * and any thread may share it. Functions that return text may block, and return NULL or what went wrong.
 */
#pragma once

#include "remote/files/project.h"

#include <sys/stat.h>

typedef struct {
    char *path; /* relative */
    struct stat status;
    GBytes *content; /* of a small file, or a symlink's target; else NULL */
    char *sum;       /* SHA-256 of `content` */
} SnapshotItem;

typedef struct {
    char *root;          /* without symlinks */
    GPtrArray *items;    /* of SnapshotItem: files, symlinks and folders, each folder before its content */
    GHashTable *by_path; /* the same */
    guint64 size;
    guint files, large_files;
    char *digest; /* equal for snapshots that are */
    char *commit; /* or NULL */
    bool dirty;
} Snapshot;

/* What `earlier` (or NULL) holds unchanged is shared with it. */
char *snapshot_take(const SyncOrder *order, const char *mountpoint, const Snapshot *earlier, Snapshot **out);
Snapshot *snapshot_ref(Snapshot *snapshot);
void snapshot_unref(Snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_unref)

/*
 * For the items that are not in the set `skip`: writes what is held into the empty `folder`, and appends each
 * to `list` as rsync's --files-from takes it.
 */
char *snapshot_write(const Snapshot *snapshot, GHashTable *skip, const char *folder, GString *list);

/* Complains of a large file that is no longer as it was. */
char *snapshot_check(const Snapshot *snapshot);

/* For snapshot.c, from walk.c: adds the items to send, without their content. */
char *snapshot_walk(Snapshot *snapshot, const SyncOrder *order);
