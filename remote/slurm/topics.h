/* The cluster as a whole: its nodes, the user's accounts, and everyone's queue. */
#pragma once

#include "remote/slurm/slurm.h"

/* The topics that one request answers. */
typedef enum {
    TOPICS_NODES,    /* one sinfo: "partitions", "nodes" and "gpus" */
    TOPICS_ACCOUNTS, /* "accounts": empty where the cluster keeps no accounting */
    TOPICS_QUEUE,    /* one squeue: "queue" */
} TopicGroup;

/* `error` is as SlurmReply's, or -EACCES. `topics` maps the names above to lists of objects; it is borrowed.
 */
typedef void (*TopicsDone)(int error, json_t *topics, void *data);

void topics_ask(Link *link, TopicGroup group, TopicsDone done, void *data);

/* Pure. Rows end with \036 and a newline, and their fields with \037; accounts come as lines with bars. */
json_t *topics_parse(TopicGroup group, const char *text);

/* For the parsers: the rows that have `count` fields, each a GStrv. */
GPtrArray *topics_split(const char *text, guint count);
/* For the parsers: null where Slurm means "nothing", and seconds or null. */
json_t *topics_text(const char *field);
json_t *topics_seconds(const char *field);

json_t *topics_parse_nodes(const char *text);
