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
} SurveyPartition;

typedef struct {
    Finding controller, sinfo, accounting, staging, rsync, pyxis, enroot, apptainer;
    Finding accounts;      /* the user's, one a line */
    GPtrArray *partitions; /* of SurveyPartition; empty unless `sinfo` is ok */
} Survey;

/* `done` gets the survey, or NULL and the cause. Each of Slurm's commands may take `timeout_ms`. */
void survey_take(Link *link, const char *stage_dir, unsigned timeout_ms,
                 void (*done)(Survey *survey, const char *error, void *data), void *data);
void survey_free(Survey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Survey, survey_free)

/* NULL if there is none of that name. */
const SurveyPartition *survey_partition(const Survey *survey, const char *name);
