/* Single values as Slurm's commands print them. Pure. What cannot be read gives 0, false or NULL. */
#pragma once

#include "remote/slurm/record.h"

/* The digits at the start, if they amount to no more than `limit`. */
gint64 value_number(const char *text, gint64 limit);

/* "12", "12_3", "12_[4-9%2]" or "12+1", into `id`, `shape`, `task` and `group`. */
bool value_read_id(Record *record, const char *text);

/* "3:0", or the wait status that older releases of squeue print, into `exit_code` and `signal`. */
void value_read_exit(Record *record, const char *text);

/* Bytes, from "1.5G". A number without a letter counts `bare` bytes each. */
gint64 value_size(const char *text, gint64 bare);

/* "cpu=2,mem=3000M,node=2,gres/gpu=4" into `cpus`, `memory`, `node_count` and `gpus`, where it has them. */
void value_read_resources(Record *record, const char *text);

/* The GPUs in a request such as "gres:gpu:h200:2" or "gres/gpu". */
int value_gpus(const char *text);

/* Seconds, from [DAYS-][HOURS:]MINUTES:SECONDS. */
gint64 value_duration(const char *text);

/* "n03" for "n[03-04,07],m1". */
char *value_first_node(const char *nodes);
