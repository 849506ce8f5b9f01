/* How full a filesystem or a quota is. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Defines the function `room FOLDER`. */
extern const char room_sh[];

typedef struct {
    char source[8];                                          /* "quota", "lfs" or "df" */
    gint64 bytes_used, bytes_limit, files_used, files_limit; /* a limit is 0 if there is none */
} Room;

/* From one line of that function. */
bool room_parse(const char *line, Room *room);
/* Of the limit that is nearest. */
int room_percent_used(const Room *room);
