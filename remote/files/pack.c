#include "remote/files/pack.h"

#include "remote/base/gzip.h"

#include <zstd.h>

static GBytes *unpack_none(GBytes *packed, size_t max)
{
    return g_bytes_get_size(packed) <= max ? g_bytes_ref(packed) : NULL;
}

static GBytes *unpack_zstd(GBytes *packed, size_t max)
{
    g_autofree guint8 *plain = g_malloc(max);
    size_t size = ZSTD_decompress(plain, max, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
    return ZSTD_isError(size) ? NULL : g_bytes_new_take(g_steal_pointer(&plain), size);
}

const Pack pack_none = {"none", unpack_none};
static const Pack pack_gzip = {"gzip", gunzip};
static const Pack pack_zstd = {"zstd", unpack_zstd};

const Pack *pack_choose(const LinkInfo *info)
{
    if (g_strcmp0(info->kind, "local") == 0)
        return &pack_none;
    if (info->has_zstd)
        return &pack_zstd;
    return info->has_gzip ? &pack_gzip : &pack_none;
}
