/* The table of keys as a JSON Schema, for editors. */
#include "fs/spec/keys.h"
#include "fs/spec/spec.h"

#include <string.h>

static json_t *type_schema(const ValueType *type)
{
    g_autofree char *text = g_strdelimit(g_strdup(type->schema), "'", '"');
    return json_loads(text, 0, NULL);
}

static json_t *map_schema(const SpecKey *keys);

static json_t *key_schema(const SpecKey *key)
{
    json_t *forms = json_array();
    if (key->type)
        json_array_append_new(forms, type_schema(key->type));
    if (key->members) {
        json_array_append_new(forms,
                              key->switchable ? type_schema(&type_flag) : json_pack("{s:b}", "const", 0));
        json_array_append_new(forms, map_schema(key->members));
    }
    json_array_append_new(forms, json_pack("{s:s}", "type", "null"));
    return json_pack("{s:s, s:o}", "description", key->help, "anyOf", forms);
}

/* Editors complete the names in `properties`. The pattern lets the other spellings pass. */
static json_t *map_schema(const SpecKey *keys)
{
    json_t *properties = json_object();
    g_autoptr(GString) spellings = g_string_new("^(");
    for (const SpecKey *key = keys; key->name; key++) {
        json_object_set_new(properties, key->name, key_schema(key));
        for (const char *at = key->name; *at; at++)
            g_string_append_printf(spellings, "[%c%c]", *at, *at == '_' ? '-' : g_ascii_toupper(*at));
        g_string_append(spellings, key[1].name ? "|" : ")$");
    }
    return json_pack("{s:s, s:o, s:{s:b}, s:b}", "type", "object", "properties", properties,
                     "patternProperties", spellings->str, 1, "additionalProperties", 0);
}

char *spec_schema(void)
{
    g_autoptr(json_t) schema = json_pack("{s:s, s:s}", "$schema", "http://json-schema.org/draft-07/schema#",
                                         "title", "slurmfs spec.yaml");
    json_object_update_new(schema, map_schema(spec_keys));
    g_autofree char *text = json_dumps(schema, JSON_INDENT(2));
    return g_strconcat(text, "\n", NULL);
}

static void append_keys(GString *out, const SpecKey *keys, int indent)
{
    for (const SpecKey *key = keys; key->name; key++) {
        g_string_append_printf(out, "%*s%-*s %s\n", indent, "", 17 - indent, key->name, key->help);
        if (key->members)
            append_keys(out, key->members, indent + 2);
    }
}

char *spec_reference(void)
{
    GString *out = g_string_new(
        "The keys of spec.yaml. Indented keys go inside the key above. `sync: DIR` is short for `sync: {from: DIR}`.\n"
        "More: man 5 slurmfs\n\n");
    append_keys(out, spec_keys, 0);
    return g_string_free(out, FALSE);
}
