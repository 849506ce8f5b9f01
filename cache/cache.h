/* What is known of one cluster and what is owed to it: the parts of this floor, wired together. */
#pragma once

#include "cache/details/details.h"
#include "cache/jobs.h"
#include "cache/logs/browse.h"
#include "cache/logs/logs.h"

typedef struct {
    const char *state_dir, *cache_dir, *mountpoint;
    LinkOptions link;
    unsigned poll_ms, poll_floor_ms;
    gint64 keep_seconds;
    guint64 cache_size;
    bool read_only;
    bool hooked; /* changes of state matter even while nobody reads */
} CacheOptions;

typedef struct {
    void (*news)(void *data); /* a call that returned NOT_YET may now succeed */
    void (*changed)(Job *job, void *data);
    void (*status)(Job *job, const char *previous, void *data);
    void (*moved)(Job *job, JobPlace from, void *data);
    bool (*is_saving)(const Job *job, void *data); /* a save in its directory has yet to reach the outbox */
    void (*event)(Job *job, void *data);           /* a line was added; `job` may be NULL */
    void *data;
} CacheHooks;

typedef struct {
    CacheOptions options;
    CacheHooks hooks;
    Link *link;
    Jobs *jobs;
    Logs *logs;
    Browser *browser;
    Details *details;
    GString *events;
    gint64 last_event_at;
    char *no_accounting; /* sacct's words, while it has no records or refuses them; else NULL */
    guint64 version;     /* grows whenever anything may have changed */

    /* Private to cache/. */
    struct Journal *journal;
    struct Poller *poller;
    struct History *history;
    struct Watch *watch;
    struct Outbox *outbox;
    bool closing;
    gint64 account_failing_since; /* when sacct began to fail without naming an outage; else 0 */
    gint64 widest_window;         /* in seconds, once sacct has refused a wider one; else 0 */
    LinkState link_state;
    guint news_source, sweep_source;
} Cache;

/* Opens the journal and starts connecting. The options' strings must outlive it. `warning` may be set too. */
Cache *cache_new(const CacheOptions *options, CacheHooks hooks, char **warning, char **error);
/* Once the link has been seen to work, or the mount is to start offline: begins to poll and to send. */
void cache_start(Cache *cache);
/* Every Log must have been released. */
void cache_free(Cache *cache);

/* From this login, else from the last one. NULL if the cluster was never reached. */
const char *cache_home(Cache *cache);
const char *cache_user(Cache *cache);
const char *cache_slurm_version(Cache *cache);

bool cache_is_connected(Cache *cache);
/* Why nothing can be recorded, or NULL. */
const char *cache_journal_error(Cache *cache);
/* 0 once all that was changed before the first call is on the disk. `ticket` starts as 0. */
int cache_flush(Cache *cache, guint64 *ticket);

/* Has every part look again at what it waits for, in the loop's next turn. */
void cache_news(Cache *cache);
