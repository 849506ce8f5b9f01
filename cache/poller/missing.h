/* Looks for the end of the jobs that squeue no longer lists: with one sacct for all, then in their marks. */
#pragma once

#include "cache/context.h"

/* Asks sacct, if that is due for any job. */
void missing_inquire(Cache *cache);
