/*
 * A write to a generated name of a draft is either part of a copy of another job, and is dropped, or a file
 * of the user's, and is refused so that it is not lost. A copy shows by its maker having just read the same
 * name in another job (any name, for rsync, which reads ahead), or by bringing an info.json of ours.
 */
#include "fs/tree/item.h"

#include "fs/tree/save.h"

#include <fcntl.h>

#define TELLTALE "info.json"

enum {
    MAX_TELLTALE = 1 << 20
};

static const gint64 copy_within = 30 * G_TIME_SPAN_SECOND, fill_within = 5 * G_TIME_SPAN_MINUTE;

char *clone_collision(const char *name)
{
    return g_strdup_printf(
        "`%s` was not copied, since slurmfs keeps that name in a job's directory; rename it or "
        "use `sync`, then save spec.yaml again",
        name);
}

static int refuse(const Process *maker, Item *folder, const char *name, int error)
{
    g_autofree char *why = clone_collision(name);
    save_note_loss(folder->tree, folder->job, maker->family, why);
    return error;
}

static bool is_cloning(const Request *request, const Process *maker, Item *folder, const char *name)
{
    bool reads_ahead = maker->family != maker->pid;
    const Trace *read =
        trace_get(folder->tree->read, reads_ahead ? maker->family : request->pid, copy_within);

    if (read && read->job_key != folder->job->key && (reads_ahead || g_str_equal(read->name, name)))
        save_note_clone(folder->tree, folder->job, maker->family);
    return save_is_clone(folder->tree, folder->job, maker->family);
}

int clone_receive(Request *request, Item *folder, const char *name, GBytes *content)
{
    const Process *maker = NULL;
    int error = call_inspect(request, folder->tree, NULL, &maker);
    if (error)
        return error;

    gsize size = 0;
    const char *text = g_bytes_get_data(content, &size);
    g_autoptr(json_t) info = text && g_str_equal(name, TELLTALE) ? json_loadb(text, size, 0, NULL) : NULL;
    if (json_object_get(info, "phase") && json_object_get(info, "attempts") && json_object_get(info, "state"))
        save_note_clone(folder->tree, folder->job, maker->family);
    if (!is_cloning(request, maker, folder, name))
        return refuse(maker, folder, name, -EPERM);
    return job_is_draft(folder->job) ? 0 : -EPERM;
}

static int sink_write(Request *request, Handle *handle, guint64 offset, GBytes *data)
{
    GByteArray *kept = handle->data;
    if (kept && kept->len < MAX_TELLTALE)
        g_byte_array_append(kept, g_bytes_get_data(data, NULL), g_bytes_get_size(data));
    return 0;
}

static int sink_flush(Request *request, Handle *handle)
{
    GByteArray *kept = handle->data;
    if (!kept || !kept->len)
        return 0;
    g_autoptr(GBytes) content = g_bytes_new(kept->data, kept->len);
    return clone_receive(request, item_of(handle->node->parent), TELLTALE, content);
}

static void sink_release(Handle *handle)
{
    if (handle->data)
        g_byte_array_unref(handle->data);
}

static int sink_open(Request *request, Handle *handle)
{
    static const HandleType sink = {.write = sink_write, .flush = sink_flush, .release = sink_release};

    handle->type = &sink;
    handle->direct = true;
    handle->data = g_str_equal(handle->node->name, TELLTALE) ? g_byte_array_new() : NULL;
    /* The kernel now has wrong ideas of this node's size. */
    node_detach(handle->node);
    return 0;
}

static int admit(Request *request, Item *folder, const char *name, guint32 mode, int refusal)
{
    const Process *maker = NULL;

    if (folder->tree->options->read_only)
        return -EROFS;
    if (!folder->follows)
        return refusal;
    int error = call_inspect(request, folder->tree, NULL, &maker);
    if (error)
        return error;
    bool may_tell = S_ISREG(mode) && g_str_equal(name, TELLTALE) && folder->job->stage == STAGE_DRAFT;
    if (is_cloning(request, maker, folder, name))
        return job_is_draft(folder->job) && !S_ISDIR(mode) ? 0 : refusal;
    return may_tell ? 0 : refuse(maker, folder, name, refusal);
}

int clone_open(Request *request, Handle *handle)
{
    Item *item = item_of(handle->node);
    if ((handle->flags & O_ACCMODE) == O_RDONLY) {
        if (item->job)
            trace_set(item->tree->read, request->pid, item->job, item->node.name);
        return handle->flags & O_TRUNC ? -EACCES : 0;
    }
    int error = admit(request, item_of(item->node.parent), item->node.name, S_IFREG, -EACCES);
    return error ? error : sink_open(request, handle);
}

int clone_change(Request *request, Node *node, const Change *change)
{
    Item *folder = item_of(node->parent);
    return folder->job && job_is_draft(folder->job) ? 0 : -EPERM;
}

static int sink_stat(Request *request, Node *node, Attributes *out)
{
    out->mode = item_of(node)->mode;
    return 0;
}

static Node *sink_new(Item *folder, const char *name, guint32 mode)
{
    static const NodeType sink_type = {.stat = sink_stat, .change = clone_change, .open = sink_open};
    Item *item = item_new(folder, name, &sink_type, false);

    item->mode = mode;
    item->node.fleeting = true;
    node_detach(&item->node);
    return &item->node;
}

bool clone_is_filling(const Request *request, const Item *folder)
{
    const Trace *made = trace_get(folder->tree->made, request->pid, fill_within);
    return made && folder->follows && made->job_key == folder->job->key && job_is_draft(folder->job);
}

/* A link counts as open. */
static bool is_open(Tree *tree, const Trace *read)
{
    GHashTableIter jobs, iter;
    GHashTable *items;
    Job *job;
    Node *node;

    for (g_hash_table_iter_init(&jobs, tree->by_job);
         g_hash_table_iter_next(&jobs, (void **)&job, (void **)&items);) {
        if (job->key != read->job_key)
            continue;
        for (g_hash_table_iter_init(&iter, items); g_hash_table_iter_next(&iter, (void **)&node, NULL);)
            if ((node->handles || node->type == &link_type) && g_str_equal(node->name, read->name))
                return true;
    }
    return false;
}

bool clone_is_bringing(const Request *request, Item *folder, const char *name)
{
    if (!folder->maker || folder->maker != request->pid || !job_is_draft(folder->job))
        return false;
    const Trace *read = trace_get(folder->tree->read, request->pid, copy_within);
    return read && read->job_key != folder->job->key && g_str_equal(read->name, name) &&
           is_open(folder->tree, read);
}

/* A copier sets times and modes by name, right after it has made the file. */
int clone_lookup(Request *request, Item *folder, const char *name, Node **out)
{
    const Trace *sunk = trace_get(folder->tree->sunk, request->pid, copy_within);
    if (!sunk || !folder->follows || sunk->job_key != folder->job->key || !g_str_equal(sunk->name, name))
        return -ENOENT;
    *out = sink_new(folder, name, sunk->mode);
    return 0;
}

int clone_make(Request *request, Item *folder, const char *name, guint32 mode, Node **out)
{
    int error = admit(request, folder, name, mode, -EPERM);
    if (error)
        return error;
    trace_set(folder->tree->sunk, request->pid, folder->job, name)->mode = mode;
    *out = sink_new(folder, name, mode);
    return 0;
}
