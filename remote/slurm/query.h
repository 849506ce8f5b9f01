/* What the commands of this folder share. */
#pragma once

#include "remote/slurm/rows.h"
#include "remote/slurm/slurm.h"

/* Whether Slurm's words say that a daemon was not reached, or did not answer. */
bool slurm_says_unreachable(const char *words);
/* Whether they leave open if the daemon acted. */
bool slurm_says_unanswered(const char *words);

typedef struct {
    RowSource source;
    /* One command, which prints rows: "$1" is rows_columns(), "$2" the delimiter, and `args` follow. */
    const char *command;
    const char *const *args; /* or NULL */
    GBytes *payload;         /* or NULL */
} RowQuery;

/* It runs beside the lane, so a slow one holds up no cancel. */
void query_rows(Link *link, const RowQuery *wanted, SlurmDone done, void *data);

/* Rows that wait for a further request before they go to `done`. */
typedef struct {
    Link *link;
    GPtrArray *records;
    SlurmDone done;
    void *data;
} HeldRows;

/* How long an sacct may take. */
enum {
    ACCOUNT_TIMEOUT_MS = 60 * 1000
};

/* Corrects the exit codes of sacct's rows, and goes on with hosts_resolve(). Takes `records`. */
void exits_resolve(Link *link, GPtrArray *records, SlurmDone done, void *data);

/*
 * Sets `log_host` in rows that need it, asking sinfo once per connection, then calls `done` with them. Takes
 * `records`.
 */
void hosts_resolve(Link *link, GPtrArray *records, SlurmDone done, void *data);
