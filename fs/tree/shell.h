/* The content of the executables that the mount shows. */
#pragma once

#include "cache/jobs/job.h"
#include "remote/link/link.h"

/* `shell`: for the login node if `job` is NULL, else for that job's or task's allocation. */
char *shell_script(Link *link, const Job *job, int task);

/*
 * The unlisted `.login` at the mount's root, which `slurmfs --login` runs on a terminal before `reconnect`.
 */
char *shell_login_script(Link *link);

/* `run` at the top of the mount, or with `job` that job's. */
char *shell_run_script(const char *mountpoint, const Job *job);
