#include "fs/save/copy_detect.h"

#include "fs/node/member.h"
#include "fs/save/recent.h"
#include "fs/save/save.h"

#define INFO_NAME "info.json"

enum {
    MAX_INFO_SIZE = 1 << 20
};

static int refuse(const Request *request, Node *folder, const char *name, int error)
{
    g_autofree char *why = g_strdup_printf(NAME_IS_TAKEN, name);
    save_file_failed(folder->tree, folder->job, request->caller.family, why);
    return error;
}

/* The caller's read in another job, from which it may be bringing `name`; or NULL. */
static const RecentCall *find_source(const Request *request, Node *folder, const char *name)
{
    const Caller *maker = &request->caller;
    bool reads_ahead = maker->family != maker->pid;
    const RecentCall *read =
        recent_last(folder->tree, RECENT_READ, reads_ahead ? maker->family : maker->thread);

    return read && read->job_key != folder->job->key && (reads_ahead || g_str_equal(read->name, name)) ? read
                                                                                                       : NULL;
}

static bool is_cloning(const Request *request, Node *folder, const char *name)
{
    if (find_source(request, folder, name))
        save_clone_seen(folder->tree, folder->job, request->caller.family);
    return save_is_clone(folder->tree, folder->job, request->caller.family);
}

int copy_judge_name(Request *request, Node *folder, const char *name, const char *target, bool *generated)
{
    const Member *member = members_find_any(folder, name);

    /* Other generated links lead to their own name behind a dot. */
    bool is_our_link = target && ((*target == '.' && g_str_equal(target + 1, name)) ||
                                  g_str_equal(target, STATE_LINK_TARGET));
    *generated = member && (!member->yields || is_our_link);
    if (!member || *generated)
        return 0;
    if (request_need_caller(request))
        return NOT_YET;
    const RecentCall *read = find_source(request, folder, name);
    const Job *source = read ? jobs_by_key(folder->tree->cache->jobs, read->job_key) : NULL;
    /* In a clone from an archive, an old metrics.tsv would hide the new job's. */
    *generated = source ? source->kept_details && !job_files_find(source, name)
                        : member->prepare && save_is_clone(folder->tree, folder->job, request->caller.family);
    return 0;
}

int copy_receive(Request *request, Node *folder, const char *name, GBytes *content)
{
    if (request_need_caller(request))
        return NOT_YET;

    gsize size = 0;
    const char *text = g_bytes_get_data(content, &size);
    g_autoptr(json_t) info = text && g_str_equal(name, INFO_NAME) ? json_loadb(text, size, 0, NULL) : NULL;
    if (json_object_get(info, "phase") && json_object_get(info, "attempts") && json_object_get(info, "state"))
        save_clone_seen(folder->tree, folder->job, request->caller.family);
    if (!is_cloning(request, folder, name))
        return refuse(request, folder, name, -EPERM);
    return job_is_draft(folder->job) ? 0 : -EPERM;
}

/* Only an info.json is kept, until its close shows whether it is ours. */
static int discard_write(Request *request, Handle *handle, guint64 offset, GBytes *data)
{
    GByteArray *kept = handle->data;
    if (g_str_equal(handle->node->name, INFO_NAME) && kept->len < MAX_INFO_SIZE)
        g_byte_array_append(kept, g_bytes_get_data(data, NULL), g_bytes_get_size(data));
    return 0;
}

static int discard_flush(Request *request, Handle *handle)
{
    GByteArray *kept = handle->data;
    g_autoptr(GBytes) content = g_bytes_new_static(kept->data, kept->len);
    return kept->len ? copy_receive(request, handle->node->parent, INFO_NAME, content) : 0;
}

static void discard_release(Handle *handle)
{
    g_byte_array_unref(handle->data);
}

static int discard_open(Request *request, Handle *handle)
{
    static const HandleType type = {
        .write = discard_write, .flush = discard_flush, .release = discard_release};

    handle->type = &type;
    handle->direct = true;
    handle->data = g_byte_array_new();
    /* The kernel will count what is written as this node's size, so the node must not be found again. */
    node_detach(handle->node);
    return 0;
}

/* 0 if the caller may write that generated name, else `refusal` or another errno. */
static int admit(Request *request, Node *folder, const char *name, guint32 mode, int refusal)
{
    if (folder->tree->options->read_only)
        return -EROFS;
    if (!folder->in_jobs)
        return refusal;
    if (request_need_caller(request))
        return NOT_YET;
    if (is_cloning(request, folder, name))
        return job_is_draft(folder->job) && !S_ISDIR(mode) ? 0 : refusal;
    bool content_will_tell = S_ISREG(mode) && g_str_equal(name, INFO_NAME) && folder->job->life == JOB_DRAFT;
    return content_will_tell ? 0 : refuse(request, folder, name, refusal);
}

int copy_open(Request *request, Handle *handle)
{
    Node *node = handle->node;
    if (!handle->writes) {
        if (node->job)
            recent_note(node, RECENT_READ, request->thread, node->name);
        return handle->truncates ? -EACCES : 0;
    }
    int error = admit(request, node->parent, node->name, S_IFREG, -EACCES);
    return error ? error : discard_open(request, handle);
}

int copy_change(Request *request, Node *node, const Change *change)
{
    return node->parent->job && job_is_draft(node->parent->job) ? 0 : -EPERM;
}

static Node *discard_new(Node *folder, const char *name, guint32 mode)
{
    static const NodeType type = {.change = copy_change, .open = discard_open};
    Node *node = node_new(folder, name, &type, false);

    node->mode = mode;
    node->fleeting = true;
    node_detach(node);
    return node;
}

/* A link counts as open. */
static bool is_open(Tree *tree, const RecentCall *read)
{
    for (GList *link = nodes_of_job(tree, jobs_by_key(tree->cache->jobs, read->job_key)); link;
         link = link->next) {
        const Node *node = link->data;
        if ((node->handles || node->type->readlink) && g_str_equal(node->name, read->name))
            return true;
    }
    return false;
}

bool copy_hides(const Request *request, Node *folder, const char *name)
{
    if (!folder->in_jobs || !job_is_draft(folder->job))
        return false;
    if (recent_find(folder, RECENT_MADE_DRAFT, request->thread, ""))
        return true;
    /* A file manager is known by having that file of another job open. */
    const RecentCall *read = recent_last(folder->tree, RECENT_READ, request->thread);
    return folder->maker == request->thread && read && read->job_key != folder->job->key &&
           g_str_equal(read->name, name) && is_open(folder->tree, read);
}

/* `cp -a` and rsync set times and modes by name right after they have made a file, and fail on ENOENT. */
int copy_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    const RecentCall *made = recent_find(folder, RECENT_MADE_DISCARD, request->thread, name);
    if (!made || !folder->in_jobs)
        return -ENOENT;
    *out = discard_new(folder, name, made->mode);
    return 0;
}

int copy_make(Request *request, Node *folder, const char *name, guint32 mode, Node **out)
{
    int error = admit(request, folder, name, mode, -EPERM);
    if (error)
        return error;
    recent_note(folder, RECENT_MADE_DISCARD, request->thread, name)->mode = mode;
    *out = discard_new(folder, name, mode);
    return 0;
}
