/* What is asked of Slurm beyond the spec's own options: name, tasks, dependencies and requeues. */
#include "fs/spec/build.h"
#include "fs/spec/units.h"
#include "remote/slurm/ranges.h"

#include <string.h>

enum {
    CHECKPOINT_BEFORE = 120,
    CHECKPOINT_MAX = 10,
};

static bool request_name(Build *build)
{
    g_autofree char *name = text_printable(build->input->directory);
    build_default_option(build, "job-name", name);
    build->plan->name = g_strdup(build_option_value(build, "job-name"));
    build->plan->partition = g_strdup(build_option_value(build, "partition"));
    build->plan->hold = build_option(build, "hold") != NULL;
    return true;
}

static bool request_array(Build *build)
{
    const Spec *spec = build->spec;
    const SbatchOption *option = build_option(build, "array");
    const char *written = option ? option->value : NULL;
    const char *throttle = written && strchr(written, '%') ? strchr(written, '%') + 1 : NULL;
    bool own_parallel = spec->parallel && !spec_is_default(spec, spec->parallel);
    if (spec->parallel && (own_parallel || !throttle))
        throttle = spec->parallel->text;

    g_autofree char *tasks = written ? g_strndup(written, strcspn(written, "%")) : NULL;
    if (spec->sweep) {
        g_free(tasks);
        tasks = g_strdup_printf("0-%d", plan_points(build->plan) - 1);
    }
    if (!build_choose_tasks(build, &tasks))
        return false;
    if (!tasks)
        return !own_parallel || build->cluster_path ||
               doc_fail(spec->parallel, build->error,
                        "`parallel` limits the tasks of an array; add `array` or `sweep`");
    build->plan->array = g_strconcat(tasks, throttle ? "%" : NULL, throttle, NULL);
    build_set_option(build, "array", build->plan->array);
    return true;
}

static bool request_pieces(Build *build)
{
    const Spec *spec = build->spec;
    Plan *plan = build->plan;
    const DocNode *needs = spec->after.each ? spec->after.each : spec->pack.given;

    /* The rerun of a script on the cluster may take its limit after the % from there. */
    bool is_known = plan->array && (!build->cluster_path || !build->input->only_tasks || needs ||
                                    spec->sweep || strchr(plan->array, '%'));
    g_autoptr(Ranges) tasks = is_known ? ranges_parse(plan->array) : NULL;
    plan->splits = tasks != NULL;
    plan->pack = plan->splits && spec->pack.given ? (int)units_count(spec->pack.points->text) : 0;
    return plan->splits || plan->runs_nothing || !needs ||
           (needs == spec->pack.given && spec_is_default(spec, needs)) ||
           doc_fail(needs, build->error, "`%s` is about the tasks of an array; add `array` or `sweep`",
                    spec->after.each ? "each" : "pack");
}

static bool request_dependency(Build *build)
{
    Plan *plan = build->plan;
    const SbatchOption *option = build_option(build, "dependency");
    /* On the command line it would apply to every component of a heterogeneous script, so only if need be. */
    bool joined = plan->after->len > 0 || build->spec->container.given;
    bool in_header = option && build->source && (option->weak || option->node == build->source);
    if (!option || (in_header && !joined))
        return true;
    plan->dependency = g_strdup(option->value);
    if (plan->after->len == 0 || !option->value || !strchr(option->value, '?'))
        return true;
    return doc_fail(option->node, build->error,
                    "Slurm cannot join a dependency that has ? with `after`; write "
                    "all of it as `dependency`");
}

static bool request_checkpoint(Build *build)
{
    const Spec *spec = build->spec;
    if (!spec->checkpoint.given)
        return true;
    const char *time = build_option_value(build, "time");
    gint64 limit = time ? units_seconds(time, 60) : 0;
    limit = limit > 0 ? (limit + 59) / 60 * 60 : G_MAXINT32; /* Slurm rounds up to minutes */
    gint64 before = MIN(CHECKPOINT_BEFORE, limit / 2);
    if (spec->checkpoint.before)
        before = units_seconds(spec->checkpoint.before->text, 1);
    if (spec->checkpoint.before && before >= limit)
        return doc_fail(spec->checkpoint.before, build->error,
                        "the checkpoint would come before the job starts; make `before` shorter than `time`");

    /* Slurm ends a job with TERM, so the wrapper could not tell that from the warning. */
    const char *signal = spec->checkpoint.signal ? units_signal(spec->checkpoint.signal->text) : "USR1";
    const char *warning = g_str_equal(signal, "TERM") ? "USR1" : signal;
    g_autofree char *value = g_strdup_printf("B:%s@%d", warning, (int)before);
    build_set_option(build, "signal", value);
    gint64 max = spec->checkpoint.max ? units_count(spec->checkpoint.max->text) : CHECKPOINT_MAX;
    build->checkpoint = g_strdup_printf(
        "slurmfs_checkpoints=%d slurmfs_warning=%s slurmfs_save_signal=%s slurmfs_before=%d\n", (int)max,
        warning, signal, (int)before);
    return true;
}

