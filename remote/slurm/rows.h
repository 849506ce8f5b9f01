/* The columns that are asked of squeue and sacct, and the reading of their output. Pure. */
#pragma once

#include "remote/slurm/record.h"

/* Releases, as year * 100 + month, that changed what the commands print. */
enum {
    SLURM_OLDEST = 2011,
    SLURM_SUBMIT_LINE = 2108,      /* sacct has SubmitLine and --batch-script */
    SLURM_ACCOUNTED_LOGS = 2405,   /* sacct has StdOut and StdErr */
    SLURM_WHOLE_EXIT_CODES = 2511, /* sacct prints exit codes of 128 and more as they are */
};

/* The higher bits of an id tell the cluster of a federation that gave it out, and are 0 outside one. */
enum {
    FIRST_FEDERATED_ID = 1 << 26
};

/* 2205 for "22.05.8"; SLURM_OLDEST for NULL and for what is no version. */
int slurm_release(const char *version);

typedef enum {
    ROWS_SQUEUE,
    ROWS_SACCT,
} RowSource;

typedef struct {
    RowSource source;
    int release;
    const char *delimiter; /* ends every field; starts with a control character and holds no comma */
} RowFormat;

/* The value for squeue's --Format or sacct's --format. */
char *rows_columns(const RowFormat *format);

/*
 * A Record for each row. Notices before and between the rows are passed over, and a row with a wrong number
 * of fields still gives its id and state. NULL unless the text has the header and ends where a row does.
 */
GPtrArray *rows_parse(const RowFormat *format, const char *text, size_t length);

/*
 * Reduces the rows of `sacct --duplicates` to the latest of each job and task, counting `restarts`, and drops
 * those of earlier jobs that had the same id.
 */
void rows_keep_latest(GPtrArray *records);

/*
 * Reduces the rows that the clusters of a federation have of one job to the one that counts, and sacct's of
 * earlier attempts. That row is REVOKED only if the cluster that took the job has not answered.
 */
void rows_merge_siblings(GPtrArray *records);

/* Whether two of sacct's rows can be of one submission, as opposed to two that got the same id. */
bool rows_share_submission(const Record *a, const Record *b);

/* The output of `sacct --batch-script`, as GUINT_TO_POINTER(id) -> text. */
GHashTable *rows_parse_scripts(const char *text);
