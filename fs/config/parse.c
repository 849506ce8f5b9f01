/* Builds a Document from libyaml's events. yaml_parser_load() would bound neither nesting nor aliases. */
#include "fs/config/document.h"
#include "fs/config/typing.h"

#include <string.h>
#include <yaml.h>

struct Document {
    char *file;
    GPtrArray *nodes; /* owns every node, since aliases share them */
    const DocNode *root;
};

typedef struct {
    Document *document;
    const char *text;
    const char *cursor; /* into `text`; it only moves forward, so that finding marks is linear */
    size_t cursor_index;
    yaml_parser_t parser;
    GHashTable *anchors;
    size_t expanded; /* what aliases have added */
    char **error;
} Reader;

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_event_t, yaml_event_delete)

static void node_free(void *data)
{
    DocNode *node = data;
    g_free(node->text);
    g_clear_pointer(&node->items, g_ptr_array_unref);
    g_free(node);
}

static DocNode *node_new(Document *document, DocKind kind, yaml_mark_t mark)
{
    DocNode *node = g_new0(DocNode, 1);
    *node = (DocNode){kind, document->file, (int)mark.line + 1, (int)mark.column + 1, .weight = 1};
    if (kind != DOC_TEXT)
        node->items = g_ptr_array_new();
    g_ptr_array_add(document->nodes, node);
    return node;
}

static const DocNode *place(Reader *reader, yaml_mark_t mark)
{
    return node_new(reader->document, DOC_TEXT, mark);
}

static const DocNode *place_of_byte(Reader *reader, const char *byte)
{
    yaml_mark_t mark = {0};
    for (const char *at = reader->text; at < byte && *at; at++) {
        mark.line += *at == '\n';
        mark.column = *at == '\n' ? 0 : mark.column + ((*at & 0xc0) != 0x80);
    }
    return place(reader, mark);
}

static const char *line_at(const char *text, size_t line)
{
    for (; line > 0 && strchr(text, '\n'); line--)
        text = strchr(text, '\n') + 1;
    return text;
}

static bool explain_line(Reader *reader, yaml_mark_t mark)
{
    const char *mistake = typing_explain_line(line_at(reader->text, mark.line));
    if (mistake)
        doc_fail(place(reader, mark), reader->error, "%s", mistake);
    return mistake != NULL;
}

static bool fail_syntax(Reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_READER_ERROR)
        return doc_fail(place_of_byte(reader, reader->text + parser->problem_offset), reader->error,
                        "this is a control character, or not UTF-8; remove it, or save the file as UTF-8");

    /* A line without a key is noticed only on the next one. */
    yaml_mark_t mark = parser->problem_mark;
    bool scanning = parser->error == YAML_SCANNER_ERROR && parser->context;
    if (scanning && strstr(parser->context, "simple key"))
        mark = parser->context_mark;
    if (explain_line(reader, mark) ||
        (mark.line > 0 && explain_line(reader, (yaml_mark_t){0, mark.line - 1})))
        return false;
    if (parser->context && (strstr(parser->context, "quoted") || strstr(parser->context, "flow")))
        return doc_fail(place(reader, parser->context_mark), reader->error,
                        "the quote or bracket that opens here is not closed properly (%s); close it, or put "
                        "the whole value in quotes",
                        parser->problem);
    return doc_fail(place(reader, mark), reader->error,
                    "this is not YAML (%s); write `key: value` lines, and indent alike what belongs together",
                    parser->problem);
}

static bool next_event(Reader *reader, yaml_event_t *event)
{
    yaml_event_delete(event);
    return yaml_parser_parse(&reader->parser, event) || fail_syntax(reader);
}

static bool comment_follows(Reader *reader, yaml_mark_t mark)
{
    for (; reader->cursor_index < mark.index && *reader->cursor; reader->cursor_index++)
        reader->cursor = g_utf8_find_next_char(reader->cursor, NULL);
    return reader->cursor[strspn(reader->cursor, " \t")] == '#';
}

