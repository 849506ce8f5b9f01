/*
 * Some names cannot be removed, and yet unlink() and rename() succeed on them. mv, install and vim then
 * expect the name to be gone, and fail if they find it. So it is noted as RECENT_REMOVED, which hides it from
 * that thread alone.
 */
#include "fs/save/user_files.h"

#include "fs/node/member.h"
#include "fs/save/await.h"
#include "fs/save/copy_detect.h"
#include "fs/save/recent.h"
#include "fs/save/save.h"
#include "fs/save/writing.h"
#include "remote/base/clock.h"

#include <string.h>

static const NodeType file_type, folder_type, symlink_type;

static char *child_path(Node *folder, const char *name)
{
    g_autofree char *path = user_path(folder);
    return path ? g_build_filename(path, name, NULL) : NULL;
}

static void unhide(const Request *request, Node *folder, const char *name)
{
    RecentCall *removal = recent_find(folder, RECENT_REMOVED, request->thread, name);
    if (removal)
        removal->thread = 0;
}

static Node *node_for(Node *folder, const char *name, guint32 mode)
{
    const NodeType *type = S_ISDIR(mode) ? &folder_type : S_ISLNK(mode) ? &symlink_type : &file_type;
    Node *node = node_child(folder, name);

    node = node && node->type == type ? node_ref(node) : node_new(folder, name, type, true);
    node->mode = (mode & S_IFMT) | 0600;
    node->fleeting = true;
    return node;
}

int user_files_lookup(Request *request, Node *folder, const char *name, Node **out)
{
    Job *job = node_job(folder);
    int error = node_job_folder(folder)->task == NO_TASK
                    ? job_files_load_names(folder->tree->cache->jobs, job)
                    : -ENOENT;
    if (error)
        return error;

    g_autofree char *path = child_path(folder, name);
    const StagedFile *file = path ? job_files_find(job, path) : NULL;
    if (!file || recent_find(folder, RECENT_REMOVED, request->thread, name))
        return -ENOENT;
    *out = node_for(folder, name, file->mode);
    return 0;
}

int user_files_list(Request *request, Node *folder, DirList *list)
{
    g_autofree char *path = user_path(folder);
    if (!path || node_job_folder(folder)->task != NO_TASK)
        return 0;

    g_autoptr(GPtrArray) below = job_files_list(node_job(folder), path);
    for (guint i = 0; i < below->len; i++) {
        const StagedFile *file = below->pdata[i];
        const char *name = file->path + strlen(path) + (*path != '\0');
        if (!strchr(name, '/'))
            dir_list_add(list, name, file->mode, true);
    }
    return 0;
}

static int user_stat(Request *request, Node *node, Attributes *out)
{
    const StagedFile *file = user_file(node);

    out->mode = file ? (node->mode & S_IFMT) | (file->mode & 0777) : node->mode;
    out->mtime = file && !node->buffer ? file->mtime : node->mtime;
    out->size = node->buffer ? node->buffer->len : staged_file_size(file);
    return 0;
}

/* vim sets the mode again after its close, by when the job may be live, and would show the EPERM. */
static bool changes_nothing(const Change *change, const StagedFile *file)
{
    return file && change->mtime < 0 && (change->mode < 0 || change->mode == (file->mode & 0777));
}

static int user_change(Request *request, Node *node, const Change *change)
{
    g_autofree char *path = user_path(node);
    if (!path)
        return 0;
    int error = writing_await(request, node, path);
    if (error == -EACCES && change->size < 0)
        return changes_nothing(change, user_file(node)) ? 0 : -EPERM;
    if (!error && change->size >= 0)
        error = node->type == &file_type ? writing_truncate(request, node, path, change->size) : -EINVAL;

    const StagedFile *file = user_file(node);
    if (error || !file)
        return error ? error : -ENOENT;
    if (change->mtime >= 0)
        node->mtime = change->mtime;
    guint32 mode = change->mode < 0 ? file->mode : (file->mode & S_IFMT) | change->mode;
    job_files_put(node->tree->cache->jobs, node_job(node),
                  staged_file_new(path, mode, change->mtime < 0 ? file->mtime : change->mtime, file->data));
    save_file_touched(node->tree, node_job(node), 0);
    return 0;
}

