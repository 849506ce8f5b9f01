/*
 * What the files behind logs.h share. Each of them calls only those below it:
 *
 *     log_table.c  which logs are in memory
 *     read.c       ranged reads, read-ahead and the bound on bytes in flight
 *     refresh.c    when to ask how a file has changed
 *     batch.c      asking that, in order of urgency
 *     blocks.c     the bytes, in memory and on disk
 *     log.c        references, news and failures
 *
 * Cached bytes belong to a `version` of a file, which lasts while the file is only appended to. Every request
 * names the state it builds on, and the cluster's answer shows whether that still holds.
 */
#pragma once

#include "cache/logs/logs.h"
#include "cache/logs/store.h"
#include "cache/question.h"
#include "remote/files/probe.h"

#define MILLISECOND G_TIME_SPAN_MILLISECOND
#define SECOND G_TIME_SPAN_SECOND
/* How long what was prefetched, or is yet to be, waits for its walk. */
#define WALK_PATIENCE (3 * SECOND)

enum {
    BLOCK = 128 * 1024,
    FIRST_WINDOW = 12 * BLOCK,
    CURSORS = 4,
    MAX_UNCLEAR = 3, /* how often a file that cannot be read is tried before that is an error */
};

/* Where a reader last read, and how far it has come without a jump: negative if it goes backwards. */
typedef struct {
    guint64 start, end;
    gint64 streak;
} Cursor;

/* The first three are in order of urgency. */
typedef enum {
    QUEUE_AHEAD,    /* a walk may reach it */
    QUEUE_FOLLOWED, /* its readers have had an answer */
    QUEUE_AWAITED,
    QUEUE_SUSPECT,
    QUEUE_COUNT,
} QueueKind;

typedef struct {
    GQueue logs;
    guint out;  /* batches that are not yet answered */
    guint size; /* of the next batch; 0 until the cluster has left one unfinished */
} ProbeQueue;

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

    gint64 asked_at, answered_at; /* of the last probe that was answered */
    gint64 sealed_at;             /* or 0 */
    gint64 active_at;             /* when it last changed, was sealed or gained a follower */
    gint64 changed_at;            /* when a change was last seen, or 0 */
    gint64 rewritten_at;          /* the same for a rewrite */
    gint64 polled_at;
    guint followers;
    GQueue *queue; /* while its probe is yet to be sent */
    GList queue_link;
    QueueKind urgency;
    bool overdue; /* its probe is taking too long */
    bool wants_tail, prefetched;
    bool suspect;          /* a request about it hung, so it is asked about alone until it answers */
    guint unclear;         /* answers in a row that were FILE_UNCLEAR */
    guint unclear_reads;   /* the same for ranged reads */
    Question probe;        /* how the file has changed */
    guint64 probe_version; /* what the running probe is about */
    Question read;         /* only the outcome of the last ranged read, since several may be running */

    Cursor cursors[CURSORS];
    guint next_cursor;
};

struct Logs {
    Link *link;
    LogsOptions options;
    Store *store;
    GHashTable *all; /* by key */
    GQueue idle;     /* logs without a reference, kept in case they are asked for again */
    guint save_source;

    ProbeQueue queues[QUEUE_COUNT];
    gint64 walked_at; /* when a log was last prefetched, or one of those was asked for */
    GHashTable *polled;
    guint send_source, poll_source;
    guint awaited_starts;

    GQueue blocks; /* last used first */
    size_t memory, memory_limit;

    size_t window, in_flight; /* the bytes of ranged reads that may be on their way, and that are */
    size_t awaited;           /* those of `in_flight` that a reader waits for */
    gint64 transit;           /* ProbeReply's, of an answer that met no queue */
    guint generation;         /* the link's at that time */
};

void logs_announce(Logs *logs);
bool logs_offline(Logs *logs);
/* The error of a request that has just failed: -EHOSTUNREACH if the link is lost, and else never. */
int logs_cause(Logs *logs, int error);
/* The error that a caller who first asked at `since` must accept in place of asking, or 0. */
int logs_failure(Logs *logs, const Question *question, gint64 since);
/* Returns how long the answer waited behind others on its way here. */
gint64 logs_note_transit(Logs *logs, const ProbeReply *reply);
