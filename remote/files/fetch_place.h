/*
 * A fetch's side on this machine. rsync writes only plain files, into a private folder; from there each is
 * moved into place without following any symlink. These functions block, and return NULL or what went wrong.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Placement Placement;

/*
 * `to` has no symlinks. A later fetch with the same `tag` goes on where an interrupted one stopped.
 * The rest is as in FetchOrder; `descriptions` is borrowed.
 */
Placement *placement_new(const char *to, const char *tag, bool second_look, GStrv exclude,
                         GStrv descriptions);
void placement_free(Placement *placement);

/* Decides what of fetch-list.sh's `listing` is needed, and prepares for it. */
char *placement_plan(Placement *placement, GBytes *listing);

typedef struct {
    guint files;
    guint64 size;
    const char *folder; /* to rsync into, from "/" */
    const char *list;
} PlacementNeeds;

PlacementNeeds placement_needs(const Placement *placement);

/* Puts in place all that has arrived, even if some cannot be. */
char *placement_finish(Placement *placement);

bool placement_brought(const Placement *placement);
char *placement_summary(const Placement *placement);
/* Whether nothing that the cluster has was left out, for `exclude` or for a newer file here. */
bool placement_is_complete(const Placement *placement);
