#include "remote/link/channel.h"

#include "remote/link/guest.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LANE_WINDOW = 16 * 1024 * 1024,
    GUEST_WINDOW = 4 * 1024 * 1024,
    BUFFER = 128 * 1024,
    UNSENT_MOST = 128 * 1024,
    EXIT_LOST = 255,
};

typedef enum {
    CHANNEL_AWAITING_ORDER,
    CHANNEL_OPENING,
    CHANNEL_ASKING_TERMINAL,
    CHANNEL_STARTING,
    CHANNEL_COPYING,
    CHANNEL_AWAITING_STATUS,
    CHANNEL_CLOSING,
    CHANNEL_OVER,
} ChannelState;

typedef struct {
    char bytes[BUFFER];
    size_t start, end;
} Buffer;

struct Channel {
    ChannelState state;
    char *command;
    WireEnds ends;
    LIBSSH2_CHANNEL *channel;
    Buffer input, output, errors;

    /* A guest's. */
    int control; /* -1 for a lane */
    GuestOrder order;
    bool input_ended;
};

Channel *channel_new(const char *command, WireEnds ends)
{
    Channel *channel = g_new0(Channel, 1);
    channel->state = CHANNEL_OPENING;
    channel->command = g_strdup(command);
    channel->ends = ends;
    channel->control = -1;
    return channel;
}

Channel *channel_new_guest(int control)
{
    Channel *channel = channel_new(NULL, (WireEnds){-1, -1});
    channel->state = CHANNEL_AWAITING_ORDER;
    channel->control = control;
    return channel;
}

static void let_go(Channel *channel)
{
    wire_ends_close(&channel->ends);
    if (channel->control >= 0)
        close(channel->control);
    channel->control = -1;
    channel->state = channel->channel ? CHANNEL_CLOSING : CHANNEL_OVER;
}

void channel_free(void *data)
{
    Channel *channel = data;
    let_go(channel);
    g_free(channel->command);
    g_free(channel);
}

static bool would_block(ssize_t count)
{
    return count < 0 && (errno == EAGAIN || errno == EINTR);
}

static void tell_guest(const Channel *channel, int byte)
{
    if (channel->control >= 0)
        send(channel->control, &(guint8){(guint8)byte}, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void read_order(Channel *channel)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(WireEnds))];
    } rights = {0};
    g_autofree char *command = g_malloc0(GUEST_MOST + 1);
    struct iovec parts[] = {{&channel->order, sizeof channel->order}, {command, GUEST_MOST}};
    struct msghdr message = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = &rights, .msg_controllen = sizeof rights};

    ssize_t count = recvmsg(channel->control, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (would_block(count))
        return;
    if (count > 0 && rights.header.cmsg_len == CMSG_LEN(sizeof(WireEnds)))
        memcpy(&channel->ends, CMSG_DATA(&rights.header), sizeof(WireEnds));
    channel->order.term[sizeof channel->order.term - 1] = '\0';
    channel->command = g_steal_pointer(&command);
    channel->state = CHANNEL_OPENING;
    if (channel->ends.main < 0 || message.msg_flags & MSG_TRUNC)
        let_go(channel);
}

/* Takes the result of one of the requests that start a channel. */
static void go_on(Channel *channel, int result, ChannelState next)
{
    static const char refusal[] = "the server refused a session\n";

    if (result == 0) {
        channel->state = next;
    } else if (result != LIBSSH2_ERROR_EAGAIN) {
        send(channel->ends.side, refusal, sizeof refusal - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (result == LIBSSH2_ERROR_CHANNEL_FAILURE)
            tell_guest(channel, GUEST_REFUSED);
        let_go(channel);
    }
}

static void open_channel(Channel *channel, Session *session, Channel **opener)
{
    static const char type[] = "session";

    if (*opener && *opener != channel)
        return;
    channel->channel = libssh2_channel_open_ex(session->ssh, type, sizeof type - 1,
                                               channel->control < 0 ? LANE_WINDOW : GUEST_WINDOW,
                                               LIBSSH2_CHANNEL_PACKET_DEFAULT, NULL, 0);
    go_on(channel, channel->channel ? 0 : libssh2_session_last_errno(session->ssh),
          channel->order.terminal ? CHANNEL_ASKING_TERMINAL : CHANNEL_STARTING);
    *opener = channel->state == CHANNEL_OPENING ? channel : NULL;
}

static bool is_empty(const Buffer *buffer)
{
    return buffer->start == buffer->end;
}

/* Each of the next three returns whether bytes moved, and sets *over if none ever will. */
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
    *over |= count < 0 && !would_block(count);
    buffer->start += (size_t)MAX(count, 0);
    return count > 0;
}