int user_files_make(Request *request, Node *folder, const char *name, guint32 mode, const char *target,
                    Node **out)
{
    g_autofree char *path = child_path(folder, name);

    /* The open that follows needs to know its caller, and must not wait. */
    int error = is_spec(path) ? request_need_caller(request) : 0;
    if (error || (error = writing_await(request, folder, path)))
        return error;
    if (!S_ISREG(mode) && (is_spec(path) || (!S_ISDIR(mode) && !S_ISLNK(mode))))
        return -EPERM;
    bool generated = false;
    if ((error = copy_judge_name(request, folder, name, target, &generated)))
        return error;
    unhide(request, folder, name);
    if (generated)
        return copy_make(request, folder, name, mode, out);

    Job *job = node_job(folder);
    g_autoptr(GBytes) data = S_ISDIR(mode) ? NULL : text_to_bytes(g_strdup(target ? target : ""));
    if (is_spec(path))
        save_spec_changing(folder->tree, job);
    job_files_put(folder->tree->cache->jobs, job, staged_file_new(path, mode, clock_epoch(), data));
    save_file_touched(folder->tree, job, 0);
    node_detach(node_child(folder, name));
    *out = node_for(folder, name, mode);
    return 0;
}

static bool holds_anything(const Job *job, const char *path)
{
    g_autoptr(GPtrArray) below = job_files_list(job, path);
    return below->len > 0;
}

/* What cannot be removed pretends to be, or `rm -r` would never reach the rmdir that cancels the job. */
int user_files_remove(Request *request, Node *folder, const char *name, bool is_folder)
{
    Node *top = node_job_folder(folder);
    Tree *tree = folder->tree;
    g_autofree char *path = child_path(folder, name);

    int error = save_await(request, tree, top->job, AWAIT_COMPILED);
    if (error || !path || !top->in_jobs || (error = job_files_load_names(tree->cache->jobs, top->job)))
        return error;

    Job *job = top->job;
    bool generated = members_hold(folder, name);
    bool replaceable = !generated || members_find_any(folder, name)->yields;
    if (generated || job_files_is_frozen(job, path) || job->protected) {
        if (replaceable ? !job_is_live(job) && !is_folder : job_is_draft(job))
            recent_note(folder, RECENT_REMOVED, request->thread, name);
        if (!job->protected || !job_files_is_editor_leftover(path))
            return 0;
    }
    if (is_folder && holds_anything(job, path))
        return job_is_draft(job) ? -ENOTEMPTY : 0;
    if (is_spec(path))
        save_spec_changing(tree, job);
    job_files_drop(tree->cache->jobs, job, path);
    save_file_touched(tree, job, 0);
    return 0;
}

static void move_files(Jobs *jobs, Job *job, const char *from, const char *to)
{
    g_autoptr(GPtrArray) below = job_files_list(job, from);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(paths, g_strdup(from));
    for (guint i = 0; i < below->len; i++)
        g_ptr_array_add(paths, g_strdup(((StagedFile *)below->pdata[i])->path));
    for (guint i = 0; i < paths->len; i++) {
        const StagedFile *file = job_files_find(job, paths->pdata[i]);
        g_autofree char *path = g_strconcat(to, file->path + strlen(from), NULL);
        job_files_put(jobs, job, staged_file_new(path, file->mode, file->mtime, file->data));
        job_files_drop(jobs, job, paths->pdata[i]);
    }
}

/*
 * A spec that is rejected takes its place all the same, to be fixed, while the file that it came from stays:
 * the caller is told that the rename failed.
 */
static int check_arriving_spec(Request *request, Node *source)
{
    Tree *tree = source->tree;
    Job *job = node_job(source);
    const StagedFile *file = user_file(source);
    if (!S_ISREG(file->mode))
        return -EPERM;

    g_autoptr(GBytes) content = writing_content(source);
    g_autofree char *error =
        g_bytes_get_size(content) ? save_check(tree, job, content, &request->caller) : NULL;
    save_spec_changing(tree, job);
    if (!error)
        return 0;
    /* The editor takes its save for failed, and would take a new time for somebody else's change. */
    const StagedFile *old = job_files_is_editor_leftover(file->path) ? job_files_find(job, SPEC_NAME) : NULL;
    job_files_put(tree->cache->jobs, job,
                  staged_file_new(SPEC_NAME, file->mode, old ? old->mtime : clock_epoch(), content));
    save_written(tree, job, &request->caller, error);
    return -EINVAL;
}

