#include "remote/base/gunzip.h"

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
