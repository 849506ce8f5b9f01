#include "fs/kernel/diversion.h"

#include "fs/kernel/caller_linux.h"
#include "fs/node/member.h"

#include <unistd.h>

enum {
    LOOK_AGAIN_MS = 1000, /* for a reader that has left */
    SOON_MS = 10,         /* for one that is on its way to the FIFO */
};

/* Most opens that wait at all are answered sooner, and need none of this. */
static const gint64 open_patience = G_TIME_SPAN_SECOND;

typedef struct {
    Request request;
    Handle handle; /* it holds its node */
    bool is_open;
    GBytes *content; /* once the wait is over */
    char *fifo;
    Node *link; /* until the kernel has read it */
} Diversion;

static const char *folder_of(const Kernel *kernel)
{
    return kernel->options.root->tree->options->fifo_dir;
}

static void close_handle(Handle *handle)
{
    if (handle->type->release)
        handle->type->release(handle);
}

static void diversion_free(void *data)
{
    g_autofree Diversion *diversion = data;

    if (diversion->is_open)
        close_handle(&diversion->handle);
    unlink(diversion->fifo);
    request_clear_progress(&diversion->request);
    node_unref(diversion->handle.node);
    node_unref(diversion->link);
    g_bytes_unref(diversion->content);
    g_free(diversion->fifo);
}

static int link_read(Request *request, Node *link, char **target)
{
    Diversion *diversion =
        g_hash_table_lookup(link->tree->kernel->diversions, GINT_TO_POINTER(request->thread));

    if (!diversion || diversion->link != link)
        return -ENOENT;
    *target = g_strdup(diversion->fifo);
    g_clear_pointer(&diversion->link, node_unref);
    return 0;
}

static int read_whole(Request *request, Handle *handle, GBytes **out)
{
    return handle->type->read(request, handle, 0, PIPE_BUF, out);
}

static bool divert(Operation *op, const Handle *handle, bool is_open)
{
    static const NodeType fifo_link_type = {.readlink = link_read};
    pid_t thread = op->request.thread;
    g_autofree char *fifo = g_strdup_printf("%s/%d", folder_of(op->kernel), thread);

    g_mkdir_with_parents(folder_of(op->kernel), 0700);
    unlink(fifo);
    if (mkfifo(fifo, 0600) != 0)
        return false;
    Diversion *diversion = g_new(Diversion, 1);
    *diversion = (Diversion){{.thread = thread, .since = op->request.since},
                             *handle,
                             is_open,
                             .fifo = g_steal_pointer(&fifo),
                             .link = node_new_root(op->node->tree, &fifo_link_type)};
    diversion->link->mode = S_IFLNK | 0777;
    diversion->link->ino = op->node->ino;
    diversion->link->fleeting = true;
    node_ref(handle->node);
    g_hash_table_insert(op->kernel->diversions, GINT_TO_POINTER(thread), diversion);
    kernel_wake_by(op->kernel, clock_now() + SOON_MS * G_TIME_SPAN_MILLISECOND);
    return true;
}

/* The kernel repeats an open only once, and may have done so for a folder on the way. */
static bool may_be_repeat(const Operation *op)
{
    const GArray *repeats = op->kernel->stale_opens;

    for (guint i = 0; i < repeats->len; i++)
        if (g_array_index(repeats, Repeat, i).thread == op->request.thread)
            return true;
    return op->request.estale_retry;
}

/* It may set a time at which to ask again. */
static bool would_wait_long(Operation *op, Handle *handle, int error)
{
    Request *request = &op->request;
    g_autoptr(GBytes) content = NULL;

    /* The kernel's repeat would find the next run's file, and could not be diverted. */
    if (error == -ESTALE)
        return op->node->type->waits_in_read && !node_is_stale(op->node->parent);
    if (!error) {
        Request trial = {.thread = request->thread, .since = request->since};
        return read_whole(&trial, handle, &content) == NOT_YET;
    }
    if (error != NOT_YET || !request->wait.no_deadline)
        return false;
    if (clock_now() >= request->since + open_patience)
        return true;
    request->wait.retry_at = request->since + open_patience;
    return false;
}

