/* The directory of a job or of a task: its generated names, which are a table, and the user's files. */
#pragma once

#include "fs/node/node.h"

/* A reference to the directory of `job` that is `parent`'s child of that name. */
Node *job_folder(Node *parent, const char *name, Job *job);
