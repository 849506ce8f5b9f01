/*
 * One thing that is asked of the cluster or the disk, once for all who want to know. This is the one rule for
 * when an answer serves: a success for a while, and a failure only for those who were waiting for it, so that
 * each of them is told and the next reader tries again. See cache/ready.h for `since`.
 */
#pragma once

#include "remote/base/clock.h"

#include <stdbool.h>

/* All zero if it was never asked. */
typedef struct {
    bool running;
    gint64 asked_at; /* of the latest attempt, which may still be running */
    /* Of the latest attempt that has ended: */
    int error;
    gint64 began_at, ended_at;
} Question;

void question_ask(Question *question);
void question_answer(Question *question, int error);

/*
 * Whether it ended after `since`, or else succeeded at most `lifetime` before and began after `expired_at`.
 */
bool question_serves(const Question *question, gint64 since, gint64 lifetime, gint64 expired_at);

/*
 * The error of the latest attempt, if that ended at most `memory` before `since`; else 0. A `memory` keeps a
 * costly failure from being repeated at once. It does not apply to -EHOSTUNREACH, since nothing was sent.
 */
int question_failure(const Question *question, gint64 since, gint64 memory);
