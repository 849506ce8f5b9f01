/* The files of cluster/: each is a choice of columns from its JSON. */
#include "fs/views/facts.h"
#include "fs/views/format.h"
#include "fs/views/table.h"
#include "remote/base/object.h"

typedef struct {
    const char *head, *key;
    char *(*format)(gint64 number); /* NULL for the value as it is */
    const char *total;              /* a key whose value follows after a slash */
} Column;

static const Column partitions[] = {
    {"PARTITION", "name"},
    {"DEFAULT", "default"},
    {"STATE", "state"},
    {"TIME_LIMIT", "time_limit", format_clock},
    {"IDLE_NODES", "nodes_idle", .total = "nodes"},
    {"FREE_CPUS", "cpus_free", .total = "cpus"},
    {"FREE_GPUS", "gpus_free", .total = "gpus"},
    {"NODE_CPUS", "node_cpus"},
    {"NODE_MEMORY", "node_memory", format_size},
    {"GPU_TYPES", "gpu_types"},
    {NULL},
};

static const Column nodes[] = {
    {"NODE", "name"},
    {"STATE", "state"},
    {"PARTITIONS", "partitions"},
    {"FREE_CPUS", "cpus_free", .total = "cpus"},
    {"FREE_MEMORY", "memory_free", format_size, "memory"},
    {"FREE_GPUS", "gpus_free", .total = "gpus"},
    {"GPU_TYPES", "gpu_types"},
    {"FEATURES", "features"},
    {"REASON", "reason"},
    {NULL},
};

static const Column gpus[] = {
    {"TYPE", "type"},
    {"FREE", "free"},
    {"USED", "used"},
    {"UNAVAILABLE", "unavailable"},
    {"TOTAL", "total"},
    {"MOST_FREE_ON_A_NODE", "most_free_on_a_node"},
    {"PARTITIONS", "partitions"},
    {NULL},
};

static const Column accounts[] = {
    {"ACCOUNT", "account"},
    {"DEFAULT", "default"},
    {"PARTITION", "partition"},
    {"QOS", "qos"},
    {"FAIRSHARE", "fairshare"},
    {"MAX_JOBS", "max_jobs"},
    {"MAX_SUBMITTED", "max_submitted"},
    {"TIME_LIMIT", "time_limit", format_clock},
    {"JOB_LIMITS", "job_limits"},
    {"GROUP_LIMITS", "group_limits"},
    {NULL},
};

static const Column queue[] = {
    {"ID", "id"},
    {"USER", "user"},
    {"PARTITION", "partition"},
    {"STATE", "state"},
    {"TIME", "elapsed", format_clock},
    {"TIME_LIMIT", "time_limit", format_clock},
    {"CPUS", "cpus"},
    {"GPUS", "gpus"},
    {"NODES", "nodes"},
    {"REASON", "reason"},
    {"NAME", "name"},
    {NULL},
};

static const struct {
    const Column *columns;
    const char *when_empty;
} topics[] = {
    [TOPIC_PARTITIONS] = {partitions, "Slurm shows you no partition."},
    [TOPIC_NODES] = {nodes, "Slurm shows you no node."},
    [TOPIC_GPUS] = {gpus, "Slurm knows of no GPU on this cluster."},
    [TOPIC_ACCOUNTS] =
        {accounts,
         "You have no account here, or the cluster keeps no accounting: leave `account` out of a spec."},
    [TOPIC_QUEUE] = {queue, "Slurm shows you no waiting or running job."},
};

static char *format_key(const json_t *row, const Column *column, const char *key)
{
    const json_t *value = json_object_get(row, key);

    return column->format && json_is_integer(value) ? column->format(json_integer_value(value))
                                                    : format_value(value);
}

static char *format_cell(const json_t *row, const Column *column)
{
    if (!column->total)
        return format_key(row, column, column->key);
    if (!object_number(row, column->total))
        return NULL;

    g_autofree char *part = format_key(row, column, column->key);
    g_autofree char *total = format_key(row, column, column->total);
    return g_strdup_printf("%s/%s", part, total);
}

static char *format_amount(const json_t *limit, const char *key)
{
    const char *what = object_text(limit, "what");
    Column column = {.format = g_str_equal(what, "mem")    ? format_size
                               : g_str_equal(what, "time") ? format_clock
                                                           : NULL};
    return format_key(limit, &column, key);
}

/* Accounts may share a QOS, whose limits are shown once. */
static void append_qos_limits(GString *out, const json_t *content)
{
    static const char *const heads[] = {"QOS", "LIMIT_ON", "FOR", "USED", "AT_MOST"};
    g_autoptr(Table) table = table_new(G_N_ELEMENTS(heads));
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++)
        table_add(table, heads[i]);
    for (size_t row = 0; row < json_array_size(content); row++) {
        const json_t *limits = json_object_get(json_array_get(content, row), "qos_limits");
        for (size_t i = 0; i < json_array_size(limits); i++) {
            const json_t *limit = json_array_get(limits, i);
            if (!g_hash_table_add(seen, json_dumps(limit, 0)))
                continue;
            table_take(table, format_value(json_object_get(limit, "qos")));
            table_take(table, format_value(json_object_get(limit, "what")));
            table_take(table, format_value(json_object_get(limit, "for")));
            table_take(table, format_amount(limit, "used"));
            table_take(table, format_amount(limit, "most"));
        }
    }
    if (g_hash_table_size(seen))
        table_append_to(table, g_string_append_c(out, '\n'));
}

char *view_topic(const ClusterView *cluster, Topic topic, const json_t *content)
{
    const Column *columns = topics[topic].columns;
    guint count = 0;

    while (columns[count].head)
        count++;
    g_autoptr(Table) table = table_new(count);
    for (guint i = 0; i < count; i++)
        table_add(table, columns[i].head);
    for (size_t row = 0; row < json_array_size(content); row++)
        for (guint i = 0; i < count; i++)
            table_take(table, format_cell(json_array_get(content, row), &columns[i]));

    GString *out = g_string_new(NULL);
    g_autofree char *age = facts_describe_age(cluster);
    if (age)
        g_string_append_printf(out, "# %s\n", age);
    table_append_to(table, out);
    append_qos_limits(out, content);
    if (!json_array_size(content))
        g_string_append_printf(out, "# %s\n", topics[topic].when_empty);
    return g_string_free(out, FALSE);
}
