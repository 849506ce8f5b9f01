/* What editors, word processors and habits from other formats do to a typed file. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * `bytes` without a byte order mark, out of UTF-16 or UTF-32, and with \n for line ends. Other bytes stay as
 * they are. NULL if it holds a NUL, as no text does.
 */
char *typing_decode(GBytes *bytes);

/* The length in bytes of the typographic dash, quote or space that `text` starts with; else 0. */
size_t typing_dash(const char *text);
size_t typing_quote(const char *text);
size_t typing_space(const char *text);

/* The cause and the remedy, if an unquoted key or value starts with one of those; else NULL. */
const char *typing_explain_start(const char *text);

/* The likely cause and the remedy for a line that is not YAML; or NULL. */
const char *typing_explain_line(const char *line);

/* The one of `words` that `typed` was most likely meant to be; NULL if none is near. */
const char *typing_nearest(const char *typed, const char *const *words);
