/* The folder that a mount goes on. */
#pragma once

#include "fs/mount.h"

/* Sets options->mountpoint, after clearing away what a crash left there; or prints why it will not do. */
bool mountpoint_prepare(MountOptions *options, const char *path);

/* Whether a slurmfs that still runs is mounted at `path`. */
bool mountpoint_is_served(const char *path);
