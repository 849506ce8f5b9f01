#include "remote/link/ssh2.h"

#include "remote/link/session.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CHANNELS = LANE_COUNT,
    WINDOW = 16 * 1024 * 1024,
    BUFFER = 128 * 1024,
    UNSENT_MOST = 128 * 1024,
    LOGIN_PATIENCE = 3, /* timeouts, for a resolver or an agent that never answers */
    FAREWELL_MS = 500,
};

typedef struct {
    char bytes[BUFFER];
    size_t start, end;
} Buffer;

typedef struct {
    char *command;
    WireEnds ends; /* -1 once it is over */
    LIBSSH2_CHANNEL *channel;
    bool started;
    Buffer input, output, errors;
} Channel;

/* Counted: the loop, the thread and a report on its way each hold it. */
struct Ssh2 {
    Target *target;
    GAsyncQueue *orders;  /* of Channel, for the thread */
    GAsyncQueue *goodbye; /* the thread's last act */
    int bell, cancel;     /* eventfds: an order waits; the loop has let go */
    Failure *failure;     /* the thread's until it reports */
    /* The loop's: */
    GThread *thread;
    Ssh2Done done; /* NULL once called, or no longer wanted */
    void *data;
    guint timer;
};

static void channel_free(void *data)
{
    Channel *channel = data;
    wire_ends_close(&channel->ends);
    g_free(channel->command);
    g_free(channel);
}

static void ssh2_clear(void *data)
{
    Ssh2 *ssh2 = data;
    target_unref(ssh2->target);
    g_async_queue_unref(ssh2->orders);
    g_async_queue_unref(ssh2->goodbye);
    failure_free(ssh2->failure);
    close(ssh2->bell);
    close(ssh2->cancel);
}

static void ssh2_unref(void *ssh2)
{
    g_atomic_rc_box_release_full(ssh2, ssh2_clear);
}

static bool is_empty(const Buffer *buffer)
{
    return buffer->start == buffer->end;
}

