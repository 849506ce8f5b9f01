/* One login to a cluster without mounting it, for --check and --init. */
#pragma once

#include "fs/mount.h"
#include "remote/slurm/survey.h"

typedef struct {
    char *login;         /* "USER on HOST, by KIND"; NULL if the login failed */
    char *slurm_version; /* NULL without Slurm */
    Survey *survey;      /* NULL without any of the above, or if the link broke */
    char *problem;       /* why there is no survey, with the remedy */
} Visit;

/* Blocks, and may ask on the terminal. Ctrl-C ends the process. */
Visit *visit_cluster(const MountOptions *options);
void visit_free(Visit *visit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Visit, visit_free)