static DocNode *read_scalar(Reader *reader, const yaml_event_t *event)
{
    DocNode *node = node_new(reader->document, DOC_TEXT, event->start_mark);
    const char *tag = (const char *)event->data.scalar.tag;
    node->text = g_strdup((const char *)event->data.scalar.value);
    node->weight += event->data.scalar.length;
    node->plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && g_strcmp0(tag, YAML_STR_TAG) != 0;
    node->folded = node->plain && event->end_mark.line > event->start_mark.line;
    node->commented = node->plain && comment_follows(reader, event->end_mark);
    if (strlen(node->text) != event->data.scalar.length)
        return doc_fail_null(node, reader->error, "a value cannot hold a NUL character; remove it");
    if (tag && g_str_equal(tag, "!"))
        return doc_fail_null(node, reader->error, "YAML drops a leading !; put the value in quotes");
    return node;
}

static bool is_merge(const DocNode *key)
{
    return key->plain && g_str_equal(key->text, "<<");
}

static void merge_map(DocNode *map, const DocNode *source, GHashTable *present)
{
    for (guint i = 0; i < doc_count(source); i++) {
        if (!g_hash_table_add(present, doc_key(source, i)->text))
            continue;
        g_ptr_array_add(map->items, (void *)doc_key(source, i));
        g_ptr_array_add(map->items, (void *)doc_value(source, i));
    }
}

/* Checks the keys, and replaces each `<<` by those of its pairs that the map lacks. */
static bool finish_map(Reader *reader, DocNode *map)
{
    g_autoptr(GPtrArray) written = g_steal_pointer(&map->items);
    g_autoptr(GPtrArray) merges = g_ptr_array_new();
    g_autoptr(GHashTable) present = g_hash_table_new(g_str_hash, g_str_equal);
    map->items = g_ptr_array_new();
    for (guint i = 0; i + 1 < written->len; i += 2) {
        DocNode *key = written->pdata[i];
        if (key->kind != DOC_TEXT)
            return doc_fail(key, reader->error,
                            "a key must be a word; put a value that starts with { in quotes");
        if (!doc_expect_text(key, "", reader->error))
            return false;
        if (is_merge(key)) {
            g_ptr_array_add(merges, written->pdata[i + 1]);
            continue;
        }
        g_hash_table_add(present, key->text);
        g_ptr_array_add(map->items, key);
        g_ptr_array_add(map->items, written->pdata[i + 1]);
    }
    for (guint i = 0; i < merges->len; i++) {
        const DocNode *sources = merges->pdata[i];
        for (guint n = 0; n < (sources->kind == DOC_LIST ? doc_count(sources) : 1); n++) {
            if (doc_item(sources, n)->kind != DOC_MAP)
                return doc_fail(sources, reader->error, "`<<` takes a map, such as `<<: *name`");
            merge_map(map, doc_item(sources, n), present);
        }
    }
    return true;
}

static DocNode *fail_deep(Reader *reader, yaml_mark_t mark)
{
    return doc_fail_null(place(reader, mark), reader->error, "this is nested over %d deep; flatten it",
                         DOC_MAX_DEPTH);
}

static DocNode *read_alias(Reader *reader, const yaml_event_t *event, int depth)
{
    DocNode *node = g_hash_table_lookup(reader->anchors, event->data.alias.anchor);
    if (!node)
        return doc_fail_null(
            place(reader, event->start_mark), reader->error,
            "*%.60s names no earlier anchor; if the * is part of the value, put it in quotes",
            (const char *)event->data.alias.anchor);
    reader->expanded += node->weight;
    if (reader->expanded > DOC_MAX_SIZE)
        return doc_fail_null(place(reader, event->start_mark), reader->error,
                             "with its aliases expanded this file is over 1 MiB; use fewer of them");
    return depth + node->height > DOC_MAX_DEPTH ? fail_deep(reader, event->start_mark) : node;
}

static DocNode *read_node(Reader *reader, const yaml_event_t *event, int depth);

static DocNode *read_collection(Reader *reader, DocKind kind, yaml_mark_t mark, int depth)
{
    if (depth >= DOC_MAX_DEPTH)
        return fail_deep(reader, mark);
    DocNode *node = node_new(reader->document, kind, mark);
    node->height = 1;
    g_auto(yaml_event_t) event = {0};
    while (next_event(reader, &event)) {
        if (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT)
            return kind == DOC_LIST || finish_map(reader, node) ? node : NULL;
        DocNode *item = read_node(reader, &event, depth + 1);
        if (!item)
            break;
        g_ptr_array_add(node->items, item);
        node->weight += item->weight;
        node->height = MAX(node->height, item->height + 1);
    }
    return NULL;
}

