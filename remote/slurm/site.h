/* What a cluster offers this user, found out in one request that leaves nothing behind. */
#pragma once

#include "remote/link/link.h"

typedef struct {
    bool ok;
    double seconds; /* how long it took, if `ok` */
    char *text;     /* what the command printed, errors included; never NULL */
} Finding;

typedef struct {
    char *name;
    char *time_limit; /* as sinfo writes it */
    char *gres;       /* of nodes with GPUs; else NULL */
    bool is_default, is_up, has_nodes_without_gpus;
} SitePartition;

typedef struct {
    Finding controller, sinfo, accounting, staging, rsync, pyxis, enroot, apptainer;
    Finding accounts;      /* the user's, one a line */
    Finding room;          /* of stage_dir: lines for room_parse() */
    Finding scratch;       /* the login's $SCRATCH, if that is a folder to write in */
    GPtrArray *partitions; /* of SitePartition; empty unless `sinfo` is ok */
} Site;

/* `done` gets the site, or NULL and the cause. Each of Slurm's commands may take `timeout_ms`. */
void site_inspect(Link *link, const char *stage_dir, unsigned timeout_ms,
                  void (*done)(Site *site, const char *error, void *data), void *data);
void site_free(Site *site);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Site, site_free)

/* NULL if there is none of that name. */
const SitePartition *site_partition(const Site *site, const char *name);
