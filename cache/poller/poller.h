/* Keeps the job table fresh with one squeue for all, asked for by readers. See cache/ready.h. */
#pragma once

#include "cache/context.h"

/*
 * 0 once the job, or the whole table, is fresh, or cannot be made so: while the cluster does not answer, what
 * is known serves. An answer is fresh for `poll`, or if it was slow, for as long as it took.
 */
int poller_need_job(Cache *cache, Job *job, gint64 since);
int poller_need_all(Cache *cache, gint64 since);
/* For a number that may be no id at all: it waits only if that is above every id that squeue has listed. */
int poller_need_id(Cache *cache, guint32 id, gint64 since);
/*
 * For an id that is not known: the same, from an squeue begun after `since` if `poll_floor` allows one soon.
 */
int poller_need_newest(Cache *cache, gint64 since);
/* For `refresh`: 0 once an squeue begun after `since` has answered, or -EHOSTUNREACH. */
int poller_refresh(Cache *cache, gint64 since);

/* A directory was listed, so a file browser may be watching it. */
void poller_note_listing(Cache *cache);

/* Somebody waits for news of `job`, or with NULL of any job, until the matching call. */
void poller_add_waiter(Cache *cache, Job *job);
void poller_remove_waiter(Cache *cache, Job *job);

typedef struct {
    gint64 as_of;      /* when squeue last answered, in seconds since 1970; 0 for never */
    const char *error; /* why it has not since; or NULL */
    guint64 calls;
    gint64 took;  /* the microseconds of the last squeue that answered */
    bool overdue; /* what is known is too old to serve, and the next answer is slow to come */
} PollerInfo;

PollerInfo poller_info(Cache *cache);

/* For the outbox. Asks as soon as `poll_floor` allows. */
void poller_hurry(Cache *cache);
/* Whether Slurm has told of the job as lately as can be had. */
bool poller_is_fresh(Cache *cache, const Job *job);

/* The rest is for cache.c. */
struct Poller *poller_new(Cache *cache);
void poller_free(struct Poller *poller);
void poller_start(Cache *cache);
void poller_link_up(Cache *cache);
/* The job changed, and may now be a reason to poll more often. */
void poller_notice(Cache *cache, Job *job);
void poller_pump(Cache *cache);
