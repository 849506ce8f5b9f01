/* Slow requests each cost the login node several processes, so those of one kind take turns. */
#pragma once

#include "remote/link/link.h"

/* Starts zeroed. */
typedef struct {
    GQueue waiting;
    guint running, timer;
} Turns;

/* As link_request(). One runs at a time; a second joins one that takes long, in case that hangs. */
void turns_request(Turns *turns, Link *link, const LinkRequest *request, LinkDone done, void *data);
