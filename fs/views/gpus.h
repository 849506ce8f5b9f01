/* What a job's GPUs have done, from its own samples or else from Slurm's accounting. */
#pragma once

#include "fs/views/views.h"

/* An array with an object for each GPU. Slurm's figures are one object for all, without a `node`. */
json_t *gpus_list(const JobView *view);
/* Whether that GPU was watched for long enough, and showed no work and next to no memory. */
bool gpus_was_unused(const JobView *view, const json_t *gpu);
/* A sentence about those, or NULL. */
char *gpus_describe_unused(const JobView *view);
