#include "fs/command/say.h"

#include "remote/base/text.h"

#include <stdio.h>

G_GNUC_PRINTF(3, 0)
static void print_line(FILE *stream, const char *prefix, const char *format, va_list values)
{
    g_autofree char *text = g_strdup_vprintf(format, values);
    g_autofree char *line = text_printable(g_strchomp(text));

    fprintf(stream, "%s%s\n", prefix, line);
    fflush(stream);
}

bool complain(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    print_line(stderr, "slurmfs: ", format, values);
    va_end(values);
    return false;
}

void say(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    print_line(stdout, "", format, values);
    va_end(values);
}
