#include "fs/config/typing.h"

#include <string.h>

enum {
    LONGEST_WORD = 40,
    EXPLAINED_LENGTH = 2000, /* of a line; it bounds what the patterns below can cost */
};

static const char *wide_encoding(const char *data, size_t size)
{
    if (size < 2)
        return NULL;
    if (size >= 4 && (memcmp(data, "\xff\xfe\0\0", 4) == 0 || memcmp(data, "\0\0\xfe\xff", 4) == 0))
        return data[0] ? "UTF-32LE" : "UTF-32BE";
    if (memcmp(data, "\xff\xfe", 2) == 0 || (data[0] && !data[1]))
        return "UTF-16LE";
    if (memcmp(data, "\xfe\xff", 2) == 0 || (!data[0] && data[1]))
        return "UTF-16BE";
    return NULL;
}

char *typing_decode(GBytes *bytes)
{
    gsize size = 0;
    const char *data = g_bytes_get_data(bytes, &size);
    if (size == 0)
        return g_strdup("");

    const char *encoding = wide_encoding(data, size);
    g_autofree char *converted = NULL;
    if (encoding)
        data = converted = g_convert(data, (gssize)size, "UTF-8", encoding, NULL, &size, NULL);
    if (!data || memchr(data, '\0', size))
        return NULL;

    size_t at = 0;
    while (size - at >= 3 && memcmp(data + at, "\xef\xbb\xbf", 3) == 0)
        at += 3;
    if (size > at && data[size - 1] == '\x1a') /* DOS's end of file */
        size--;
    bool only_returns = !memchr(data, '\n', size);
    GString *text = g_string_sized_new(size);
    for (; at < size; at++) {
        while (data[at] == '\n' && text->len > 0 && text->str[text->len - 1] == '\r')
            g_string_truncate(text, text->len - 1);
        g_string_append_c(text, data[at] == '\r' && only_returns ? '\n' : data[at]);
    }
    return g_string_free(text, FALSE);
}

static size_t starts_with_one_of(const char *text, const char *characters)
{
    gunichar c = g_utf8_get_char_validated(text, -1);
    bool found = c >= 0x80 && c < (gunichar)-2 && g_utf8_strchr(characters, -1, c);
    return found ? (size_t)g_unichar_to_utf8(c, NULL) : 0;
}

size_t typing_dash(const char *text)
{
    return starts_with_one_of(text, "\u2010\u2011\u2012\u2013\u2014\u2015\u2212");
}

size_t typing_quote(const char *text)
{
    return starts_with_one_of(text, "\u2018\u2019\u201a\u201c\u201d\u201e");
}

size_t typing_space(const char *text)
{
    return starts_with_one_of(text, "\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff");
}

const char *typing_explain_start(const char *text)
{
    if (typing_quote(text))
        return "a typographic quote is not a quote here; retype it as a straight \" or '";
    if (typing_dash(text))
        return "a typographic dash is not a dash here; retype it as - or --";
    if (typing_space(text))
        return "a no-break or invisible space is not a space here; retype it as a plain space";
    return NULL;
}

/* The first that matches wins. */
static const struct {
    const char *pattern, *explanation;
} mistakes[] = {
    {"^ *\\t", "this line is indented with a tab, which YAML forbids; indent with spaces"},
    {"^ *-\\t", "a tab follows the dash, which YAML forbids; write a space"},
    {"[\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff]",
     "this line holds a no-break or invisible space; retype it as a plain space"},
    {"^\\s*[\u2010-\u2015\u2212\u2022]",
     "this line starts with a typographic dash or bullet; retype it as -"},
    {"[\u2018\u2019\u201a\u201c\u201d\u201e]",
     "this line holds typographic quotes; retype them as straight \" or '"},
    {"^\\s*[\\w-]+\uff1a", "the colon is a full-width one; retype it as : and a space"},
    {"^```", "this line is a Markdown fence; remove it"},
    {"^\\s*[\\w-]+:[^\\s]", "a space must follow the colon; write `key: value`"},
    {"^\\s*[\\w-]+\\s*=", "YAML has no `key=value`; write `key: value`"},
    {"^\\s*[\\w-]+:\\s+[^\\s\"'\\[{|>#].*:(\\s|$)",
     "a colon inside an unquoted value starts a new key; put the value in quotes, or write `|` after the key "
     "and the value indented on the next line"},
    {"^\\s*[\\w-]+:\\s+\".*\\\\[^\"\\\\nt]",
     "a backslash inside double quotes starts an escape; use single quotes, or write `|` after the key and the "
     "value indented on the next line"},
    {"^\\s*[\\w-]+:\\s+(\"[^\"]*\"\\s*[^\\s#,]|'[^']*'\\s*[^\\s#,]|\\[.*\\]\\s*[^\\s#,]|[*&!%@`])",
     "YAML gives the first character of this value a meaning; put the whole value in quotes, or write `|` "
     "after the key and the value indented on the next line"},
};

const char *typing_explain_line(const char *line)
{
    g_autofree char *start = g_utf8_make_valid(line, (gssize)MIN(strcspn(line, "\n"), EXPLAINED_LENGTH));
    for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++)
        if (g_regex_match_simple(mistakes[i].pattern, start, 0, 0))
            return mistakes[i].explanation;
    return NULL;
}

/* Edits, where swapping two neighbours counts as one. Both words are at most LONGEST_WORD long. */
static size_t distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

const char *typing_nearest(const char *typed, const char *const *words)
{
    size_t length = strlen(typed);
    size_t least = length / 3 + 2;
    const char *nearest = NULL;
    for (; length <= LONGEST_WORD && *words; words++) {
        size_t other = strlen(*words);
        size_t edits = other <= LONGEST_WORD ? distance(typed, length, *words, other) : least;
        if (edits < least) {
            least = edits;
            nearest = *words;
        }
    }
    return nearest;
}
