/* A question to sacct, whose answer ends in the table. */
#pragma once

#include "cache/context.h"

/*
 * `error` is as SlurmReply's. By now the table has taken `records`, which are NULL on error. On a cluster
 * that is known to keep no accounting, it is called at once.
 */
typedef void (*SacctDone)(Cache *cache, int error, GPtrArray *records, void *data);

void sacct_ids(Cache *cache, GArray *ids, SacctDone done, void *data);
/*
 * The jobs between two times, in as many parts as the site demands; `records` are those of the last. A
 * window that reaches the present goes a little beyond it, since the cluster's clock may be ahead of this
 * one.
 */
void sacct_window(Cache *cache, gint64 from, gint64 to, SacctDone done, void *data);
