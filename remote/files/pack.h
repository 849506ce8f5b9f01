/* Compression of what the cluster sends. */
#pragma once

#include "remote/link/link.h"

typedef struct {
    const char *name; /* the program that packs, or "none" */
    /* NULL if `packed` is damaged or holds more than `max` bytes. */
    GBytes *(*unpack)(GBytes *packed, size_t max);
} Pack;

extern const Pack pack_none;

/* The fastest way over this link. */
const Pack *pack_choose(const LinkInfo *info);
