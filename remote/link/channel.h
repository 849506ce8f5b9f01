/* One libssh2 channel, copied to and from a wire's ends: a lane's, or a guest's (guest.h). For ssh2.c's
 * thread. */
#pragma once

#include "remote/link/session.h"
#include "remote/link/wire.h"

#include <poll.h>

typedef struct Channel Channel;

/* Each takes its descriptors. A guest's order is still to be read from `control`. */
Channel *channel_new(const char *command, WireEnds ends);
Channel *channel_new_guest(int control);
void channel_free(void *data);

/*
 * Does what can be done without waiting, and returns whether anything happened. libssh2 opens one channel at
 * a time: `*opener` is the one that is at it, or NULL.
 */
bool channel_step(Channel *channel, Session *session, Channel **opener);
bool channel_is_over(const Channel *channel);
/* Appends what it waits for. Returns whether that includes the server. */
bool channel_await(const Channel *channel, GArray *pollfds);
