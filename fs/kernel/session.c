#include "fs/kernel/session.h"

#include "remote/base/work.h"

#include <glib-unix.h>
#include <linux/fuse.h>
#include <sched.h>
#include <unistd.h>

enum {
    TICK_MS = 50,
    REQUESTS_PER_TURN = 32,
    LINGER_US = 50,
};

/* A wait that is about to end by itself is allowed to, whatever the signal. */
static const gint64 signal_grace = G_TIME_SPAN_SECOND;

Node *session_node(Kernel *kernel, fuse_ino_t id)
{
    return id == FUSE_ROOT_ID ? kernel->options.root : GSIZE_TO_POINTER(id);
}

fuse_ino_t session_id(Kernel *kernel, const Node *node)
{
    return node == kernel->options.root ? FUSE_ROOT_ID : GPOINTER_TO_SIZE(node);
}

void session_remember(Kernel *kernel, Node *node)
{
    if (node->lookups++ == 0)
        g_hash_table_add(kernel->known, node_ref(node));
}

void session_forget(Kernel *kernel, Node *node, guint64 count)
{
    node->lookups -= MIN(count, node->lookups);
    if (node->lookups == 0)
        g_hash_table_remove(kernel->known, node);
}

/* Not through libfuse, which prints an error if the unmount has happened and is not yet known here. */
void kernel_forget_attributes(Kernel *kernel, Node *node)
{
    if (!kernel || !node || kernel->closing || (!node->lookups && node != kernel->options.root))
        return;
    struct {
        struct fuse_out_header header;
        struct fuse_notify_inval_inode_out inode;
    } notice = {{sizeof notice, FUSE_NOTIFY_INVAL_INODE}, {session_id(kernel, node), -1}};
    G_GNUC_UNUSED ssize_t written = write(fuse_session_fd(kernel->session), &notice, sizeof notice);
}

static void await_tick(void *data)
{
}

/*
 * The kernel reports any signal, SIGCHLD too, and few programs try a stat() again after EINTR. So a wait that
 * will end by itself goes on unless the signal may be meant for it. Only the first signal is reported, hence
 * the looking again.
 */
static bool is_interrupted(Operation *operation)
{
    if (!operation->interrupted || operation->firm)
        return false;
    const Process *process = operation->signals ? inspection_result(operation->signals) : NULL;
    if (operation->request.asleep || (process && process->signalled))
        return true;
    if (process)
        g_clear_pointer(&operation->signals, inspection_release);
    else if (!operation->signals)
        operation->signals = inspection_start(operation->request.pid, NULL, await_tick, NULL);
    return false;
}

/* Returns whether it has been answered. */
static bool attempt(Operation *operation)
{
    Request *request = &operation->request;
    Kernel *kernel = operation->kernel;
    gint64 age = clock_now() - request->since;

    request->late = age >= kernel->options.timeout_ms * G_TIME_SPAN_MILLISECOND;
    request->patient = request->asleep = false;
    int error = kernel->closing ? -ENOTCONN : operation->run(operation);
    if (error == NOT_YET && (request->asleep || age >= signal_grace) && is_interrupted(operation))
        error = -EINTR;
    else if (error == NOT_YET && (request->hasty || (request->late && !request->patient && !request->asleep)))
        error = -EHOSTUNREACH;
    if (error == NOT_YET)
        return false;

    if (error)
        fuse_reply_err(operation->fuse, -error);
    if (request->state)
        request->state_free(request->state);
    return true;
}

static gboolean on_tick(void *data)
{
    Kernel *kernel = data;
    kernel->ticker = 0;
    kernel_wake(kernel);
    return G_SOURCE_REMOVE;
}

static void keep_ticking(Kernel *kernel)
{
    if (!kernel->ticker)
        kernel->ticker = g_timeout_add(TICK_MS, on_tick, kernel);
}

/* libfuse holds the request's lock here, so the answer has to come later. */
static void on_interrupt(fuse_req_t fuse, void *data)
{
    Operation *operation = data;
    operation->interrupted = true;
    keep_ticking(operation->kernel);
}

static void put_aside(const Operation *borrowed)
{
    Operation *operation = g_memdup2(borrowed, sizeof *borrowed);

    node_ref(operation->node);
    if (operation->to_node)
        node_ref(operation->to_node);
    operation->name = g_strdup(borrowed->name);
    operation->to_name = g_strdup(borrowed->to_name);
    if (operation->data)
        operation->data =
            g_bytes_new(g_bytes_get_data(borrowed->data, NULL), g_bytes_get_size(borrowed->data));
    g_queue_push_tail(&operation->kernel->waiting, operation);
    fuse_req_interrupt_func(operation->fuse, on_interrupt, operation);
    keep_ticking(operation->kernel);
}

static void operation_free(Operation *operation)
{
    inspection_release(operation->signals);
    node_unref(operation->node);
    node_unref(operation->to_node);
    g_free((char *)operation->name);
    g_free((char *)operation->to_name);
    g_bytes_unref(operation->data);
    g_free(operation);
}

