/*
 * A fetch's side on this machine. rsync writes only plain files, into a private folder; from there each is
 * moved into place without following any symlink. These functions block, and return NULL or what went wrong.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Landing Landing;

/* `to` has no symlinks. A later fetch with the same `tag` goes on where an interrupted one stopped.
 * `second_look` is as in FetchOrder. */
Landing *landing_new(const char *to, const char *tag, bool second_look);
void landing_free(Landing *landing);

/* Decides what of fetch-list.sh's `listing` is needed, and prepares for it. */
char *landing_plan(Landing *landing, GBytes *listing);

typedef struct {
    guint files;
    guint64 size;
    const char *folder; /* to rsync into, from "/" */
    const char *list;
} LandingNeeds;

LandingNeeds landing_needs(const Landing *landing);

/* Puts in place all that has arrived, even if some cannot be. */
char *landing_finish(Landing *landing);

bool landing_brought(const Landing *landing);
char *landing_summary(const Landing *landing);
