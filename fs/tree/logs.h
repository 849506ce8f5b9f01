/* stdout and stderr, and the read-only view of a job's working directory. */
#pragma once

#include "fs/node/node.h"

extern const NodeType log_type, remote_folder_type;
