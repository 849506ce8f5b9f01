#include "fs/views/series.h"

#include "cache/details/numbers.h"
#include "remote/base/object.h"

#include <string.h>

enum {
    MOST_NAMES = 64
};

static void series_row_clear(void *row)
{
    g_free(((SeriesRow *)row)->values);
}

static GStrv list_names(Series *series, const char *text)
{
    g_autofree char *fields = g_strndup(text, *text ? strlen(text) - 1 : 0);
    GStrv names = g_strsplit(fields, "\t", -1),
          last = series->name_lists->len ? series->name_lists->pdata[series->name_lists->len - 1] : NULL;

    if (last && g_strv_equal((const char *const *)last, (const char *const *)names)) {
        g_strfreev(names);
        return last;
    }
    g_ptr_array_add(series->name_lists, names);
    for (GStrv name = names; *name; name++) {
        if (g_ptr_array_find_with_equal_func(series->names, *name, g_str_equal, NULL))
            continue;
        series->cut |= series->names->len == MOST_NAMES;
        if (series->names->len < MOST_NAMES)
            g_ptr_array_add(series->names, *name);
    }
    return names;
}

static void add_row(Series *series, SeriesRow row, const json_t *stored)
{
    char *end = (char *)json_string_value(stored);
    if (!end)
        return;
    row.number = g_ascii_strtoll(end, &end, 10);
    row.line = g_ascii_strtoll(end, &end, 10);
    row.values = g_strdup(end + (*end != '\0'));
    g_array_append_val(series->rows, row);
}

static void add_file(Series *series, const json_t *file, bool only_last)
{
    SeriesRow row = {(int)object_number(file, "task"), g_intern_string(object_text(file, "source"))};
    const char *names = NULL;
    json_t *kind = NULL;

    series->cut |= object_number(file, "left_out") > 0;
    json_object_foreach(json_object_get(file, "kinds"), names, kind)
    {
        const json_t *rows = json_object_get(kind, "rows"), *last = json_object_get(kind, "last");
        row.names = list_names(series, names);
        series->thinned |= object_number(kind, "stride") > 1;
        for (size_t i = 0; !only_last && i < json_array_size(rows); i++)
            if (!json_equal(json_array_get(rows, i), last))
                add_row(series, row, json_array_get(rows, i));
        add_row(series, row, last);
    }
}

static int compare_rows(const void *a, const void *b)
{
    const SeriesRow *left = a, *right = b;
    if (left->task != right->task)
        return left->task < right->task ? -1 : 1;
    if (left->source != right->source)
        return g_strcmp0(right->source, left->source);
    return (left->line > right->line) - (left->line < right->line);
}

Series *series_new(GBytes *metrics, bool only_last)
{
    g_autoptr(json_t) files = details_parse(metrics);
    Series *series = g_new(Series, 1);
    const char *key = NULL;
    json_t *file = NULL;

    *series = (Series){g_array_new(FALSE, FALSE, sizeof(SeriesRow)), g_ptr_array_new(),
                       g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev)};
    g_array_set_clear_func(series->rows, series_row_clear);
    json_object_foreach(files, key, file) add_file(series, file, only_last);
    g_array_sort(series->rows, compare_rows);
    return series;
}

void series_free(Series *series)
{
    g_array_unref(series->rows);
    g_ptr_array_unref(series->names);
    g_ptr_array_unref(series->name_lists);
    g_free(series);
}

void series_add_line(Series *series, int task, const char *line)
{
    g_autoptr(GString) names = g_string_new(NULL), values = g_string_new(NULL);
    if (numbers_find(line, names, values))
        g_array_append_vals(
            series->rows,
            &(SeriesRow){task, .names = list_names(series, names->str), .values = g_strdup(values->str)}, 1);
}

char *series_value(const SeriesRow *row, const char *name)
{
    const char *at = row->values;
    for (GStrv each = row->names; *each && *at; each++) {
        size_t length = strcspn(at, "\t");
        if (g_str_equal(*each, name))
            return g_strndup(at, length);
        at += length + (at[length] != '\0');
    }
    return NULL;
}

bool series_is_counter(const char *name)
{
    static const char *const counters[] = {"step", "global_step", "iter", "iteration", "epoch", NULL};
    for (const char *const *counter = counters; *counter; counter++)
        if (g_ascii_strcasecmp(name, *counter) == 0)
            return true;
    return false;
}
