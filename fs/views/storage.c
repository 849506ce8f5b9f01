/* cluster/storage, from its JSON. */
#include "fs/views/format.h"
#include "fs/views/table.h"
#include "fs/views/views.h"

static json_int_t number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void append_room(GString *out, const json_t *room)
{
    g_autofree char *used = format_size(number(room, "bytes_used")),
                    *limit = format_size(number(room, "bytes_limit"));

    g_string_append_printf(out, "# %s: %s",
                           g_str_equal(text(room, "source"), "df") ? "The whole filesystem" : "Your quota",
                           used);
    if (number(room, "bytes_limit"))
        g_string_append_printf(out, " of %s", limit);
    if (number(room, "files_limit"))
        g_string_append_printf(out, " and %lld of %lld files", number(room, "files_used"),
                               number(room, "files_limit"));
    g_string_append(out, " in use.\n");
}

char *view_storage(const json_t *storage)
{
    static const char *const heads[] = {"KIND", "SIZE", "FILES", "NAME", "JOB"};
    const json_t *rooms = json_object_get(storage, "room"), *items = json_object_get(storage, "items");
    g_autofree char *size = format_size(number(storage, "bytes")),
                    *folder = text_printable(text(storage, "stage_dir"));
    g_autoptr(Table) table = table_new(G_N_ELEMENTS(heads));
    GString *out = g_string_new(NULL);

    g_string_append_printf(out, "# %s holds %s in %lld files, as of %s.\n", folder, size,
                           number(storage, "files"), text(storage, "as_of"));
    for (size_t i = 0; i < json_array_size(rooms); i++)
        append_room(out, json_array_get(rooms, i));
    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++)
        table_add(table, heads[i]);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        table_add(table, text(item, "kind"));
        table_take(table, format_size(number(item, "bytes")));
        table_take(table, format_value(json_object_get(item, "files")));
        table_add(table, text(item, "name"));
        table_add(table, text(item, "job"));
    }
    table_append_to(table, out);
    return g_string_free(out, FALSE);
}
