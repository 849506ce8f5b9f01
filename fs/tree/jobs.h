/* jobs/: a directory for each job that is listed. mkdir makes a draft, and rmdir cancels. */
#pragma once

#include "fs/node/node.h"

extern const NodeType jobs_type;

/* 0 once `listed` may be shown. */
int jobs_await_listing(Request *request, Tree *tree, GPtrArray **listed);
