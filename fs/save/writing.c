#include "fs/save/writing.h"

#include "cache/cache.h"
#include "cache/events.h"
#include "fs/save/await.h"
#include "fs/save/save.h"
#include "fs/spec/spec.h"
#include "remote/base/clock.h"

#include <string.h>

/* One handle that is open for writing. All handles of a node share its buffer. */
typedef struct {
    Caller opener; /* inspected for a spec only */
    pid_t last_writer;
    bool counted;               /* a waiting save waits for this file too */
    bool changed;               /* since the last save from this handle */
    bool aborted;               /* its writer died */
    bool closed;                /* by its opener, after the last write */
    bool write_failed;          /* it did not fit */
    CallerInspection last_look; /* what could be seen of whoever closed it last */
    char *error;                /* why it will be rejected */
} Writing;

bool is_spec(const char *path)
{
    return g_strcmp0(path, SPEC_NAME) == 0;
}

char *user_path(Node *node)
{
    Node *top = node_job_folder(node);
    return node_is_attached(node, top) ? node_path(node, top) : NULL;
}

const StagedFile *user_file(Node *node)
{
    g_autofree char *path = user_path(node);
    return path ? job_files_find(node_job(node), path) : NULL;
}

int writing_await(Request *request, Node *node, const char *path)
{
    Node *top = node_job_folder(node);
    Tree *tree = node->tree;

    if (tree->options->read_only)
        return -EROFS;
    if (!path || !top->in_jobs || top->job->place != PLACE_JOBS)
        return path ? -EACCES : -ENOENT;
    int error = save_await(request, tree, top->job, AWAIT_COMPILED);
    if (error || (error = job_files_load(tree->cache->jobs, top->job)))
        return error;
    if (!job_is_live(top->job) ||
        (job_files_is_editor_leftover(path) && !job_files_is_frozen(top->job, path)))
        return 0;

    /* It may have ended, or been refused, since anyone looked. */
    error = job_prepare(request, top);
    return error ? error : -EACCES;
}

GBytes *writing_content(Node *node)
{
    const StagedFile *file = user_file(node);
    if (node->buffer)
        return g_bytes_new(node->buffer->data, node->buffer->len);
    return file && file->data ? g_bytes_ref(file->data) : g_bytes_new(NULL, 0);
}

static void store(Node *node)
{
    const StagedFile *file = user_file(node);
    g_autoptr(GBytes) content = writing_content(node);
    if (file)
        job_files_put(node->tree->cache->jobs, node_job(node),
                      staged_file_new(file->path, file->mode, node->mtime, content));
}

static void hold_buffer(Node *node)
{
    if (node->buffer)
        return;
    const StagedFile *file = user_file(node);
    node->buffer = g_bytes_unref_to_array(writing_content(node));
    node->mtime = file ? file->mtime : clock_epoch();
    node->tree->buffered = g_slist_prepend(node->tree->buffered, node);
}

static void drop_buffer(Node *node)
{
    if (node->writings)
        return;
    g_clear_pointer(&node->buffer, g_byte_array_unref);
    node->tree->buffered = g_slist_remove(node->tree->buffered, node);
}

static void resize(Node *node, const char *path, guint64 size)
{
    guint old = node->buffer->len;
    if (is_spec(path))
        save_spec_changing(node->tree, node_job(node));
    g_byte_array_set_size(node->buffer, size);
    if (size > old)
        memset(node->buffer->data + old, 0, size - old);
    node->mtime = clock_epoch();
}

/* The size that the file may reach. Other open files count with what they have grown to. */
static guint64 room_for(Node *node, const char *path)
{
    if (is_spec(path))
        return SPEC_MAX_SIZE;
    guint64 others = job_files_size(node_job(node)) - staged_file_size(user_file(node));
    for (GSList *link = node->tree->buffered; link; link = link->next) {
        Node *other = link->data;
        if (other != node && node_job(other) == node_job(node))
            others += other->buffer->len - MIN(other->buffer->len, staged_file_size(user_file(other)));
    }
    return DRAFT_MAX_SIZE - MIN(others, DRAFT_MAX_SIZE);
}

