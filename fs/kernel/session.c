/* Mounts, reads the kernel's requests on the loop, and unmounts. */
#include "fs/kernel/diversion.h"
#include "fs/kernel/operations.h"
#include "fs/kernel/requests.h"

#include <glib-unix.h>
#include <sched.h>

enum {
    REQUESTS_PER_TURN = 32,
    LINGER_US = 50,
};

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
            *kernel->options.unmounted = true;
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

static void on_woken(void *kernel)
{
    kernel_wake(kernel);
}

static void on_init(void *data, struct fuse_conn_info *connection)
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

static struct fuse_session *session_new(Kernel *kernel, const MountOptions *mount)
{
    struct fuse_lowlevel_ops callbacks = request_callbacks;
    g_autofree char *source = g_strdelimit(g_strdup(mount->server->name), ",\\", '+');
    g_autofree char *options = g_strconcat("-osubtype=slurmfs,fsname=", source, NULL);
    char *words[] = {"slurmfs", options, "-d", NULL};
    struct fuse_args args = FUSE_ARGS_INIT(mount->debug ? 3 : 2, words);

    callbacks.init = on_init;
    struct fuse_session *session = fuse_session_new(&args, &callbacks, sizeof callbacks, kernel);
    fuse_opt_free_args(&args);
    return session;
}

Kernel *kernel_mount(const KernelOptions *options)
{
    Kernel *kernel = g_new0(Kernel, 1);
    kernel->options = *options;
    kernel->known = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)node_unref, NULL);
    kernel->handles = g_hash_table_new_full(NULL, NULL, handle_release, NULL);
    kernel->stale_opens = g_array_new(FALSE, FALSE, sizeof(Repeat));
    kernel->stale_stats = g_array_new(FALSE, FALSE, sizeof(Repeat));
    kernel->session = session_new(kernel, options->root->tree->options);
    if (!kernel->session ||
        fuse_session_mount(kernel->session, options->root->tree->options->mountpoint) != 0) {
        kernel_free(kernel);
        return NULL;
    }
    diversions_begin(kernel);
    int fd = fuse_session_fd(kernel->session);
    kernel->suspend = suspend_new(fd, on_woken, kernel);
    g_unix_set_fd_nonblocking(fd, TRUE, NULL);
    kernel->source = g_unix_fd_add(fd, G_IO_IN | G_IO_ERR | G_IO_HUP, on_readable, kernel);
    /*
     * This source is never entered twice. Unless told that it may be, GLib guards against that by taking the
     * descriptor out of its poll set and waking itself, which costs two system calls for each request.
     */
    g_source_set_can_recurse(g_main_context_find_source_by_id(NULL, kernel->source), TRUE);
    return kernel;
}

void kernel_free(Kernel *kernel)
{
    kernel->closing = true;
    inotify_helper_stop(kernel->options.helper);
    kernel_wake(kernel);
    dispatch_drop_interrupted(kernel, NULL);
    suspend_free(kernel->suspend);
    g_clear_handle_id(&kernel->source, g_source_remove);
    g_clear_handle_id(&kernel->timer, g_source_remove);
    g_clear_handle_id(&kernel->announcer, g_source_remove);
    if (kernel->session) {
        fuse_session_unmount(kernel->session);
        fuse_session_destroy(kernel->session);
    }
    diversions_end(kernel);
    g_hash_table_unref(kernel->handles);
    g_hash_table_unref(kernel->known);
    g_array_unref(kernel->stale_opens);
    g_array_unref(kernel->stale_stats);
    free(kernel->buffer.mem);
    g_free(kernel);
}
