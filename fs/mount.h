/* One mount, from the login to the unmount. */
#pragma once

#include "fs/config/mount_options.h"

/*
 * Logs in (which may ask on the terminal), mounts, and serves until it is unmounted or gets SIGINT, SIGTERM
 * or SIGHUP. `ready` is called once the mount answers. Returns the exit status, having printed the cause of a
 * failure. Call it before any thread is started.
 */
int mount_run(const MountOptions *options, void (*ready)(void *data), void *data);

/* How a mount logs in. It borrows from `options`. */
LinkOptions mount_link_options(const MountOptions *options);
