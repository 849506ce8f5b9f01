/* A temporary folder, which is the current one, and a local link to it, as an ordinary user. */
#pragma once

#include "cache/ready.h"
#include "remote/base/work.h"
#include "remote/link/link.h"

#include <criterion/criterion.h>

extern Link *cluster;

void fixture_begin(void);
/* The link must have been freed. */
void fixture_end(void);
void fixture_connect(unsigned timeout_ms);

/* Runs sh in the folder. Programs in its `bin` come first on the link's PATH. */
void shell(const char *script);
/* The result lasts until the next call. */
const char *absolute(const char *name);

/* A turn of the loop; fails the test if it has been waiting since long before. */
void turn(gint64 since);
void count_news(void *data);
/* Waits for count_news(), so that a missing announcement fails the test. */
void await_news(gint64 since);

/* The outcome of `call`, which may use `since`. */
#define SETTLE(call)                          \
    ({                                        \
        gint64 since = clock_now();           \
        int outcome;                          \
        while ((outcome = (call)) == NOT_YET) \
            await_news(since);                \
        outcome;                              \
    })

#define AWAIT(condition)                            \
    for (gint64 began = clock_now(); !(condition);) \
    turn(began)
