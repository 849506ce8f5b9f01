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
    ROW_WIDTH = 6
};

typedef struct {
    Cell cells[ROW_WIDTH];
} Row;

/* `types` has a letter for each value: i gint64, t char * as text, s char * as a blob, b GBytes *. */
void row_fill(Row *row, const char *types, va_list values);
void row_clear(Row *row);

/*
 * Locks `folder`, making it if missing, and opens the journal there. One that is damaged is set aside, and
 * `warning` says so. NULL, with `error`, if the folder is held or unusable or the journal is a newer
 * release's.
 */
Database *database_open(const char *folder, char **warning, char **error);
void database_close(Database *database);

/*
 * Runs `sql`, a string that outlives the database, and passes each row to `each`, which may take its cells.
 * Returns 0, -ENOSPC or -EIO.
 */
int database_run(Database *database, const char *sql, const Row *values, void (*each)(Row *row, void *data),
                 void *data);

/* The cause of the last failure. */
const char *database_error(Database *database);
