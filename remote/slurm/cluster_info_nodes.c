/* sinfo's row for each node in each partition, added up by node, by partition and by type of GPU. */
#include "remote/base/object.h"
#include "remote/slurm/cluster_info.h"

#include <string.h>

enum {
    FIELD_NODE,
    FIELD_PARTITION,
    FIELD_AVAILABLE,
    FIELD_TIME_LIMIT,
    FIELD_STATE,
    FIELD_CPUS,
    FIELD_MEMORY,
    FIELD_MEMORY_USED,
    FIELD_GRES,
    FIELD_GRES_USED,
    FIELD_FEATURES,
    FIELD_REASON,
    FIELDS,
};

typedef struct {
    char **fields;
    char *partition;
    bool usual_partition;
    bool usable; /* a new job could start on it */
    json_int_t cpus, cpus_free, memory, memory_free, gpus, gpus_free;
    json_t *gpus_by_type, *gpus_used; /* type -> count */
} Node;

static json_int_t parse_count(const char *text)
{
    return CLAMP(g_ascii_strtoll(text, NULL, 10), 0, G_MAXINT);
}

static void add(json_t *object, const char *key, json_int_t amount)
{
    json_object_set_new(object, key, json_integer(object_number(object, key) + amount));
}

static void raise_to(json_t *object, const char *key, json_int_t amount)
{
    json_object_set_new(object, key, json_integer(MAX(object_number(object, key), amount)));
}

static void add_name(json_t *object, const char *key, const char *name)
{
    json_t *list = json_object_get(object, key);
    g_autoptr(json_t) item = text_json(name);

    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item))
            return;
    json_array_append(list, item);
}

/* "gpu:a100:4(S:0,1),gpu:2,shard:8" as {"a100": 4, "gpu": 2}. */
static json_t *parse_gres(const char *text)
{
    g_autoptr(GString) bare = g_string_new(NULL);
    json_t *counts = json_object();

    for (int depth = 0; *text; depth -= *text++ == ')') {
        depth += *text == '(';
        if (!depth)
            g_string_append_c(bare, *text);
    }
    g_auto(GStrv) items = g_strsplit(bare->str, ",", -1);
    for (char **item = items; *item; item++) {
        g_auto(GStrv) parts = g_strsplit(*item, ":", -1);
        guint count = g_strv_length(parts);
        if (count < 2 || !g_str_equal(parts[0], "gpu"))
            continue;
        g_autofree char *type = g_utf8_make_valid(count > 2 && *parts[1] ? parts[1] : "gpu", -1);
        if (parse_count(parts[count - 1]))
            add(counts, type, parse_count(parts[count - 1]));
    }
    return counts;
}

/* After the word, * is a node that does not answer and $ one under maintenance. */
static bool is_usable(const char *state)
{
    static const char *const words[] = {"idle", "mixed", "allocated", "completing", "planned", NULL};
    g_autofree char *word = g_strndup(state, strspn(state, G_CSET_a_2_z "_"));

    return g_strv_contains(words, word) && !strpbrk(state, "*$^");
}

static json_int_t gpus_used(const Node *node, const char *type)
{
    return MIN(object_number(node->gpus_used, type), object_number(node->gpus_by_type, type));
}

static json_int_t gpus_free(const Node *node, const char *type)
{
    return node->usable ? object_number(node->gpus_by_type, type) - gpus_used(node, type) : 0;
}

static Node read_node(char **fields)
{
    Node node = {
        .fields = fields,
        .partition = g_strndup(fields[FIELD_PARTITION], strcspn(fields[FIELD_PARTITION], "*")),
        .usual_partition = strchr(fields[FIELD_PARTITION], '*'),
        .usable = is_usable(fields[FIELD_STATE]),
        .memory = parse_count(fields[FIELD_MEMORY]) << 20,
        .gpus_by_type = parse_gres(fields[FIELD_GRES]),
        .gpus_used = parse_gres(fields[FIELD_GRES_USED]),
    };
    g_auto(GStrv) cpus = g_strsplit(fields[FIELD_CPUS], "/", -1); /* allocated, idle, other, total */
    const char *type = NULL;
    json_t *count = NULL;

    if (g_strv_length(cpus) == 4) {
        node.cpus = parse_count(cpus[3]);
        node.cpus_free = node.usable ? parse_count(cpus[1]) : 0;
    }
    if (node.usable)
        node.memory_free = MAX(node.memory - (parse_count(fields[FIELD_MEMORY_USED]) << 20), 0);
    json_object_foreach(node.gpus_by_type, type, count)
    {
        node.gpus += json_integer_value(count);
        node.gpus_free += gpus_free(&node, type);
    }
    return node;
}

