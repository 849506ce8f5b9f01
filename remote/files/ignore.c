#include "remote/files/ignore.h"

#include <fnmatch.h>
#include <string.h>

typedef struct {
    guint depth; /* of the folder that it holds in */
    GStrv parts; /* a glob for each component, or "**" for any number of them */
    bool negated, folders_only;
} Rule;

static void rule_free(void *data)
{
    Rule *rule = data;
    g_strfreev(rule->parts);
    g_free(rule);
}

GPtrArray *ignore_new(void)
{
    return g_ptr_array_new_with_free_func(rule_free);
}

static void add_line(GPtrArray *rules, guint depth, char *line)
{
    size_t length = strlen(line);
    if (length && line[length - 1] == '\r')
        length--;
    while (length && line[length - 1] == ' ' && (length < 2 || line[length - 2] != '\\'))
        length--;
    bool folders_only = length && line[length - 1] == '/';
    line[length - folders_only] = '\0';
    bool negated = *line == '!';
    if (*line == '#' || !line[negated])
        return;
    line += negated;

    const char *before = strchr(line, '/') ? "" : "**/";
    const char *after = g_str_has_suffix(line, "/**") ? "/*" : "";
    g_autofree char *pattern = g_strconcat(before, line + (*line == '/'), after, NULL);
    Rule *rule = g_new(Rule, 1);
    *rule = (Rule){depth, g_strsplit(pattern, "/", 0), negated, folders_only};
    g_ptr_array_add(rules, rule);
}

void ignore_add(GPtrArray *rules, const char *folder, const char *text)
{
    g_auto(GStrv) parents = g_strsplit(folder, "/", 0);
    const char *byte_order_mark = "\xef\xbb\xbf";
    if (g_str_has_prefix(text, byte_order_mark))
        text += strlen(byte_order_mark);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    for (char **line = lines; *line; line++)
        add_line(rules, g_strv_length(parents), *line);
}

/* Only the last "**" is ever tried again, which is enough and keeps the time polynomial. */
static bool parts_match(char **globs, char **names)
{
    char **retry_globs = NULL, **retry_names = NULL;
    while (*names) {
        if (*globs && g_str_equal(*globs, "**")) {
            retry_globs = ++globs;
            retry_names = names;
        } else if (*globs && fnmatch(*globs, *names, 0) == 0) {
            globs++;
            names++;
        } else if (retry_globs) {
            globs = retry_globs;
            names = ++retry_names;
        } else {
            return false;
        }
    }
    return !*globs;
}

IgnoreAnswer ignore_ask(const GPtrArray *rules, const char *path, bool is_folder)
{
    if (!rules->len)
        return IGNORE_UNSAID;
    g_auto(GStrv) names = g_strsplit(path, "/", 0);
    for (guint i = rules->len; i--;) {
        const Rule *rule = rules->pdata[i];
        if ((is_folder || !rule->folders_only) && parts_match(rule->parts, names + rule->depth))
            return rule->negated ? IGNORE_NO : IGNORE_YES;
    }
    return IGNORE_UNSAID;
}
