/*
 * The jobs that the outbox has work for, in the order of asking. Besides its sync, a job has one request
 * under way at most.
 */
#pragma once

#include "cache/context.h"
#include "remote/files/turns.h"
#include "remote/slurm/submit.h"

typedef enum {
    ENTRY_READY,
    ENTRY_REQUESTING,   /* on the link, where only so many are at a time */
    ENTRY_CLAIMING,     /* the same for a submission or withdrawal, and these are counted apart */
    ENTRY_TRANSFERRING, /* a fetch, or `disk_work` */
    ENTRY_AWAITING_SQUEUE,
} EntryState;

/* Until a sync has been answered, only the submission that follows it may leave, or a withdrawal. */
typedef enum {
    SYNC_NONE,
    SYNC_OUT,
    SYNC_FOLLOWED,
} EntrySync;

/* What room.c has learnt of the limits that a job meets. Sizes are in slots, and 0 for none. */
typedef struct {
    guint largest, most_live; /* from the cluster's configuration */
    const char *limit;        /* the name of the limit on submitted jobs that it has met; interned, or NULL */
    guint size;               /* of its offers since then */
    bool wanted;              /* it has tasks that wait for nothing else */
    gint64 retry_at;          /* while the queue is full */
    guint full_at;            /* how many live jobs the user had then */
    int refusals;             /* in a row */
    gint64 empty_at;          /* when the last was, if the user had no live job then; else 0 */
} Room;

typedef struct {
    Cache *cache;
    Job *job;
    EntryState state;
    gint64 began_at; /* of the request, or of the wait for squeue */
    int failures;    /* in a row */
    gint64 retry_at;
    unsigned owed_again; /* what has become owed anew since the request began */
    QueueSeen seen;
    void *search;
    EntrySync sync;
    guint32 found; /* the id that a row has shown for the request under way */

    /* What after.c remembers from one look to the next. */
    gint64 resolving_since;
    bool behind_sync; /* it waits for the id of a job that is being synced */
    char *dependency; /* for Slurm, once the request under way has been answered */

    /* The same for offers. */
    Room room;
    gint64 next_offer_at;
    guint64 offer_seq; /* the offer may leave once the journal has reached this */
    bool offer_is_new; /* it has not left yet */
    bool searched;     /* one search has found no trace of it */

    /* The same for fetch.c. */
    gint64 describing_since, next_fetch_at;
} OutboxEntry;

typedef struct Outbox {
    GQueue entries;
    GHashTable *by_job;
    Projects *projects;
    guint requests, claims;
    Turns disk_work;   /* what walks a folder on the cluster */
    Job *copied_early; /* the last one of copy_begin_early(), or NULL */
    GQueue purges;     /* purge.c's, that wait for their folders to go */
    guint64 purge_seq; /* nothing is deleted before the journal has reached this */
    bool quick;        /* the last submission was answered soon */
    bool started;
} Outbox;

/* NULL if the job is not in the queue. */
OutboxEntry *queue_find(Cache *cache, const Job *job);
OutboxEntry *queue_add(Cache *cache, Job *job);
bool queue_has_room(Cache *cache);
bool queue_has_room_to_claim(Cache *cache);

/* For a new save in the same directory. */
void queue_forget_offers(Cache *cache, const Job *job);

/* These two are the only writers of a job's `owed`. Call jobs_touch() afterwards. */
void queue_owe(Cache *cache, Job *job, unsigned what);
void queue_drop_owed(Job *job, unsigned what);

/* Returns `entry`, as the data of the request's callback. */
OutboxEntry *entry_begin(OutboxEntry *entry, EntryState state);
/*
 * Announces the job. With `again`, its next request waits for a while that grows. Else the job is no longer
 * owed `done` (a set of Owed, or 0), unless that has become owed anew meanwhile.
 */
void entry_end(OutboxEntry *entry, bool again, unsigned done);

/* Makes it the job's notice. */
void entry_note_obstacle(OutboxEntry *entry, const char *obstacle);

/* The job's next step comes at that clock_now(). With 0 it comes at once, and its failures are forgotten. */
void entry_retry_at(OutboxEntry *entry, gint64 moment);

/* As SubmitOrder's `await_queue`, with an entry as `data`: the poller's squeue serves every search. */
void entry_await_squeue(QueueSeen seen, void *search, void *data);
/* Lets the search go on if that squeue has ended. */
void entry_resume_search(OutboxEntry *entry);
