/* A submission's files as one tar stream. Pure. */
#pragma once

#include "remote/slurm/submit.h"

/*
 * `files` (of StagedFile, or NULL), then `last`. NULL, with the reason in `*refusal`, if one of them would
 * land outside the folder or on a name that the claim uses.
 */
GBytes *staged_pack(const GPtrArray *files, const StagedFile *last, char **refusal);
