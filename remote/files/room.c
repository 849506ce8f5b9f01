#include "remote/files/room.h"

bool room_parse(const char *line, Room *room)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    gint64 numbers[4];
    bool valid = g_strv_length(words) == 1 + G_N_ELEMENTS(numbers) && g_str_is_ascii(words[0]);

    for (size_t i = 0; valid && i < G_N_ELEMENTS(numbers); i++)
        valid = g_ascii_string_to_signed(words[i + 1], 10, 0, G_MAXINT64 / 1024, &numbers[i], NULL);
    if (valid) {
        *room = (Room){"", numbers[0] * 1024, numbers[1] * 1024, numbers[2], numbers[3]};
        g_strlcpy(room->source, words[0], sizeof room->source);
    }
    return valid;
}

static double share(gint64 used, gint64 limit)
{
    return limit ? MIN((double)used / (double)limit, 100.0) : 0;
}

int room_percent_used(const Room *room)
{
    return (int)(100 *
                 MAX(share(room->bytes_used, room->bytes_limit), share(room->files_used, room->files_limit)));
}
