/* DETAIL_METRICS as a table, for the views that show it. */
#pragma once

#include "fs/views/views.h"

typedef struct {
    int task;
    const char *source; /* interned */
    gint64 line;        /* among the highlighted lines or the records of that source, from 1 */
    gint64 number;      /* among those with the same names, from 1 */
    GStrv names;        /* borrowed from `name_lists` */
    char *values;       /* each followed by a tab */
} SeriesRow;

typedef struct {
    GArray *rows;     /* of SeriesRow, by task, source and line */
    GPtrArray *names; /* of char *, in the order in which they first appear */
    GPtrArray *name_lists;
    bool thinned, cut; /* it lacks some rows; it lacks some kinds of lines or some names */
} Series;

/* `metrics` may be NULL. With `only_last`, just the last row of each kind. */
Series *series_new(GBytes *metrics, bool only_last);
void series_free(Series *series);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Series, series_free)

/* Adds a row for the numbers in a line. */
void series_add_line(Series *series, int task, const char *line);
/* The caller's; NULL if the row lacks that name. */
char *series_value(const SeriesRow *row, const char *name);
/* Whether the name counts steps or epochs, and so is an axis and no curve. */
bool series_is_counter(const char *name);
