/* A sample sheet: CSV with commas, semicolons or tabs, or JSON Lines. Its content tells which. */
#pragma once

#include "fs/spec/points.h"

/* `name` is the file's, for messages. Lines end with \n. */
bool sheet_read(Points *points, const char *name, const char *text);
