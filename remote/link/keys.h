/* The user's keys that libssh2 can log in with, in files and in the agent. Everything here blocks. */
#pragma once

#include "remote/link/target.h"

#include <libssh2.h>

typedef struct Keys Keys;

/* Fails if there are none, before the server has seen anything. */
Keys *keys_load(const Target *target, LIBSSH2_SESSION *session, Failure **failure);
void keys_free(Keys *keys);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Keys, keys_free)

/* Offers them, those that the configuration names first. Returns 0 or libssh2's last error. */
int keys_offer(Keys *keys);

/* Why some key of the user's is not among them, or NULL. */
const char *keys_obstacle(const Keys *keys);