void session_dispatch(fuse_req_t fuse, fuse_ino_t id, Operation operation)
{
    Kernel *kernel = fuse_req_userdata(fuse);

    operation.kernel = kernel;
    operation.fuse = fuse;
    operation.node = session_node(kernel, id);
    operation.request.pid = fuse_req_ctx(fuse)->pid;
    operation.request.since = clock_now();
    operation.request.hasty = echo_note_request(kernel->options.echo, operation.request.pid);

    g_autoptr(Node) held = node_ref(operation.node);
    if (!attempt(&operation))
        put_aside(&operation);
}

void kernel_wake(Kernel *kernel)
{
    for (guint left = kernel ? kernel->waiting.length : 0; left > 0; left--) {
        Operation *operation = g_queue_pop_head(&kernel->waiting);
        if (attempt(operation)) {
            operation_free(operation);
            continue;
        }
        g_queue_push_tail(&kernel->waiting, operation);
        if (!operation->request.asleep)
            keep_ticking(kernel);
    }
}

/* In a walk the next request follows within microseconds, and to be woken for it takes longer than that. */
static int receive(Kernel *kernel)
{
    gint64 until = g_get_monotonic_time() + LINGER_US;
    int size;
    while ((size = fuse_session_receive_buf(kernel->session, &kernel->buffer)) == -EAGAIN &&
           g_get_monotonic_time() < until)
        sched_yield();
    return size;
}

static gboolean on_readable(int fd, GIOCondition condition, void *data)
{
    Kernel *kernel = data;

    for (int served = 0; served < REQUESTS_PER_TURN; served++) {
        int size = receive(kernel);
        if (size == -EAGAIN || size == -EINTR)
            break;
        if (size <= 0 || fuse_session_exited(kernel->session)) {
            kernel->source = 0;
            kernel->options.unmounted(kernel->options.data);
            return G_SOURCE_REMOVE;
        }
        fuse_session_process_buf(kernel->session, &kernel->buffer);
    }
    return G_SOURCE_CONTINUE;
}

static gboolean announce(void *data)
{
    Kernel *kernel = data;
    kernel->announcer = 0;
    kernel->options.ready(kernel->options.data);
    return G_SOURCE_REMOVE;
}

void session_init(void *data, struct fuse_conn_info *connection)
{
    Kernel *kernel = data;

    /*
     * Without asynchronous reads a signal can end a read, and a RELEASE never queues behind reads: it arrives
     * before whatever the closing process asks next.
     */
    connection->want &=
        ~(FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_SPLICE_READ);
    connection->max_background = 4096;
    connection->congestion_threshold = 4096;
    kernel->announcer = g_idle_add_full(G_PRIORITY_DEFAULT, announce, kernel, NULL);
}

static struct fuse_session *session_new(Kernel *kernel)
{
    g_autofree char *source = g_strdelimit(g_strdup(kernel->options.source), ",\\", '+');
    g_autofree char *options = g_strconcat("-osubtype=slurmfs,fsname=", source, NULL);
    char *words[] = {"slurmfs", options, "-d", NULL};
    struct fuse_args args = FUSE_ARGS_INIT(kernel->options.debug ? 3 : 2, words);

    struct fuse_session *session =
        fuse_session_new(&args, &session_operations, sizeof session_operations, kernel);
    fuse_opt_free_args(&args);
    return session;
}

Kernel *kernel_mount(const KernelOptions *options)
{
    Kernel *kernel = g_new0(Kernel, 1);
    kernel->options = *options;
    kernel->known = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)node_unref, NULL);
    kernel->handles = g_hash_table_new(NULL, NULL);
    kernel->stale_opens = g_array_new(FALSE, FALSE, sizeof(Repeat));
    kernel->stale_stats = g_array_new(FALSE, FALSE, sizeof(Repeat));
    kernel->session = session_new(kernel);
    if (!kernel->session || fuse_session_mount(kernel->session, options->mountpoint) != 0) {
        kernel_free(kernel);
        return NULL;
    }
    int fd = fuse_session_fd(kernel->session);
    g_unix_set_fd_nonblocking(fd, TRUE, NULL);
    kernel->source = g_unix_fd_add(fd, G_IO_IN | G_IO_ERR | G_IO_HUP, on_readable, kernel);
    /* It never does. But GLib guards against that by taking the descriptor out, and waking itself twice. */
    g_source_set_can_recurse(g_main_context_find_source_by_id(NULL, kernel->source), TRUE);
    return kernel;
}

void kernel_free(Kernel *kernel)
{
    GHashTableIter iter;
    void *handle, *close_handle;

    if (!kernel)
        return;
    kernel->closing = true;
    echo_stop(kernel->options.echo);
    kernel_wake(kernel);
    g_clear_handle_id(&kernel->source, g_source_remove);
    g_clear_handle_id(&kernel->ticker, g_source_remove);
    g_clear_handle_id(&kernel->announcer, g_source_remove);
    if (kernel->session) {
        fuse_session_unmount(kernel->session);
        fuse_session_destroy(kernel->session);
    }
    for (g_hash_table_iter_init(&iter, kernel->handles);
         g_hash_table_iter_next(&iter, &handle, &close_handle);)
        ((GDestroyNotify)close_handle)(handle);
    g_hash_table_unref(kernel->handles);
    g_hash_table_unref(kernel->known);
    g_array_unref(kernel->stale_opens);
    g_array_unref(kernel->stale_stats);
    free(kernel->buffer.mem);
    g_free(kernel);
}
