/* A JSON object's members. A missing one, or one of another type, gives NULL or 0. */
#pragma once

#include <glib.h>
#include <jansson.h>

static inline const char *object_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline gint64 object_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
