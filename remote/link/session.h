/* A libssh2 session that is logged in, and the socket under it. It belongs to one thread. */
#pragma once

#include "remote/link/target.h"

#include <libssh2.h>

typedef struct {
    LIBSSH2_SESSION *ssh; /* does not block once session_open() has returned */
    int socket;
    /* What libssh2 has sent and the socket has not taken. libssh2 never sees a partial write, which it would
     * want repeated before any other call. */
    GByteArray *unsent;
    guint64 received;
    bool broken, dismissed; /* the socket failed; the server said goodbye */

    /* For session.c alone: */
    int cancel;
    unsigned timeout_ms;
    bool logged_in;
} Session;

/* Blocks, but gives up once `cancel` is readable. */
Session *session_open(const Target *target, int cancel, Failure **failure);
void session_free(Session *session);

/* Writes what it can of `unsent`. */
void session_flush(Session *session);
