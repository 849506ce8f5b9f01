#include "remote/base/text.h"

#include "remote/base/object.h"

#include <string.h>

void text_append_quoted(GString *out, const char *word)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./:,+@%=";
    bool assignment = word[0] != '-' && strchr(word, '=');

    if (*word && !word[strspn(word, plain)] && !assignment) {
        g_string_append(out, word);
        return;
    }
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append(out, quoted);
}

char *text_quote(const char *word)
{
    GString *out = g_string_new(NULL);
    text_append_quoted(out, word);
    return g_string_free(out, FALSE);
}

/* The length of the printable character at `at`, or 0. Format characters can reorder a line. */
static size_t printable_length(const char *at)
{
    gunichar c = g_utf8_get_char_validated(at, -1);
    if (c >= (gunichar)-2)
        return 0;
    switch (g_unichar_type(c)) {
    case G_UNICODE_CONTROL:
    case G_UNICODE_FORMAT:
    case G_UNICODE_LINE_SEPARATOR:
    case G_UNICODE_PARAGRAPH_SEPARATOR:
        return 0;
    default:
        return (size_t)g_unichar_to_utf8(c, NULL);
    }
}

static char *escape(const char *text, const char *kept)
{
    GString *out = g_string_new(NULL);

    for (const char *at = text ? text : ""; *at;) {
        size_t length = (*at >= ' ' && *at <= '~') || strchr(kept, *at) ? 1 : printable_length(at);
        if (length)
            g_string_append_len(out, at, (gssize)length);
        else if (*at == '\n' || *at == '\t')
            g_string_append(out, *at == '\n' ? "\\n" : "\\t");
        else
            g_string_append_printf(out, "\\x%02x", (guchar)*at);
        at += MAX(length, 1);
    }
    return g_string_free(out, FALSE);
}

char *text_printable(const char *text)
{
    return escape(text, "");
}

char *text_message(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    return text_printable(text);
}

char *text_printable_lines(const char *text)
{
    return escape(text, "\n\t");
}

char *text_component(const char *text, size_t max)
{
    GString *out = g_string_new(NULL);

    for (const char *at = text ? text : ""; *at;) {
        size_t length = printable_length(at);
        bool awkward = *at == '/' || *at == ' ' || (out->len == 0 && (*at == '.' || *at == '-'));
        if (out->len + MAX(length, 1) > max)
            break;
        if (length && !awkward)
            g_string_append_len(out, at, (gssize)length);
        else
            g_string_append_c(out, '_');
        at += MAX(length, 1);
    }
    if (out->len == 0)
        g_string_append_c(out, '_');
    return g_string_free(out, FALSE);
}

json_t *text_json(const char *text)
{
    if (!text)
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

json_t *text_json_exact(const char *text)
{
    if (!text || g_utf8_validate(text, -1, NULL))
        return text ? json_string(text) : json_null();
    g_autofree char *coded = g_base64_encode((const guchar *)text, strlen(text));
    return json_pack("{ss}", "base64", coded);
}

char *text_from_json(const json_t *value)
{
    const char *coded = object_text(value, "base64");
    if (!coded)
        return g_strdup(json_string_value(value));
    gsize length = 0;
    g_autofree guchar *raw = g_base64_decode(coded, &length);
    return g_strndup((const char *)raw, length);
}

char *text_time(gint64 epoch)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(epoch);
    return time ? g_date_time_format(time, "%Y-%m-%dT%H:%M:%S%:z") : g_strdup("1970-01-01T00:00:00+00:00");
}

char *text_from_bytes(GBytes *bytes)
{
    gsize length = 0;
    const char *data = bytes ? g_bytes_get_data(bytes, &length) : NULL;
    return g_strndup(data ? data : "", length);
}

GBytes *text_to_bytes(char *text)
{
    return g_bytes_new_take(text, strlen(text));
}

void text_set(char **slot, const char *text)
{
    char *old = *slot;
    *slot = g_strdup(text);
    g_free(old);
}

guint text_replace(GString *text, const char *old, const char *with)
{
    g_auto(GStrv) parts = g_strsplit(text->str, old, -1);
    g_autofree char *joined = g_strjoinv(with, parts);

    g_string_assign(text, joined);
    return parts[0] ? g_strv_length(parts) - 1 : 0;
}
