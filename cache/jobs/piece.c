#include "cache/jobs/piece.h"

#include <string.h>

static const Field fields[] = {
    {FIELD(Piece, serial), FIELD_INT},
    {FIELD(Piece, id), FIELD_UINT32},
    {FIELD(Piece, tasks), FIELD_OBJECT, .type = &ranges_type},
    {FIELD(Piece, made), FIELD_INT64},
    {FIELD(Piece, trimmed), FIELD_FLAG},
    {NULL},
};

const FieldType piece_type = {(GDestroyNotify)piece_free, fields, sizeof(Piece)};

void piece_free(Piece *piece)
{
    if (piece)
        fields_clear(fields, piece);
    g_free(piece);
}

char *piece_name(const Piece *piece, const char *staging_dir)
{
    return g_strdup_printf("piece.%d.%s", piece->serial, strrchr(staging_dir, '/') + 1);
}

int piece_slot(const Piece *piece, int pack, int task)
{
    return (int)ranges_count_below(piece->tasks, task) / MAX(pack, 1);
}

guint piece_slot_count(const Piece *piece, int pack)
{
    return (ranges_count(piece->tasks) + MAX(pack, 1) - 1) / MAX(pack, 1);
}

Ranges *piece_tasks_in(const Piece *piece, int pack, int slot)
{
    return ranges_slice(piece->tasks, (guint64)slot * MAX(pack, 1), MAX(pack, 1));
}
