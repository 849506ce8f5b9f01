/* The bytes of a log: in memory, and on disk together with a record of the file's state. */
#pragma once

#include "cache/logs/log.h"

typedef enum {
    BLOCK_ABSENT,
    BLOCK_COMING,
    BLOCK_HERE,
} BlockState;

/* Forgets all that is cached of the file. */
void blocks_begin_version(Log *log);
/* Whether bytes `start` to `end`, which lie in one block, are in memory. It loads those that are on disk. */
BlockState blocks_want(Log *log, guint64 start, guint64 end);
/* Whether the file's last byte is in memory or on disk. */
bool blocks_have_end(Log *log);
void blocks_set_coming(Log *log, guint64 start, guint64 end, bool coming);
void blocks_add(Log *log, guint64 offset, GBytes *bytes);
/* All of the range must be BLOCK_HERE. */
GBytes *blocks_read(Log *log, guint64 start, guint64 end);

/* Writes the log's record if that is out of date, and the blocks of a sealed log. */
void blocks_save(Log *log);
void blocks_save_all(Logs *logs);
void blocks_save_soon(Log *log);
/* Takes over the record of an earlier mount. `blob` may be NULL, or of another format. */
void blocks_restore(Log *log, GBytes *blob);
