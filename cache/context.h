/* What the parts of cache/ share: the options, the link, the journal, the jobs, and the spreading of news. */
#pragma once

#include "cache/jobs/jobs.h"
#include "cache/logs/browse.h"
#include "cache/logs/logs.h"
#include "remote/base/words.h"

typedef struct {
    const char *state_dir, *cache_dir, *mountpoint;
    LinkOptions link;
    unsigned poll_ms, poll_floor_ms;
    unsigned max_sbatch;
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
    /* 0 once it has added FetchOrder's `descriptions` of the job. See cache/ready.h. */
    int (*describe)(Job *job, gint64 since, Words *files, void *data);
    void *data;
} CacheHooks;

typedef struct Cache Cache;

struct Cache {
    CacheOptions options;
    CacheHooks hooks;
    Link *link;
    Jobs *jobs;
    Logs *logs;
    Browser *browser;
    struct Details *details;
    struct Storage *storage;
    GString *events;
    gint64 last_event_at;
    char *no_accounting; /* sacct's words, while it has no records or refuses them; else NULL */
    guint64 version;     /* grows whenever anything may have changed */

    /* Private to cache/. Each struct belongs to the module of its name. */
    Journal *journal;
    struct Outbox *outbox;
    struct Poller *poller;
    struct CatchUp *catch_up;
    struct MarksWatch *marks_watch;
    struct {
        gint64 failing_since; /* when it began to fail without naming an outage; else 0 */
        gint64 widest_window; /* in seconds, once it has refused a wider one; else 0 */
    } sacct;
    Question inquiry;    /* missing.c's */
    GHashTable *periods; /* details/periods.c's */
    GHashTable *lookups; /* history.c's */
    gint64 expired_at;   /* see cache_expire() */

    /* cache.c sets these, so that a part can reach those above it. */
    void (*pump)(Cache *cache);
    void (*found)(Cache *cache, Job *job, guint32 id);   /* a row shows that a submission has gone through */
    bool (*awaits_sbatch)(Cache *cache, const Job *job); /* its first request is under way */

    bool closing;
    LinkState link_state;
    guint news_source, timer, sweep_source;
    gint64 timer_at;
};

bool cache_is_connected(const Cache *cache);
/* How old a live job's state may be when it is read. */
gint64 cache_max_age(const Cache *cache);

/* Has every part and every waiting reader look again at what it waits for, in the loop's next turn. */
void cache_news(Cache *cache);
/* Whether clock_now() has reached `moment`. If not, there will be news by then, and the caller asks again. */
bool cache_has_reached(Cache *cache, gint64 moment);
