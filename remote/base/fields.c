#include "remote/base/fields.h"

#define MEMBER(Type) G_STRUCT_MEMBER(Type, owner, field->offset)

gint64 field_number(const Field *field, const void *owner)
{
    if (field->kind == FIELD_FLAG)
        return MEMBER(bool);
    if (field->kind == FIELD_UINT32)
        return MEMBER(guint32);
    return field->kind == FIELD_INT64 ? MEMBER(gint64) : MEMBER(int);
}

void field_set_number(const Field *field, void *owner, gint64 number)
{
    if (field->kind == FIELD_FLAG)
        MEMBER(bool) = number;
    else if (field->kind == FIELD_INT64)
        MEMBER(gint64) = number;
    else
        MEMBER(guint32) = (guint32)number;
}

static json_t *store_value(const FieldType *type, const void *value)
{
    return type->fields ? fields_store(type->fields, value) : type->store(value);
}

/* NULL for what is left out. */
static json_t *store_field(const Field *field, const void *owner)
{
    json_t *list = NULL;

    switch (field->kind) {
    case FIELD_TEXT:
    case FIELD_INTERNED:
        return MEMBER(char *) ? text_json_exact(MEMBER(char *)) : NULL;
    case FIELD_LIST:
        for (GStrv item = MEMBER(GStrv); item && *item; item++)
            json_array_append_new(list = list ? list : json_array(), text_json_exact(*item));
        return list;
    case FIELD_ARRAY:
        for (guint i = 0; i < MEMBER(GPtrArray *)->len; i++)
            json_array_append_new(list = list ? list : json_array(),
                                  store_value(field->type, MEMBER(GPtrArray *)->pdata[i]));
        return list;
    case FIELD_OBJECT:
        return MEMBER(void *) ? store_value(field->type, MEMBER(void *)) : NULL;
    case FIELD_WORD:
        return json_string(field->words[MEMBER(int)]);
    case FIELD_FLAG:
        return MEMBER(bool) ? json_true() : NULL;
    default:
        return field_number(field, owner) == field->unset ? NULL : json_integer(field_number(field, owner));
    }
}

json_t *fields_store(const Field *fields, const void *owner)
{
    json_t *object = json_object();
    for (const Field *field = fields; field->key; field++) {
        json_t *value = store_field(field, owner);
        if (value)
            json_object_set_new_nocheck(object, field->key, value);
    }
    return object;
}

static bool load_field(const Field *field, void *owner, const json_t *value)
{
    g_autofree char *text = text_from_json(value);

    switch (field->kind) {
    case FIELD_TEXT:
        MEMBER(char *) = g_steal_pointer(&text);
        return true;
    case FIELD_INTERNED:
        MEMBER(char *) = text ? g_ref_string_new_intern(text) : NULL;
        return true;
    case FIELD_LIST:
        MEMBER(GStrv) = g_new0(char *, json_array_size(value) + 1);
        for (size_t i = 0; i < json_array_size(value); i++) {
            char *item = text_from_json(json_array_get(value, i));
            MEMBER(GStrv)[i] = item ? item : g_strdup("");
        }
        return true;
    case FIELD_ARRAY:
        MEMBER(GPtrArray *) = g_ptr_array_new_with_free_func(field->type->free);
        for (size_t i = 0; i < json_array_size(value); i++) {
            void *item = fields_new(field->type, json_array_get(value, i));
            if (item)
                g_ptr_array_add(MEMBER(GPtrArray *), item);
        }
        return true;
    case FIELD_OBJECT:
        MEMBER(void *) = value ? fields_new(field->type, value) : NULL;
        return !value || MEMBER(void *);
    case FIELD_WORD:
        for (MEMBER(int) = 0; field->words[MEMBER(int)]; MEMBER(int)++)
            if (g_strcmp0(field->words[MEMBER(int)], text) == 0)
                return true;
        return false;
    case FIELD_FLAG:
        MEMBER(bool) = json_is_true(value);
        return true;
    default:
        field_set_number(field, owner, json_is_integer(value) ? json_integer_value(value) : field->unset);
        return true;
    }
}

bool fields_load(const Field *fields, void *owner, const json_t *json)
{
    bool whole = true;
    for (const Field *field = fields; field->key; field++)
        whole &= load_field(field, owner, json_object_get(json, field->key));
    return whole;
}

void fields_clear(const Field *fields, void *owner)
{
    for (const Field *field = fields; field->key; field++) {
        if (field->kind == FIELD_TEXT)
            g_free(MEMBER(char *));
        else if (field->kind == FIELD_LIST)
            g_strfreev(MEMBER(GStrv));
        else if (field->kind == FIELD_INTERNED && MEMBER(char *))
            g_ref_string_release(MEMBER(char *));
        else if (field->kind == FIELD_ARRAY && MEMBER(GPtrArray *))
            g_ptr_array_unref(MEMBER(GPtrArray *));
        else if (field->kind == FIELD_OBJECT && MEMBER(void *))
            field->type->free(MEMBER(void *));
    }
}

void *fields_new(const FieldType *type, const json_t *json)
{
    if (!type->fields)
        return type->load(json);
    void *value = g_malloc0(type->size);
    if (!fields_load(type->fields, value, json))
        g_clear_pointer(&value, type->free);
    return value;
}
