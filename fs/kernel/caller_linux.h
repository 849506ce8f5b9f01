/* Finds out who a caller is. All that saving knows of programs' names, /proc and pidfds lies behind this. */
#pragma once

#include "fs/node/caller.h"

/*
 * For a close(), `path` is that of the file from the mount's root; else it is NULL. This can block, as when
 * the thread is inside execve(), so it is not for the loop.
 */
Caller caller_inspect(pid_t thread, const char *mountpoint, const char *path);
/* What stands for a caller whose inspection has failed in that way. */
Caller caller_unknown(pid_t thread, CallerInspection why);

/* An ExitWatcher. */
guint caller_watch_exit(const Caller *caller, ExitSeen seen, void *data);

bool caller_exists(pid_t thread);
/*
 * Makes a thread that waits to open a FIFO begin its open() again, which the kernel does after a stop.
 * Returns whether it was waiting so.
 */
bool caller_reopen(pid_t thread);
/* The same for each thread after which a FIFO in `folder` is named. It removes those. */
void callers_reopen_all(const char *folder);