static void add_resources(json_t *row, const Node *node)
{
    const char *type = NULL;
    json_t *count = NULL;

    add(row, "cpus", node->cpus);
    add(row, "cpus_free", node->cpus_free);
    add(row, "gpus", node->gpus);
    add(row, "gpus_free", node->gpus_free);
    json_object_foreach(node->gpus_by_type, type, count) add_name(row, "gpu_types", type);
}

static void add_to_partition(json_t *partitions, const Node *node)
{
    json_t *row = json_object_get(partitions, node->partition);

    if (!row) {
        row = json_pack("{so sb so so s[]}", "name", text_json(node->partition), "default",
                        node->usual_partition, "state", cluster_info_text(node->fields[FIELD_AVAILABLE]),
                        "time_limit", cluster_info_seconds(node->fields[FIELD_TIME_LIMIT]), "gpu_types");
        json_object_set_new_nocheck(partitions, node->partition, row);
    }
    add(row, "nodes", 1);
    add(row, "nodes_idle", node->usable && node->cpus_free == node->cpus);
    add(row, "nodes_unavailable", !node->usable);
    add_resources(row, node);
    raise_to(row, "node_cpus", node->cpus);
    raise_to(row, "node_memory", node->memory);
}

/* Returns whether the node is new. */
static bool add_to_nodes(json_t *nodes, const Node *node)
{
    json_t *row = json_object_get(nodes, node->fields[FIELD_NODE]);
    bool first = !row;

    if (first) {
        row = json_pack("{so so so s[] so sI sI s[]}", "name", text_json(node->fields[FIELD_NODE]), "state",
                        cluster_info_text(node->fields[FIELD_STATE]), "reason",
                        cluster_info_text(node->fields[FIELD_REASON]), "partitions", "features",
                        cluster_info_text(node->fields[FIELD_FEATURES]), "memory", node->memory,
                        "memory_free", node->memory_free, "gpu_types");
        add_resources(row, node);
        json_object_set_new_nocheck(nodes, node->fields[FIELD_NODE], row);
    }
    add_name(row, "partitions", node->partition);
    return first;
}

static void add_to_gpus(json_t *gpus, const Node *node, bool first)
{
    const char *type = NULL;
    json_t *count = NULL;

    json_object_foreach(node->gpus_by_type, type, count)
    {
        if (!json_object_get(gpus, type))
            json_object_set_new(gpus, type, json_pack("{ss s[]}", "type", type, "partitions"));
        json_t *row = json_object_get(gpus, type);
        add_name(row, "partitions", node->partition);
        if (!first)
            continue;
        add(row, "free", gpus_free(node, type));
        add(row, "used", gpus_used(node, type));
        add(row, "unavailable", json_integer_value(count) - gpus_free(node, type) - gpus_used(node, type));
        add(row, "total", json_integer_value(count));
        raise_to(row, "most_free_on_a_node", gpus_free(node, type));
    }
}

static json_t *values_of(json_t *object)
{
    json_t *list = json_array(), *value = NULL;
    const char *key = NULL;

    json_object_foreach(object, key, value) json_array_append(list, value);
    return list;
}

json_t *cluster_info_parse_nodes(const char *text)
{
    g_autoptr(GPtrArray) rows = cluster_info_split(text, FIELDS);
    g_autoptr(json_t) partitions = json_object();
    g_autoptr(json_t) nodes = json_object();
    g_autoptr(json_t) gpus = json_object();

    for (guint i = 0; i < rows->len; i++) {
        Node node = read_node(rows->pdata[i]);
        add_to_partition(partitions, &node);
        add_to_gpus(gpus, &node, add_to_nodes(nodes, &node));
        json_decref(node.gpus_by_type);
        json_decref(node.gpus_used);
        g_free(node.partition);
    }
    return json_pack("{so so so}", "partitions", values_of(partitions), "nodes", values_of(nodes), "gpus",
                     values_of(gpus));
}
