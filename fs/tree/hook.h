/*
 * The user's on_change command. A few run at once, and those of one job in order. One that takes longer than
 * the hook's patience runs on, but is no longer waited for.
 */
#pragma once

#include "cache/jobs/job.h"

typedef struct Hook Hook;

/* The strings must outlive it. For a NULL `command` it returns NULL, with which hook_run() does nothing. */
Hook *hook_new(const char *command, const char *cluster, const char *mountpoint);
/* Commands that run are left to finish; those that wait are dropped. */
void hook_free(Hook *hook);

/* 30 seconds unless set. */
void hook_set_patience(Hook *hook, unsigned milliseconds);

/* Runs the command for a job whose status was `previous`, without blocking the loop. */
void hook_run(Hook *hook, const Job *job, const char *previous);
