/* The folder of an array or a heterogeneous job that has a directory for each task. */
#pragma once

#include "fs/node/node.h"

extern const NodeType tasks_type;
/* A link into that for each task that has failed. */
extern const NodeType failed_tasks_type;
