/* Enroot's credentials file on the cluster. */
#pragma once

#include "remote/link/link.h"

/*
 * Writes the lines for `host`, keeping all others. `done` gets 0, -EINVAL, -EIO or -EHOSTUNREACH with a
 * message that never holds the password; never from inside this call.
 */
void registry_login(Link *link, const char *host, const char *user, const char *password,
                    void (*done)(int error, const char *message, void *data), void *data);
