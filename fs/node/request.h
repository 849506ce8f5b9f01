/*
 * One call of a program on the mount.
 *
 * An operation returns 0, a negative errno, or NOT_YET (cache/ready.h). After NOT_YET the request is parked,
 * holding no thread, and the same call is made again whenever the cache has news, at `retry_at`, and when
 * `timeout` passes. So an operation must do its work only once it will not return NOT_YET again, or note in
 * the request what it has begun.
 */
#pragma once

#include "cache/outbox/outbox.h"
#include "fs/node/caller.h"

/* What an operation may say beside NOT_YET. It is cleared before each call. */
typedef struct {
    bool no_deadline; /* the wait is not for a silent cluster, so `timeout` does not end it */
    bool endless;     /* the same, and it may last for days, so any signal ends it at once */
    bool for_caller;  /* see request_need_caller() */
    gint64 retry_at;  /* a clock_now() at which the answer changes without any news; or 0 */
} Wait;

/* What an operation keeps between its calls. */
typedef struct {
    bool begun;         /* it has done what it must do only once */
    gint64 earlier_key; /* of the job that it is to replace, or 0 */
    Outcome *outcome;
    guint64 flush; /* for cache_flush() */
    void *data;
    GDestroyNotify data_free;
} Progress;

typedef struct {
    pid_t thread;      /* -1 for every program that has no id in this PID namespace */
    gint64 since;      /* the clock_now() of its arrival */
    bool cached_only;  /* nobody waits for this answer: give what is known and start nothing */
    bool timed_out;    /* `timeout` has passed, and NOT_YET now means EHOSTUNREACH */
    bool estale_retry; /* this is the kernel's one repeat of an open that was answered ESTALE */
    Caller caller;
    Wait wait;
    Progress progress;
    guint lines_done; /* of a write to ctl, where each line has a `progress` of its own */
} Request;

/* 0 once `caller` is filled in. */
int request_need_caller(Request *request);
/* For the outbox, after request_need_caller(). */
Requester request_requester(Request *request);
void request_clear_progress(Request *request);
/* After NOT_YET: whether `timeout` ends this wait now. */
bool request_has_expired(const Request *request);

/* For a wait that is only for fresher data: it ends well when the time is up, or when nobody waits. */
int unless_timed_out(const Request *request, int result);
