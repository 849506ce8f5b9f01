/* Running a mount as a process: in the foreground, or in the background once it answers. */
#pragma once

#include "fs/mount.h"

/* Returns the mount's exit status. It tells systemd when the mount answers, if systemd asks for that. */
int daemon_run(const MountOptions *options);

/*
 * Runs the mount in a child, which shares the terminal until the mount answers. Returns 0 then, or the status
 * with which the child ended. A signal that ends this process meanwhile ends the child first.
 */
int daemon_start(const MountOptions *options);
