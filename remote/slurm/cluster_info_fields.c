/* What the parsers of cluster_info.c and cluster_info_nodes.c share. */
#include "remote/slurm/cluster_info.h"

#include "remote/slurm/usage.h"

#include <string.h>

GPtrArray *cluster_info_split(const char *text, guint count)
{
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

    for (const char *end = NULL; (end = strchr(text, '\036')); text = end + 1) {
        text += *text == '\n';
        g_autofree char *row = g_strndup(text, (gsize)(end - text));
        g_auto(GStrv) fields = g_strsplit(row, "\037", (int)count);
        if (g_strv_length(fields) == count)
            g_ptr_array_add(rows, g_steal_pointer(&fields));
    }
    return rows;
}

json_t *cluster_info_text(const char *field)
{
    static const char *const nothing[] = {"", "(null)", "none", "None", "N/A", NULL};
    return g_strv_contains(nothing, field) ? json_null() : text_json(field);
}

json_t *cluster_info_seconds(const char *field)
{
    gint64 ms = usage_parse_clock(field);
    return ms < 0 ? json_null() : json_integer(ms / 1000);
}
