/* The other ways to a job: history/, by-id/ and the folders of by-state/. */
#pragma once

#include "fs/node/node.h"

extern const NodeType history_type, by_id_type, by_state_type, overview_type;
