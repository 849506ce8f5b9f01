#include "fs/kernel/dispatch.h"

#include "fs/kernel/caller_linux.h"
#include "fs/node/member.h"
#include "remote/base/work.h"

#include <linux/fuse.h>
#include <unistd.h>

enum {
    INSPECTION_MS = 5000
};

/*
 * The kernel reports any signal, SIGCHLD too, and few programs try a stat() again after EINTR. So a wait that
 * will end by itself goes on for `signal_grace` whatever the signal, and after that unless the signal may be
 * meant for it. The kernel reports only a request's first signal, so later ones are looked for at an
 * interval.
 */
static const gint64 signal_grace = G_TIME_SPAN_SECOND, signal_interval = 100 * G_TIME_SPAN_MILLISECOND;

/* After this long a wait is worth a look at its caller, to see whether it can be let go for a suspend. */
static const gint64 brief_wait = 100 * G_TIME_SPAN_MILLISECOND;

typedef struct CallerQuery {
    Operation *operation; /* NULL once that has been answered */
    pid_t thread;
    char *mountpoint, *path;
    Caller found;
} CallerQuery;

Node *kernel_node(Kernel *kernel, fuse_ino_t id)
{
    return id == FUSE_ROOT_ID ? kernel->options.root : GSIZE_TO_POINTER(id);
}

fuse_ino_t kernel_id(Kernel *kernel, const Node *node)
{
    return node == kernel->options.root ? FUSE_ROOT_ID : GPOINTER_TO_SIZE(node);
}

void kernel_remember(Kernel *kernel, Node *node)
{
    if (node->lookups++ == 0)
        g_hash_table_add(kernel->known, node_ref(node));
}

void kernel_forget(Kernel *kernel, Node *node, guint64 count)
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
    } notice = {{sizeof notice, FUSE_NOTIFY_INVAL_INODE}, {kernel_id(kernel, node), -1}};
    G_GNUC_UNUSED ssize_t written = write(fuse_session_fd(kernel->session), &notice, sizeof notice);
}

static gboolean on_timer(void *data)
{
    Kernel *kernel = data;
    kernel->timer = 0;
    kernel_wake(kernel);
    return G_SOURCE_REMOVE;
}

void kernel_wake_by(Kernel *kernel, gint64 at)
{
    if (!at || (kernel->timer && kernel->timer_at <= at))
        return;
    g_clear_handle_id(&kernel->timer, g_source_remove);
    kernel->timer_at = at;
    kernel->timer = clock_timer(MAX(at - clock_now(), 0) / G_TIME_SPAN_MILLISECOND + 1, on_timer, kernel);
}

static void inspect(void *data)
{
    CallerQuery *inspection = data;
    inspection->found = caller_inspect(inspection->thread, inspection->mountpoint, inspection->path);
}

static void on_inspected(void *data, bool timed_out)
{
    CallerQuery *inspection = data;
    Operation *op = inspection->operation;
    if (!op)
        return;
    op->request.caller = timed_out ? caller_unknown(inspection->thread, CALLER_TIMED_OUT) : inspection->found;
    op->inspection = NULL;
    if (op->look_for_signal_at)
        op->look_for_signal_at = MAX(op->look_for_signal_at, clock_now() + signal_interval);
    kernel_wake(op->kernel);
}

static void inspection_free(void *data)
{
    g_autofree CallerQuery *inspection = data;
    g_free(inspection->mountpoint);
    g_free(inspection->path);
}

static gint64 deadline_of(const Operation *op)
{
    return op->request.since + op->node->tree->options->timeout_ms * G_TIME_SPAN_MILLISECOND;
}

/* The page cache would repeat a call by itself, before its caller can be frozen. */
static CallerRepeats repeats_needed(const Operation *op)
{
    bool waits_long = op->node->member && op->node->member->waits_long;
    return op->handle && !op->handle->direct ? 0 : op->repeated_by & ~(waits_long ? 0 : REPEATS_OPEN);
}

static int answer_for_suspend(const Operation *op)
{
    return op->request.caller.repeats & op->repeated_by & REPEATS_SHORT_WRITE ? 0 : -EINTR;
}

/* Arranges for all that, besides the cache's news, must make a parked operation run again. */
static void arrange_retry(Operation *op)
{
    const Request *request = &op->request;
    bool signal_due = op->look_for_signal_at && op->look_for_signal_at <= clock_now();
    bool is_unknown = repeats_needed(op) && request->caller.inspection == CALLER_NOT_INSPECTED;
    bool is_long = clock_now() >= request->since + brief_wait;

    if (request->caller.repeats & repeats_needed(op))
        op->left_answer = suspend_leave_answer(op->kernel->suspend, op->id, answer_for_suspend(op));
    if (!op->inspection && (request->wait.for_caller || signal_due || (is_unknown && is_long))) {
        CallerQuery inspection = {op, request->thread, g_strdup(op->node->tree->options->mountpoint),
                                  op->is_close ? node_path(op->node, NULL) : NULL};
        op->inspection = g_memdup(&inspection, sizeof inspection);
        work_start(inspect, on_inspected, inspection_free, op->inspection, INSPECTION_MS);
    }
    kernel_wake_by(op->kernel, op->inspection ? 0 : op->look_for_signal_at);
    kernel_wake_by(op->kernel, request->timed_out ? 0 : deadline_of(op));
    kernel_wake_by(op->kernel, request->wait.retry_at);
    kernel_wake_by(op->kernel, is_unknown && !is_long ? request->since + brief_wait : 0);
}

