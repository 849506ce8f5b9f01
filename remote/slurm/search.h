/* Finding the job of a staging directory in Slurm's own records, when no receipt tells. */
#pragma once

#include "remote/link/link.h"

typedef struct {
    guint32 id;          /* 0 if none was found */
    bool queue_answered; /* squeue did */
    bool all_answered;   /* so did sacct, or there is no accounting */
    const char *message; /* why not; never NULL */
} SearchReply;

typedef void (*SearchDone)(const SearchReply *reply, void *data);

/* Asks squeue, then sacct for each day between two times. */
void search_start(Link *link, const char *stage, gint64 from, gint64 to, SearchDone done, void *data);
/* The same, for a job that squeue has just lacked. `done` may be called at once. */
void search_account(Link *link, const char *stage, gint64 from, gint64 to, SearchDone done, void *data);
