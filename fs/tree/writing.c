/*
 * No call both proves a file complete and can report an error. So the release of a handle saves, and each
 * flush before it only looks: at whether its process is dying, and, if it is the last, at whether the spec is
 * valid.
 */
#include "fs/tree/item.h"

#include "cache/desk.h"
#include "cache/events.h"
#include "fs/spec/spec.h"
#include "fs/tree/save.h"
#include "remote/base/work.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

typedef struct {
    Process opener; /* known for a spec only */
    pid_t thread;
    bool counted; /* a waiting save waits for this file too */
    bool changed; /* since the last save from this handle */
    bool aborted; /* its writer died */
    bool closed;  /* by its opener, after the last write */
    bool unsure;  /* nobody knows how its last close came about */
    pid_t last_writer;
    char *error; /* why it will be rejected */
    bool write_failed;
} Writing;

static bool is_spec(const char *path)
{
    return g_strcmp0(path, SPEC_NAME) == 0;
}

GBytes *writing_content(Item *item, const char *path)
{
    const StagedFile *file = path ? desk_find(item_job(item), path) : NULL;
    if (item->buffer)
        return g_bytes_new(item->buffer->data, item->buffer->len);
    return file && file->data ? g_bytes_ref(file->data) : g_bytes_new(NULL, 0);
}

static void store(Item *item, const char *path)
{
    const StagedFile *file = path ? desk_find(item_job(item), path) : NULL;
    if (!file)
        return;
    g_autoptr(GBytes) content = writing_content(item, path);
    desk_put(item->tree->cache->jobs, item_job(item),
             staged_file_new(path, file->mode, item->mtime, content));
}

static void hold_buffer(Item *item, const char *path)
{
    if (item->writers++ > 0)
        return;
    const StagedFile *file = desk_find(item_job(item), path);
    item->buffer = g_bytes_unref_to_array(writing_content(item, path));
    item->mtime = file ? file->mtime : clock_epoch();
    item->tree->buffered = g_slist_prepend(item->tree->buffered, item);
}

static void drop_buffer(Item *item)
{
    if (--item->writers > 0)
        return;
    g_clear_pointer(&item->buffer, g_byte_array_unref);
    item->tree->buffered = g_slist_remove(item->tree->buffered, item);
}

static void resize(Item *item, const char *path, guint64 size)
{
    guint old = item->buffer->len;
    if (is_spec(path))
        save_note_spec_change(item->tree, item_job(item));
    g_byte_array_set_size(item->buffer, size);
    if (size > old)
        memset(item->buffer->data + old, 0, size - old);
    item->mtime = clock_epoch();
}

static guint64 stored_size(Item *item, const char *path)
{
    return path ? desk_file_size(desk_find(item_job(item), path)) : 0;
}

/* The size that the file may reach. Other open files count with what they have grown to. */
static guint64 room_for(Item *item, const char *path)
{
    if (is_spec(path))
        return SPEC_MAX_SIZE;
    guint64 others = desk_size(item_job(item)) - stored_size(item, path);
    for (GSList *link = item->tree->buffered; link; link = link->next) {
        Item *other = link->data;
        if (other == item || item_job(other) != item_job(item))
            continue;
        g_autofree char *other_path = desk_path(other);
        others += other->buffer->len - MIN(other->buffer->len, stored_size(other, other_path));
    }
    return DRAFT_MAX_SIZE - MIN(others, DRAFT_MAX_SIZE);
}

/* Returns the errno. */
static int overflow(const Request *request, Item *item, const char *path)
{
    const char *why =
        is_spec(path)
            ? "spec.yaml:1:1: a spec may have 1 MiB at most; put long text in a file beside it"
            : "a job's directory may hold 256 MiB at most; keep the project in a folder of its own and name it with `sync`";

    for (GSList *link = item->open_writings; link; link = link->next) {
        Writing *writing = link->data;
        text_set(&writing->error, why);
        writing->write_failed = writing->changed = true;
    }
    if (!is_spec(path) || !item->open_writings)
        save_note_loss(item->tree, item_job(item), request->pid, why);
    return -EFBIG;
}