static DocNode *read_node(Reader *reader, const yaml_event_t *event, int depth)
{
    DocNode *node = NULL;
    const yaml_char_t *anchor = NULL;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, event, depth);
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = event->data.scalar.anchor;
        node = read_scalar(reader, event);
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = event->data.sequence_start.anchor;
        node = read_collection(reader, DOC_LIST, event->start_mark, depth);
    } else {
        anchor = event->data.mapping_start.anchor;
        node = read_collection(reader, DOC_MAP, event->start_mark, depth);
    }
    if (node && anchor)
        g_hash_table_insert(reader->anchors, g_strdup((const char *)anchor), node);
    return node;
}

static bool take_root(Reader *reader, const DocNode *node)
{
    if (doc_is_empty(node))
        return true;
    if (reader->document->root)
        return doc_fail(node, reader->error, "a second document starts here; remove the --- line above it");
    if (node->kind != DOC_MAP) {
        explain_line(reader, (yaml_mark_t){0, (size_t)node->line - 1, (size_t)node->column - 1});
        return doc_fail(node, reader->error, "this is not a key with its value; write `key: value` lines");
    }
    reader->document->root = node;
    return true;
}

static bool read_stream(Reader *reader)
{
    g_auto(yaml_event_t) event = {0};
    while (next_event(reader, &event)) {
        if (event.type == YAML_STREAM_END_EVENT)
            return true;
        if (event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        const DocNode *node = next_event(reader, &event) ? read_node(reader, &event, 0) : NULL;
        if (!node || !take_root(reader, node))
            break;
    }
    return false;
}

/* JSON spells a character beyond U+FFFF as two escapes, which libyaml refuses. Takes `text`. */
static char *join_surrogates(char *text)
{
    if (text[strspn(text, " \t\n")] != '{')
        return text;
    GString *joined = g_string_new(NULL);
    for (const char *at = text; *at; at++) {
        gunichar2 pair[2] = {0};
        for (size_t i = 0; i < 2 && strncmp(at + 6 * i, "\\u", 2) == 0 && strnlen(at + 6 * i, 6) == 6; i++)
            for (size_t digit = 2; digit < 6; digit++)
                pair[i] = (gunichar2)(pair[i] * 16 + (g_ascii_xdigit_value(at[6 * i + digit]) & 15));
        g_autofree char *character =
            pair[0] >> 10 == 0x36 ? g_utf16_to_utf8(pair, 2, NULL, NULL, NULL) : NULL;
        size_t length = at[0] == '\\' && at[1] ? 2 : 1;
        g_string_append_len(joined, character ? character : at, character ? -1 : (gssize)length);
        at += character ? 11 : length - 1;
    }
    g_free(text);
    return g_string_free(joined, FALSE);
}

Document *doc_parse(const char *file, GBytes *bytes, char **error)
{
    g_autoptr(Document) document = g_atomic_rc_box_new0(Document);
    document->file = g_strdup(file);
    document->nodes = g_ptr_array_new_with_free_func(node_free);
    const DocNode *empty = node_new(document, DOC_MAP, (yaml_mark_t){0});
    if (g_bytes_get_size(bytes) > DOC_MAX_SIZE)
        return doc_fail_null(empty, error, "this file is over 1 MiB; move the bulk into a file of its own");
    g_autofree char *text = typing_decode(bytes);
    if (!text)
        return doc_fail_null(empty, error, "this is not a text file; save it as plain UTF-8 text");
    text = join_surrogates(text);

    g_autoptr(GHashTable) anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Reader reader = {document, text, text, .anchors = anchors, .error = error};
    reader.expanded = g_bytes_get_size(bytes);
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_encoding(&reader.parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));
    bool read = read_stream(&reader);
    yaml_parser_delete(&reader.parser);
    if (!document->root)
        document->root = empty;
    return read ? g_steal_pointer(&document) : NULL;
}

Document *doc_ref(Document *document)
{
    return document ? g_atomic_rc_box_acquire(document) : NULL;
}

static void document_clear(void *data)
{
    Document *document = data;
    g_ptr_array_unref(document->nodes);
    g_free(document->file);
}

void doc_unref(Document *document)
{
    if (document)
        g_atomic_rc_box_release_full(document, document_clear);
}

const DocNode *doc_root(const Document *document)
{
    return document->root;
}