/* A guest's command goes on after its input has ended, and may end without reading it all. */
static bool copy_up(Channel *channel, Session *session, bool *over)
{
    Buffer *buffer = &channel->input;
    bool *ended = channel->control < 0 ? over : &channel->input_ended;

    if (channel->input_ended)
        return false;
    if (is_empty(buffer)) {
        ssize_t count = recv(channel->ends.main, buffer->bytes, BUFFER, MSG_DONTWAIT);
        *ended |= count <= 0 && !would_block(count);
        if (channel->input_ended)
            libssh2_channel_send_eof(channel->channel);
        if (count <= 0)
            return channel->input_ended;
        buffer->start = 0;
        buffer->end = (size_t)count;
    }
    if (session->unsent->len >= UNSENT_MOST)
        return false;
    ssize_t count =
        libssh2_channel_write(channel->channel, buffer->bytes + buffer->start, buffer->end - buffer->start);
    *ended |= count < 0 && count != LIBSSH2_ERROR_EAGAIN;
    buffer->start += (size_t)MAX(count, 0);
    return count > 0;
}

static bool hear_guest(Channel *channel, bool *over)
{
    struct winsize size;
    if (channel->control < 0)
        return false;
    ssize_t count = recv(channel->control, &size, sizeof size, MSG_DONTWAIT);
    *over |= count <= 0 && !would_block(count);
    if (count == sizeof size)
        libssh2_channel_request_pty_size(channel->channel, size.ws_col, size.ws_row);
    return count > 0;
}

static bool copy(Channel *channel, Session *session)
{
    bool over = false, moved = copy_up(channel, session, &over);
    moved |= hear_guest(channel, &over);
    moved |= copy_down(channel, 0, &channel->output, channel->ends.main, &over);
    moved |= copy_down(channel, SSH_EXTENDED_DATA_STDERR, &channel->errors, channel->ends.side, &over);
    bool ended =
        is_empty(&channel->output) && is_empty(&channel->errors) && libssh2_channel_eof(channel->channel);
    if (over || (ended && channel->control < 0)) {
        let_go(channel);
    } else if (ended) {
        /* A command may close its output and still read. */
        shutdown(channel->ends.main, SHUT_WR);
        shutdown(channel->ends.side, SHUT_WR);
        channel->state = CHANNEL_AWAITING_STATUS;
    }
    return moved;
}

static bool await_status(Channel *channel, Session *session)
{
    bool over = false, moved = copy_up(channel, session, &over);
    moved |= hear_guest(channel, &over);
    int result = over ? -1 : libssh2_channel_wait_closed(channel->channel);
    if (result == LIBSSH2_ERROR_EAGAIN)
        return moved;
    char *signal = NULL;
    libssh2_channel_get_exit_signal(channel->channel, &signal, NULL, NULL, NULL, NULL, NULL);
    if (result == 0)
        tell_guest(channel, signal ? EXIT_LOST : libssh2_channel_get_exit_status(channel->channel));
    if (signal)
        libssh2_free(session->ssh, signal);
    let_go(channel);
    return true;
}

bool channel_step(Channel *channel, Session *session, Channel **opener)
{
    const GuestOrder *order = &channel->order;
    ChannelState before = channel->state;
    bool moved = false;

    switch (channel->state) {
    case CHANNEL_AWAITING_ORDER:
        read_order(channel);
        break;
    case CHANNEL_OPENING:
        open_channel(channel, session, opener);
        break;
    case CHANNEL_ASKING_TERMINAL:
        go_on(channel,
              libssh2_channel_request_pty_ex(channel->channel, order->term, (unsigned)strlen(order->term),
                                             NULL, 0, order->size.ws_col, order->size.ws_row, 0, 0),
              CHANNEL_STARTING);
        break;
    case CHANNEL_STARTING:
        go_on(channel, libssh2_channel_exec(channel->channel, channel->command), CHANNEL_COPYING);
        if (channel->state == CHANNEL_COPYING)
            tell_guest(channel, GUEST_STARTED);
        break;
    case CHANNEL_COPYING:
        moved = copy(channel, session);
        break;
    case CHANNEL_AWAITING_STATUS:
        moved = await_status(channel, session);
        break;
    case CHANNEL_CLOSING:
        if (libssh2_channel_free(channel->channel) != LIBSSH2_ERROR_EAGAIN)
            channel->state = CHANNEL_OVER;
        break;
    case CHANNEL_OVER:
        break;
    }
    return moved || channel->state != before;
}

bool channel_is_over(const Channel *channel)
{
    return channel->state == CHANNEL_OVER;
}

static void await(GArray *pollfds, int fd, bool readable, bool writable)
{
    struct pollfd wanted = {fd, (short)((readable ? POLLIN : 0) | (writable ? POLLOUT : 0))};
    if (wanted.events)
        g_array_append_val(pollfds, wanted);
}

bool channel_await(const Channel *channel, GArray *pollfds)
{
    bool runs = channel->state == CHANNEL_COPYING || channel->state == CHANNEL_AWAITING_STATUS;

    await(pollfds, channel->control, runs || channel->state == CHANNEL_AWAITING_ORDER, false);
    if (runs) {
        await(pollfds, channel->ends.main, !channel->input_ended && is_empty(&channel->input),
              !is_empty(&channel->output));
        await(pollfds, channel->ends.side, false, !is_empty(&channel->errors));
    }
    return channel->state != CHANNEL_AWAITING_ORDER &&
           (is_empty(&channel->output) || is_empty(&channel->errors));
}
