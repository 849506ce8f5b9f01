/* What the files about all jobs need fetched. Each waits as an operation does. */
#pragma once

#include "fs/node/node.h"

/* Fresh states, and the status file of each completed job that has one, which may say that it failed. */
int summary_await_phases(Request *request, Tree *tree);
/* That, and the details that the overview shows of the newest jobs. */
int summary_await_overview(Request *request, Tree *tree);
