/* The spec that a command line of `run` means. Failures are printed. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The first line of a spec that `run` has written. It reuses only such directories by itself. */
#define RUN_MARK "# Written by run.\n"

typedef struct {
    char *text;
    GPtrArray
        *origins; /* of char *: for each line of `text`, the argument or the place in a file that gave it */
    char *name;   /* of the directory */
    bool named;   /* the user chose that name */
    bool interactive; /* there is nothing to run */
    bool dry_run;
    bool detach, replace, help;
    bool reuses; /* only a save, and no `resubmit`, leaves out the points that have completed */
} RunSpec;

/* `again` is the directory of the job whose spec to start from, or NULL. `text` is NULL if that stays as it
 * is. */
RunSpec *run_spec_new(char **words, const char *again);
void run_spec_free(RunSpec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RunSpec, run_spec_free)

/* A rejection of `text`, with its place in the user's terms. */
char *run_spec_explain(const RunSpec *spec, const char *error);
