#include "fs/tree/item.h"

#include "cache/desk.h"
#include "fs/tree/save.h"
#include "remote/base/work.h"

#include <string.h>

static const gint64 hidden_for = 2 * G_TIME_SPAN_SECOND;

static const NodeType desk_folder_type, desk_link_type;

char *desk_path(Item *item)
{
    Item *top = item_job_folder(item);
    for (Node *node = &item->node; node != &top->node; node = node->parent)
        if (node_child(node->parent, node->name) != node)
            return NULL;
    return node_path(&item->node, &top->node);
}

static char *child_path(Item *folder, const char *name)
{
    g_autofree char *path = desk_path(folder);
    return path ? g_build_filename(path, name, NULL) : NULL;
}

static bool is_generated(const Node *folder, const char *name)
{
    return folder->type == &job_type && job_name_is_generated(name);
}

/* A tool that saves by removing and making anew must find the name gone, though for everyone else it stays.
 */
static void hide(const Request *request, Item *folder, const char *name)
{
    trace_set(folder->tree->hidden, request->pid, item_job(folder), name);
}

bool desk_hides(const Request *request, const Item *folder, const char *name)
{
    const Trace *trace = trace_get(folder->tree->hidden, request->pid, hidden_for);
    return trace && trace->job_key == item_job((Item *)folder)->key && g_str_equal(trace->name, name);
}

static void unhide(const Request *request, Item *folder, const char *name)
{
    if (desk_hides(request, folder, name))
        trace_get(folder->tree->hidden, request->pid, G_MAXINT64)->at = 0;
}

static Node *node_for(Item *folder, const char *name, guint32 mode)
{
    const NodeType *type = S_ISDIR(mode)   ? &desk_folder_type
                           : S_ISLNK(mode) ? &desk_link_type
                                           : &desk_file_type;
    Node *known = node_child(&folder->node, name);
    if (known && known->type == type)
        return node_ref(known);
    Item *item = item_new(folder, name, type, true);
    item->node.fleeting = true;
    return &item->node;
}

int desk_lookup(Request *request, Node *node, const char *name, Node **out)
{
    Item *folder = item_of(node);
    Job *job = item_job(folder);
    if (item_job_folder(folder)->task != NO_TASK)
        return -ENOENT;
    int error = desk_load_names(folder->tree->cache->jobs, job);
    if (error)
        return error;

    g_autofree char *path = child_path(folder, name);
    const StagedFile *file = path && !desk_hides(request, folder, name) ? desk_find(job, path) : NULL;
    if (!file)
        return -ENOENT;
    *out = node_for(folder, name, file->mode);
    return 0;
}

int desk_roster(Request *request, Node *node, Roster *roster)
{
    Item *folder = item_of(node);
    g_autofree char *path = desk_path(folder);
    if (!path || item_job_folder(folder)->task != NO_TASK)
        return 0;

    g_autoptr(GPtrArray) below = desk_list(item_job(folder), path);
    for (guint i = 0; i < below->len; i++) {
        const StagedFile *file = below->pdata[i];
        const char *name = file->path + strlen(path) + (*path != '\0');
        if (!strchr(name, '/'))
            roster_add(roster, name, file->mode, true);
    }
    return 0;
}

int desk_stat(Request *request, Node *node, Attributes *out)
{
    Item *item = item_of(node);
    g_autofree char *path = desk_path(item);
    const StagedFile *file = path ? desk_find(item_job(item), path) : NULL;
    guint32 type = node->type == &desk_folder_type ? S_IFDIR
                   : node->type == &desk_link_type ? S_IFLNK
                                                   : S_IFREG;

    out->mode = type | (file ? file->mode & 0777 : 0600);
    out->mtime = file && !item->buffer ? file->mtime : item->mtime;
    out->size = item->buffer ? item->buffer->len : desk_file_size(file);
    return 0;
}

int desk_await_writable(Request *request, Item *item, const char *path)
{
    Item *top = item_job_folder(item);
    Tree *tree = item->tree;

    if (tree->options->read_only)
        return -EROFS;
    if (!path || !top->follows || top->job->place != PLACE_JOBS)
        return path ? -EACCES : -ENOENT;
    int error = save_await(request, tree, top->job, AWAIT_COMPILED);
    if (error || (error = jobs_load(tree->cache->jobs, top->job)))
        return error;
    if (!job_is_live(top->job) || (desk_is_litter(path) && !desk_is_frozen(top->job, path)))
        return 0;

    /* It may have ended, or been refused, since anyone looked. */
    error = job_prepare(request, top);
    return error ? error : -EACCES;
}

