/* Aligned columns for a terminal. Whatever goes into a cell stays one printable piece of one line. */
#pragma once

#include <glib.h>

typedef struct Table Table;

Table *table_new(guint columns);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Adds the next cell, row by row. NULL and "" show as "-", so that awk finds every column. */
void table_add(Table *table, const char *text);
/* The same, and frees `text`. */
void table_take(Table *table, char *text);

void table_append_to(const Table *table, GString *out);
