#include "fs/config/document.h"

#include "fs/config/typing.h"
#include "remote/base/text.h"

#include <string.h>

bool doc_fail(const DocNode *node, char **error, const char *format, ...)
{
    if (*error)
        return false;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    *error = node->file ? text_message("%s:%d:%d: %s", node->file, node->line, node->column, what)
                        : text_printable(what);
    return false;
}

bool doc_is_empty(const DocNode *node)
{
    return !node || (node->plain && (!*node->text || g_ascii_strcasecmp(node->text, "null") == 0));
}

int doc_flag(const DocNode *node)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "n", "y", "0", "1"};
    for (size_t i = 0; node && node->kind == DOC_TEXT && i < G_N_ELEMENTS(words); i++)
        if (g_ascii_strcasecmp(node->text, words[i]) == 0)
            return (int)(i % 2);
    return -1;
}

guint doc_count(const DocNode *node)
{
    if (!node)
        return 0;
    if (node->kind == DOC_TEXT)
        return 1;
    return node->kind == DOC_MAP ? node->items->len / 2 : node->items->len;
}

const DocNode *doc_item(const DocNode *list, guint index)
{
    return list->kind == DOC_LIST ? list->items->pdata[index] : list;
}

const DocNode *doc_key(const DocNode *map, guint index)
{
    return map->items->pdata[2 * index];
}

const DocNode *doc_value(const DocNode *map, guint index)
{
    return map->items->pdata[2 * index + 1];
}

static char key_letter(char c)
{
    return c == '-' ? '_' : g_ascii_tolower(c);
}

bool doc_same_key(const char *one, const char *other)
{
    while (*one && key_letter(*one) == key_letter(*other)) {
        one++;
        other++;
    }
    return !*one && !*other;
}

const DocNode *doc_find(const DocNode *map, const char *key, char **error)
{
    const DocNode *found = NULL;
    for (guint i = 0; i < doc_count(map); i++) {
        if (!doc_same_key(doc_key(map, i)->text, key))
            continue;
        if (found)
            doc_fail(doc_key(map, i), error, "`%s` is repeated; keep one of them", key);
        found = doc_value(map, i);
    }
    return doc_is_empty(found) ? NULL : found;
}

const DocNode *doc_lookup(const DocNode *map, const char *name)
{
    for (guint i = 0; i < doc_count(map); i++)
        if (g_str_equal(doc_key(map, i)->text, name))
            return doc_value(map, i);
    return NULL;
}

GStrv doc_names(const DocNode *map)
{
    GStrv names = g_new0(char *, doc_count(map) + 1);
    for (guint i = 0; i < doc_count(map); i++)
        names[i] = g_strdup(doc_key(map, i)->text);
    return names;
}

bool doc_expect_text(const DocNode *node, const char *key, char **error)
{
    if (node->kind == DOC_LIST)
        return doc_fail(node, error, "`%s` takes one value, not a list; if [ is part of it, put it in quotes",
                        key);
    if (node->kind == DOC_MAP)
        return doc_fail(node, error,
                        "`%s` takes text here, but a colon or brace made keys of it; put the text in quotes",
                        key);
    const char *mistake = node->plain ? typing_explain_start(node->text) : NULL;
    return !mistake || doc_fail(node, error, "%s", mistake);
}

bool doc_expect_line(const DocNode *node, const char *key, char **error)
{
    if (!doc_expect_text(node, key, error))
        return false;
    if (!*node->text)
        return doc_fail(node, error, "`%s` has an empty value; fill it in or remove it", key);
    for (const char *at = node->text; *at; at++)
        if (g_ascii_iscntrl(*at))
            return doc_fail(node, error, "`%s` holds a line break or control character; write it on one line",
                            key);
    const char *last = g_utf8_prev_char(node->text + strlen(node->text));
    return !node->plain || !typing_space(last) || doc_fail(node, error, "%s", typing_explain_start(last));
}

bool doc_expect_map(const DocNode *node, const char *key, const char *example, char **error)
{
    if (node->kind != DOC_MAP)
        return doc_fail(node, error, "`%s` takes keys with values, such as %s", key, example);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < doc_count(node); i++) {
        const DocNode *name = doc_key(node, i);
        if (!g_hash_table_add(seen, name->text))
            return doc_fail(name, error, "`%.60s` is repeated in `%s`; keep one of them", name->text, key);
    }
    return true;
}
