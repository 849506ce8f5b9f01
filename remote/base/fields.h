/*
 * A structure as JSON, driven by a table of its fields. The same table makes and frees it. Keys are the
 * journal's format: a later release may add to them, and must go on reading these.
 */
#pragma once

#include "remote/base/text.h"

#include <stddef.h>

/* What is NULL, empty, false or `unset` is left out of the JSON, and comes back as that. */
typedef enum {
    FIELD_TEXT,     /* char *, of any bytes */
    FIELD_INTERNED, /* const char *, from g_ref_string_new_intern() */
    FIELD_LIST,     /* GStrv, never NULL */
    FIELD_FLAG,     /* bool */
    FIELD_INT,      /* int */
    FIELD_UINT32,   /* guint32 */
    FIELD_INT64,    /* gint64 or guint64 */
    FIELD_WORD,     /* an enum, as one of `words`; it must be there */
    FIELD_OBJECT,   /* a pointer to a `type`, or NULL */
    FIELD_ARRAY,    /* a GPtrArray of `type`, never NULL */
} FieldKind;

typedef struct FieldType FieldType;

/* A table ends with a row without a key. */
typedef struct {
    const char *key;
    size_t offset;
    FieldKind kind;
    int unset;                /* for a number */
    const char *const *words; /* ends with NULL */
    const FieldType *type;
    bool marked; /* for the table's owner */
} Field;

/* The start of a row whose key is the member's name. */
#define FIELD(Struct, member) #member, offsetof(Struct, member)

/* Either a structure with a table, or a value with functions of its own. `load` may fail with NULL. */
struct FieldType {
    GDestroyNotify free;
    const Field *fields;
    size_t size;
    json_t *(*store)(const void *value);
    void *(*load)(const json_t *json);
};

json_t *fields_store(const Field *fields, const void *owner);
/* Fills an `owner` whose fields hold nothing yet. False if a word or an object cannot be read. */
bool fields_load(const Field *fields, void *owner, const json_t *json);
/* Frees what the fields hold. */
void fields_clear(const Field *fields, void *owner);

/* A new value from `json`, or NULL if that is none. A structure without words also comes from NULL, empty. */
void *fields_new(const FieldType *type, const json_t *json);

/* For the kinds from FIELD_FLAG to FIELD_WORD. */
gint64 field_number(const Field *field, const void *owner);
void field_set_number(const Field *field, void *owner, gint64 number);
