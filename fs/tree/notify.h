/*
 * Passes the cache's news on: to parked requests, the kernel's attributes, inotify watchers and `on_change`.
 */
#pragma once

#include "fs/kernel/kernel.h"

/* What the cache is to be made with. */
CacheHooks notify_hooks(Tree *tree);
/* Tells watchers that a draft has taken its name, or is about to give it up. */
void notify_draft(Tree *tree, NotifyKind kind, const Job *job);

/* The folder of by-state/ for that status, or NULL. */
const char *state_folder(const char *status);
/* The name of its link in overview/, if it had that status. */
char *overview_name(const Job *job, const char *status);
