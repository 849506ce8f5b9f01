#include "fs/spec/points.h"

#include "remote/slurm/ranges.h"

#include <string.h>

#define EXAMPLE "{LR: [0.1, 0.01], SEED: [1, 2]}"
#define TOO_MANY "`sweep` has over 100,000 points; split it over several jobs"

enum {
    MOST_POINTS = 100000,
    MOST_COLUMNS = 1000, /* of a sheet or a list of points */
    MOST_BYTES = 100000, /* Linux passes no single variable over 128 KiB */
};

Points points_new(char **error)
{
    return (Points){g_ptr_array_new_with_free_func(g_free),
                    g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
                    .by_variable = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                    .error = error};
}

void points_clear(Points *points)
{
    g_ptr_array_unref(points->names);
    g_ptr_array_unref(points->columns);
    g_hash_table_unref(points->by_variable);
}

char *points_variable(const char *name)
{
    return g_strcanon(g_strconcat(g_ascii_isdigit(*name) ? "_" : "", name, NULL),
                      G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

bool points_is_fixed_variable(const char *variable)
{
    static const char *const fixed[] = {"BASHOPTS",  "BASH_VERSINFO", "EUID", "PPID",
                                        "SHELLOPTS", "UID",           NULL};
    return g_strv_contains(fixed, variable);
}

bool points_add_name(Points *points, const char *name, const DocNode *place)
{
    g_autofree char *variable = points_variable(name);

    if (!g_regex_match_simple("^[^=\\x00-\\x1f]{1,200}\\z", name, G_REGEX_RAW, 0))
        return doc_fail(place, points->error,
                        "`%.*s` cannot name a value of `sweep`; use letters, digits and _",
                        (int)MIN(strcspn(name, "=") + 1, 60), name);
    if (points_is_fixed_variable(variable))
        return doc_fail(place, points->error, "bash does not let `%s` be set; choose another name", name);
    if (points->names->len == MOST_COLUMNS && !points->is_grid)
        return doc_fail(place, points->error,
                        "`sweep` has over 1,000 columns; remove those that the job does not need");
    const char *other = g_hash_table_lookup(points->by_variable, variable);
    if (other)
        return doc_fail(place, points->error,
                        "`%.60s` and `%.60s` would both be the variable %.60s; rename one", other, name,
                        variable);
    char *own = g_strdup(name);
    g_ptr_array_add(points->names, own);
    g_hash_table_insert(points->by_variable, g_steal_pointer(&variable), own);
    g_ptr_array_add(points->columns, g_ptr_array_new_with_free_func(g_free));
    return true;
}

bool points_add_value(Points *points, guint column, const char *value, const DocNode *place)
{
    GPtrArray *values = points->columns->pdata[column];

    if (strlen(value) > MOST_BYTES)
        return doc_fail(place, points->error,
                        "a value of `%.60s` is over 100 kB; put it in a file beside the spec",
                        (char *)points->names->pdata[column]);
    g_ptr_array_add(values, g_strdup(value));
    return values->len <= MOST_POINTS || doc_fail(place, points->error, TOO_MANY);
}

bool points_add_map(Points *points, const DocNode *map, const DocNode *place)
{
    if (!doc_expect_map(map, "a point of `sweep`", "{LR: 0.1, SEED: 1}", points->error))
        return false;
    for (guint i = 0; !points->in_rows && i < doc_count(map); i++)
        if (!points_add_name(points, doc_key(map, i)->text, place))
            return false;
    points->in_rows = true;
    for (guint i = 0; i < points->names->len; i++) {
        const char *name = points->names->pdata[i];
        const DocNode *value = doc_lookup(map, name);
        if (!value)
            return doc_fail(place, points->error,
                            "this point has no `%.60s`; give each the names of the first", name);
        if (value->kind != DOC_TEXT)
            return doc_fail(place, points->error,
                            "`%.60s` takes one value here; put it in quotes if it is text", name);
        if (!points_add_value(points, i, value->text, place))
            return false;
    }
    return (doc_count(map) == points->names->len && points->names->len) ||
           doc_fail(place, points->error,
                    "this point has no names, or others than the first; give each the same");
}

static bool add_range(Points *points, guint column, const DocNode *map)
{
    const DocNode *range = doc_count(map) == 1 ? doc_find(map, "range", points->error) : NULL;
    g_autoptr(Ranges) numbers =
        range && range->text && !strchr(range->text, '%') ? ranges_parse(range->text) : NULL;
    bool valid = ranges_count(numbers) ||
                 doc_fail(map, points->error, "`%.60s` takes a value, a list such as [a, b], or {range: 0-4}",
                          (char *)points->names->pdata[column]);

    for (int number = -1; valid && (number = ranges_next(numbers, number)) >= 0;) {
        g_autofree char *text = g_strdup_printf("%d", number);
        valid = points_add_value(points, column, text, map);
    }
    return valid;
}

static bool add_axis(Points *points, const DocNode *name, const DocNode *values)
{
    guint column = points->names->len;

    /* First, since `{A: 1,2}` makes a name of the second value. */
    if (doc_is_empty(values) || (values->kind == DOC_LIST && doc_count(values) == 0))
        return doc_fail(name, points->error,
                        "`%.60s` has no values; put a variable's values in brackets, as in " EXAMPLE,
                        name->text);
    if (!doc_expect_line(name, "sweep", points->error) || !points_add_name(points, name->text, name))
        return false;
    if (values->kind == DOC_MAP)
        return add_range(points, column, values);
    for (guint i = 0; i < doc_count(values); i++)
        if (!doc_expect_text(doc_item(values, i), name->text, points->error) ||
            !points_add_value(points, column, doc_item(values, i)->text, doc_item(values, i)))
            return false;
    return !(values->plain && strchr(values->text, ',')) ||
           doc_fail(values, points->error,
                    "`%s` cannot be `%.60s`; write a list in brackets such as [1, 2], or one value in quotes",
                    name->text, values->text);
}

bool points_read(Points *points, const DocNode *sweep)
{
    guint64 count = 1;

    if (sweep->kind != DOC_LIST && !doc_expect_map(sweep, "sweep", EXAMPLE, points->error))
        return false;
    points->is_grid = sweep->kind == DOC_MAP;
    for (guint i = 0; i < doc_count(sweep); i++) {
        if (sweep->kind == DOC_LIST ? !points_add_map(points, doc_item(sweep, i), doc_item(sweep, i))
                                    : !add_axis(points, doc_key(sweep, i), doc_value(sweep, i)))
            return false;
        if (sweep->kind == DOC_MAP && (count *= ((GPtrArray *)points->columns->pdata[i])->len) > MOST_POINTS)
            return doc_fail(doc_key(sweep, i), points->error, TOO_MANY);
    }
    return doc_count(sweep) ||
           doc_fail(sweep, points->error, "`sweep` is empty; write variables with values, such as " EXAMPLE);
}
