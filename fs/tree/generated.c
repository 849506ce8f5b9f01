/*
 * A generated file never changes: new content is a new node with the same inode number. So its size is true,
 * no reader sees it torn, and the page cache serves it. An open of an outdated node is answered ESTALE, and
 * the kernel then finds the new one.
 */
#include "fs/tree/item.h"

#include "remote/base/work.h"

#include <fcntl.h>

GBytes *slice(const void *data, size_t length, guint64 offset, size_t size)
{
    offset = MIN(offset, length);
    return g_bytes_new_static((const char *)data + offset, MIN(size, length - offset));
}

static GBytes *render(const Item *item)
{
    char *text = item->member->render(item);
    return text_to_bytes(text ? text : g_strdup(""));
}

/* NULL if the node's content still holds; else the new. */
static GBytes *newer_content(Item *item)
{
    guint64 version = item->tree->cache->version;
    gint64 now = clock_now();
    if (item->member->costly && item->version == version && now - item->checked_at < G_TIME_SPAN_SECOND)
        return NULL;

    g_autoptr(GBytes) content = render(item);
    if (!g_bytes_equal(content, item->content))
        return g_steal_pointer(&content);
    item->version = version;
    item->checked_at = now;
    return NULL;
}

Node *generated_lookup(Item *folder, const Member *member)
{
    Item *old = item_of(node_child(&folder->node, member->name));
    bool comparable = old && old->member == member && old->job == folder->job;
    GBytes *content = comparable ? newer_content(old) : NULL;
    if (comparable && !content)
        return node_ref(&old->node);

    Item *item = item_new(folder, member->name, &generated_type, false);
    item->member = member;
    item_bind(item, folder->job, folder->task);
    item->content = content ? content : render(item);
    item->mtime = item->job && !comparable ? item->job->changed : clock_epoch();
    item->version = item->tree->cache->version;
    item->checked_at = clock_now();
    return &item->node;
}

static bool generated_is_stale(Node *node)
{
    if (node_child(node->parent, node->name) != node || item_is_stale(node))
        return true;
    g_autoptr(GBytes) content = newer_content(item_of(node));
    return content != NULL;
}

static int generated_stat(Request *request, Node *node, Attributes *out)
{
    Item *item = item_of(node);
    out->mode = item->member->mode;
    out->size = g_bytes_get_size(item->content);
    out->mtime = item->mtime;
    out->lasting = !node->fleeting;
    return 0;
}

static int generated_open(Request *request, Handle *handle)
{
    Item *item = item_of(handle->node);
    int error = clone_open(request, handle);
    if (error || (handle->flags & O_ACCMODE) != O_RDONLY)
        return error;

    handle->immutable = true;
    if (request->again)
        return 0;
    error = item->member->prepare ? item->member->prepare(request, item) : 0;
    return error ? error : generated_is_stale(handle->node) ? -ESTALE : 0;
}

static int generated_read(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    gsize length = 0;
    const void *data = g_bytes_get_data(item_of(handle->node)->content, &length);
    *out = slice(data, length, offset, size);
    return 0;
}

const NodeType generated_type = {
    .stat = generated_stat,
    .is_stale = generated_is_stale,
    .change = clone_change,
    .open = generated_open,
    .handle = {.read = generated_read},
};

static int link_read(Request *request, Node *node, char **target)
{
    Item *item = item_of(node);
    *target = item->member->render(item);
    if (item->job && !request->hasty)
        trace_set(item->tree->read, request->pid, item->job, node->name);
    return 0;
}

static int link_stat(Request *request, Node *node, Attributes *out)
{
    Item *item = item_of(node);
    g_autofree char *target = item->member->render(item);
    out->mode = S_IFLNK | 0777;
    out->size = strlen(target);
    out->mtime = item->job ? item->job->changed : item->tree->mounted_at;
    return 0;
}

const NodeType link_type = {.stat = link_stat, .change = clone_change, .readlink = link_read};