int writing_truncate(const Request *request, Item *item, const char *path, guint64 size)
{
    if (item->node.type != &desk_file_type)
        return -EINVAL;
    if (size > room_for(item, path))
        return overflow(request, item, path);
    hold_buffer(item, path);
    /* An open file is saved when it is closed, and this may be all that was done to it. */
    for (GSList *link = item->open_writings; link && size != item->buffer->len; link = link->next)
        ((Writing *)link->data)->changed = true;
    resize(item, path, size);
    if (item->writers == 1)
        store(item, path);
    drop_buffer(item);
    return 0;
}

static const HandleType writing_handle;

static int file_open(Request *request, Handle *handle)
{
    Item *item = item_of(handle->node);
    g_autofree char *path = desk_path(item);
    const Process *opener = NULL;

    if ((handle->flags & O_ACCMODE) == O_RDONLY)
        return 0;
    int error = request->again ? jobs_load(item->tree->cache->jobs, item_job(item))
                               : desk_await_writable(request, item, path);
    if (error || !path)
        return error ? error : -ENOENT;
    if (is_spec(path) && (error = call_inspect(request, item->tree, NULL, &opener)))
        return error;

    Writing *writing = g_new0(Writing, 1);
    writing->opener = opener ? *opener : (Process){request->pid, request->pid};
    writing->thread = request->pid;
    writing->counted = !desk_is_litter(path) && !is_spec(path);
    handle->data = writing;
    handle->type = &writing_handle;
    item->open_writings = g_slist_prepend(item->open_writings, writing);
    hold_buffer(item, path);
    if (handle->flags & O_TRUNC) {
        resize(item, path, 0);
        writing->changed = true;
    }
    save_note_activity(item->tree, item_job(item), writing->counted);
    return 0;
}

void writing_became_spec(Item *item, const Process *process)
{
    for (GSList *link = item->open_writings; link; link = link->next) {
        Writing *writing = link->data;
        writing->opener = *process;
        writing->changed = true;
    }
}

static int file_read(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    Item *item = item_of(handle->node);
    g_autofree char *path = desk_path(item);
    const StagedFile *file = path ? desk_find(item_job(item), path) : NULL;
    int error = file && file->unloaded_size ? jobs_load(item->tree->cache->jobs, item_job(item)) : 0;
    if (error)
        return error;

    gsize length = item->buffer ? item->buffer->len : 0;
    const void *data = item->buffer         ? item->buffer->data
                       : file && file->data ? g_bytes_get_data(file->data, &length)
                                            : NULL;

    *out = slice(data, length, offset, size);
    return 0;
}

static int file_write(Request *request, Handle *handle, guint64 offset, GBytes *data)
{
    Item *item = item_of(handle->node);
    Writing *writing = handle->data;
    g_autofree char *path = desk_path(item);
    gsize size = 0;
    const void *bytes = g_bytes_get_data(data, &size);

    guint64 room = room_for(item, path);
    if (offset > room || size > room - offset)
        return overflow(request, item, path);
    resize(item, path, MAX(offset + size, item->buffer->len));
    if (size)
        memcpy(item->buffer->data + offset, bytes, size);
    writing->changed = true;
    writing->closed = false;
    writing->last_writer = request->pid;
    if (!writing->write_failed)
        text_set(&writing->error, NULL);
    return 0;
}

/* Handles share the content, so while another has written to it, it is not whole. That one saves for both. */
static bool hand_over(Item *item, const Writing *writing)
{
    for (GSList *link = item->open_writings; link; link = link->next) {
        Writing *other = link->data;
        if (other != writing && other->changed) {
            other->aborted |= writing->aborted || writing->unsure;
            return true;
        }
    }
    return false;
}

static void save_spec(Item *item, const Writing *writing)
{
    Job *job = item_job(item);

    store(item, SPEC_NAME);
    if (writing->aborted || writing->unsure) {
        g_autofree char *who = process_describe(&writing->opener);
        events_add(item->tree->cache, job, who, "not submitted: the writer of spec.yaml %s",
                   writing->aborted ? "failed or was killed" : "may not have finished; save again");
        if (desk_is_frozen(job, SPEC_NAME))
            desk_drop(item->tree->cache->jobs, job, SPEC_NAME);
    } else if (item->buffer->len || writing->write_failed) {
        save_request(item->tree, job, &writing->opener, writing->thread, writing->error);
    }
}

