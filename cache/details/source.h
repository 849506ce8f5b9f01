/* Between the kept answers (answers.c) and the code that fetches each kind. Private to this folder. */
#pragma once

#include "cache/details/details.h"

/* One job or task that a fetch asks about, as it was when asked. */
typedef struct {
    Job *job;
    int task;
    bool ended;
    gint64 attempt;
    GBytes *previous; /* the last answer about this attempt, or NULL */
    /* The source's answer. Without `content` it has none, and the next read asks again. */
    GBytes *content;
    bool final; /* if it has ended, the answer will not change */
} Target;

typedef struct Source Source;
typedef struct Answers Answers;

typedef struct {
    Answers *answers;
    Link *link;
    const Source *source;
    GPtrArray *targets; /* of Target; the first is the one being read, and must be answered */
    gint64 asked_at;
    void *scratch; /* the source's */
} Batch;

struct Source {
    const char *note;              /* the start of its notes' names; NULL if nothing is kept */
    guint most_jobs, most_targets; /* in one batch */
    bool timeless;                 /* the same for every attempt, and final while the job still runs */
    bool always_anew;              /* only an answer that came after the reader serves it */
    /* Whether the cluster can have anything to say. */
    bool (*applies)(const Job *job, int task);
    /* Whether two jobs can share a request; NULL if all can. */
    bool (*alike)(const Job *a, const Job *b);
    /* Starts the request, whose callback fills the targets and calls batch_finish(). */
    void (*fetch)(Batch *batch);
};

/* Stores the answers, frees the batch and tells the news. */
void batch_finish(Batch *batch, int error);

/* The ids of the targets' jobs (guint32), each once. */
GArray *batch_ids(const Batch *batch);

/* Takes `json`. */
GBytes *source_json_bytes(json_t *json);

extern const Source usage_source, log_end_source, highlights_source, last_highlights_source, progress_source,
    check_source, stored_script_source, live_script_source;
