/*
 * Writing to the user's files in a job's directory, and telling from a program's calls when a file is whole.
 *
 * No call both proves a file complete and can report an error: a flush comes with every close() of every
 * child that inherited the descriptor, and nobody waits for the release. So the release saves, and each flush
 * before it only looks: at whether its process is dying, and, if it is the opener's last, at whether the spec
 * is valid.
 */
#pragma once

#include "cache/jobs/files.h"
#include "fs/node/node.h"

enum {
    DRAFT_MAX_SIZE = 256 << 20
};

/* The node's path in its job's directory, and the file stored there. Both are NULL if it has been removed. */
char *user_path(Node *node);
const StagedFile *user_file(Node *node);
/* Whether `path`, which may be NULL, is that of the spec. */
bool is_spec(const char *path);

/* 0 once the file at `path` in the node's job may be written; else the errno for an open. */
int writing_await(Request *request, Node *node, const char *path);
int writing_open(Request *request, Handle *handle);
int writing_read(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out);
int writing_truncate(const Request *request, Node *node, const char *path, guint64 size);
/* The content as it is being written, or as it is stored. */
GBytes *writing_content(Node *node);
/* The file, still open, has been renamed to spec.yaml by `caller`. */
void writing_became_spec(Node *node, const Caller *caller);
