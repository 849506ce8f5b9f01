/* Durations, sizes and signals as people write them. */
#pragma once

#include <glib.h>

/*
 * Seconds for "2h", "1d12h", "1.5 hours" or Slurm's forms; a bare number counts `bare` seconds each. Or -1.
 */
gint64 units_seconds(const char *text, int bare);

/* As sbatch takes it: [D-]HH:MM:SS. */
char *units_format_seconds(gint64 seconds);

/*
 * Bytes for "16G", "16GB" or "1.5 GiB", all in powers of 1024; a bare number counts `bare` bytes each. Or -1.
 */
gint64 units_bytes(const char *text, gint64 bare);

/* A whole number of digits alone, up to G_MAXINT32; or -1. */
gint64 units_count(const char *text);

/* "USR1" for usr1, SIGUSR1 or 10. NULL unless it is one that a job's wrapper can pass on. */
const char *units_signal(const char *text);
