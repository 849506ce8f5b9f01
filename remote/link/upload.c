#include "remote/link/upload.h"

#include <string.h>

enum {
    WINDOW_LEAST = 256 * 1024,
    WINDOW_MOST = 16 * 1024 * 1024,
    PIECES_IN_WINDOW = 4,
    QUEUE_AIM_US = 20 * 1000, /* how long another request may have to wait behind the pieces */
};

typedef struct {
    guint64 id;
    size_t size;
    gint64 sent_at;
} Piece;

struct Upload {
    Wire *wire;
    guint64 *sent;
    guint64 id;
    GBytes *payload; /* NULL once all of it is sent */
    size_t offset;
    GQueue pieces;    /* that the cluster has yet to take */
    size_t under_way; /* their bytes */
    size_t window;    /* the most that may be under way */
    gint64 quickest;  /* the shortest time that a piece has taken */
};

Upload *upload_new(Wire *wire, guint64 *sent)
{
    Upload *upload = g_new(Upload, 1);
    *upload = (Upload){.wire = wire, .sent = sent, .window = WINDOW_LEAST, .quickest = G_MAXINT32};
    return upload;
}

void upload_free(Upload *upload)
{
    g_queue_clear_full(&upload->pieces, g_free);
    g_bytes_unref(upload->payload);
    g_free(upload);
}

static void send_pieces(Upload *upload)
{
    while (upload->payload && upload->under_way < upload->window) {
        size_t left = g_bytes_get_size(upload->payload) - upload->offset;
        size_t room = MAX(upload->window - upload->under_way, WINDOW_LEAST / PIECES_IN_WINDOW / 2);
        size_t size = MIN(left, MIN(room, upload->window / PIECES_IN_WINDOW));
        char *line = g_strdup_printf("%zu\n", size);
        g_autoptr(GBytes) header = g_bytes_new_take(line, strlen(line));
        g_autoptr(GBytes) bytes = g_bytes_new_from_bytes(upload->payload, upload->offset, size);

        wire_send(upload->wire, header, 0);
        wire_send(upload->wire, bytes, 0);
        Piece *piece = g_new(Piece, 1);
        *piece = (Piece){upload->id, size, g_get_monotonic_time()};
        g_queue_push_tail(&upload->pieces, piece);
        *upload->sent += size;
        upload->under_way += size;
        upload->offset += size;
        if (size == left)
            g_clear_pointer(&upload->payload, g_bytes_unref);
    }
}

void upload_start(Upload *upload, guint64 id, GBytes *payload)
{
    upload->id = id;
    upload->payload = g_bytes_ref(payload);
    upload->offset = 0;
    send_pieces(upload);
}

bool upload_is_sending(const Upload *upload)
{
    return upload->payload;
}

static void drop_first(Upload *upload)
{
    g_autofree Piece *piece = g_queue_pop_head(&upload->pieces);
    upload->under_way -= piece->size;
}

void upload_piece_taken(Upload *upload, guint64 id)
{
    const Piece *piece = g_queue_peek_head(&upload->pieces);
    if (!piece || piece->id != id)
        return;

    /* What a piece takes beyond the quickest, it has spent in a queue. */
    gint64 took = g_get_monotonic_time() - piece->sent_at;
    upload->quickest = MIN(upload->quickest, took);
    if (took > upload->quickest + QUEUE_AIM_US)
        upload->window = MAX(upload->window - piece->size / 4, WINDOW_LEAST);
    else if (upload->payload)
        upload->window = MIN(upload->window + piece->size / 4, WINDOW_MOST);
    drop_first(upload);
    send_pieces(upload);
}

void upload_stop(Upload *upload, guint64 id)
{
    while (upload->pieces.length && ((Piece *)g_queue_peek_head(&upload->pieces))->id <= id)
        drop_first(upload);
    if (upload->id <= id)
        g_clear_pointer(&upload->payload, g_bytes_unref);
    send_pieces(upload);
}