static int check_rename(Job *job, const char *from, const char *to, bool replace)
{
    const StagedFile *file = job_files_find(job, from), *existing = job_files_find(job, to);
    if (!file)
        return -ENOENT;
    if (S_ISDIR(file->mode) && job_files_is_frozen(job, from))
        return -EPERM;
    if (existing && !replace)
        return -EEXIST;
    return existing && S_ISDIR(existing->mode) && holds_anything(job, to) ? -ENOTEMPTY : 0;
}

int user_files_rename(Request *request, Node *folder, const char *name, Node *to_folder, const char *to_name,
                      bool replace)
{
    Node *source = node_child(folder, name);
    Tree *tree = folder->tree;

    if (request->progress.begun)
        return save_await(request, tree, node_job(folder), AWAIT_CAPTURE);
    if (!to_folder->type->is_job && to_folder->type != &folder_type)
        return -EPERM;
    if (node_job_folder(to_folder) != node_job_folder(folder))
        return -EXDEV;
    if (members_hold(folder, name) || !source)
        return source ? -EPERM : -ENOENT;
    g_autofree char *from = child_path(folder, name), *to = child_path(to_folder, to_name);

    int error = is_spec(to) ? request_need_caller(request) : 0;
    if (error || (error = writing_await(request, folder, from)) ||
        (error = writing_await(request, folder, to)))
        return error == -EACCES ? -EPERM : error;
    Job *job = node_job(folder);
    if ((error = check_rename(job, from, to,
                              replace || recent_find(to_folder, RECENT_REMOVED, request->thread, to_name))))
        return error;

    g_autofree char *target = S_ISLNK(source->mode) ? text_from_bytes(user_file(source)->data) : NULL;
    bool generated = false;
    if ((error = copy_judge_name(request, to_folder, to_name, target, &generated)))
        return error;
    if (generated) {
        g_autoptr(GBytes) content = writing_content(source);
        if (!(error = copy_receive(request, to_folder, to_name, content))) {
            job_files_drop(tree->cache->jobs, job, from);
            node_detach(source);
        }
        return error;
    }
    if (is_spec(to) && (error = check_arriving_spec(request, source)))
        return error;
    g_autoptr(GBytes) spec = is_spec(to) && !source->buffer ? writing_content(source) : NULL;
    if (spec && (error = save_guard_project(request, tree, spec, &request->caller, true)))
        return error;
    if (is_spec(from))
        save_spec_changing(tree, job);
    unhide(request, to_folder, to_name);
    if (job_files_is_frozen(job, from))
        recent_note(folder, RECENT_REMOVED, request->thread, name);
    move_files(tree->cache->jobs, job, from, to);
    node_move(source, to_folder, to_name);
    save_file_touched(tree, job, 0);

    if (is_spec(to) && source->buffer)
        writing_became_spec(source, &request->caller);
    else if (is_spec(to) && staged_file_size(user_file(source)))
        save_written(tree, job, &request->caller, NULL);
    if (!request->caller.awaits_capture)
        return 0;
    request->progress.begun = true;
    save_writer_done(tree, job);
    return save_await(request, tree, job, AWAIT_CAPTURE);
}

static int user_readlink(Request *request, Node *node, char **target)
{
    const StagedFile *file = user_file(node);
    *target = file ? text_from_bytes(file->data) : NULL;
    return file ? 0 : -ENOENT;
}

static const NodeType symlink_type = {.stat = user_stat, .change = user_change, .readlink = user_readlink};

static const NodeType file_type = {
    .stat = user_stat,
    .change = user_change,
    .open = writing_open,
    .handle = {.read = writing_read},
};

static const NodeType folder_type = {
    .stat = user_stat,
    .change = user_change,
    .lookup = user_files_lookup,
    .list = user_files_list,
    .make = user_files_make,
    .remove = user_files_remove,
    .rename = user_files_rename,
};
