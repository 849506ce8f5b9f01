#include "fs/command/add_server.h"

#include "fs/config/document.h"
#include "remote/base/text.h"

#include <string.h>

typedef struct {
    const char *mark, *charset;
} Encoding;

static const Encoding encodings[] = {
    {"\xef\xbb\xbf", "UTF-8"}, {"\xff\xfe", "UTF-16LE"}, {"\xfe\xff", "UTF-16BE"}, {"", "UTF-8"}};

/* JSON is YAML too. */
static void append_json(GString *out, const json_t *value)
{
    g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY);

    g_string_append(out, text ? text : "null");
}

static void append_scalar(GString *out, const char *text)
{
    g_autoptr(json_t) value = text_json(text);

    if (g_regex_match_simple("\\A(?!(null|true|false|yes|no|on|off)\\z)([a-z/]|~/)[\\w./@{}-]*\\z", text,
                             G_REGEX_CASELESS | G_REGEX_RAW, 0) &&
        g_str_is_ascii(text))
        g_string_append(out, text);
    else
        append_json(out, value);
}

static void append_pair(GString *out, const char *key, json_t *value, int column)
{
    g_string_append_printf(out, "%*s", column, "");
    append_scalar(out, key);
    g_string_append(out, json_is_string(value) ? ": " : ":");
    if (json_is_string(value))
        append_scalar(out, json_string_value(value));
    g_string_append_c(out, '\n');
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        append_pair(out, json_object_iter_key(at), json_object_iter_value(at), column + 2);
}

char *add_server_lines(const char *name, json_t *settings, int column)
{
    GString *out = g_string_new(NULL);

    append_pair(out, name, settings, column);
    return g_string_free(out, FALSE);
}

static const char *next_line(const char *at)
{
    const char *end = strchrnul(at, '\n');
    return *end ? end + 1 : end;
}

static const char *position_of(const GString *text, const DocNode *node)
{
    const char *at = text->str;

    for (int line = 1; line < node->line; line++)
        at = next_line(at);
    for (int column = 1; column < node->column && *at; column++)
        at = g_utf8_next_char(at);
    return at;
}

/* Just inside the brace of a map in braces; else NULL. */
static const char *inside_braces(const GString *text, const DocNode *map)
{
    const char *at = position_of(text, map);

    if (*at == '&')
        at += strcspn(at, " \t\r\n");
    at += strspn(at, " \t\r\n");
    return *at == '{' ? at + 1 : NULL;
}

/* After the last line from `at` on that belongs to a map whose keys start in `column`. */
static const char *end_of_block(const char *at, int column)
{
    const char *end = next_line(at);

    for (at = end; *at && !g_str_has_prefix(at, "...") && !g_str_has_prefix(at, "---"); at = next_line(at)) {
        size_t indent = strspn(at, " \t");
        if (strchr("\r\n", at[indent]))
            continue;
        if (indent >= (size_t)column)
            end = next_line(at);
        else if (at[indent] != '#')
            break;
    }
    return end;
}

static void insert_lines(GString *text, const char *at, const char *key, json_t *value, int column)
{
    g_autoptr(GString) lines = g_string_new(at > text->str && at[-1] != '\n' ? "\n" : "");

    append_pair(lines, key, value, column);
    if (strstr(text->str, "\r\n"))
        text_replace(lines, "\n", "\r\n");
    g_string_insert(text, at - text->str, lines->str);
}

static void add_to_map(GString *text, const DocNode *map, const char *key, json_t *value)
{
    const char *inside = inside_braces(text, map);

    if (inside) {
        g_autoptr(json_t) name = text_json(key);
        g_autoptr(GString) pair = g_string_new(NULL);
        append_json(pair, name);
        g_string_append(pair, ": ");
        append_json(pair, value);
        g_string_append(pair, doc_count(map) ? ", " : "");
        g_string_insert(text, inside - text->str, pair->str);
    } else if (doc_count(map)) {
        const DocNode *first = doc_key(map, 0);
        int column = first->column - 1;
        insert_lines(text, end_of_block(position_of(text, first), column), key, value, column);
    } else {
        insert_lines(text, text->str + text->len, key, value, 0);
    }
}

static void add_server(GString *text, const DocNode *root, const char *name, json_t *settings)
{
    for (guint i = 0; i < doc_count(root); i++) {
        const DocNode *key = doc_key(root, i), *servers = doc_value(root, i);
        if (!doc_same_key(key->text, "servers"))
            continue;
        if (servers->kind == DOC_MAP)
            add_to_map(text, servers, name, settings);
        else
            insert_lines(text, next_line(position_of(text, key)), name, settings, key->column + 1);
        return;
    }
    g_autoptr(json_t) servers = json_pack("{sO}", name, settings);
    add_to_map(text, root, "servers", servers);
}

/* Whether `after` means all that `before` does. Only maps may have grown. */
static bool keeps(const DocNode *before, const DocNode *after)
{
    if (!after || doc_is_empty(before))
        return after != NULL;
    if (before->kind != after->kind)
        return false;
    if (before->kind == DOC_TEXT)
        return g_str_equal(before->text, after->text);
    if (before->kind == DOC_LIST && doc_count(before) != doc_count(after))
        return false;
    for (guint i = 0; i < doc_count(before); i++) {
        if (before->kind == DOC_LIST
                ? !keeps(doc_item(before, i), doc_item(after, i))
                : !keeps(doc_value(before, i), doc_lookup(after, doc_key(before, i)->text)))
            return false;
    }
    return true;
}

static bool is_right(const Document *before, GBytes *edited, const char *name, const json_t *settings)
{
    g_autofree char *error = NULL;
    g_autoptr(Document) after = doc_parse("", edited, &error);
    const DocNode *servers = after ? doc_find(doc_root(after), "servers", &error) : NULL;
    const DocNode *added = servers && servers->kind == DOC_MAP ? doc_lookup(servers, name) : NULL;

    return added && doc_count(added) == json_object_size(settings) &&
           keeps(doc_root(before), doc_root(after));
}

GBytes *add_server_to_text(GBytes *file, const char *name, json_t *settings)
{
    g_autofree char *error = NULL;
    g_autoptr(Document) before = doc_parse("", file, &error);
    g_autofree char *start = text_from_bytes(file);
    const Encoding *encoding = encodings;
    gsize size = 0;
    const char *bytes = g_bytes_get_data(file, &size);

    while (!g_str_has_prefix(start, encoding->mark))
        encoding++;
    size_t mark = strlen(encoding->mark);
    g_autofree char *decoded = g_convert(size ? bytes + mark : "", (gssize)(size - mark), "UTF-8",
                                         encoding->charset, NULL, NULL, NULL);
    if (!before || !decoded || !g_utf8_validate(name, -1, NULL))
        return NULL;

    g_autoptr(GString) text = g_string_new(decoded);
    add_server(text, doc_root(before), name, settings);
    g_autofree char *encoded = g_convert(text->str, -1, encoding->charset, "UTF-8", NULL, &size, NULL);
    if (!encoded)
        return NULL;
    g_autoptr(GBytes) edited =
        g_string_free_to_bytes(g_string_append_len(g_string_new(encoding->mark), encoded, (gssize)size));
    return is_right(before, edited, name, settings) ? g_steal_pointer(&edited) : NULL;
}
