#include "fs/views/table.h"

#include "remote/base/text.h"

/* A longer cell shifts the rest of its own row instead of widening every row. */
enum {
    WIDEST_COLUMN = 40
};

struct Table {
    guint columns;
    guint *widths;
    GPtrArray *cells;
};

Table *table_new(guint columns)
{
    Table *table = g_new(Table, 1);
    *table = (Table){columns, g_new0(guint, columns), g_ptr_array_new_with_free_func(g_free)};
    return table;
}

void table_free(Table *table)
{
    if (!table)
        return;
    g_ptr_array_unref(table->cells);
    g_free(table->widths);
    g_free(table);
}

static guint width_of(const char *text)
{
    guint width = 0;

    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        width += c < 0x80 ? 1 : g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
    }
    return width;
}

void table_add(Table *table, const char *text)
{
    char *cell = text_printable(text && *text ? text : "-");
    guint *widest = &table->widths[table->cells->len % table->columns];
    guint width = width_of(cell);

    if (width <= WIDEST_COLUMN)
        *widest = MAX(*widest, width);
    g_ptr_array_add(table->cells, cell);
}

void table_take(Table *table, char *text)
{
    table_add(table, text);
    g_free(text);
}

void table_append_to(const Table *table, GString *out)
{
    for (guint i = 0; i < table->cells->len; i++) {
        const char *cell = table->cells->pdata[i];
        guint column = i % table->columns;

        g_string_append(out, cell);
        if (column + 1 == table->columns) {
            g_string_append_c(out, '\n');
            continue;
        }
        for (guint width = width_of(cell); width < table->widths[column]; width++)
            g_string_append_c(out, ' ');
        g_string_append(out, "  ");
    }
}
