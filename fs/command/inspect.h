/* One login to a cluster without mounting it, for --check and --init. */
#pragma once

#include "fs/mount.h"
#include "remote/slurm/site.h"

typedef struct {
    char *login;         /* "USER on HOST, by KIND"; NULL if the login failed */
    char *slurm_version; /* NULL without Slurm */
    Site *site;          /* NULL without any of the above, or if the link broke */
    char *problem;       /* why `site` is NULL, with the remedy */
} Inspection;

/* Blocks, and may ask on the terminal. Ctrl-C ends the process. */
Inspection *inspect_cluster(const MountOptions *options);
void inspection_free(Inspection *inspection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inspection, inspection_free)
