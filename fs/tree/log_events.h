/* inotify events for logs that grow, without which such programs as uutils' `tail -f` read nothing new. */
#pragma once

#include "fs/node/node.h"

/* Tells of the node's growth for as long as it is open, or the kernel knows it and its job may write it. */
void log_events_add(Node *node);
void log_events_stop(Tree *tree);
