/* Keeping text text: in a shell command, on a terminal, in a path, in JSON. All results are the caller's. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Appends `word` so that a POSIX shell reads it as exactly one word. Plain words stay unquoted. */
void text_append_quoted(GString *out, const char *word);
char *text_quote(const char *word);

/* One line of valid UTF-8 that cannot drive a terminal: other bytes show as \n, \t or \xNN. NULL gives "". */
char *text_printable(const char *text);

/* As g_strdup_printf() and then text_printable(): for a message that quotes a name or a path. */
char *text_message(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* As text_printable(), for several lines: newlines and tabs stay. */
char *text_printable_lines(const char *text);

/* One printable path component of at most `max` bytes that starts with neither a dot nor a dash. */
char *text_component(const char *text, size_t max);

/* A JSON string for display, with bytes that are not UTF-8 replaced; null for NULL. */
json_t *text_json(const char *text);

/* Any bytes but NUL as JSON, and back without loss: for storage. NULL and null correspond. */
json_t *text_json_exact(const char *text);
char *text_from_json(const json_t *value);

/* RFC 3339 in the local zone. */
char *text_time(gint64 epoch);

/* A copy up to the first NUL. NULL gives "". */
char *text_from_bytes(GBytes *bytes);

/* Takes `text`. */
GBytes *text_to_bytes(char *text);

/* Replaces each `old`, which is not empty. Returns how many there were. */
guint text_replace(GString *text, const char *old, const char *with);

/* Frees *slot and stores a copy of `text`, which may be NULL or point into *slot. */
void text_set(char **slot, const char *text);
