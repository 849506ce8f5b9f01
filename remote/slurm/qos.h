/* The limits of each QOS and what is used of them, from the lines of `cluster_info.sh accounts`. Pure. */
#pragma once

#include "remote/base/text.h"

/*
 * For the QOS in the array `names`, an array of {"qos", "what", "for", "used", "most"}. `what` is running,
 * submitted, time, or a resource such as cpu, gres/gpu or cpu-minutes; `for` is you, job or everyone.
 */
json_t *qos_limits(char *const *lines, const json_t *names);
