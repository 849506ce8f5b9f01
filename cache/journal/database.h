/* The journal's SQLite file: its lock, its format and its statements. Blocking; one thread at a time. */
#pragma once

#include <glib.h>
#include <stdarg.h>
#include <stdbool.h>

typedef struct Database Database;

/* A bound value or a column. `bytes` is NULL for a number and for NULL. */
typedef struct {
    char type; /* 'i' number, 't' text, 'b' blob */
    gint64 number;
    GBytes *bytes;
} Cell;

enum {
    ROW_WIDTH = 7
};

typedef struct {
    Cell cells[ROW_WIDTH];
} Row;

/* `types` has a letter for each value: i gint64, t char * as text, s char * as a blob, b GBytes *. */
void row_fill(Row *row, const char *types, va_list values);
void row_clear(Row *row);

/*
 * Locks `folder`, making it if missing, and opens the journal there, converting an older format. One that is
 * corrupt is set aside, and `warning` says so. After any other failure nothing is moved, and the result is
 * NULL, with `error`.
 */
Database *database_open(const char *folder, char **warning, char **error);
void database_close(Database *database);

/*
 * Runs `sql`, a string that outlives the database, and passes each row to `each`, which may take its cells.
 * Returns 0, -ENOSPC or -EIO.
 */
int database_run(Database *database, const char *sql, const Row *values, void (*each)(Row *row, void *data),
                 void *data);

/*
 * A transaction; each returns as database_run() does, and any failure rolls it back. Both fail if the journal
 * was deleted or replaced, since the next mount would not find the commit.
 */
int database_begin(Database *database);
int database_commit(Database *database);

/* The cause of the last failure. */
const char *database_error(Database *database);