/* Returns the errno. */
static int overflow(const Request *request, Node *node, const char *path)
{
    const char *why =
        is_spec(path)
            ? "spec.yaml:1:1: a spec may have 1 MiB at most; put long text in a file beside it"
            : "a job's directory may hold 256 MiB at most; keep the project in a folder of its own and name it with `sync`";

    for (GSList *link = node->writings; link; link = link->next) {
        Writing *writing = link->data;
        text_set(&writing->error, why);
        writing->write_failed = writing->changed = true;
    }
    if (!is_spec(path) || !node->writings)
        save_file_failed(node->tree, node_job(node), request->thread, why);
    return -EFBIG;
}

int writing_truncate(const Request *request, Node *node, const char *path, guint64 size)
{
    if (size > room_for(node, path))
        return overflow(request, node, path);
    hold_buffer(node);
    /* An open file is saved when it is closed, and this may be all that was done to it. */
    for (GSList *link = node->writings; link && size != node->buffer->len; link = link->next)
        ((Writing *)link->data)->changed = true;
    resize(node, path, size);
    if (!node->writings)
        store(node);
    drop_buffer(node);
    return 0;
}

void writing_became_spec(Node *node, const Caller *caller)
{
    for (GSList *link = node->writings; link; link = link->next) {
        Writing *writing = link->data;
        writing->opener = *caller;
        writing->changed = true;
    }
}

int writing_read(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    Node *node = handle->node;
    const StagedFile *file = user_file(node);
    int error = file && file->unloaded_size ? job_files_load(node->tree->cache->jobs, node_job(node)) : 0;
    if (error)
        return error;

    gsize length = node->buffer ? node->buffer->len : 0;
    const void *data = node->buffer         ? node->buffer->data
                       : file && file->data ? g_bytes_get_data(file->data, &length)
                                            : NULL;

    *out = slice(data, length, offset, size);
    return 0;
}

static int file_write(Request *request, Handle *handle, guint64 offset, GBytes *data)
{
    Node *node = handle->node;
    Writing *writing = handle->data;
    g_autofree char *path = user_path(node);
    gsize size = 0;
    const void *bytes = g_bytes_get_data(data, &size);

    guint64 room = room_for(node, path);
    if (offset > room || size > room - offset)
        return overflow(request, node, path);
    resize(node, path, MAX(offset + size, node->buffer->len));
    if (size)
        memcpy(node->buffer->data + offset, bytes, size);
    writing->changed = true;
    writing->closed = writing->opener.awaits_capture = false;
    writing->opener.went_on_at = 0;
    writing->last_writer = request->thread;
    if (!writing->write_failed)
        text_set(&writing->error, NULL);
    return 0;
}

/* While another handle has written to the shared buffer, the spec is not whole. That one saves for both. */
static bool hand_over(Node *node, const Writing *writing)
{
    for (GSList *link = node->writings; link; link = link->next) {
        Writing *other = link->data;
        if (other != writing && other->changed) {
            other->aborted |= writing->aborted || writing->last_look == CALLER_TIMED_OUT;
            return true;
        }
    }
    return false;
}

static void save_spec(Node *node, const Writing *writing)
{
    Job *job = node_job(node);
    Cache *cache = node->tree->cache;

    store(node);
    if (writing->aborted || writing->last_look == CALLER_TIMED_OUT) {
        events_add(cache, job, writing->opener.label, "not submitted: the writer of spec.yaml %s",
                   writing->aborted ? "failed or was killed" : "may not have finished; save again");
        if (job_files_is_frozen(job, SPEC_NAME))
            job_files_drop(cache->jobs, job, SPEC_NAME);
    } else if (node->buffer->len || writing->write_failed) {
        if (writing->last_look == CALLER_HIDDEN)
            events_add(
                cache, job, writing->opener.label,
                "the program that wrote spec.yaml cannot be inspected, so slurmfs assumes that it has finished");
        save_written(node->tree, job, &writing->opener, writing->error);
    }
}

/* Of a file that did not fit, no part is kept that a later save could run with. */
static void save_other(Node *node, const Writing *writing, const char *path)
{
    Job *job = node_job(node);
    const StagedFile *file = user_file(node);

    if (writing->aborted)
        save_file_failed(node->tree, job, writing->opener.thread, COPY_CUT_SHORT);
    if (g_str_has_suffix(path, "/" SPEC_NAME) && !job_files_find(job, SPEC_NAME))
        events_add(node->tree->cache, job, NULL,
                   "not submitted: %s lies in a subfolder, and only a directory of jobs/ itself is a job",
                   path);
    if (!writing->write_failed)
        store(node);
    else if (file && !staged_file_size(file))
        job_files_drop(node->tree->cache->jobs, job, path);
}

