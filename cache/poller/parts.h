/*
 * How Slurm's word reaches the job table. Private to cache/.
 *
 *     poller.c   when squeue is asked
 *     tracker.c  which job a row is about, and what it changes
 *     tasks.c    the tasks of an array, and their summary
 *     attempts.c the earlier runs of a requeued job, and why they ended
 *     account.c  asking sacct
 *     missing.c  what became of a job that squeue no longer lists
 *     watch.c    the marks of jobs that somebody waits for
 */
#pragma once

#include "cache/marks.h"
#include "cache/poller/poller.h"
#include "cache/table.h"

enum {
    MAX_ATTEMPTS = 1000
};

struct Poller *poller_new(Cache *cache);
void poller_free(struct Poller *poller);
void poller_start(Cache *cache);
void poller_link_up(Cache *cache);
/* Asks as soon as `poll_floor` allows. */
void poller_hurry(Cache *cache);
/* Works out again when the next unasked poll is due. */
void poller_reschedule(Cache *cache);
/* A job has been submitted or changed since the last poll. */
void poller_note_live(Cache *cache, Job *job);
gint64 poller_max_age(Cache *cache);
/* Whether Slurm has told of the job as lately as can be had. */
bool poller_is_fresh(Cache *cache, const Job *job);

typedef enum {
    SOURCE_QUEUE,   /* every job that slurmctld remembers */
    SOURCE_ACCOUNT, /* some jobs, seconds late */
} Source;

/* `asked_at` is the clock_now() of the query. It sorts `records` by id. */
void tracker_take(Cache *cache, GPtrArray *records, Source source, gint64 asked_at);
bool tracker_is_same_job(const Job *job, const Record *row);
/* Shows `state` for what has not ended, until Slurm tells. `tasks` is NULL for the whole job. */
void tracker_assume(Job *job, const Ranges *tasks, const char *state);
/* After a change to a job's rows or ledger: sums it up and announces it. */
void tracker_settle(Cache *cache, Job *job);
/* Brings a job that turns out to be live back into jobs/, as NAME-ID. */
void tracker_relist(Cache *cache, Job *job);
/* Shows the job or task as waiting again, after a requeue of ours. */
void tracker_assume_requeued(Job *job, int task);

/* The entry of `attempts` for that run, made if missing; NULL once there are too many. */
Attempt *attempts_get(Job *job, int task, int restart);
/* Fills in what is not yet known of the run that `row` is about. `cause` may be NULL. */
void attempts_close(Job *job, int task, const Record *row, const char *cause);
/* `row` is about to replace `old`, which may be NULL. */
void attempts_note_restarts(Cache *cache, Job *job, const Record *old, const Record *row);
/* From sacct's rows of a job in the table. */
void attempts_take_causes(Cache *cache, Job *job, Record *const *rows, guint count);
/* Whether sacct's `row` lags behind `known` by a requeue. */
bool attempts_is_earlier(const Record *row, const Record *known);
/* Whether sacct may yet tell why it was requeued. */
bool attempts_lack_cause(Job *job);

/* Puts rows in place of what was known of their tasks. Returns whether anything changed. */
bool tasks_put(Job *job, Record *const *rows, guint count);
/* Adds to `rows` one for each task that had a row of its own, and that squeue now lists in the group `row`.
 */
void tasks_find_requeued(const Job *job, const Record *row, GPtrArray *rows);
Ranges *tasks_of_rows(Record *const *rows, guint count);
Ranges *tasks_unfinished(const Job *job);
/* Sets the state of those of `which` that are not final. */
void tasks_assume(Job *job, const Ranges *which, const char *state);
void tasks_summarise(Job *job);

/* `error` is as SlurmReply's. By now the table has taken `records`, which are NULL on error.
 * On a cluster known to keep no accounting, it is called at once. */
typedef void (*AccountDone)(int error, GPtrArray *records, void *data);
void account_ids(Cache *cache, GArray *ids, AccountDone done, void *data);
/* In as many pieces as the site demands; `records` are those of the last. */
void account_window(Cache *cache, gint64 from, gint64 to, AccountDone done, void *data);

typedef struct {
    bool asking;
    gint64 asked_at;
} Inquiry;

/* After an squeue that lacked the job, or listed only the tasks in `seen`. Returns whether that is news. */
bool missing_note(Job *job, const Ranges *seen);
void missing_forget(Job *job, const Ranges *found);
/* Asks sacct about all that is missing, if that is due. */
void missing_inquire(Cache *cache, Inquiry *inquiry);
/* The last resort. `marks` is NULL if they could not be read; with `holes`, NFS has lost some. */
void missing_take_marks(Cache *cache, Job *job, GPtrArray *marks, bool holes);

struct Watch *watch_new(void);
void watch_free(struct Watch *watch);
void watch_pump(Cache *cache);
void watch_log_changed(Cache *cache, Log *log);
void watch_read_marks(Cache *cache, Job *job);
void watch_after_poll(Cache *cache);
bool watch_is_attended(Cache *cache);
