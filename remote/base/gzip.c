#include "remote/base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

/* The buffer grows as needed, since `max` may be far more than the text. */
GBytes *gunzip(GBytes *packed, size_t max)
{
    gsize size;
    z_stream stream = {.next_in = g_bytes_get_data(packed, &size)};
    stream.avail_in = (uInt)size;
    if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK)
        return NULL;
    g_autoptr(GByteArray) text = g_byte_array_new();
    int status = Z_OK;
    while (status == Z_OK && text->len < max) {
        g_byte_array_set_size(text, MIN(MAX(text->len * 2, 64 * 1024), max));
        stream.next_out = text->data + stream.total_out;
        stream.avail_out = text->len - (uInt)stream.total_out;
        status = inflate(&stream, Z_NO_FLUSH);
    }
    g_byte_array_set_size(text, (guint)stream.total_out);
    inflateEnd(&stream);
    return status == Z_STREAM_END ? g_byte_array_free_to_bytes(g_steal_pointer(&text)) : NULL;
}

GBytes *gzip(GBytes *plain)
{
    gsize size;
    z_stream stream = {.next_in = g_bytes_get_data(plain, &size)};
    stream.avail_in = (uInt)size;
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        g_error("out of memory");
    stream.avail_out = (uInt)deflateBound(&stream, size);
    guint8 *packed = stream.next_out = g_malloc(stream.avail_out);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return g_bytes_new_take(packed, stream.total_out);
}
