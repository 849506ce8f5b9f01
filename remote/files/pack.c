#include "remote/files/pack.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

static GBytes *unpack_none(GBytes *packed, size_t max)
{
    return g_bytes_get_size(packed) <= max ? g_bytes_ref(packed) : NULL;
}

static GBytes *unpack_gzip(GBytes *packed, size_t max)
{
    g_autofree guint8 *plain = g_malloc(max);
    z_stream stream = {.next_in = g_bytes_get_data(packed, NULL),
                       .avail_in = g_bytes_get_size(packed),
                       .next_out = plain,
                       .avail_out = max};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK)
        return NULL;
    int result = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    return result == Z_STREAM_END ? g_bytes_new_take(g_steal_pointer(&plain), stream.total_out) : NULL;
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
