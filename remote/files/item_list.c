/* The tree leads from the start of a line to all the lines that have it. */
#include "remote/files/item_list.h"

#include "remote/base/text.h"

#include <string.h>

enum {
    /* About. A line's paths become the arguments of one command. */
    LINE_SIZE = 64 * 1024,
};

static int by_start(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

ItemList *item_list_new(void)
{
    return g_tree_new_full(by_start, NULL, g_free, NULL);
}

void item_list_add(ItemList *list, const SnapshotItem *item, const char *bundle)
{
    mode_t mode = item->status.st_mode;
    const char *kind = S_ISDIR(mode) ? "d" : S_ISLNK(mode) ? "l" : "f";
    g_autofree char *path = g_strconcat("./", item->path, NULL), *word = text_quote(path);
    g_autofree char *source = text_quote(bundle), *start = g_strdup_printf("\n$action %s %s", kind, source);
    GString *lines = g_tree_lookup(list, start);

    if (!lines)
        g_tree_insert(list, g_strdup(start), lines = g_string_new(start));
    else if ((lines->len + strlen(" ") + strlen(word)) / LINE_SIZE != lines->len / LINE_SIZE)
        g_string_append(lines, start);
    g_string_append(g_string_append_c(lines, ' '), word);
}

static gboolean take_lines(void *start, void *lines, void *text)
{
    g_autofree char *taken = g_string_free(lines, FALSE);
    g_string_append(text, taken);
    return FALSE;
}

GBytes *item_list_end(ItemList *list)
{
    GString *text = g_string_new(NULL);
    g_tree_foreach(list, take_lines, text);
    g_tree_unref(list);
    return g_string_free_to_bytes(g_string_append_c(text, '\n'));
}