/* Of a file that did not fit, no part is kept that a later save could run with. */
static void save_other(Item *item, const Writing *writing, const char *path)
{
    Job *job = item_job(item);
    const StagedFile *file = desk_find(job, path);

    if (writing->aborted)
        save_note_loss(item->tree, job, writing->thread, COPY_CUT_SHORT);
    if (!writing->write_failed)
        store(item, path);
    else if (file && file->data && !desk_file_size(file))
        desk_drop(item->tree->cache->jobs, job, path);
}

static void save(Item *item, Writing *writing, const char *path)
{
    if (!writing->changed || !path)
        return;
    writing->changed = false;
    if (item_job(item)->place != PLACE_JOBS)
        return;
    if (!is_spec(path))
        save_other(item, writing, path);
    else if (!hand_over(item, writing))
        save_spec(item, writing);
}

/* A program in a `{ ...; } >` that wrote nothing may fail as it pleases. */
static bool has_failed(const Request *request, const Writing *writing, const Process *process)
{
    if (!process->exiting || !process->wait_status)
        return false;
    if (WIFSIGNALED(process->wait_status) && WTERMSIG(process->wait_status) != SIGPIPE)
        return true;
    return process->pid == writing->opener.pid || request->pid == writing->last_writer;
}

static bool may_sync(const GByteArray *text)
{
    g_autofree char *lower = g_ascii_strdown((const char *)text->data, text->len);
    return g_regex_match_simple("(^|[{,])\\s*[\"']?sync[\"']?\\s*:", lower, G_REGEX_MULTILINE | G_REGEX_RAW,
                                0);
}

static int flush_spec(Request *request, Item *item, Writing *writing, const Process *process)
{
    if (process->pid != writing->opener.pid || process->holds || writing->aborted || !writing->changed)
        return 0;
    writing->closed = true;
    if (writing->write_failed || !item->buffer->len)
        return writing->write_failed ? -EFBIG : 0;

    g_autoptr(GBytes) text = writing_content(item, SPEC_NAME);
    g_free(writing->error);
    if ((writing->error = save_check(item->tree, item_job(item), text, &writing->opener)))
        return -EINVAL;
    if (process_is_copier(&writing->opener) || !may_sync(item->buffer))
        return 0;

    /* The next command may edit the project, so close() returns only once that has been read. */
    call_of(request)->begun = true;
    save(item, writing, SPEC_NAME);
    save_hurry(item->tree, item_job(item));
    return save_await(request, item->tree, item_job(item), AWAIT_CAPTURE);
}

static int file_flush(Request *request, Handle *handle)
{
    Item *item = item_of(handle->node);
    Writing *writing = handle->data;
    g_autofree char *path = desk_path(item);
    const Process *process = NULL;

    if (call_of(request)->begun)
        return save_await(request, item->tree, item_job(item), AWAIT_CAPTURE);
    if (!writing->changed ||
        (!is_spec(path) && !(writing->counted && save_is_under_way(item->tree, item_job(item)))))
        return 0;
    int error = call_inspect(request, item->tree, &item->node, &process);
    if (error)
        return error;

    writing->aborted |= has_failed(request, writing, process);
    writing->unsure = process->unknown;
    writing->closed |= !is_spec(path) && !process->holds;
    return is_spec(path) ? flush_spec(request, item, writing, process) : 0;
}

static int file_fsync(Request *request, Handle *handle)
{
    Item *item = item_of(handle->node);
    Call *call = call_of(request);
    g_autofree char *path = desk_path(item);

    /* A half-written spec must not pass for the one that stood before it. */
    if (!call->flush && !is_spec(path))
        store(item, path);
    return cache_flush(item->tree->cache, &call->flush);
}

static void file_release(Handle *handle)
{
    Item *item = item_of(handle->node);
    Writing *writing = handle->data;
    g_autofree char *path = desk_path(item);

    /* An unmount closes what its writer has not, and drops a release that was on its way. */
    writing->aborted |= !item->tree->kernel && !writing->closed &&
                        (is_spec(path) || save_is_under_way(item->tree, item_job(item)));
    save(item, writing, path);
    item->open_writings = g_slist_remove(item->open_writings, writing);
    drop_buffer(item);
    save_note_activity(item->tree, item_job(item), -(int)writing->counted);
    g_free(writing->error);
    g_free(writing);
}

static const HandleType writing_handle = {file_read, file_write, file_flush, file_fsync, file_release};

const NodeType desk_file_type = {
    .stat = desk_stat,
    .change = desk_change,
    .open = file_open,
    .handle = {.read = file_read},
};
