#include "fs/kernel/node.h"

#include "remote/base/text.h"

#include <string.h>

enum {
    DOT_ENTRIES = 2
};

/* FNV-1a over the path, in 52 bits so that a program which holds numbers as doubles keeps it whole. */
static guint64 ino_of(guint64 folder, const char *name, bool users_own)
{
    const guint64 prime = 0x100000001b3, high = (guint64)1 << 52;
    guint64 hash = (0xcbf29ce484222325 ^ folder) * prime;

    for (const char *at = name; *at; at++)
        hash = (hash ^ (guchar)*at) * prime;
    return (((hash ^ (hash >> 52)) & (high - 1)) | 2) + (users_own ? high : 0);
}

static void attach(Node *node, Node *parent, const char *name)
{
    node->parent = node_ref(parent);
    text_set(&node->name, name);
    if (!parent->children)
        parent->children = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_replace(parent->children, node->name, node);
}

void *node_new(size_t size, const NodeType *type, Node *parent, const char *name, bool users_own)
{
    Node *node = g_malloc0(size);
    node->type = type;
    node->references = 1;
    node->ino = parent ? ino_of(parent->ino, name, users_own) : ino_of(0, "/", false);
    if (parent)
        attach(node, parent, name);
    return node;
}

Node *node_ref(Node *node)
{
    node->references++;
    return node;
}

void node_unref(Node *node)
{
    while (node && --node->references == 0) {
        Node *parent = node->parent;
        if (node->destroy)
            node->destroy(node);
        node_detach(node);
        g_clear_pointer(&node->children, g_hash_table_unref);
        g_free(node->name);
        g_free(node);
        node = parent;
    }
}

Node *node_child(const Node *parent, const char *name)
{
    return parent && parent->children ? g_hash_table_lookup(parent->children, name) : NULL;
}

bool node_is_attached(const Node *node)
{
    for (; node->parent; node = node->parent)
        if (node_child(node->parent, node->name) != node)
            return false;
    return true;
}

void node_detach(Node *node)
{
    if (node && node->parent && node_child(node->parent, node->name) == node)
        g_hash_table_remove(node->parent->children, node->name);
}

/* A number that stayed would be shared with the next file of the old name, and mv would call them the same.
 */
static void renumber(void *name, void *data, void *unused)
{
    Node *node = data;
    node->ino = ino_of(node->parent->ino, node->name, node->ino >> 52);
    if (node->children)
        g_hash_table_foreach(node->children, renumber, NULL);
}

void node_move(Node *node, Node *parent, const char *name)
{
    Node *old_parent = node->parent;
    node_detach(node);
    attach(node, parent, name);
    renumber(NULL, node, NULL);
    node_unref(old_parent);
}

char *node_path(const Node *node, const Node *ancestor)
{
    GString *path = g_string_new(NULL);
    for (; node != ancestor && node->parent; node = node->parent) {
        if (path->len)
            g_string_prepend_c(path, '/');
        g_string_prepend(path, node->name);
    }
    return g_string_free(path, FALSE);
}

static void listed_clear(void *entry)
{
    g_free(((Listed *)entry)->name);
}

Roster *roster_new(const Node *folder)
{
    Roster *roster = g_new(Roster, 1);
    Listed dots[DOT_ENTRIES] = {
        {g_strdup("."), S_IFDIR, folder->ino},
        {g_strdup(".."), S_IFDIR, folder->parent ? folder->parent->ino : folder->ino},
    };
    roster->folder_ino = folder->ino;
    roster->entries = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(Listed)), dots, DOT_ENTRIES);
    g_array_set_clear_func(roster->entries, listed_clear);
    return roster;
}

void roster_free(Roster *roster)
{
    if (!roster)
        return;
    g_array_unref(roster->entries);
    g_free(roster);
}

void roster_add(Roster *roster, const char *name, guint32 mode, bool users_own)
{
    Listed entry = {g_strdup(name), mode & S_IFMT, ino_of(roster->folder_ino, name, users_own)};
    g_array_append_val(roster->entries, entry);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const Listed *)a)->name, ((const Listed *)b)->name);
}

void roster_sort(Roster *roster)
{
    qsort(&g_array_index(roster->entries, Listed, DOT_ENTRIES), roster->entries->len - DOT_ENTRIES,
          sizeof(Listed), compare_names);
}
