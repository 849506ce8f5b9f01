#include "cache/details/numbers.h"

#include <string.h>

enum {
    LONGEST_NAME = 60
};

static const char *const counters[] = {"step", "epoch", "iter", "iteration", NULL};
/* "train loss" and "val loss" must not share a column. */
static const char *const splits[] = {"train", "training", "val", "valid", "validation", "eval", "test", NULL};

static bool is_name_character(char c)
{
    return g_ascii_isalnum(c) || (c && strchr("_./@-", c));
}

static bool is_one_of(const char *word, size_t length, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == length && g_ascii_strncasecmp(word, *words, length) == 0)
            return true;
    return false;
}

/* 0 unless a whole number stands there, and not the start of a date, a time, a version or "1,000". */
static size_t number_length(const char *text)
{
    static const char *const words[] = {"nan", "inf", "infinity", NULL};
    const char *at = text + (*text == '-' || *text == '+');
    size_t letters = strspn(at, G_CSET_a_2_z G_CSET_A_2_Z), digits = strspn(at, G_CSET_DIGITS);

    if (is_one_of(at, letters, words)) {
        at += letters;
    } else {
        size_t fraction = at[digits] == '.' ? strspn(at + digits + 1, G_CSET_DIGITS) : 0;
        if (!digits && !fraction)
            return 0;
        at += digits + (fraction ? fraction + 1 : 0);
        const char *exponent = *at == 'e' || *at == 'E' ? at + 1 + (at[1] == '-' || at[1] == '+') : at;
        if (exponent != at && g_ascii_isdigit(*exponent))
            at = exponent + strspn(exponent, G_CSET_DIGITS);
    }
    bool goes_on =
        g_ascii_isalnum(*at) || *at == '_' || (*at && strchr(".,:-", *at) && g_ascii_isdigit(at[1]));
    return goes_on ? 0 : (size_t)(at - text);
}

/* Where the value of the name that ends at `end` would start, or NULL. */
static const char *find_value(const char *name, const char *end)
{
    const char *at = end + (*end == '"' || *end == '\'');

    at += strspn(at, " ");
    /* As in train.py:12. */
    if (*at == ':' && at == end && at[1] != ' ' && memchr(name, '.', end - name))
        return NULL;
    if (*at == '=' || *at == ':')
        return at + 1 + strspn(at + 1, " ");
    return at > end && *end == ' ' && is_one_of(name, end - name, counters) ? at : NULL;
}

static bool has_name(const GString *names, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = names->str; *at; at = strchr(at, '\t') + 1)
        if (strncmp(at, name, length) == 0 && at[length] == '\t')
            return true;
    return false;
}

static void add(GString *names, GString *values, const char *name, const char *value, size_t length)
{
    char own[2 * LONGEST_NAME];
    char letter = g_ascii_tolower(value[*value == '-' || *value == '+']);

    g_strlcpy(own, name, sizeof own);
    for (int copy = 2; has_name(names, own); copy++)
        g_snprintf(own, sizeof own, "%s %d", name, copy);
    g_string_append_c(g_string_append(names, own), '\t');
    if (letter == 'n' || letter == 'i')
        g_string_append(values, letter == 'n' ? "nan" : *value == '-' ? "-inf" : "inf");
    else
        g_string_append_len(values, value, (gssize)length);
    g_string_append_c(values, '\t');
}

bool numbers_find(const char *line, GString *names, GString *values)
{
    char split[16] = "", whole[LONGEST_NAME + sizeof split];
    int count = 0;

    g_string_truncate(names, 0);
    g_string_truncate(values, 0);
    for (const char *at = line; *at && count < NUMBERS_MOST;) {
        const char *name = at;
        while (is_name_character(*at))
            at++;
        const char *value = g_ascii_isalpha(*name) || *name == '_' ? find_value(name, at) : NULL;
        size_t length = value ? number_length(value) : 0;
        int name_length = (int)MIN(at - name, LONGEST_NAME + 1);

        if (length && name_length <= LONGEST_NAME) {
            bool stands_alone = is_one_of(name, name_length, counters) ||
                                is_one_of(name, strspn(name, G_CSET_a_2_z G_CSET_A_2_Z), splits);
            g_snprintf(whole, sizeof whole, "%s%.*s", stands_alone ? "" : split, name_length, name);
            add(names, values, whole, value, length);
            at = value + length;
            count++;
            continue;
        }
        if (*at && strchr(" :]", *at) && is_one_of(name, name_length, splits))
            g_snprintf(split, sizeof split, "%.*s ", name_length, name);
        at += *at != '\0';
    }
    return count > 0;
}
