/*
 * `ssh JOB.CLUSTER`: the files in the state folder that the user's ssh configuration includes. They are there
 * only while the cluster is mounted.
 */
#pragma once

#include "fs/config/mount_options.h"

#define SSH_HOSTS_NAME "ssh_config"

/* `user` is the one on the cluster. It writes nothing if a path or name holds what ssh would misread. */
void ssh_hosts_write(const MountOptions *options, const char *user);
void ssh_hosts_remove(const MountOptions *options);
