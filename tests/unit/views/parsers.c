#include "remote/slurm/cluster_info.h"
#include "remote/slurm/usage.h"

#include <criterion/criterion.h>

static char *captured(const char *name)
{
    g_autofree char *path = g_build_filename(TESTS_DIR, "unit/views/captured", name, NULL);
    char *text = NULL;
    cr_assert(g_file_get_contents(path, &text, NULL, NULL), "%s", path);
    return text;
}

static Usage find(GArray *usages, guint32 id, int task)
{
    for (guint i = 0; i < usages->len; i++)
        if (g_array_index(usages, Usage, i).id == id && g_array_index(usages, Usage, i).task == task)
            return g_array_index(usages, Usage, i);
    return (Usage){0};
}

static json_int_t first(json_t *topics, const char *topic, const char *key)
{
    return json_integer_value(json_object_get(json_array_get(json_object_get(topics, topic), 0), key));
}

Test(usage, memory_comes_from_steps_and_cpu_time_from_the_job)
{
    g_autofree char *text = captured("usage-22.05");
    g_autoptr(GArray) usages = usage_parse(text);

    cr_assert(find(usages, 1, NO_TASK).final);
    cr_assert_eq(find(usages, 1, NO_TASK).cpu_ms, 1082);
    cr_assert_eq(find(usages, 1, NO_TASK).peak_memory, 93917184);
    cr_assert_eq(find(usages, 8, 1).raw_id, 17);
    cr_assert_eq(find(usages, 13, 1).raw_id, 14);
    cr_assert(g_array_index(usages, Usage, 0).sampled && !g_array_index(usages, Usage, 0).final);
}

Test(usage, a_recent_slurm_gives_the_same_figures)
{
    g_autofree char *text = captured("usage-26.05");
    g_autoptr(GArray) usages = usage_parse(text);

    cr_assert(find(usages, 1, NO_TASK).final);
    cr_assert_eq(find(usages, 1, NO_TASK).cpu_ms, 1015);
    cr_assert_eq(find(usages, 1, NO_TASK).peak_memory, 93605888);
    cr_assert_eq(find(usages, 2, 1).raw_id, 8);
    cr_assert_eq(find(usages, 3, 1).raw_id, 4);
    cr_assert(find(usages, 6, NO_TASK).sampled && !find(usages, 6, NO_TASK).final);
    cr_assert_eq(find(usages, 6, NO_TASK).peak_memory, 3334144);
}

Test(topics, a_recent_slurms_nodes_accounts_and_queue_are_read)
{
    g_autofree char *node_text = captured("nodes-26.05"), *account_text = captured("accounts-26.05"),
                    *queue_text = captured("queue-26.05");
    g_autoptr(json_t) nodes = cluster_info_parse(CLUSTER_NODES, node_text);
    g_autoptr(json_t) accounts = cluster_info_parse(CLUSTER_ACCOUNTS, account_text);
    g_autoptr(json_t) queue = cluster_info_parse(CLUSTER_QUEUE, queue_text);
    const json_t *account = json_array_get(json_object_get(accounts, "accounts"), 0);
    const json_t *running = json_array_get(json_object_get(queue, "queue"), 1);

    cr_assert_eq(first(nodes, "gpus", "free"), 5);
    cr_assert_eq(first(nodes, "gpus", "used"), 3);
    cr_assert_eq(first(nodes, "gpus", "unavailable"), 8);
    cr_assert_eq(first(nodes, "partitions", "cpus_free"), 191);
    cr_assert(json_is_true(json_object_get(account, "default")));
    cr_assert(json_is_real(json_object_get(account, "fairshare")));
    cr_assert_eq(first(queue, "queue", "time_limit"), 300);
    cr_assert_eq(json_integer_value(json_object_get(running, "gpus")), 3);
}

Test(topics, a_node_in_two_partitions_counts_once)
{
    g_autofree char *text = captured("nodes-22.05");
    g_autoptr(json_t) topics = cluster_info_parse(CLUSTER_NODES, text);

    cr_assert_eq(json_array_size(json_object_get(topics, "nodes")), 4);
    cr_assert_eq(first(topics, "gpus", "total"), 8);
}

Test(topics, a_draining_nodes_gpus_are_not_free)
{
    g_autofree char *row =
        g_strdup("n|p|up|infinite|draining|1/0/7/8|9|1|gpu:a:4(S:0,1)|gpu:a:2(IDX:0,2)||fan\036\n");
    g_autoptr(json_t) topics = cluster_info_parse(CLUSTER_NODES, g_strdelimit(row, "|", '\037'));

    cr_assert_eq(first(topics, "gpus", "free"), 0);
    cr_assert_eq(first(topics, "gpus", "used"), 2);
    cr_assert_eq(first(topics, "gpus", "unavailable"), 2);
}

Test(topics, accounts_and_the_queue_are_read)
{
    g_autofree char *account_text = captured("accounts-22.05");
    g_autofree char *queue_text = captured("queue-22.05");
    g_autoptr(json_t) accounts = cluster_info_parse(CLUSTER_ACCOUNTS, account_text);
    g_autoptr(json_t) queue = cluster_info_parse(CLUSTER_QUEUE, queue_text);

    cr_assert(
        json_is_true(json_object_get(json_array_get(json_object_get(accounts, "accounts"), 0), "default")));
    cr_assert_gt(first(queue, "queue", "time_limit"), 0);
}
