/* The user's on_change command. */
#pragma once

#include "cache/job.h"

typedef struct Hook Hook;

Hook *hook_new(const char *command, const char *cluster, const char *mountpoint);
void hook_free(Hook *hook);

/* Runs the command for a job whose status was `previous`, without blocking the loop. */
void hook_run(Hook *hook, const Job *job, const char *previous);
