/* Writes archives in GNU tar's format, which takes names of any length and any bytes. */
#pragma once

#include <glib.h>

/* `mode` has the kind too. `content` is a file's bytes or a symlink's target, or NULL. */
void tar_append(GByteArray *tar, const char *path, guint32 mode, gint64 mtime, GBytes *content);
/* Takes `tar`. */
GBytes *tar_finish(GByteArray *tar);
