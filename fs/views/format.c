#include "fs/views/format.h"

#include "remote/base/text.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    MIB = 1 << 20,
    GIB = 1 << 30,
    PARAGRAPH_WIDTH = 96,
};

char *format_clock(gint64 seconds)
{
    int s = (int)CLAMP(seconds, 0, G_MAXINT);

    if (s >= DAY)
        return g_strdup_printf("%d-%02d:%02d:%02d", s / DAY, s % DAY / HOUR, s % HOUR / MINUTE, s % MINUTE);
    if (s >= HOUR)
        return g_strdup_printf("%d:%02d:%02d", s / HOUR, s % HOUR / MINUTE, s % MINUTE);
    return g_strdup_printf("%d:%02d", s / MINUTE, s % MINUTE);
}

char *format_span(gint64 seconds)
{
    static const struct {
        int length;
        char letter;
    } units[] = {{DAY, 'd'}, {HOUR, 'h'}, {MINUTE, 'm'}, {1, 's'}};
    int s = (int)CLAMP(seconds, 0, G_MAXINT);

    for (size_t i = 0; i + 1 < G_N_ELEMENTS(units); i++) {
        int whole = s / units[i].length, rest = s % units[i].length / units[i + 1].length;
        if (whole && rest)
            return g_strdup_printf("%d%c%d%c", whole, units[i].letter, rest, units[i + 1].letter);
        if (whole)
            return g_strdup_printf("%d%c", whole, units[i].letter);
    }
    return g_strdup_printf("%ds", s);
}

char *format_size(gint64 bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = (double)MAX(bytes, 0) / 1024;
    size_t unit = 0;

    if (bytes <= 0)
        return g_strdup("0");
    for (; amount >= 1024 && unit + 1 < G_N_ELEMENTS(units); unit++)
        amount /= 1024;
    gint64 tenths = (gint64)(amount * 10 + 0.5);
    if (tenths >= 1000 || tenths % 10 == 0)
        return g_strdup_printf("%.0f %s", amount, units[unit]);
    return g_strdup_printf("%d.%d %s", (int)tenths / 10, (int)tenths % 10, units[unit]);
}

char *format_signal(int number)
{
    /* The cluster's numbers, which are Linux's. */
    static const char *const names[] = {
        [1] = "HUP",   [2] = "INT",   [3] = "QUIT",  [4] = "ILL",   [5] = "TRAP",  [6] = "ABRT",
        [7] = "BUS",   [8] = "FPE",   [9] = "KILL",  [10] = "USR1", [11] = "SEGV", [12] = "USR2",
        [13] = "PIPE", [14] = "ALRM", [15] = "TERM", [24] = "XCPU", [25] = "XFSZ",
    };

    if (number > 0 && number < (int)G_N_ELEMENTS(names) && names[number])
        return g_strconcat("SIG", names[number], NULL);
    return g_strdup_printf("signal %d", number);
}

static gint64 round_up(gint64 amount, gint64 step)
{
    return (CLAMP(amount, 1, G_MAXINT64 / 2) + step - 1) / step * step;
}

char *format_time_request(gint64 seconds)
{
    return format_span(round_up(seconds, seconds > 4 * HOUR      ? HOUR
                                         : seconds > 10 * MINUTE ? 5 * MINUTE
                                                                 : MINUTE));
}

char *format_memory_request(gint64 bytes)
{
    gint64 fine = round_up(bytes, 64 * MIB);

    if (fine < GIB)
        return g_strdup_printf("%dM", (int)(fine / MIB));
    return g_strdup_printf("%" G_GINT64_FORMAT "G", round_up(bytes, GIB) / GIB);
}

void format_append_printable(GString *out, const char *text)
{
    g_autofree char *printable = text_printable(text);
    g_string_append(out, printable);
}

void format_append_paragraph(GString *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *text = text_printable(raw);
    char *line = text, *gap = NULL;
    bool in_code = false; /* what is to be copied stays on one line */

    for (char *at = text; *at; at++) {
        in_code ^= *at == '`';
        if (*at == ' ' && !in_code)
            gap = at;
        if (gap && at - line >= PARAGRAPH_WIDTH) {
            *gap = '\n';
            line = gap + 1;
            gap = NULL;
        }
    }
    g_string_append_printf(out, "%s\n", text);
}

char *format_json(const json_t *json)
{
    g_autofree char *text = json_dumps(json, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    GString *out = g_string_new(text);

    g_string_append_c(out, '\n');
    /* jansson leaves DEL as it is. */
    text_replace(out, "\x7f", "\\u007f");
    return g_string_free(out, FALSE);
}

char *format_value(const json_t *value)
{
    if (json_is_integer(value))
        return g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_real(value))
        return g_strdup(g_ascii_formatd((char[G_ASCII_DTOSTR_BUF_SIZE]){0}, G_ASCII_DTOSTR_BUF_SIZE, "%.6g",
                                        json_real_value(value)));
    if (json_is_boolean(value))
        return g_strdup(json_is_true(value) ? "yes" : "no");
    if (!json_is_array(value))
        return g_strdup(json_is_string(value) ? json_string_value(value) : "");

    GString *out = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(value); i++) {
        g_autofree char *item = format_value(json_array_get(value, i));
        g_string_append_printf(out, "%s%s", i ? "," : "", item);
    }
    return g_string_free(out, FALSE);
}

static bool is_number(const char *text)
{
    char *end = NULL;
    g_ascii_strtod(text, &end);
    return end != text && !*end && !text[strspn(text, "+-.0123456789eE")];
}

/* A spreadsheet runs a cell that starts like a formula, and reads on past tabs after an opening quote. */
void format_append_cell(GString *out, const char *text)
{
    g_string_append_c(out, '\t');
    if (!text || !*text)
        return;
    char first = text[strspn(text, " ")];
    if (first && strchr("=+-@\"", first) && !is_number(text))
        g_string_append_c(out, '\'');
    format_append_printable(out, text);
}

void format_append_markup(GString *out, const char *text)
{
    g_autofree char *printable = text_printable(text);
    g_autofree char *escaped = g_markup_escape_text(printable, -1);
    g_string_append(out, escaped);
}
