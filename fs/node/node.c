#include "fs/node/node.h"

#include "remote/base/clock.h"

#include <string.h>

/* FNV-1a over the path, in 52 bits so that a program which holds numbers as doubles keeps it whole. */
guint64 node_child_ino(const Node *parent, const char *name, bool users_own)
{
    const guint64 prime = 0x100000001b3, high = (guint64)1 << 52;
    guint64 hash = (0xcbf29ce484222325 ^ parent->ino) * prime;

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

Node *node_new_root(Tree *tree, const NodeType *type)
{
    Node *node = g_new(Node, 1);
    *node = (Node){type, tree, .references = 1, .task = NO_TASK, .of_job.data = node};
    node->ino = node_child_ino(node, "/", false);
    return node;
}

Node *node_new(Node *parent, const char *name, const NodeType *type, bool users_own)
{
    Node *node = node_new_root(parent->tree, type);
    node->ino = node_child_ino(parent, name, users_own);
    attach(node, parent, name);
    return node;
}

Node *node_get(Node *parent, const char *name, const NodeType *type, Job *job, int task)
{
    Node *child = node_child(parent, name);
    if (child && child->type == type && child->job == job)
        return node_ref(child);
    child = node_new(parent, name, type, false);
    node_bind(child, job, task);
    return child;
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
        node_bind(node, NULL, NO_TASK);
        node_detach(node);
        g_clear_pointer(&node->children, g_hash_table_unref);
        g_clear_pointer(&node->log, log_unref);
        g_bytes_unref(node->content);
        g_free(node->remote_path);
        g_free(node->shown);
        g_free(node->name);
        g_free(node);
        node = parent;
    }
}

Node *node_child(const Node *parent, const char *name)
{
    return parent && parent->children ? g_hash_table_lookup(parent->children, name) : NULL;
}

bool node_is_attached(const Node *node, const Node *ancestor)
{
    for (; node != ancestor && node->parent; node = node->parent)
        if (node_child(node->parent, node->name) != node)
            return false;
    return true;
}

void node_detach(Node *node)
{
    if (node && node->parent && node_child(node->parent, node->name) == node)
        g_hash_table_remove(node->parent->children, node->name);
}

/* If the number stayed, the next file of the old name would share it, and mv would call the two the same. */
static void renumber(void *name, void *data, void *unused)
{
    Node *node = data;
    node->ino = node_child_ino(node->parent, node->name, node->ino >> 52);
    if (node->children)
        g_hash_table_foreach(node->children, renumber, NULL);
}

void node_move(Node *node, Node *parent, const char *name)
{
    g_autoptr(Node) old_parent = node->parent;
    node_detach(node);
    attach(node, parent, name);
    renumber(NULL, node, NULL);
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

GList *nodes_of_job(Tree *tree, const Job *job)
{
    return g_hash_table_lookup(tree->by_job, job);
}

void node_bind(Node *node, Job *job, int task)
{
    GHashTable *by_job = node->tree->by_job;
    g_autoptr(Job) old = node->job;
    GList *others = g_list_remove_link(nodes_of_job(node->tree, old), &node->of_job);

    if (others)
        g_hash_table_insert(by_job, old, others);
    else
        g_hash_table_remove(by_job, old);
    node->job = job ? job_ref(job) : NULL;
    node->task = task;
    node->bound_at = clock_now();
    if (job)
        g_hash_table_insert(by_job, job, g_list_concat(&node->of_job, nodes_of_job(node->tree, job)));
}

Node *node_job_folder(Node *node)
{
    while (!node->type->is_job)
        node = node->parent;
    return node;
}

Job *node_job(Node *node)
{
    return node_job_folder(node)->job;
}

int node_stat(Request *request, Node *node, Attributes *out)
{
    gint64 usual = node->job ? node->job->changed : node->tree->mounted_at;
    *out = (Attributes){node->mode, node->size, node->mtime ? node->mtime : usual};
    return node->type->stat ? node->type->stat(request, node, out) : 0;
}

bool node_is_stale(Node *node)
{
    return node->type->is_stale && node->type->is_stale(node);
}

int while_connected(Request *request, const Node *node, int result)
{
    if (result == NOT_YET && link_info(node->tree->cache->link)->state == LINK_UP)
        request->wait.no_deadline = true;
    return result;
}

int node_stat_folder(Request *request, Node *node, Attributes *out)
{
    out->mode = S_IFDIR | 0700;
    out->mtime = node->job ? node->job->changed : node->tree->jobs_changed_at;
    out->lasting = node->job != NULL;
    return 0;
}

int node_ignore_change(Request *request, Node *node, const Change *change)
{
    return 0;
}

GBytes *slice(const void *data, size_t length, guint64 offset, size_t size)
{
    offset = MIN(offset, length);
    return g_bytes_new_static((const char *)data + offset, MIN(size, length - offset));
}

void dir_list_add(DirList *list, const char *name, guint32 mode, bool users_own)
{
    DirEntry *entry = g_malloc(sizeof *entry + strlen(name) + 1);
    *entry = (DirEntry){mode & S_IFMT, users_own};
    g_stpcpy(entry->name, name);
    g_ptr_array_add(list, entry);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(DirEntry *const *)a)->name, (*(DirEntry *const *)b)->name);
}

void dir_list_sort(DirList *list)
{
    qsort(list->pdata + 2, list->len - 2, sizeof(DirEntry *), compare_names);
}
