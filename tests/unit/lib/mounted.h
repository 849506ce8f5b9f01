/* A whole cache/ with a real journal, over the scripted link: a mount without the kernel and the cluster. */
#pragma once

#include "cache/cache.h"
#include "cache/outbox/outbox.h"
#include "cache/poller/poller.h"
#include "tests/unit/lib/clock.h"
#include "tests/unit/lib/link.h"

#include <criterion/criterion.h>

extern Cache *cache;

/*
 * A suite's `init` and `fini`: a new cluster, and a mount of it with the shipped options and a new journal.
 */
void mounted_begin(void);
void mounted_end(void);

/* As kill -9: what has not reached the disk is lost. `cache` is NULL until mounted_again(). */
void mounted_crash(void);
void mounted_again(bool online);

void pass_seconds(double seconds);

/* A plan for the directory `dir`, with a staging folder of its own. */
Plan *plan_for(const char *dir);
void plan_add_after(Plan *plan, const char *dir);
void plan_add_secret(Plan *plan);
void plan_add_sync(Plan *plan);
void plan_add_fetch(Plan *plan);
void plan_make_array(Plan *plan, int tasks);

/* Saves `plan`, which it takes, making the directory if need be. No time passes. */
ModelFolder *save(Plan *plan);
/* The same, and lets a second pass. */
ModelFolder *submit(Plan *plan);

Job *job_in(const char *dir);
/* What `cat status` gives, after waiting as that does. */
const char *read_status(const char *dir);
/* As rmdir, and as a verb on `ctl`. They let time pass until they have a result, or else give NOT_YET. */
int remove_job(const char *dir);
int act_on(const char *dir, int task, Action action);
int cancel_matching(const char *which);
