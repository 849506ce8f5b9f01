#include "remote/files/pack.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

static GBytes *unpack_none(GBytes *packed, size_t max)
{
    return g_bytes_get_size(packed) <= max ? g_bytes_ref(packed) : NULL;
}

/* The buffer grows as needed, since `max` may be far more than the text. */
static GBytes *unpack_gzip(GBytes *packed, size_t max)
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

static GBytes *unpack_zstd(GBytes *packed, size_t max)
{
    g_autofree guint8 *plain = g_malloc(max);
    size_t size = ZSTD_decompress(plain, max, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
    return ZSTD_isError(size) ? NULL : g_bytes_new_take(g_steal_pointer(&plain), size);
}

const Pack pack_none = {"none", unpack_none};
const Pack pack_gzip = {"gzip", unpack_gzip};
const Pack pack_zstd = {"zstd", unpack_zstd};

const Pack *pack_choose(const LinkInfo *info)
{
    if (g_strcmp0(info->kind, "local") == 0)
        return &pack_none;
    if (info->has_zstd)
        return &pack_zstd;
    return info->has_gzip ? &pack_gzip : &pack_none;
}
