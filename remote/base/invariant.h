/* What a state machine promises. Debug builds, which the tests use, stop at a breach; others do not look. */
#pragma once

#include <glib.h>

#ifdef SLURMFS_CHECKED
#define INVARIANT(condition) g_assert(condition)
#else
#define INVARIANT(condition) ((void)(0 && (condition)))
#endif
