/* Patterns as in .gitignore. Paths are relative to one root, without "." or "..". */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Ignore Ignore;

Ignore *ignore_new(void);
void ignore_free(Ignore *ignore);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ignore, ignore_free)

/* Adds the lines of `text` as they hold in `folder` ("" for the root). Later lines override earlier ones. */
void ignore_add(Ignore *ignore, const char *folder, const char *text);

/* For leaving a folder: drops what was added since ignore_count() said `count`. */
guint ignore_count(const Ignore *ignore);
void ignore_truncate(Ignore *ignore, guint count);

/* `path` must lie in every folder that was added. Its parents are not tested. */
bool ignore_matches(const Ignore *ignore, const char *path, bool is_folder);
