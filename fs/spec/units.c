#include "fs/spec/units.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
};

/* Takes digits with an optional fraction, and the spaces after them. Returns -1 if there are none. */
static double take_number(const char **at)
{
    size_t length = strspn(*at, G_CSET_DIGITS);
    if (length > 0 && (*at)[length] == '.')
        length += 1 + strspn(*at + length + 1, G_CSET_DIGITS);
    if (length == 0 || length > 15)
        return -1;
    g_autofree char *digits = g_strndup(*at, length);
    *at += length + strspn(*at + length, " ");
    return g_ascii_strtod(digits, NULL);
}

gint64 units_count(const char *text)
{
    guint64 count = 0;
    return g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT32, &count, NULL) ? (gint64)count : -1;
}

static gint64 clock_seconds(const char *text, int bare)
{
    const char *dash = strchr(text, '-');
    g_autofree char *days = dash ? g_strndup(text, (size_t)(dash - text)) : g_strdup("0");
    g_auto(GStrv) parts = g_strsplit(dash ? dash + 1 : text, ":", 4);
    guint count = g_strv_length(parts);
    if (units_count(days) < 0 || count < 1 || count > 3)
        return -1;
    gint64 unit = count == 1 ? bare : MINUTE;
    if (dash || count == 3)
        unit = HOUR;
    gint64 seconds = units_count(days) * DAY;
    for (guint i = 0; i < count; i++, unit /= 60) {
        if (units_count(parts[i]) < 0)
            return -1;
        seconds += units_count(parts[i]) * unit;
    }
    return seconds;
}

static int take_time_unit(const char **at)
{
    static const struct {
        const char *spellings;
        int seconds;
    } units[] = {
        {" s sec secs second seconds ", 1}, {" m min mins minute minutes ", MINUTE},
        {" h hr hrs hour hours ", HOUR},    {" d day days ", DAY},
        {" w week weeks ", 7 * DAY},
    };
    size_t length = strspn(*at, G_CSET_a_2_z G_CSET_A_2_Z);
    g_autofree char *word = g_ascii_strdown(*at, (gssize)length);
    g_autofree char *spaced = g_strconcat(" ", word, " ", NULL);
    *at += length + strspn(*at + length, " ");
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (strstr(units[i].spellings, spaced))
            return units[i].seconds;
    return -1;
}

gint64 units_seconds(const char *text, int bare)
{
    if (!text[strspn(text, G_CSET_DIGITS ":-")])
        return clock_seconds(text, bare);
    double seconds = 0;
    while (*text) {
        double number = take_number(&text);
        int unit = take_time_unit(&text);
        if (number < 0 || unit < 0)
            return -1;
        seconds += number * unit;
    }
    return seconds <= G_MAXINT32 ? (gint64)ceil(seconds - 1e-6) : -1;
}

char *units_format_seconds(gint64 seconds)
{
    int days = (int)(seconds / DAY), rest = (int)(seconds % DAY);
    g_autofree char *clock = g_strdup_printf("%02d:%02d:%02d", rest / HOUR, rest / MINUTE % 60, rest % 60);
    return days ? g_strdup_printf("%d-%s", days, clock) : g_steal_pointer(&clock);
}

gint64 units_bytes(const char *text, gint64 bare)
{
    static const char prefixes[] = "KMGT";
    double number = take_number(&text);
    double unit = (double)bare;
    const char *prefix = *text ? strchr(prefixes, g_ascii_toupper(*text)) : NULL;
    if (prefix) {
        unit = pow(1024, (double)(prefix - prefixes + 1));
        text += g_ascii_tolower(text[1]) == 'i' ? 2 : 1;
    }
    if (g_ascii_toupper(*text) == 'B') {
        unit = prefix ? unit : 1;
        text++;
    }
    bool valid = number >= 0 && unit > 0 && !*text && number * unit < 1e18;
    return valid ? (gint64)ceil(number * unit) : -1;
}

const char *units_signal(const char *text)
{
    static const struct {
        const char *name;
        int number; /* on Linux */
    } signals[] = {
        {"HUP", 1},   {"INT", 2},   {"QUIT", 3}, {"USR1", 10}, {"USR2", 12},
        {"ALRM", 14}, {"TERM", 15}, {"URG", 23}, {"XCPU", 24}, {"WINCH", 28},
    };
    if (g_ascii_strncasecmp(text, "SIG", 3) == 0)
        text += 3;
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        if (g_ascii_strcasecmp(text, signals[i].name) == 0 || units_count(text) == signals[i].number)
            return signals[i].name;
    return NULL;
}