static void save(Node *node, Writing *writing, const char *path)
{
    if (!writing->changed || !path || node_job(node)->place != PLACE_JOBS)
        return;
    writing->changed = false;
    if (!is_spec(path))
        save_other(node, writing, path);
    else if (!hand_over(node, writing))
        save_spec(node, writing);
}

/* The opener has closed its last descriptor, or is hidden and may have. */
static int close_spec(Request *request, Node *node, Writing *writing)
{
    writing->closed = writing->last_look == CALLER_INSPECTED;
    if (writing->write_failed || !node->buffer->len)
        return writing->write_failed ? -EFBIG : 0;

    g_autoptr(GBytes) text = writing_content(node);
    g_free(writing->error);
    if ((writing->error = save_check(node->tree, node_job(node), text, &writing->opener)))
        return -EINVAL;
    int error = save_guard_project(request, node->tree, text, &writing->opener, writing->closed);
    if (error || !writing->opener.awaits_capture)
        return error;

    request->progress.begun = true;
    save(node, writing, SPEC_NAME);
    save_writer_done(node->tree, node_job(node));
    return save_await(request, node->tree, node_job(node), AWAIT_CAPTURE);
}

static bool is_being_saved(Node *node)
{
    return save_state(node->tree, node_job(node)) != SAVE_IDLE;
}

static int file_flush(Request *request, Handle *handle)
{
    Node *node = handle->node;
    Writing *writing = handle->data;
    const Caller *caller = &request->caller;
    g_autofree char *path = user_path(node);

    if (request->progress.begun)
        return save_await(request, node->tree, node_job(node), AWAIT_CAPTURE);
    if (!writing->changed || (!is_spec(path) && !(writing->counted && is_being_saved(node))))
        return 0;
    if (request_need_caller(request))
        return NOT_YET;

    /* A program inside `{ ...; } >` that wrote nothing may fail without spoiling the file. */
    bool by_opener = caller->pid == writing->opener.pid;
    writing->aborted |=
        caller->killed || (caller->failed && (by_opener || caller->thread == writing->last_writer));
    writing->last_look = caller->inspection;
    if (caller->holds_file || caller->inspection == CALLER_TIMED_OUT)
        return 0;
    writing->closed |= !is_spec(path);
    return is_spec(path) && by_opener && !writing->aborted ? close_spec(request, node, writing) : 0;
}

static int file_fsync(Request *request, Handle *handle)
{
    g_autofree char *path = user_path(handle->node);

    /* A half-written spec must not replace the stored one, which a later `submit` would run. */
    if (!request->progress.flush && !is_spec(path))
        store(handle->node);
    return cache_flush(handle->node->tree->cache, &request->progress.flush);
}

static void file_release(Handle *handle)
{
    Node *node = handle->node;
    g_autofree Writing *writing = handle->data;
    g_autofree char *path = user_path(node);

    /* An unmount releases every handle. Only those that their writers had closed are whole. */
    writing->aborted |= node->tree->unmounted && !writing->closed && (is_spec(path) || is_being_saved(node));
    save(node, writing, path);
    node->writings = g_slist_remove(node->writings, writing);
    drop_buffer(node);
    save_file_touched(node->tree, node_job(node), -(int)writing->counted);
    g_free(writing->error);
}

int writing_open(Request *request, Handle *handle)
{
    static const HandleType type = {writing_read, file_write, file_flush, file_fsync, file_release};
    Node *node = handle->node;
    g_autofree char *path = user_path(node);

    if (!handle->writes)
        return 0;
    int error = request->estale_retry ? job_files_load(node->tree->cache->jobs, node_job(node))
                                      : writing_await(request, node, path);
    if (error || !path)
        return error ? error : -ENOENT;
    if (is_spec(path) && request_need_caller(request))
        return NOT_YET;

    Writing *writing = g_new0(Writing, 1);
    writing->opener =
        is_spec(path) ? request->caller : (Caller){.thread = request->thread, .pid = request->thread};
    writing->counted = !job_files_is_editor_leftover(path) && !is_spec(path);
    writing->changed = handle->truncates;
    handle->data = writing;
    handle->type = &type;
    node->writings = g_slist_prepend(node->writings, writing);
    hold_buffer(node);
    if (handle->truncates)
        resize(node, path, 0);
    save_file_touched(node->tree, node_job(node), writing->counted);
    return 0;
}
