/* The files that are read as time goes on: `events`, which grows, and `wait`, which blocks. */
#pragma once

#include "fs/node/node.h"

extern const NodeType events_type, wait_type;
