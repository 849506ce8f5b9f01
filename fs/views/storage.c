/* cluster/storage, from its JSON. */
#include "fs/views/format.h"
#include "fs/views/table.h"
#include "fs/views/views.h"
#include "remote/base/object.h"

static void append_room(GString *out, const json_t *room)
{
    g_autofree char *used = format_size(object_number(room, "bytes_used")),
                    *limit = format_size(object_number(room, "bytes_limit"));

    g_string_append_printf(
        out, "# %s: %s",
        g_str_equal(object_text(room, "source"), "df") ? "The whole filesystem" : "Your quota", used);
    if (object_number(room, "bytes_limit"))
        g_string_append_printf(out, " of %s", limit);
    if (object_number(room, "files_limit"))
        g_string_append_printf(out, " and %" G_GINT64_FORMAT " of %" G_GINT64_FORMAT " files",
                               object_number(room, "files_used"), object_number(room, "files_limit"));
    g_string_append(out, " in use.\n");
}

char *view_storage(const json_t *storage)
{
    static const char *const heads[] = {"KIND", "SIZE", "FILES", "NAME", "JOB"};
    const json_t *rooms = json_object_get(storage, "room"), *items = json_object_get(storage, "items");
    g_autofree char *size = format_size(object_number(storage, "bytes")),
                    *folder = text_printable(object_text(storage, "stage_dir"));
    g_autoptr(Table) table = table_new(G_N_ELEMENTS(heads));
    GString *out = g_string_new(NULL);

    g_string_append_printf(out, "# %s holds %s in %" G_GINT64_FORMAT " files, as of %s.\n", folder, size,
                           object_number(storage, "files"), object_text(storage, "as_of"));
    for (size_t i = 0; i < json_array_size(rooms); i++)
        append_room(out, json_array_get(rooms, i));
    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++)
        table_add(table, heads[i]);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        table_add(table, object_text(item, "kind"));
        table_take(table, format_size(object_number(item, "bytes")));
        table_take(table, format_value(json_object_get(item, "files")));
        table_add(table, object_text(item, "name"));
        table_add(table, object_text(item, "job"));
    }
    table_append_to(table, out);
    return g_string_free(out, FALSE);
}
