/* `ctl`, of the mount and of each job: the verbs that are written to it. */
#pragma once

#include "fs/node/node.h"

extern const NodeType ctl_type;
