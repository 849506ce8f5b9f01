#include "remote/slurm/staged.h"

#include "remote/base/text.h"

#include <string.h>
#include <sys/stat.h>

enum {
    BLOCK = 512,
    MAX_STAGED_BYTES = 1 << 30,
};

/* GNU tar's, which takes names of any length and any bytes. */
typedef struct {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type, target[100], magic[8];
    char unused[247];
} TarHeader;
G_STATIC_ASSERT(sizeof(TarHeader) == BLOCK);

static const guint8 zeros[2 * BLOCK];

StagedFile *staged_file_new(const char *path, guint32 mode, gint64 mtime, GBytes *data)
{
    StagedFile *file = g_new(StagedFile, 1);
    *file = (StagedFile){g_strdup(path), mode, mtime, data ? g_bytes_ref(data) : NULL};
    return file;
}

void staged_file_free(StagedFile *file)
{
    if (!file)
        return;
    g_free(file->path);
    g_free(file->digest);
    g_bytes_unref(file->data);
    g_free(file);
}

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

static void append_file(GByteArray *tar, const StagedFile *file, gint64 now)
{
    TarHeader header = {.type = '0'};
    guint32 mode = strcmp(file->path, STAGE_SECRETS) == 0 ? 0600 : file->mode & 0777;
    gsize size = 0;
    const void *data = NULL;
    if (S_ISDIR(file->mode)) {
        header.type = '5';
        mode |= S_IRWXU; /* a repeat must be able to fill it again */
    } else if (S_ISLNK(file->mode)) {
        header.type = '2';
        g_autofree char *target = text_from_bytes(file->data);
        put_name(tar, header.target, target, 'K');
    } else if (file->data) {
        data = g_bytes_get_data(file->data, &size);
    }
    put_name(tar, header.name, file->path, 'L');
    append_member(tar, header, mode, file->mtime > 0 ? file->mtime : now, data, size);
}

static bool is_reserved(const StagedFile *file)
{
    static const char *const names[] = {"turn.", "claim.", "over.", "said.", "prepare"};
    if (!g_str_has_prefix(file->path, STAGE_PRIVATE "/"))
        return strcmp(file->path, STAGE_PRIVATE) == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_str_has_prefix(file->path + strlen(STAGE_PRIVATE "/"), names[i]))
            return true;
    return false;
}

static bool stays_inside(const char *path, GHashTable *links)
{
    g_autofree char *rest = g_strdup(path);
    for (;;) {
        char *slash = strrchr(rest, '/');
        const char *name = slash ? slash + 1 : rest;
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            return false;
        if (!slash)
            return true;
        *slash = '\0';
        if (g_hash_table_contains(links, rest))
            return false;
    }
}

GBytes *staged_pack(const GPtrArray *files, const StagedFile *last, char **refusal)
{
    g_autoptr(GByteArray) tar = g_byte_array_new();
    g_autoptr(GHashTable) links = g_hash_table_new(g_str_hash, g_str_equal);
    gint64 now = g_get_real_time() / G_USEC_PER_SEC;
    for (guint i = 0; files && i < files->len; i++) {
        const StagedFile *file = files->pdata[i];
        if (S_ISDIR(file->mode) && strcmp(file->path, STAGE_PRIVATE) == 0)
            continue; /* it is there already, and private */
        bool too_large = file->data && tar->len + g_bytes_get_size(file->data) > MAX_STAGED_BYTES;
        if (too_large || is_reserved(file) || !stays_inside(file->path, links)) {
            *refusal = text_message("%s cannot travel with the job: %s", file->path,
                                    too_large ? "it is too large; use `sync`" : "give it another name");
            return NULL;
        }
        if (S_ISLNK(file->mode))
            g_hash_table_add(links, file->path);
        append_file(tar, file, now);
    }
    append_file(tar, last, now);
    g_byte_array_append(tar, zeros, sizeof zeros);
    return g_byte_array_free_to_bytes(g_steal_pointer(&tar));
}

char *submit_stage_of(const char *command, const char *submit_line)
{
    static const char script_suffix[] = "/" STAGE_SCRIPT;
    if (command && *command == '/' && g_str_has_suffix(command, script_suffix))
        return g_strndup(command, strlen(command) - strlen(script_suffix));
    if (!submit_line || !g_str_has_suffix(submit_line, script_suffix))
        return NULL;
    gssize length = (gssize)(strlen(submit_line) - strlen(script_suffix));
    const char *start = g_strrstr_len(submit_line, length, " /");
    return start ? g_strndup(start + 1, (gsize)(submit_line + length - start - 1)) : NULL;
}
