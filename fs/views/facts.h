/* What several views say about a job, worked out once. */
#pragma once

#include "fs/views/views.h"

/* The job's or task's row; one in which everything is unknown before Slurm has it. Never NULL. */
const Record *facts_record(const Job *job, int task);

/* Whether this is an array or a heterogeneous job as a whole. */
bool facts_is_summary(const Job *job, int task);

/* Seconds that it has run by `as_of`; -1 if it has not started, or nobody knows when it stopped. */
gint64 facts_elapsed(const Record *record, gint64 as_of);

/* Seconds until a single job that runs reaches its limit; else -1. */
gint64 facts_time_left(const Job *job, gint64 as_of);

/* When it was first submitted; 0 if it was not. */
gint64 facts_submitted(const Job *job);

/* State -> number of tasks, in the order of the states' names; null for a single job. */
json_t *facts_task_counts(const Job *job);
/* "2 COMPLETED, 1 FAILED" */
char *facts_describe_counts(const json_t *counts);

/* Slurm's reason, or why the job is not with Slurm. NULL if there is none. */
char *facts_reason(const Job *job, int task);

/* False for the reasons that Slurm gives any job that failed, or leaves on one that was cancelled. */
bool facts_reason_is_telling(const Record *record);
/* For people: the reason, or the exit status or signal where that says more. */
char *facts_describe_reason(const Job *job);

/* The view's phase, which a status file's FAILURE turns from done into error. */
Phase facts_phase(const JobView *view);

/* Whether a path lies where each node usually has a disk of its own. */
bool facts_is_node_local(const char *path);

/* RFC 3339, or null for 0. */
json_t *facts_time(gint64 epoch);
/* Null below `least`. */
json_t *facts_number(gint64 number, gint64 least);
/* text_json(), and frees `text`. */
json_t *facts_take_text(char *text);

/* That the cluster is offline, and how old the data is. NULL while it is online. */
char *facts_describe_age(const ClusterView *cluster);
