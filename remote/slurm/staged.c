#include "remote/slurm/staged.h"

#include "remote/base/tar.h"
#include "remote/base/text.h"

#include <string.h>
#include <sys/stat.h>

enum {
    MAX_STAGED_BYTES = 1 << 30,
};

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

static void append_file(GByteArray *tar, const StagedFile *file, gint64 now)
{
    guint32 mode = strcmp(file->path, STAGE_SECRETS) == 0 ? S_IFREG | 0600 : file->mode;
    if (S_ISDIR(mode))
        mode |= S_IRWXU; /* a repeat must be able to fill it again */
    tar_append(tar, file->path, mode, file->mtime > 0 ? file->mtime : now, file->data);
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
    return tar_finish(g_steal_pointer(&tar));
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
