/* Files on the cluster, read in ranges, cached in blocks and followed as they grow. See cache/ready.h. */
#pragma once

#include "cache/ready.h"
#include "remote/link/link.h"

typedef struct Logs Logs;
typedef struct Log Log;

typedef struct {
    const char *cache_dir; /* private to this cluster; made if missing. If it is unusable, memory serves. */
    guint64 cache_size;
    void (*news)(void *data); /* a call that returned NOT_YET may now succeed */
    /* The size changed; `rewritten` if bytes that were served before may no longer hold. */
    void (*changed)(Log *log, bool rewritten, void *data);
    void *data;
    /* The link's. Well before it has passed, what is known serves in place of a silent cluster's answer. */
    unsigned timeout_ms;
} LogsOptions;

Logs *logs_new(Link *link, const LogsOptions *options);
/* After link_free(), and once every Log is released. */
void logs_free(Logs *logs);
/* Drops from memory the logs that nothing holds and that the disk can bring back. */
void logs_sweep(Logs *logs);

/*
 * A reference to the file at the absolute `path` as written by `run`, which names one attempt of one job.
 * Bytes cached for one run never serve another. The same arguments give the same Log. It costs no I/O.
 */
Log *logs_get(Logs *logs, const char *path, const char *run);
Log *log_ref(Log *log);
void log_unref(Log *log);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Log, log_unref)

/*
 * Says that the job has ended, which makes the log "sealed": the file is looked at afresh, then ever more
 * seldom, and kept on disk. It costs no I/O for a log that nobody has looked at.
 */
void log_seal(Log *log);

typedef struct {
    bool known; /* the cluster has been asked at some time */
    bool exists;
    guint64 size;
    gint64 mtime;
    guint32 rewrites; /* grows whenever bytes that were served before may no longer hold */
} LogStat;

/* What is known now. */
LogStat log_peek(Log *log);

typedef enum {
    LOG_SIZE,    /* for stat() */
    LOG_CONTENT, /* the same trip brings the file's end, or all of a small file */
    LOG_OPEN,    /* as that, for a reader who starts: it gets no part of a file that was replaced before */
} LogNeed;

/*
 * 0 once log_peek() is fresh. All that is asked for in one turn of the loop shares one request. Offline it
 * is 0 if anything is known, also from an earlier mount; else -EHOSTUNREACH. LOG_CONTENT of a file that
 * the user may not read is -EACCES; what is no regular file is empty. A file that hangs while the cluster
 * answers is -ETIMEDOUT.
 */
int log_refresh(Log *log, LogNeed need, gint64 since);

/* Whether log_refresh() has the cluster's answer, and did not fall back on what was known. */
bool log_is_fresh(Log *log, LogNeed need, gint64 since);

/*
 * A file that has grown, with its first KiB and its earlier last one unchanged, counts as appended to. For a
 * file that is no log, this drops the bytes that are cached on that assumption.
 */
void log_doubt_growth(Log *log);

/*
 * As log_refresh(), for a log that a walk will reach soon; its answer then stays good for a little longer. It
 * waits behind all readers, and is dropped if the walk stops.
 */
void log_prefetch(Log *log, LogNeed need);

/* Up to `size` bytes, fewer only at the end; a missing file is empty. It reads ahead of a steady reader. */
int log_read(Log *log, guint64 offset, size_t size, gint64 since, GBytes **out);

/* A followed log is polled, a sealed one only briefly, and `changed` reports its growth. Calls nest. */
void log_follow(Log *log);
void log_unfollow(Log *log);
/* If an empty log gets its first bytes within about two seconds, they arrive without waiting for a poll. */
void log_await_start(Log *log);
