#include "remote/slurm/submit.h"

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
    g_bytes_unref(file->data);
    g_free(file);
}
