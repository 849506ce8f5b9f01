#pragma once

#include <glib.h>

/* What gzip packed. NULL if `packed` is damaged or holds more than `max` bytes. */
GBytes *gunzip(GBytes *packed, size_t max);
/* What gunzip() reads, packed for speed. */
GBytes *gzip(GBytes *plain);
