/*
 * How large a job's next offer may be, and when. No command tells every limit that applies to a job, so they
 * are learnt from sbatch's refusals, and learnt anew by the next mount.
 */
#pragma once

#include "cache/outbox/queue.h"

/* How many slots may be offered now: `wanted`, fewer, or 0. With 0, `why` gets the reason in words. */
guint room_for(OutboxEntry *entry, guint wanted, char **why);
void room_note_accepted(OutboxEntry *entry);
/*
 * sbatch has refused `slots` in these words. Returns whether a smaller or later offer may succeed. If not,
 * `advice` is what to add to the words, or NULL.
 */
bool room_note_refused(OutboxEntry *entry, guint slots, const char *words, const char **advice);
