/* What came of something that a user asked for. The caller asks again until there is a result. */
#pragma once

#include "cache/context.h"

typedef struct Ticket Ticket;

/*
 * A call that takes one of these acts once however often it is made: it notes what it has begun in `*ticket`,
 * which starts as NULL and is released with ticket_release(). A refusal is -EPERM, and `events` has its
 * cause.
 */
typedef struct {
    const char *who; /* the process that asked, for `events`; or NULL */
    gint64 since;    /* see cache/ready.h */
    Ticket **ticket;
} Asker;

void ticket_release(Ticket *ticket);

/* The rest is for the outbox. */

/* An open one, with a second reference in the asker. */
Ticket *ticket_issue(Asker asker);
int ticket_result(Cache *cache, const Ticket *ticket);
/* Releases it. */
void ticket_close(Cache *cache, Ticket *ticket, int result);
/* The same, with a result that comes once all changes so far are on the disk, or cannot be put there. */
void ticket_close_durably(Cache *cache, Ticket *ticket);
