#include "fs/spec/sheet.h"

#include <csv.h>
#include <string.h>

#define IF_TITLE "if line %d is a title, remove it"

enum {
    MOST_ROWS = 100002, /* enough to tell that there are too many */
    MOST_CELLS = 4000000,
};

typedef struct {
    int line; /* where it starts */
    GPtrArray *cells;
} Row;

typedef struct {
    GArray *rows; /* of Row, without the empty ones */
    Row next;
    int line;
    int broken; /* the line of a row with a stray quote, or 0 */
    guint cells;
} Table;

static void table_clear(Table *table)
{
    for (guint i = 0; i < table->rows->len; i++)
        g_ptr_array_unref(g_array_index(table->rows, Row, i).cells);
    g_array_unref(table->rows);
    g_ptr_array_unref(table->next.cells);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Table, table_clear)

static const Row *row_at(const Table *table, guint index)
{
    return &g_array_index(table->rows, Row, index);
}

static void take_cell(void *text, size_t size, void *data)
{
    Table *table = data;
    if (table->cells++ < MOST_CELLS)
        g_ptr_array_add(table->next.cells, g_strndup(size ? text : "", size));
}

static void take_row(int end, void *data)
{
    Table *table = data;
    bool empty = true;

    for (guint i = 0; i < table->next.cells->len; i++)
        empty &= !*(char *)table->next.cells->pdata[i];
    if (empty)
        g_ptr_array_unref(table->next.cells);
    else
        g_array_append_val(table->rows, table->next);
    table->next = (Row){table->line + 1, g_ptr_array_new_with_free_func(g_free)};
}

static int is_space(unsigned char character)
{
    return character == ' ';
}

static Table split(const char *text, int first_line, char separator, char quote)
{
    Table table = {g_array_new(FALSE, FALSE, sizeof(Row)),
                   {first_line, g_ptr_array_new_with_free_func(g_free)},
                   first_line};
    struct csv_parser parser;

    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)separator);
    csv_set_quote(&parser, (unsigned char)quote);
    csv_set_space_func(&parser, is_space);
    for (size_t size; *text && !table.broken && table.rows->len < MOST_ROWS; text += size, table.line++) {
        size = strcspn(text, "\n");
        size += text[size] != '\0';
        if (csv_parse(&parser, text, size, take_cell, take_row, &table) != size)
            table.broken = table.next.line;
    }
    if (!table.broken && csv_fini(&parser, take_cell, take_row, &table) != 0)
        table.broken = table.next.line;
    csv_free(&parser);
    return table;
}

/* The programs that write tabs mostly know no quoting. */
static Table split_by(const char *text, int first_line, char separator)
{
    Table table = split(text, first_line, separator, '"');
    if (!table.broken || separator != '\t')
        return table;
    table_clear(&table);
    return split(text, first_line, separator, '\0');
}

/* The first row's cells; or, below a lone cell that must then be a title, those that all other rows have. */
static guint width_of(const Table *table)
{
    guint first = table->rows->len ? row_at(table, 0)->cells->len : 0;
    if (first != 1 || table->rows->len < 3)
        return first;
    for (guint i = 2; i < table->rows->len; i++)
        if (row_at(table, i)->cells->len != row_at(table, 1)->cells->len)
            return 1;
    return row_at(table, 1)->cells->len;
}

static char choose_separator(const char *name, const char *text)
{
    bool has_tabs = g_regex_match_simple("(?i)\\.(tsv|tab|txt)$", name, G_REGEX_RAW, 0);
    char best = 0;
    guint most = 0;

    for (const char *separator = has_tabs ? "\t,;" : ",\t;"; *separator; separator++) {
        g_auto(Table) table = split_by(text, 1, *separator);
        guint width = width_of(&table);
        /* One column of prompts may well have a comma in each row. */
        if (has_tabs && *separator != '\t' && width && row_at(&table, 0)->cells->len == 1)
            width = 1;
        if (!best || width > most) {
            best = *separator;
            most = width;
        }
    }
    return best;
}

static bool take_table(Points *points, const Table *table, DocNode place)
{
    const Row *header = row_at(table, 0);

    for (guint i = 1; i < table->rows->len; i++) {
        const Row *row = row_at(table, i);
        place.line = row->line;
        if (row->cells->len != header->cells->len)
            return doc_fail(&place, points->error, "this row has %u values, and the header has %u; " IF_TITLE,
                            row->cells->len, header->cells->len, header->line);
    }
    for (guint column = 0; column < header->cells->len; column++) {
        const char *name = g_strstrip(header->cells->pdata[column]);
        place.line = header->line;
        if (*name && !points_add_name(points, name, &place))
            return false;
        for (guint i = 1; i < table->rows->len; i++) {
            const char *value = row_at(table, i)->cells->pdata[column];
            place.line = *name ? row_at(table, i)->line : header->line;
            if (*name ? !points_add_value(points, points->names->len - 1, value, &place)
                      : *value && !doc_fail(&place, points->error, "column %u has no heading; " IF_TITLE,
                                            column + 1, header->line))
                return false;
        }
    }
    return true;
}

/* YAML reads JSON too, and leaves each number as it was written. */
static bool read_json_lines(Points *points, const char *text, DocNode place)
{
    for (size_t size; *text; text += size + (text[size] != '\0'), place.line++) {
        size = strcspn(text, "\n");
        if (strspn(text, " \t") >= size)
            continue;
        g_autoptr(GBytes) line = g_bytes_new_static(text, size);
        g_autofree char *error = NULL;
        g_autoptr(Document) document = doc_parse(place.file, line, &error);
        if (!document || !doc_expect_map(doc_root(document), "a point", "", &error))
            return doc_fail(&place, points->error, "this line is not one JSON object with different names");
        if (!points_add_map(points, doc_root(document), &place))
            return false;
    }
    return true;
}

bool sheet_read(Points *points, const char *name, const char *text)
{
    DocNode place = {.file = name, .line = 1, .column = 1};
    if (text[strspn(text, " \t\n")] == '{')
        return read_json_lines(points, text, place);

    /* Excel may name its separator in a first line. */
    int named = g_regex_match_simple("^sep=[^\\n]\\n", text, G_REGEX_RAW, 0);
    const char *rows = named ? text + strlen("sep=;\n") : text;
    g_auto(Table) table = split_by(rows, 1 + named, named ? rows[-2] : choose_separator(name, text));
    points->in_rows = true;
    if (table.cells > MOST_CELLS)
        return doc_fail(&place, points->error,
                        "the sheet has over 4,000,000 cells; remove what the job does not need");
    place.line = MAX(table.broken, 1);
    if (table.broken)
        return doc_fail(
            &place, points->error,
            "a quote in this row is not closed, or stands inside a value; put that value in quotes, "
            "and double each quote in it");
    return table.rows->len > 1
               ? take_table(points, &table, place)
               : doc_fail(&place, points->error, "the sheet needs a header, and a row below it");
}
