#include "remote/base/tar.h"

#include "remote/base/text.h"

#include <string.h>
#include <sys/stat.h>

enum {
    BLOCK = 512
};

typedef struct {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type, target[100], magic[8];
    char unused[247];
} TarHeader;
G_STATIC_ASSERT(sizeof(TarHeader) == BLOCK);

static const guint8 zeros[2 * BLOCK];

static void append_member(GByteArray *tar, TarHeader header, guint32 mode, gint64 mtime, const void *data,
                          size_t size)
{
    g_snprintf(header.mode, sizeof header.mode, "%07o", mode);
    g_snprintf(header.uid, sizeof header.uid, "%07o", 0U);
    g_snprintf(header.gid, sizeof header.gid, "%07o", 0U);
    g_snprintf(header.size, sizeof header.size, "%011zo", size);
    g_snprintf(header.mtime, sizeof header.mtime, "%011o", (guint32)CLAMP(mtime, 0, G_MAXUINT32));
    g_strlcpy(header.magic, "ustar  ", sizeof header.magic);

    memset(header.checksum, ' ', sizeof header.checksum);
    guint sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const guint8 *)&header)[i];
    g_snprintf(header.checksum, sizeof header.checksum, "%06o", sum);

    g_byte_array_append(tar, (const guint8 *)&header, BLOCK);
    g_byte_array_append(tar, data, (guint)size);
    g_byte_array_append(tar, zeros, (guint)((BLOCK - size % BLOCK) % BLOCK));
}

/* A name that does not fit `field` goes ahead in a member of its own, of type `type`. */
static void put_name(GByteArray *tar, char field[static 100], const char *name, char type)
{
    if (g_strlcpy(field, name, 100) >= 100)
        append_member(tar, (TarHeader){"././@LongLink", .type = type}, 0, 0, name, strlen(name) + 1);
}

void tar_append(GByteArray *tar, const char *path, guint32 mode, gint64 mtime, GBytes *content)
{
    TarHeader header = {.type = S_ISDIR(mode) ? '5' : S_ISLNK(mode) ? '2' : '0'};
    gsize size = 0;
    const void *data = !S_ISDIR(mode) && !S_ISLNK(mode) && content ? g_bytes_get_data(content, &size) : NULL;
    if (S_ISLNK(mode)) {
        g_autofree char *target = text_from_bytes(content);
        put_name(tar, header.target, target, 'K');
    }
    put_name(tar, header.name, path, 'L');
    append_member(tar, header, mode & 0777, mtime, data, size);
}

GBytes *tar_finish(GByteArray *tar)
{
    return g_byte_array_free_to_bytes(g_byte_array_append(tar, zeros, sizeof zeros));
}
