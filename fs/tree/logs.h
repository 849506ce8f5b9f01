/* stdout and stderr, and the read-only views of a job's working directory and $SLURMFS_OUT. */
#pragma once

#include "fs/node/node.h"

/* The `variant` of a member of remote_folder_type. */
enum {
    VIEW_WORK,
    VIEW_OUT
};

extern const NodeType log_type, remote_folder_type;
