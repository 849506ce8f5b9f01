/* The cluster as a whole: its nodes, the user's accounts, and everyone's queue. */
#pragma once

#include "remote/slurm/slurm.h"

/* The topics that one request answers. */
typedef enum {
    CLUSTER_NODES,    /* one sinfo: "partitions", "nodes" and "gpus" */
    CLUSTER_ACCOUNTS, /* "accounts": empty where the cluster keeps no accounting */
    CLUSTER_QUEUE,    /* one squeue: "queue" */
} ClusterQuery;

/*
 * `error` is as SlurmReply's, or -EACCES. `topics` maps the names above to lists of objects; it is borrowed.
 */
typedef void (*ClusterInfoDone)(int error, json_t *topics, void *data);

void cluster_info_ask(Link *link, ClusterQuery group, ClusterInfoDone done, void *data);

/* Pure. Rows end with \036 and a newline, and their fields with \037; accounts come as lines with bars. */
json_t *cluster_info_parse(ClusterQuery group, const char *text);

/* For the parsers: the rows that have `count` fields, each a GStrv. */
GPtrArray *cluster_info_split(const char *text, guint count);
/* For the parsers: null where Slurm means "nothing", and seconds or null. */
json_t *cluster_info_text(const char *field);
json_t *cluster_info_seconds(const char *field);

json_t *cluster_info_parse_nodes(const char *text);
