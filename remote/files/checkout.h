/* What git says of a folder on this machine. It blocks. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    char *commit; /* NULL before the first one */
    bool changed; /* a tracked file differs from the commit */
    /* Sets of paths from the project's top. Of an ignored folder that holds no tracked file, only its own. */
    GHashTable *ignored, *untracked;
} Checkout;

/*
 * About the folder `way` ("" or "a/b/") of the project at `root`. git also ignores the patterns in
 * `excludes`. Returns NULL or what went wrong. `out` stays NULL outside a checkout, and in a folder that git
 * ignores whole.
 */
char *checkout_ask(const char *root, const char *way, const char *excludes, Checkout **out);
void checkout_free(Checkout *checkout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Checkout, checkout_free)