/* An editor sets the mode again after its close, by when the job may be live. */
static bool changes_nothing(const Change *change, const StagedFile *file)
{
    return file && change->mtime < 0 && (change->mode < 0 || change->mode == (file->mode & 0777));
}

int desk_change(Request *request, Node *node, const Change *change)
{
    Item *item = item_of(node);
    g_autofree char *path = desk_path(item);
    if (node->type == &job_type || !path)
        return 0;
    int error = desk_await_writable(request, item, path);
    if (error == -EACCES && change->size < 0)
        return changes_nothing(change, desk_find(item_job(item), path)) ? 0 : -EPERM;
    if (error)
        return error;
    if (change->size >= 0 && (error = writing_truncate(request, item, path, change->size)))
        return error;

    Job *job = item_job(item);
    const StagedFile *file = desk_find(job, path);
    if (!file)
        return -ENOENT;
    if (change->mtime >= 0)
        item->mtime = change->mtime;
    guint32 mode = change->mode < 0 ? file->mode : (file->mode & S_IFMT) | change->mode;
    desk_put(item->tree->cache->jobs, job,
             staged_file_new(path, mode, change->mtime < 0 ? file->mtime : change->mtime, file->data));
    save_note_activity(item->tree, job, 0);
    return 0;
}

int desk_make(Request *request, Node *node, const char *name, guint32 mode, const char *target, Node **out)
{
    Item *folder = item_of(node);
    g_autofree char *path = child_path(folder, name);
    bool is_spec = g_strcmp0(path, SPEC_NAME) == 0;
    const Process *maker = NULL;

    /* The open that follows needs to know its caller, and must not wait. */
    int error = is_spec ? call_inspect(request, folder->tree, NULL, &maker) : 0;
    if (error || (error = desk_await_writable(request, folder, path)))
        return error;
    if (!S_ISREG(mode) && (is_spec || (!S_ISDIR(mode) && !S_ISLNK(mode))))
        return -EPERM;
    unhide(request, folder, name);
    if (is_generated(node, name))
        return clone_make(request, folder, name, mode, out);

    Job *job = item_job(folder);
    g_autoptr(GBytes) data = S_ISDIR(mode) ? NULL : text_to_bytes(g_strdup(target ? target : ""));
    if (is_spec)
        save_note_spec_change(folder->tree, job);
    desk_put(folder->tree->cache->jobs, job, staged_file_new(path, mode, clock_epoch(), data));
    save_note_activity(folder->tree, job, 0);
    node_detach(node_child(node, name));
    *out = node_for(folder, name, mode);
    return 0;
}

static bool holds_anything(const Job *job, const char *path)
{
    g_autoptr(GPtrArray) below = desk_list(job, path);
    return below->len > 0;
}

/* What cannot be removed pretends to be, or `rm -r` would never reach the rmdir that cancels the job. */
int desk_remove(Request *request, Node *node, const char *name, bool is_folder)
{
    Item *folder = item_of(node), *top = item_job_folder(folder);
    Tree *tree = folder->tree;
    g_autofree char *path = child_path(folder, name);

    if (tree->options->read_only)
        return -EROFS;
    int error = save_await(request, tree, top->job, AWAIT_COMPILED);
    if (error || !path || !top->follows)
        return error;
    Job *job = top->job;
    if ((error = desk_load_names(tree->cache->jobs, job)))
        return error;

    if (is_generated(node, name) || desk_is_frozen(job, path) || job->protected) {
        if (is_generated(node, name) ? job_is_draft(job) : !job_is_live(job) && !is_folder)
            hide(request, folder, name);
        if (!job->protected || !desk_is_litter(path))
            return 0;
    }
    if (is_folder && holds_anything(job, path))
        return job_is_draft(job) ? -ENOTEMPTY : 0;
    if (g_str_equal(path, SPEC_NAME))
        save_note_spec_change(tree, job);
    desk_drop(tree->cache->jobs, job, path);
    save_note_activity(tree, job, 0);
    return 0;
}

static void move_files(Jobs *jobs, Job *job, const char *from, const char *to)
{
    g_autoptr(GPtrArray) below = desk_list(job, from);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(paths, g_strdup(from));
    for (guint i = 0; i < below->len; i++)
        g_ptr_array_add(paths, g_strdup(((StagedFile *)below->pdata[i])->path));
    for (guint i = 0; i < paths->len; i++) {
        const StagedFile *file = desk_find(job, paths->pdata[i]);
        g_autofree char *path = g_strconcat(to, file->path + strlen(from), NULL);
        desk_put(jobs, job, staged_file_new(path, file->mode, file->mtime, file->data));
        desk_drop(jobs, job, paths->pdata[i]);
    }
}