/* What an operation that cannot finish is answered: an errno, or NOT_YET for nothing so far. */
static int judge_wait(const Operation *op)
{
    const Request *request = &op->request;
    const Wait *wait = &request->wait;
    bool signalled = request->caller.signalled && clock_now() - request->since >= signal_grace;

    if (op->look_for_signal_at && (wait->endless || signalled))
        return -EINTR;
    return request->cached_only || request_has_expired(request) ? -EHOSTUNREACH : NOT_YET;
}

/* Returns whether it has been answered. */
static bool attempt(Operation *op)
{
    op->request.timed_out = clock_now() >= deadline_of(op);
    op->request.wait = (Wait){0};
    int error = op->kernel->closing ? -ENOTCONN : op->run(op);
    if (error == NOT_YET && (error = judge_wait(op)) == NOT_YET)
        return false;

    if (error)
        fuse_reply_err(op->fuse, -error);
    request_clear_progress(&op->request);
    return true;
}

/* libfuse holds the request's lock here, so the answer has to come later. */
static void on_interrupt(fuse_req_t fuse, void *data)
{
    Operation *op = data;
    op->look_for_signal_at = op->request.since + signal_grace;
    kernel_wake_by(op->kernel, clock_now());
}

static void park(const Operation *borrowed)
{
    Operation *op = g_memdup(borrowed, sizeof *borrowed);

    node_ref(op->node);
    if (op->to_node)
        node_ref(op->to_node);
    op->name = g_strdup(borrowed->name);
    op->to_name = g_strdup(borrowed->to_name);
    if (op->data)
        op->data = g_bytes_new(g_bytes_get_data(borrowed->data, NULL), g_bytes_get_size(borrowed->data));
    g_queue_push_tail(&op->kernel->parked, op);
    if (!op->is_close)
        fuse_req_interrupt_func(op->fuse, on_interrupt, op);
    arrange_retry(op);
}

static void operation_free(Operation *op)
{
    if (op->inspection)
        op->inspection->operation = NULL;
    request_clear_progress(&op->request);
    node_unref(op->node);
    node_unref(op->to_node);
    g_free((char *)op->name);
    g_free((char *)op->to_name);
    g_bytes_unref(op->data);
    g_free(op);
}

/* The kernel may not have written the answer, so it is sent from here too. A second one is refused. */
static void let_go(Operation *op)
{
    if (answer_for_suspend(op))
        fuse_reply_err(op->fuse, EINTR);
    else
        fuse_reply_write(op->fuse, 0);
    if (op->inspection)
        op->inspection->operation = NULL;
    op->inspection = NULL;
    if (op->data)
        g_queue_push_tail(&op->kernel->interrupted, op);
    else
        operation_free(op);
}

/* The kernel sends a file's writes one at a time, so one that is still parked has been answered. */
static void collect_interrupted(Kernel *kernel, const Handle *handle)
{
    for (GList *link = kernel->parked.head; link; link = link->next) {
        Operation *op = link->data;
        if (op->data && op->handle == handle && suspend_take_back(kernel->suspend, &op->left_answer)) {
            g_queue_delete_link(&kernel->parked, link);
            let_go(op);
            return;
        }
    }
}

/* A write that is repeated goes on where it was, so that no order is carried out twice. */
static void resume_interrupted(Operation *op)
{
    collect_interrupted(op->kernel, op->handle);
    for (GList *link = op->kernel->interrupted.head; link; link = link->next) {
        Operation *earlier = link->data;
        if (earlier->handle == op->handle && earlier->request.thread == op->request.thread &&
            g_bytes_equal(op->data, earlier->data)) {
            op->request = earlier->request;
            earlier->request.progress = (Progress){0};
            g_queue_delete_link(&op->kernel->interrupted, link);
            operation_free(earlier);
            return;
        }
    }
}

void dispatch_drop_interrupted(Kernel *kernel, const Handle *handle)
{
    collect_interrupted(kernel, handle);
    for (guint left = kernel->interrupted.length; left > 0; left--) {
        Operation *op = g_queue_pop_head(&kernel->interrupted);
        if (handle && op->handle != handle)
            g_queue_push_tail(&kernel->interrupted, op);
        else
            operation_free(op);
    }
}

void dispatch(fuse_req_t fuse, fuse_ino_t id, Operation operation)
{
    Kernel *kernel = fuse_req_userdata(fuse);
    pid_t thread = fuse_req_ctx(fuse)->pid;
    g_autoptr(Node) node = node_ref(kernel_node(kernel, id));

    operation.kernel = kernel;
    operation.fuse = fuse;
    operation.id = ((const struct fuse_in_header *)kernel->buffer.mem)->unique;
    operation.node = node;
    operation.request.thread = thread ? thread : -1;
    operation.request.since = clock_now();
    operation.request.cached_only = inotify_helper_note_request(kernel->options.helper, thread);
    if (operation.data)
        resume_interrupted(&operation);
    if (!attempt(&operation))
        park(&operation);
}

void kernel_wake(Kernel *kernel)
{
    if (kernel && !kernel->closing)
        kernel->also_wake(kernel);
    for (guint left = kernel ? kernel->parked.length : 0; left > 0; left--) {
        Operation *op = g_queue_pop_head(&kernel->parked);
        if (suspend_take_back(kernel->suspend, &op->left_answer)) {
            let_go(op);
        } else if (attempt(op)) {
            operation_free(op);
        } else {
            g_queue_push_tail(&kernel->parked, op);
            arrange_retry(op);
        }
    }
}
