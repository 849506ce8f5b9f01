#include "remote/link/wire.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_SIZE = 256 * 1024,
    LAST_WORDS_MS = 200,
};

typedef struct {
    GBytes *bytes;
    size_t written;
    guint64 tag;
} Parcel;

struct Wire {
    WireEnds ends;
    WireWatch watch;
    GQueue parcels;
    GHashTable *tags; /* of the parcels */
    guint main_source, side_source, write_source, close_timer;
};

int wire_pair(WireEnds *near, WireEnds *far)
{
    int fds[4] = {-1, -1, -1, -1};
    bool made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) == 0 &&
                socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds + 2) == 0;
    int error = made ? 0 : -errno;

    *near = (WireEnds){fds[0], fds[2]};
    *far = (WireEnds){fds[1], fds[3]};
    if (!made) {
        wire_ends_close(near);
        wire_ends_close(far);
    }
    return error;
}

void wire_ends_close(WireEnds *ends)
{
    if (ends->main >= 0)
        close(ends->main);
    if (ends->side >= 0)
        close(ends->side);
    *ends = (WireEnds){-1, -1};
}

static void drop_first(Wire *wire)
{
    Parcel *parcel = g_queue_pop_head(&wire->parcels);
    g_hash_table_remove(wire->tags, &parcel->tag);
    g_bytes_unref(parcel->bytes);
    g_free(parcel);
}

/* Returns whether to try again when there is room. A broken stream shows on the reading side. */
static bool flush(Wire *wire)
{
    for (Parcel *parcel; (parcel = g_queue_peek_head(&wire->parcels));) {
        gsize size = 0;
        const char *bytes = g_bytes_get_data(parcel->bytes, &size);
        ssize_t count = send(wire->ends.main, bytes + parcel->written, size - parcel->written,
                             MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0)
            return errno == EAGAIN || errno == EINTR;
        parcel->written += (size_t)count;
        if (parcel->written == size)
            drop_first(wire);
    }
    return false;
}

static gboolean on_writable(int fd, GIOCondition condition, void *data)
{
    Wire *wire = data;
    wire->watch.drained(wire->watch.data);
    if (flush(wire))
        return G_SOURCE_CONTINUE;
    wire->write_source = 0;
    return G_SOURCE_REMOVE;
}

static gboolean on_closed(void *data)
{
    Wire *wire = data;
    wire->close_timer = 0;
    wire->watch.closed(wire->watch.data);
    return G_SOURCE_REMOVE;
}

static gboolean on_readable(int fd, GIOCondition condition, void *data)
{
    static char buffer[READ_SIZE];
    Wire *wire = data;
    bool side = fd == wire->ends.side;
    ssize_t count = recv(fd, buffer, sizeof buffer, MSG_DONTWAIT);

    if (count > 0)
        wire->watch.received(side, buffer, (size_t)count, wire->watch.data);
    if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR)))
        return G_SOURCE_CONTINUE;
    *(side ? &wire->side_source : &wire->main_source) = 0;
    /* The reason for the end may still be on its way on stderr. */
    if (!wire->main_source && (!side || wire->close_timer)) {
        g_clear_handle_id(&wire->close_timer, g_source_remove);
        wire->close_timer = g_timeout_add(wire->side_source ? LAST_WORDS_MS : 0, on_closed, wire);
    }
    return G_SOURCE_REMOVE;
}

Wire *wire_new(WireEnds ends, WireWatch watch)
{
    Wire *wire = g_new(Wire, 1);
    *wire = (Wire){.ends = ends, .watch = watch, .tags = g_hash_table_new(g_int64_hash, g_int64_equal)};
    wire->main_source = g_unix_fd_add(ends.main, G_IO_IN, on_readable, wire);
    wire->side_source = g_unix_fd_add(ends.side, G_IO_IN, on_readable, wire);
    return wire;
}

void wire_free(Wire *wire)
{
    if (!wire)
        return;
    g_clear_handle_id(&wire->main_source, g_source_remove);
    g_clear_handle_id(&wire->side_source, g_source_remove);
    g_clear_handle_id(&wire->write_source, g_source_remove);
    g_clear_handle_id(&wire->close_timer, g_source_remove);
    while (wire->parcels.length)
        drop_first(wire);
    g_hash_table_unref(wire->tags);
    wire_ends_close(&wire->ends);
    g_free(wire);
}

void wire_send(Wire *wire, GBytes *bytes, guint64 tag)
{
    Parcel *parcel = g_new(Parcel, 1);
    *parcel = (Parcel){.bytes = g_bytes_ref(bytes), .tag = tag};
    g_queue_push_tail(&wire->parcels, parcel);
    if (tag)
        g_hash_table_add(wire->tags, &parcel->tag);
    if (!wire->write_source && flush(wire))
        wire->write_source = g_unix_fd_add(wire->ends.main, G_IO_OUT, on_writable, wire);
}

bool wire_holds(Wire *wire, guint64 tag)
{
    return g_hash_table_contains(wire->tags, &tag);
}

void wire_skip(Wire *wire, guint64 tag)
{
    Parcel *parcel = g_queue_peek_head(&wire->parcels);
    if (parcel && parcel->tag == tag)
        drop_first(wire);
}