static void channel_start(Channel *channel, Session *session)
{
    static const char type[] = "session", refusal[] = "the server refused a session\n";

    if (!channel->channel)
        channel->channel = libssh2_channel_open_ex(session->ssh, type, sizeof type - 1, WINDOW,
                                                   LIBSSH2_CHANNEL_PACKET_DEFAULT, NULL, 0);
    int result = channel->channel ? libssh2_channel_exec(channel->channel, channel->command)
                                  : libssh2_session_last_errno(session->ssh);
    channel->started = channel->channel && result == 0;
    if (!channel->started && result != LIBSSH2_ERROR_EAGAIN) {
        send(channel->ends.side, refusal, sizeof refusal - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        wire_ends_close(&channel->ends);
    }
}

/* Each of the two returns whether bytes moved, and sets *over if none ever will. */
static bool copy_down(Channel *channel, int stream, Buffer *buffer, int fd, bool *over)
{
    if (is_empty(buffer)) {
        ssize_t count = libssh2_channel_read_ex(channel->channel, stream, buffer->bytes, BUFFER);
        *over |= count < 0 && count != LIBSSH2_ERROR_EAGAIN;
        if (count <= 0)
            return false;
        buffer->start = 0;
        buffer->end = (size_t)count;
    }
    ssize_t count =
        send(fd, buffer->bytes + buffer->start, buffer->end - buffer->start, MSG_DONTWAIT | MSG_NOSIGNAL);
    *over |= count < 0 && errno != EAGAIN && errno != EINTR;
    buffer->start += (size_t)MAX(count, 0);
    return count > 0;
}

static bool copy_up(Channel *channel, Session *session, bool *over)
{
    Buffer *buffer = &channel->input;

    if (is_empty(buffer)) {
        ssize_t count = recv(channel->ends.main, buffer->bytes, BUFFER, MSG_DONTWAIT);
        *over |= count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
        if (count <= 0)
            return false;
        buffer->start = 0;
        buffer->end = (size_t)count;
    }
    if (session->unsent->len >= UNSENT_MOST)
        return false;
    ssize_t count =
        libssh2_channel_write(channel->channel, buffer->bytes + buffer->start, buffer->end - buffer->start);
    *over |= count < 0 && count != LIBSSH2_ERROR_EAGAIN;
    buffer->start += (size_t)MAX(count, 0);
    return count > 0;
}

static bool channel_step(Channel *channel, Session *session)
{
    if (channel->ends.main >= 0 && !channel->started)
        channel_start(channel, session);
    if (channel->ends.main < 0 || !channel->started)
        return false;

    bool over = false, moved = copy_up(channel, session, &over);
    moved |= copy_down(channel, 0, &channel->output, channel->ends.main, &over);
    moved |= copy_down(channel, SSH_EXTENDED_DATA_STDERR, &channel->errors, channel->ends.side, &over);
    if (over ||
        (is_empty(&channel->output) && is_empty(&channel->errors) && libssh2_channel_eof(channel->channel))) {
        libssh2_channel_close(channel->channel);
        wire_ends_close(&channel->ends);
    }
    return moved;
}

static struct pollfd interest(int fd, bool readable, bool writable)
{
    short events = (short)((readable ? POLLIN : 0) | (writable ? POLLOUT : 0));
    return (struct pollfd){.fd = events ? fd : -1, .events = events};
}

/* Returns false once the loop has let go. */
static bool await_work(Ssh2 *ssh2, Session *session, GPtrArray *channels, bool busy)
{
    struct pollfd fds[3 + 2 * CHANNELS] = {{ssh2->cancel, POLLIN}, {ssh2->bell, POLLIN}};
    nfds_t count = 2;
    bool listening = false;

    for (guint i = 0; i < channels->len; i++) {
        const Channel *channel = channels->pdata[i];
        bool open = channel->ends.main >= 0;
        fds[count++] = interest(channel->ends.main, channel->started && is_empty(&channel->input),
                                !is_empty(&channel->output));
        fds[count++] = interest(channel->ends.side, false, !is_empty(&channel->errors));
        listening |= open && (is_empty(&channel->output) || is_empty(&channel->errors));
    }
    fds[count++] = interest(session->socket, listening, session->unsent->len > 0);
    poll(fds, count, busy ? 0 : -1);

    eventfd_t rings;
    if (fds[1].revents)
        eventfd_read(ssh2->bell, &rings);
    return !fds[0].revents;
}

static void pump(Ssh2 *ssh2, Session *session)
{
    g_autoptr(GPtrArray) channels = g_ptr_array_new_with_free_func(channel_free);

    for (bool busy = true; await_work(ssh2, session, channels, busy);) {
        for (Channel *order; channels->len < CHANNELS && (order = g_async_queue_try_pop(ssh2->orders));)
            g_ptr_array_add(channels, order);
        /* Reading for one channel takes in the other's data too, which poll() then no longer shows. */
        guint64 received = session->received;
        busy = false;
        for (guint i = 0; i < channels->len; i++)
            busy |= channel_step(channels->pdata[i], session);
        guint unsent = session->unsent->len;
        session_flush(session);
        busy |= session->received != received || session->unsent->len != unsent;
        if (!busy && (session->broken || session->dismissed))
            return;
    }
}

static void report(Ssh2 *ssh2, Failure *failure)
{
    Ssh2Done done = ssh2->done;

    ssh2->done = NULL;
    g_clear_handle_id(&ssh2->timer, g_source_remove);
    if (done)
        done(failure, ssh2->data);
    else
        failure_free(failure);
}

static gboolean on_login_over(void *data)
{
    Ssh2 *ssh2 = data;
    report(ssh2, g_steal_pointer(&ssh2->failure));
    return G_SOURCE_REMOVE;
}

static gboolean on_login_late(void *data)
{
    Ssh2 *ssh2 = data;
    ssh2->timer = 0;
    report(ssh2, failure_new(FAILURE_NETWORK, ssh2->target->host, "the login did not finish in time"));
    return G_SOURCE_REMOVE;
}

static void *run(void *data)
{
    Ssh2 *ssh2 = data;
    Session *session = session_open(ssh2->target, ssh2->cancel, &ssh2->failure);

    g_idle_add_full(G_PRIORITY_DEFAULT, on_login_over, g_atomic_rc_box_acquire(ssh2), ssh2_unref);
    if (session)
        pump(ssh2, session);
    session_free(session);
    g_async_queue_push(ssh2->goodbye, ssh2);
    ssh2_unref(ssh2);
    return NULL;
}

Ssh2 *ssh2_new(Target *target, Ssh2Done done, void *data)
{
    Ssh2 *ssh2 = g_atomic_rc_box_new(Ssh2);
    *ssh2 = (Ssh2){
        .target = target_ref(target),
        .orders = g_async_queue_new_full(channel_free),
        .goodbye = g_async_queue_new(),
        .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .done = done,
        .data = data,
    };
    bool able = ssh2->bell >= 0 && ssh2->cancel >= 0;
    ssh2->timer = g_timeout_add(able ? LOGIN_PATIENCE * target->timeout_ms : 0, on_login_late, ssh2);
    if (able)
        ssh2->thread = g_thread_new("libssh2", run, g_atomic_rc_box_acquire(ssh2));
    return ssh2;
}

void ssh2_free(Ssh2 *ssh2)
{
    if (!ssh2)
        return;
    ssh2->done = NULL;
    g_clear_handle_id(&ssh2->timer, g_source_remove);
    eventfd_write(ssh2->cancel, 1);
    /* The process may exit next, and OpenSSL's exit handler must not run beside the thread. That leaves at
     * once, unless a resolver or a dead disk holds it. */
    if (ssh2->thread && g_async_queue_timeout_pop(ssh2->goodbye, FAREWELL_MS * 1000))
        g_thread_join(ssh2->thread);
    else if (ssh2->thread)
        g_thread_unref(ssh2->thread);
    ssh2_unref(ssh2);
}

void ssh2_open(Ssh2 *ssh2, const char *command, WireEnds ends)
{
    Channel *channel = g_new0(Channel, 1);
    channel->command = g_strdup(command);
    channel->ends = ends;
    g_async_queue_push(ssh2->orders, channel);
    eventfd_write(ssh2->bell, 1);
}
