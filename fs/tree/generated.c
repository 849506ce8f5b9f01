/*
 * A generated file never changes: new content is a new node with the same inode number. So its size is true,
 * no reader sees it torn, and the page cache serves it. An open of an outdated node is answered ESTALE, and
 * the kernel then finds the new one.
 */
#include "fs/tree/generated.h"

#include "fs/save/copy_detect.h"
#include "fs/save/recent.h"
#include "fs/save/user_files.h"
#include "remote/base/clock.h"

static GBytes *render(const Node *node)
{
    char *text = node->member->render(node);
    return text_to_bytes(text ? text : g_strdup(""));
}

/* NULL if the node's content still holds; else the new. */
static GBytes *newer_content(Node *node)
{
    guint64 version = node->tree->cache->version;
    gint64 now = clock_now();
    if (node->member->costly && node->version == version && now - node->checked_at < G_TIME_SPAN_SECOND)
        return NULL;

    g_autoptr(GBytes) content = render(node);
    if (!g_bytes_equal(content, node->content))
        return g_steal_pointer(&content);
    node->version = version;
    node->checked_at = now;
    return NULL;
}

static Node *generated_lookup(Node *folder, const Member *member)
{
    Node *old = node_child(folder, member->name);
    bool comparable = old && old->member == member && old->job == folder->job;
    GBytes *content = comparable ? newer_content(old) : NULL;
    if (comparable && !content)
        return node_ref(old);

    Node *node = node_new(folder, member->name, &generated_type, false);
    node->member = member;
    node_bind(node, folder->job, folder->task);
    node->content = content ? content : render(node);
    node->mtime = node->job && !comparable ? node->job->changed : clock_epoch();
    node->version = node->tree->cache->version;
    node->checked_at = clock_now();
    return node;
}

static bool generated_is_stale(Node *node)
{
    if (node_child(node->parent, node->name) != node || member_is_stale(node))
        return true;
    g_autoptr(GBytes) content = newer_content(node);
    return content != NULL;
}

static int generated_stat(Request *request, Node *node, Attributes *out)
{
    out->size = g_bytes_get_size(node->content);
    out->lasting = !node->fleeting;
    return 0;
}

/* Puts an empty file of the user's in its place, which the kernel then finds. */
static int yield(Request *request, Node *node)
{
    g_autoptr(Node) own = NULL;
    int error =
        member_is_stale(node) ? 0 : user_files_make(request, node->parent, node->name, FILE_MODE, NULL, &own);
    return error ? error : -ESTALE;
}

static int generated_open(Request *request, Handle *handle)
{
    Node *node = handle->node;
    int error = handle->writes && node->member->yields ? yield(request, node) : copy_open(request, handle);
    if (error || handle->writes)
        return error;

    handle->immutable = true;
    if (request->estale_retry)
        return 0;
    error = node->member->prepare ? node->member->prepare(request, node) : 0;
    if ((!error || error == -ESTALE) && member_is_stale(node))
        error = member_prepare_successor(request, node->parent, node->name);
    return error ? error : generated_is_stale(handle->node) ? -ESTALE : 0;
}

static int generated_read(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    gsize length = 0;
    const void *data = g_bytes_get_data(handle->node->content, &length);
    *out = slice(data, length, offset, size);
    return 0;
}

const NodeType generated_type = {
    .stat = generated_stat,
    .is_stale = generated_is_stale,
    .change = copy_change,
    .open = generated_open,
    .handle = {.read = generated_read},
};

static int link_read(Request *request, Node *node, char **target)
{
    *target = node->member->render(node);
    if (node->job && !request->cached_only)
        recent_note(node, RECENT_READ, request->thread, node->name);
    return 0;
}

static int link_stat(Request *request, Node *node, Attributes *out)
{
    g_autofree char *target = node->member->render(node);
    out->mode = S_IFLNK | 0777;
    out->size = strlen(target);
    return 0;
}

const NodeType link_type = {.stat = link_stat, .change = copy_change, .readlink = link_read};

int members_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    const Member *member = members_find(folder, name);
    if (!member)
        return -ENOENT;

    Node *node = member->type == &generated_type
                     ? generated_lookup(folder, member)
                     : node_get(folder, name, member->type, folder->job, folder->task);
    node->member = member;
    node->mode = member->mode;
    node->ino = member_ino(folder, member);
    /* Until Slurm has the job its names come and go with a close(), which waits for no invalidation. */
    node->fleeting = folder->job
                         ? folder->job->life != JOB_SUBMITTED || member->type == &link_type || member->yields
                         : member->type == &generated_type;
    *out = node;
    return 0;
}

const NodeType table_folder_type = {.stat = node_stat_folder, .lookup = members_lookup, .list = members_list};
