/* What the command tells its user. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    EXIT_USAGE = 2
};

/* Prints "slurmfs: ..." as one printable line on stderr. Returns false, for `return complain(...)`. */
bool complain(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Prints one printable line on stdout. */
void say(const char *format, ...) G_GNUC_PRINTF(1, 2);