/*
 * A spec that is rejected takes its place all the same, to be mended, while the file that it came from stays:
 * the caller is told that the rename failed.
 */
static int check_arriving_spec(Request *request, Item *source, const char *from, const Process *writer)
{
    Tree *tree = source->tree;
    Job *job = item_job(source);
    const StagedFile *file = desk_find(job, from);
    if (!S_ISREG(file->mode))
        return -EPERM;

    g_autoptr(GBytes) content = writing_content(source, from);
    g_autofree char *error = g_bytes_get_size(content) ? save_check(tree, job, content, writer) : NULL;
    save_note_spec_change(tree, job);
    if (!error)
        return 0;
    desk_put(tree->cache->jobs, job, staged_file_new(SPEC_NAME, file->mode, clock_epoch(), content));
    save_request(tree, job, writer, request->pid, error);
    return -EINVAL;
}

static int check_rename(Job *job, const char *from, const char *to, bool replace)
{
    const StagedFile *file = desk_find(job, from), *existing = desk_find(job, to);
    if (!file)
        return -ENOENT;
    if (S_ISDIR(file->mode) && desk_is_frozen(job, from))
        return -EPERM;
    if (existing && !replace)
        return -EEXIST;
    return existing && S_ISDIR(existing->mode) && holds_anything(job, to) ? -ENOTEMPTY : 0;
}

int desk_rename(Request *request, Node *node, const char *name, Node *to_node, const char *to_name,
                bool replace)
{
    Item *folder = item_of(node), *source = item_of(node_child(node, name));
    Tree *tree = folder->tree;
    const Process *writer = NULL;

    if (to_node->type != &job_type && to_node->type != &desk_folder_type)
        return -EPERM;
    if (item_job_folder(item_of(to_node)) != item_job_folder(folder))
        return -EXDEV;
    if (is_generated(node, name) || !source)
        return source ? -EPERM : -ENOENT;
    g_autofree char *from = child_path(folder, name), *to = child_path(item_of(to_node), to_name);
    bool is_spec = g_strcmp0(to, SPEC_NAME) == 0;

    int error = is_spec ? call_inspect(request, tree, NULL, &writer) : 0;
    if (error || (error = desk_await_writable(request, folder, from)) ||
        (error = desk_await_writable(request, folder, to)))
        return error == -EACCES ? -EPERM : error;
    Job *job = item_job(folder);
    if ((error = check_rename(job, from, to, replace || desk_hides(request, item_of(to_node), to_name))))
        return error;

    if (is_generated(to_node, to_name)) {
        g_autoptr(GBytes) content = writing_content(source, from);
        if (!(error = clone_receive(request, item_of(to_node), to_name, content))) {
            desk_drop(tree->cache->jobs, job, from);
            node_detach(&source->node);
        }
        return error;
    }
    if (is_spec && (error = check_arriving_spec(request, source, from, writer)))
        return error;
    if (g_str_equal(from, SPEC_NAME))
        save_note_spec_change(tree, job);
    unhide(request, item_of(to_node), to_name);
    if (desk_is_frozen(job, from))
        hide(request, folder, name);
    move_files(tree->cache->jobs, job, from, to);
    node_move(&source->node, to_node, to_name);
    save_note_activity(tree, job, 0);

    if (is_spec && source->buffer)
        writing_became_spec(source, writer);
    else if (is_spec && g_bytes_get_size(desk_find(job, SPEC_NAME)->data))
        save_request(tree, job, writer, request->pid, NULL);
    return 0;
}

static int desk_readlink(Request *request, Node *node, char **target)
{
    g_autofree char *path = desk_path(item_of(node));
    const StagedFile *file = path ? desk_find(item_job(item_of(node)), path) : NULL;
    if (!file)
        return -ENOENT;
    *target = text_from_bytes(file->data);
    return 0;
}

static const NodeType desk_link_type = {.stat = desk_stat, .change = desk_change, .readlink = desk_readlink};

static const NodeType desk_folder_type = {
    .stat = desk_stat,
    .change = desk_change,
    .lookup = desk_lookup,
    .list = desk_roster,
    .make = desk_make,
    .remove = desk_remove,
    .rename = desk_rename,
};
