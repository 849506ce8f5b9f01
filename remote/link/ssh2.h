/*
 * Lanes over libssh2. A thread owns the session, because a session is not thread-safe and because resolving a
 * name, reading a key and asking an agent all block. It copies between channels and ordinary wires.
 */
#pragma once

#include "remote/link/target.h"
#include "remote/link/wire.h"

typedef struct Ssh2 Ssh2;

/* `failure` is NULL on success, else the callee's. */
typedef void (*Ssh2Done)(Failure *failure, void *data);

/* Logs in. `done` is called once, on the loop, unless ssh2_free() comes first. */
Ssh2 *ssh2_new(Target *target, Ssh2Done done, void *data);
void ssh2_free(Ssh2 *ssh2);

/* Runs `command` on a new channel. Takes `ends`, and closes them when the channel is over. */
void ssh2_open(Ssh2 *ssh2, const char *command, WireEnds ends);

/* The socket for guests (guest.h), or NULL. */
const char *ssh2_door(Ssh2 *ssh2);
