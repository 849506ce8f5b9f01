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

typedef enum {
    IGNORE_UNSAID,
    IGNORE_YES,
    IGNORE_NO, /* a rule with ! names it */
} IgnoreAnswer;

/* `path` must lie in every folder that was added. Its parents are not tested. */
IgnoreAnswer ignore_ask(const GPtrArray *rules, const char *path, bool is_folder);

static inline bool ignore_matches(const GPtrArray *rules, const char *path, bool is_folder)
{
    return ignore_ask(rules, path, is_folder) == IGNORE_YES;
}
