/* The host keys that the user's ssh would accept. libssh2's own reading of known_hosts misses revocations. */
#pragma once

#include "remote/link/target.h"

typedef struct Trust Trust;

/* Blocks. Fails where no key is recorded, or only OpenSSH can judge. */
Trust *trust_load(const Target *target, Failure **failure);
void trust_free(Trust *trust);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trust, trust_free)

/* The algorithms of the recorded keys, in ssh's order. Any other would make a known host look changed. */
char *trust_algorithms(const Trust *trust);

/* NULL if the key that the server presented, in its wire form, is accepted. */
Failure *trust_check(const Trust *trust, const void *key, size_t length);
