/*
 * Which of a project's files the cluster has already. A sync for a job sends only the others, as a new
 * *bundle*: a folder in stage_dir/code that never changes. The job gets a list of which file is in which
 * bundle, and copy.sh makes its copy from that. What has been sent is noted in a file on this machine;
 * without that file all is sent again. Everything here may block.
 */
#pragma once

#include "remote/files/snapshot.h"

typedef struct Bundles Bundles;

/* What was sent last of the project at `root`. */
Bundles *bundles_load(const char *cache_dir, const char *root, const char *stage_dir);
void bundles_free(Bundles *bundles);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bundles, bundles_free)
/* The cluster has lost some of it. */
void bundles_forget(Bundles *bundles);

/* Gives each file that is as it was sent its sum, so that it need not be read. */
void bundles_recognise(const Bundles *bundles, Snapshot *snapshot);

typedef struct {
    char *name;       /* of the new bundle */
    GPtrArray *items; /* of SnapshotItem: its files, and the folders that they lie in */
    guint64 size;
    bool all_held;
    const char *previous; /* the digest of the snapshot that remote_path should show by now, or "" */
    char *earlier;        /* the other bundles that hold files of the snapshot, between spaces */
    GBytes *lists;        /* code.tgz of copy.sh */
} NewBundle;

/* Borrowed, until the next call. */
const NewBundle *bundles_plan(Bundles *bundles, const Snapshot *snapshot);
/* remote_path does not show the `previous` snapshot, and so needs every file. */
void bundles_forget_previous(Bundles *bundles);
/* The planned bundle, as the input of sync-store.sh. */
GBytes *bundles_pack(const Bundles *bundles, const Snapshot *snapshot, bool with_files);
/* Notes that the plan was carried out. If that fails, the next sync merely sends more. */
void bundles_save(Bundles *bundles, const Snapshot *snapshot);
