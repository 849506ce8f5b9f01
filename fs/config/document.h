/*
 * A YAML file as people type it, read into a tree whose every scalar is text and knows where it stood.
 * Aliases and merge keys are resolved. A document never changes, so any thread may read it.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    DOC_MAX_SIZE = 1 << 20, /* of the file, and of its content once aliases are expanded */
    DOC_MAX_DEPTH = 32,
};

typedef enum {
    DOC_TEXT,
    DOC_LIST,
    DOC_MAP,
} DocKind;

typedef struct {
    DocKind kind;
    const char *file; /* NULL for a value that comes from no file */
    int line, column; /* from 1 */
    char *text;       /* of DOC_TEXT */
    bool plain;       /* written without quotes or a block sign */
    bool folded;      /* plain, and YAML joined its lines with spaces */
    bool commented;   /* plain, and a # on its line ended it */
    GPtrArray *items; /* of a list; of a map, keys (always DOC_TEXT) and values in turn */
    size_t weight;    /* size with aliases expanded */
    int height;       /* the levels of lists and maps from here down */
} DocNode;

typedef struct Document Document;

/* `file` names the text in errors, which all read "FILE:LINE:COLUMN: what is wrong and what to write". */
Document *doc_parse(const char *file, GBytes *bytes, char **error);
Document *doc_ref(Document *document);
void doc_unref(Document *document);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Document, doc_unref)

/* Always a map; an empty one for an empty file. */
const DocNode *doc_root(const Document *document);

/* Sets *error, unless it is set already, and returns false. */
bool doc_fail(const DocNode *node, char **error, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* The same for a function that returns a pointer. */
#define doc_fail_null(...) (doc_fail(__VA_ARGS__), NULL)

/* NULL, nothing after the colon, or `null`. A lone ~ is not: it is the home folder. */
bool doc_is_empty(const DocNode *node);

/* 1 or 0 for true and false in any of YAML's spellings; else -1. */
int doc_flag(const DocNode *node);

/* The items of a list, or the pairs of a map. A text counts as a list of one, and NULL as a list of none. */
guint doc_count(const DocNode *node);
const DocNode *doc_item(const DocNode *list, guint index);
const DocNode *doc_key(const DocNode *map, guint index);
const DocNode *doc_value(const DocNode *map, guint index);

/* Whether two keys are the same, whatever their letter case, and with - for _. */
bool doc_same_key(const char *one, const char *other);

/* The value of `key`; NULL if that is missing or empty, or `map` is NULL. A repeated key sets *error. */
const DocNode *doc_find(const DocNode *map, const char *key, char **error);

/* The value of exactly this name in `map`, which may be NULL. */
const DocNode *doc_lookup(const DocNode *map, const char *name);

/* The keys of `map`, which may be NULL. */
GStrv doc_names(const DocNode *map);

/* These check the value of `key`, and explain what a word processor or a typing error made of it. */
bool doc_expect_text(const DocNode *node, const char *key, char **error);
/* Text that is not empty and holds no control character. */
bool doc_expect_line(const DocNode *node, const char *key, char **error);
/* A map whose keys all differ. */
bool doc_expect_map(const DocNode *node, const char *key, const char *example, char **error);