static bool request_requeue(Build *build)
{
    if (build->spec->retry || build->spec->checkpoint.given) {
        build_set_option(build, "requeue", NULL);
        build_set_option(build, "open-mode", "append");
    }
    return true;
}

/* GPUs on each node, as far as the request tells; else 0. */
static gint64 gpus_per_node(const Build *build)
{
    static const char *const options[] = {"gpus-per-node", "gpus-per-task", "gres", "gpus"};
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        const char *value = build_option_value(build, options[i]);
        if (value && g_str_equal(options[i], "gres"))
            value = strstr(value, "gpu");
        if (!value)
            continue;
        g_autofree char *first = g_strndup(value, strcspn(value, ","));
        gint64 count = units_count(strrchr(first, ':') ? strrchr(first, ':') + 1 : first);
        const char *nodes = g_str_equal(options[i], "gpus") ? build_option_value(build, "nodes") : NULL;
        return (count < 0 ? 1 : count) / (nodes ? MAX(units_count(nodes), 1) : 1);
    }
    return 0;
}

static bool request_distributed(Build *build)
{
    const DocNode *port = build->spec->distributed.port;
    if (!build->spec->distributed.given)
        return true;
    const SbatchOption *own = sbatch_options_find(build->spec->options, "ntasks-per-node");
    build->ranks_per_node = own && !own->weak ? (int)units_count(own->value) : 0;
    int tasks = MAX(build->ranks_per_node, 1);
    if (!build->ranks_per_node)
        build_set_option(build, "ntasks-per-node", "1");
    build_set_option(build, "wait-all-nodes", "1");

    int gpus = (int)gpus_per_node(build);
    const char *written = build_option_value(build, "cpus-per-task");
    int cpus = written ? (int)units_count(written) : 1;
    if (tasks == 1 && cpus < gpus &&
        (written || (!build_option(build, "exclusive") && !build_option(build, "cpus-per-gpu"))))
        build_warn(build, "each node's one task gets %d CPU%s for %d GPUs; set `cpus_per_task` to %d or more",
                   cpus, cpus == 1 ? "" : "s", gpus, gpus);
    g_string_append_printf(build->before_setup,
                           "export NNODES=$SLURM_JOB_NUM_NODES WORLD_SIZE=$((SLURM_JOB_NUM_NODES * %d))\n"
                           "export NUM_GPU_PER_NODE=${SLURM_GPUS_ON_NODE:-%d}\n"
                           "MASTER_ADDR=$(slurmfs_first_host)\n",
                           tasks, gpus);
    if (port)
        g_string_append_printf(build->before_setup, "MASTER_PORT=%d\n", (int)units_count(port->text));
    else
        g_string_append(build->before_setup, "slurmfs_choose_port\n");
    g_string_append(build->before_setup, "export MASTER_ADDR MASTER_PORT\n");
    return true;
}

/* Values that are valid, and seldom what was meant. */
static bool warn_of_units(Build *build)
{
    const SbatchOption *time = sbatch_options_find(build->spec->options, "time");
    const char *typed = time ? time->node->text : NULL;
    if (typed && strchr(typed, ':') && strchr(typed, ':') == strrchr(typed, ':') && !strchr(typed, '-'))
        build_warn(build, "Slurm reads `time: %s` as minutes and seconds; for hours write %s:00", typed,
                   typed);
    const SbatchOption *memory = sbatch_options_find(build->spec->options, "mem");
    typed = memory ? memory->node->text : NULL;
    if (typed && units_count(typed) > 0 && units_count(typed) <= 64)
        build_warn(build, "Slurm reads `mem: %s` as megabytes; for gigabytes write %sG", typed, typed);
    return true;
}

bool build_request(Build *build)
{
    /* `gpus: 0` is how a spec declines a default, but some versions of sbatch refuse it. */
    for (guint i = 0; i < build->spec->options->len; i++) {
        SbatchOption *option = build->spec->options->pdata[i];
        if (g_str_has_prefix(option->name, "gpus") && option->value && units_count(option->value) == 0)
            option->off = true;
    }
    /* Only Slurm knows what a script on the cluster asks for. */
    build->plan->samples_gpus =
        build->cluster_path || build_option(build, "gpus") || gpus_per_node(build) > 0;
    return request_name(build) && request_array(build) && request_pieces(build) &&
           request_dependency(build) && request_checkpoint(build) && request_requeue(build) &&
           request_distributed(build) && warn_of_units(build);
}
