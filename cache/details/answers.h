/*
 * The answers that were fetched, and when to fetch again. Private to this folder.
 *
 * A reader who finds no answer fetches for that job or task alone. When such misses on others follow closely,
 * a program is walking through the jobs, and each miss fetches for many times as many of the targets that
 * come next. What was fetched ahead serves until it is read or the walk stops, so that a slow walk does not
 * ask twice; once read, it ages like any answer.
 *
 * An answer about an ended job is kept in the journal as a "note", and serves later mounts too.
 */
#pragma once

#include "cache/context.h"

/* One job or task that a fetch asks about, as it was when asked. */
typedef struct {
    Job *job;
    int task;
    bool ended;
    gint64 attempt;
    GBytes *previous;       /* the last answer about this attempt, or NULL */
    bool previous_is_whole; /* it had ended by then */
    /* The source's answer. Without `content` it has none, and the next read asks again. */
    GBytes *content;
    bool final; /* if it has ended, the answer will not change */
} Target;

typedef struct Source Source;

typedef struct {
    Cache *cache;
    GHashTable *entries;
    GQueue oldest_first;
    size_t bytes;
    GHashTable *walks; /* Source -> two Walks: over jobs, and over tasks */
} Answers;

typedef struct {
    Answers *answers;
    Link *link;
    const Source *source;
    GPtrArray *targets; /* of Target; the first is the one being read, and must be answered */
    void *scratch;      /* the source's */
} Batch;

struct Source {
    const char *note;              /* the start of its notes' names; NULL if nothing is kept */
    guint most_targets, most_jobs; /* in one batch; 0 jobs for no limit of their own */
    bool opens_files;              /* each target adds to the time that a batch takes */
    bool timeless;                 /* the same for every attempt, and final while the job still runs */
    bool always_anew;              /* only an answer that came after the reader serves it */
    /* Whether the cluster can have anything to say. */
    bool (*applies)(const Job *job, int task);
    /* Whether two jobs can share a request; NULL if all can. */
    bool (*alike)(const Job *a, const Job *b);
    /* Starts the request, whose callback fills the targets and calls batch_finish(). */
    void (*fetch)(Batch *batch);
    const void *recipe; /* for a `fetch` that several sources share */
};

/* Stores the answers, frees the batch and tells the news. */
void batch_finish(Batch *batch, int error);

/* The ids of the targets' jobs (guint32), each once. */
GArray *batch_ids(const Batch *batch);

void answers_init(Answers *answers, Cache *cache);
void answers_clear(Answers *answers);
void answers_sweep(Answers *answers);

/* As details_need() and details_peek(). */
int answers_need(Answers *answers, const Source *source, Job *job, int task, gint64 since);
GBytes *answers_peek(Answers *answers, const Source *source, Job *job, int task);

/* Whether answers_need() would do without a new request. */
bool answers_is_settled(Answers *answers, const Source *source, Job *job, int task, gint64 since);
