/* The named numbers in a line of a log or of a status file. Pure. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    NUMBERS_MOST = 32
};

/*
 * Sets both to as many fields, each followed by a tab. A name starts with a letter or _, and is there once. A
 * value is as the line has it, but for nan, inf and -inf. Returns whether there are any.
 */
bool numbers_find(const char *line, GString *names, GString *values);
