/*
 * One Slurm array that runs some of a job's tasks. Slurm numbers it from 0, whichever tasks those are: its
 * *slot* N runs the piece's Nth task, or with `pack` the Nth run of so many.
 */
#pragma once

#include "remote/base/fields.h"
#include "remote/slurm/ranges.h"

typedef struct {
    int serial;    /* which of the job's offers it is, from 1 */
    guint32 id;    /* 0 until Slurm has it */
    Ranges *tasks; /* NULL in the offer of a whole job */
    gint64 made;   /* in seconds since 1970 */
    bool trimmed;  /* this mount has cancelled one of its tasks alone */
} Piece;

extern const FieldType piece_type;
void piece_free(Piece *piece);

/* The name of its folder in STAGE_PRIVATE, which no other job's piece has. */
char *piece_name(const Piece *piece, const char *staging_dir);

/* In these, `pack` is the plan's. */
int piece_slot(const Piece *piece, int pack, int task);
guint piece_slot_count(const Piece *piece, int pack);
Ranges *piece_tasks_in(const Piece *piece, int pack, int slot);
