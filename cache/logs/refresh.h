/* Asking how files have changed: in batches, when what is known is too old, and at intervals. */
#pragma once

#include "cache/logs/log.h"

/* Asks how the file differs from what is known. */
FileQuery log_query(const Log *log);
/* Takes in what the cluster said about the current version. */
void log_adopt(Log *log, const FileAnswer *answer);
/* Takes what a ranged read, sent at `asked_at` about the file as `known`, has seen of the whole. */
void refresh_in_passing(Log *log, const FileState *known, const FileAnswer *answer, gint64 asked_at);
