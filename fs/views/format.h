/* The small pieces that every view writes the same way. Strings are the caller's. */
#pragma once

#include "remote/base/text.h"

/* "4:05", "1:04:05" or "2-01:04:05", as Slurm writes a length of time. */
char *format_clock(gint64 seconds);
/* "45s", "4m", "1h30m" or "2d3h": the two largest units. */
char *format_span(gint64 seconds);
/* "512 MiB", "1.5 GiB" */
char *format_size(gint64 bytes);
/* "SIGKILL", or "signal 64" for one without a name. */
char *format_signal(int number);

/* Rounded up to figures that one would write for `time` and `mem` in a spec. */
char *format_time_request(gint64 seconds);
char *format_memory_request(gint64 bytes);

/* Appends `text` as one printable line, without a newline. */
void format_append_printable(GString *out, const char *text);
/* The same after a tab, such that a spreadsheet takes it for text or a number. NULL gives an empty cell. */
void format_append_cell(GString *out, const char *text);
/* The same for HTML or SVG. */
void format_append_markup(GString *out, const char *text);
/* Appends a printable paragraph, broken at spaces, and a newline. */
void format_append_paragraph(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The document with a newline, safe to show on a terminal. */
char *format_json(const json_t *json);
/* A JSON value in words, not yet printable: a list with commas, "yes" or "no", and "" for null. */
char *format_value(const json_t *value);
