/*
 * What the parts of the log cache share.
 *
 *     logs.c     which logs exist, and their records on disk
 *     refresh.c  asking how files have changed: batches, freshness, polling
 *     read.c     ranged reads, read-ahead and the bound on bytes in flight
 *     blocks.c   the bytes, in memory and on disk
 *
 * Cached bytes belong to a `version` of a file, which lasts while the file is only appended to. Every request
 * names the state it builds on, and the cluster's answer shows whether that still holds.
 */
#pragma once

#include "cache/logs/logs.h"
#include "cache/logs/store.h"
#include "remote/files/probe.h"

#define MILLISECOND G_TIME_SPAN_MILLISECOND
#define SECOND G_TIME_SPAN_SECOND

enum {
    BLOCK = 128 * 1024,
    CURSORS = 4,
    MAX_UNCLEAR = 3, /* how often a file that cannot be read is tried before that is an error */
};

/* Where a reader last read, and how far it has come without a jump: negative if it goes backwards. */
typedef struct {
    guint64 start, end;
    gint64 streak;
} Cursor;

typedef struct {
    int error;
    gint64 at;
} Failure;

struct Log {
    Logs *logs;
    guint refs;
    GList idle_link;
    gint64 idle_since;
    char *path, *key;

    bool known;
    guint32 rewrites;
    FileState state;
    guint64 version;
    GHashTable *blocks;
    bool grown;           /* within this version */
    bool loaded, loading; /* the record of an earlier mount */
    bool stored, unsaved; /* there is a record on disk; it is out of date */

    gint64 asked_at, answered_at; /* of the last look that was answered */
    gint64 sealed_at;             /* or 0 */
    gint64 stirred_at;            /* when it last changed, was sealed or gained a follower */
    gint64 changed_at;            /* when a change was last seen, or 0 */
    gint64 polled_at;
    guint followers;
    bool queued, probing, overdue;
    bool wants_tail, prefetched;
    bool suspect; /* a request about it hung, so it is asked about alone until it answers */
    guint unclear;
    Failure probe_failure, read_failure;

    Cursor cursors[CURSORS];
    guint next_cursor;
};

struct Logs {
    Link *link;
    LogsOptions options;
    Store *store;
    GHashTable *all; /* by key */
    GQueue idle;     /* logs without a reference, kept in case they are asked for again */
    guint news_source, save_source;

    GQueue queue; /* logs to look at */
    GHashTable *polled;
    guint send_source, poll_source;
    guint suspects_out;

    GQueue blocks; /* last used first */
    size_t memory, memory_limit;

    size_t window, in_flight;
    gint64 transit;   /* ProbeReply's, of an answer that met no queue */
    guint generation; /* the link's at that time */
};

/* logs.c */
void logs_announce(Logs *logs);
void logs_save_soon(Logs *logs);
/* False while the record is on its way; `then` is called when it is there. */
bool log_load(Log *log, void (*then)(Log *log));
/* Takes in what the cluster said about the current version. */
void log_adopt(Log *log, const FileAnswer *answer);
bool logs_offline(Logs *logs);
void failure_set(Failure *failure, int error);
/* The error that a caller who first asked at `since` must accept, or 0. */
int failure_get(const Failure *failure, gint64 since);

/* refresh.c */
void refresh_stop(Logs *logs);
/* Asks how the file differs from what is known. */
FileQuery log_query(const Log *log);
/* Takes what a ranged read, sent at `asked_at` about the file as `known`, has seen of the whole. */
void refresh_in_passing(Log *log, const FileState *known, const FileAnswer *answer, gint64 asked_at);

/* read.c */
void read_init(Logs *logs);
/* Returns how long the answer waited behind others on its way here. */
gint64 read_note_transit(Logs *logs, const ProbeReply *reply);

/* blocks.c */
typedef enum {
    BLOCK_ABSENT,
    BLOCK_COMING,
    BLOCK_HERE,
} BlockState;

GHashTable *blocks_new(void);
/* Whether bytes `start` to `end`, which lie in one block, are in memory. It loads those that are on disk. */
BlockState blocks_want(Log *log, guint64 start, guint64 end);
/* Whether the file's last byte is in memory or on disk. */
bool blocks_have_end(Log *log);
void blocks_set_coming(Log *log, guint64 start, guint64 end, bool coming);
void blocks_add(Log *log, guint64 offset, GBytes *bytes);
/* All of the range must be BLOCK_HERE. */
GBytes *blocks_read(Log *log, guint64 start, guint64 end);
void blocks_save(Log *log);
