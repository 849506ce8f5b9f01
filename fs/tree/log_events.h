/* inotify events for logs that grow, without which such programs as uutils' `tail -f` read nothing new. */
#pragma once

#include "fs/node/node.h"

/* Makes a log's node count one more reader, or one fewer, so that it is kept fresh. */
typedef void (*SetFollowing)(Node *node, bool follows);

/* After a stat or an open. It tells of the node's growth for as long as that is open or watched. */
void log_events_add(Node *node, SetFollowing set_following);
void log_events_stop(Tree *tree);