int diversion_consider(Operation *op, Handle *handle, int error)
{
    Request *request = &op->request;
    void *thread = GINT_TO_POINTER(request->thread);

    if (!op->node->member || !op->node->member->waits_long)
        return 0;
    /* A path such as /dev/stdin leads here again without a lookup. After a thaw the reader starts anew. */
    const Diversion *earlier = g_hash_table_lookup(op->kernel->diversions, thread);
    op->missed_link |= earlier && earlier->link;
    g_hash_table_remove(op->kernel->diversions, thread);
    if (handle->writes || (op->flags & (O_NONBLOCK | O_NOFOLLOW)) || op->missed_link || may_be_repeat(op) ||
        !would_wait_long(op, handle, error))
        return 0;
    if (request_need_caller(request) == NOT_YET) {
        if (!error)
            close_handle(handle);
        return NOT_YET;
    }
    return request->caller.may_wait_in_fifo && divert(op, handle, !error) ? -ESTALE : 0;
}

Node *diversion_link(const Operation *op)
{
    const Diversion *diversion =
        g_hash_table_lookup(op->kernel->diversions, GINT_TO_POINTER(op->request.thread));
    bool is_next = diversion && diversion->link && g_str_equal(op->name, diversion->handle.node->name) &&
                   op->node->ino == diversion->handle.node->parent->ino;
    return is_next ? node_ref(diversion->link) : NULL;
}

/* As the kernel would, it looks for a new node once if the old one is stale. */
static int open_file(Diversion *diversion)
{
    Request *request = &diversion->request;
    Node *node = diversion->handle.node, *successor = NULL;

    int error = node->type->open(request, &diversion->handle);
    if (error != -ESTALE || request->estale_retry || node_is_stale(node->parent) ||
        node->parent->type->lookup(request, node->parent, node->name, &successor) != 0)
        return error;
    diversion->handle = (Handle){successor, .type = &successor->type->handle};
    node_unref(node);
    request->estale_retry = true;
    return successor->type->open(request, &diversion->handle);
}

static int await_content(Diversion *diversion)
{
    Request *request = &diversion->request;
    int timeout_ms = diversion->handle.node->tree->options->timeout_ms;

    request->wait = (Wait){0};
    request->timed_out = clock_now() - request->since >= timeout_ms * G_TIME_SPAN_MILLISECOND;
    int error = diversion->is_open ? 0 : open_file(diversion);
    diversion->is_open = !error;
    if (!error)
        error = read_whole(request, &diversion->handle, &diversion->content);
    return error == NOT_YET && request_has_expired(request) ? -EHOSTUNREACH : error;
}

/* Returns whether the reader was there. */
static bool feed(const Diversion *diversion)
{
    gsize size = 0;
    const void *bytes = g_bytes_get_data(diversion->content, &size);
    int fd = open(diversion->fifo, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return false;
    G_GNUC_UNUSED ssize_t written = write(fd, bytes, size);
    close(fd);
    return true;
}

static gboolean advance(void *thread, void *data, void *kernel)
{
    Diversion *diversion = data;
    int error = diversion->content ? 0 : await_content(diversion);

    if (error != NOT_YET && (error ? caller_reopen(GPOINTER_TO_INT(thread)) : feed(diversion)))
        return TRUE;
    if (!caller_exists(GPOINTER_TO_INT(thread)))
        return TRUE;
    bool is_on_its_way = error != NOT_YET && clock_now() - diversion->request.since < 5 * open_patience;
    kernel_wake_by(kernel, clock_now() + (is_on_its_way ? SOON_MS : LOOK_AGAIN_MS) * G_TIME_SPAN_MILLISECOND);
    return FALSE;
}

static void wake(Kernel *kernel)
{
    g_hash_table_foreach_remove(kernel->diversions, advance, kernel);
}

void diversions_begin(Kernel *kernel)
{
    kernel->diversions = g_hash_table_new_full(NULL, NULL, NULL, diversion_free);
    kernel->also_wake = wake;
    callers_reopen_all(folder_of(kernel));
}

void diversions_end(Kernel *kernel)
{
    if (!kernel->diversions)
        return;
    callers_reopen_all(folder_of(kernel));
    g_hash_table_unref(kernel->diversions);
}
