/*
 * The tree over the cache of lib/mounted.h, and in place of the kernel the calls that a program makes on it.
 */
#pragma once

#include "cache/jobs/files.h"
#include "fs/node/node.h"
#include "tests/unit/lib/mounted.h"

extern Tree *tree;

/* After mounted_begin(), and before mounted_end(). */
void tree_begin(void);
void tree_end(void);
/* A suite's `init` and `fini`, which do both. */
void saving_begin(void);
void saving_end(void);

Caller caller_new(CallerKind kind, pid_t pid);
/* The tree learns of the exit of that family. */
void report_exit(pid_t family, bool killed);
/* Whether the next saves can watch their writers exit. */
extern bool exits_are_seen;

/*
 * Each returns 0 or a negative errno, and paths are from jobs/. A call that must wait lets time pass. It is
 * made again only on news or at a moment that it asked for, and fails the test if `timeout` has to end it.
 */
int call_mkdir(const Caller *caller, const char *path);
int call_remove(const Caller *caller, const char *path, bool is_folder);
int call_symlink(const Caller *caller, const char *path);
int call_rename(const Caller *caller, const char *from, const char *to, bool replace);
int call_chmod(const Caller *caller, const char *path, guint32 mode);
/* `flags` has a letter for each of write, create, exclusive, truncate and append. */
int call_open(const Caller *caller, const char *path, const char *flags, Handle **out);
/* At the end of the file. */
int call_write(const Caller *caller, Handle *handle, const char *text);
int call_truncate(const Caller *caller, Handle *handle, gint64 size);
int call_fsync(const Caller *caller, Handle *handle);
int call_flush(const Caller *caller, Handle *handle);
void call_release(Handle *handle);

/* Opens, writes and closes; returns the first error. */
int write_file(const Caller *caller, const char *path, const char *text);
/* A generated file, by a program of its own. NULL if it cannot be read. It holds until the next call. */
const char *read_file(const char *dir, const char *name);
/* A file of the user's, as it is stored; the same holds. */
const char *stored(const char *dir, const char *name);
bool has_event(const char *dir, const char *text);
/* Cancels the job, and waits until that shows. */
void end_job(const char *dir);
