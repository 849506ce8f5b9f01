/* Asking how files have changed, for many in one request, and taking in the answers. */
#pragma once

#include "cache/logs/log.h"

/* Has the cluster asked about the file, unless that is under way. Then it can only become more urgent. */
void batch_add(Log *log, QueueKind urgency);
/* Whether that is under way. */
bool batch_has(const Log *log);

bool log_lacks_tail(Log *log);
/* Asks how the file differs from what is known. */
FileQuery log_query(const Log *log);
/* Takes in what the cluster said about the current version. */
void log_adopt(Log *log, const FileAnswer *answer);
/* Takes what a ranged read, sent at `asked_at` about the file as `known`, has seen of the whole. */
void log_adopt_in_passing(Log *log, const FileState *known, const FileAnswer *answer, gint64 asked_at);
