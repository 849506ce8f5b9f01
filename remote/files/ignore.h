/* Patterns as in .gitignore. Paths are relative to one root, without "." or "..". */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * An array of rules. Cutting it back to an earlier length drops what was added since, as on leaving a folder.
 */
GPtrArray *ignore_new(void);

/* Adds the lines of `text` as they hold in `folder` ("" for the root). Later lines override earlier ones. */
void ignore_add(GPtrArray *rules, const char *folder, const char *text);

/* `path` must lie in every folder that was added. Its parents are not tested. */
bool ignore_matches(const GPtrArray *rules, const char *path, bool is_folder);
