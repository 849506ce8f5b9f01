/*
 * The answers that were fetched, and when to fetch again. Private to this folder.
 *
 * A miss fetches for the reader's target alone. Misses on other targets that follow closely are a walk, and
 * each fetches for 32 times as many of the targets that come next. What was fetched ahead serves until it is
 * read or the walk stops, so that a slow walk does not ask twice; once read, it ages like any answer.
 */
#pragma once

#include "cache/details/source.h"

Answers *answers_new(Link *link, Jobs *jobs, gint64 max_age, void (*news)(void *data), void *data);
void answers_free(Answers *answers);
void answers_expire(Answers *answers);
void answers_sweep(Answers *answers);

/* As details_need() and details_peek(). */
int answers_need(Answers *answers, const Source *source, Job *job, int task, gint64 since);
GBytes *answers_peek(Answers *answers, const Source *source, Job *job, int task);

/* Whether answers_need() would do without a new request. */
bool answers_is_settled(Answers *answers, const Source *source, Job *job, int task, gint64 since);
