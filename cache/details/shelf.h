/*
 * The answers that were fetched, and when to fetch again. Private to this folder.
 *
 * A miss fetches for the reader's target alone. Misses on other targets that follow closely are a walk, and
 * each fetches for 32 times as many of the targets that come next. What was fetched ahead serves until it is
 * read or the walk stops, so that a slow walk does not ask twice; once read, it ages like any answer.
 */
#pragma once

#include "cache/details/source.h"

Shelf *shelf_new(Link *link, Jobs *jobs, gint64 max_age, void (*news)(void *data), void *data);
void shelf_free(Shelf *shelf);
void shelf_expire(Shelf *shelf);
void shelf_sweep(Shelf *shelf);

/* As details_need() and details_peek(). */
int shelf_need(Shelf *shelf, const Source *source, Job *job, int task, gint64 since);
GBytes *shelf_peek(Shelf *shelf, const Source *source, Job *job, int task);

/* Whether shelf_need() would do without a new request. */
bool shelf_is_settled(Shelf *shelf, const Source *source, Job *job, int task, gint64 since);
