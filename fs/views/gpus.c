#include "fs/views/gpus.h"

#include "fs/views/facts.h"
#include "remote/base/clock.h"
#include "remote/base/object.h"

#include <string.h>

enum {
    IDLE_MEMORY = 200 << 20, /* less than CUDA takes by merely starting */
    LEAST_SAMPLES = 3,
    TIME_TO_START = 5 * 60, /* seconds that a running job may take before its first use */
    SLURM_SAMPLES_EVERY = 30,
};

json_t *gpus_list(const JobView *view)
{
    g_autoptr(json_t) sampled = details_parse(view->gpus), usage = details_parse(view->usage);
    json_t *gpus = json_object_get(sampled, "gpus");

    if (json_array_size(gpus))
        return json_incref(gpus);
    /* A reading from while it ran is no peak. */
    bool is_outdated = job_has_ended(view->job, view->task) && !json_is_true(json_object_get(usage, "final"));
    if (!facts_record(view->job, view->task)->gpus || is_outdated ||
        !json_is_integer(json_object_get(usage, "gpu_percent")))
        return json_array();
    return json_pack("[{sn sn sn sn sI sI sn sI sI sn}]", "task", "node", "index", "name", "samples",
                     (json_int_t)(object_number(usage, "elapsed") / SLURM_SAMPLES_EVERY), "seconds",
                     (json_int_t)object_number(usage, "elapsed"), "utilisation", "peak_utilisation",
                     (json_int_t)object_number(usage, "gpu_percent"), "peak_memory",
                     (json_int_t)object_number(usage, "gpu_memory"), "memory");
}

bool gpus_was_unused(const JobView *view, const json_t *gpu)
{
    int task = json_is_integer(json_object_get(gpu, "task")) ? (int)object_number(gpu, "task") : view->task;
    bool is_sampled = json_is_string(json_object_get(gpu, "node"));
    const Record *record = facts_record(view->job, task);
    gint64 ran_for = facts_elapsed(record, clock_epoch());
    /* While a job runs, Slurm has only its latest reading. */
    bool is_telling =
        job_has_ended(view->job, task) || (is_sampled && object_number(gpu, "seconds") >= TIME_TO_START);
    /* nvidia-smi may have stopped answering. */
    bool covers_run = 2 * (object_number(gpu, "seconds") + SLURM_SAMPLES_EVERY) >= ran_for;

    return is_telling && covers_run && object_number(gpu, "samples") >= LEAST_SAMPLES &&
           !object_number(gpu, "peak_utilisation") && json_is_integer(json_object_get(gpu, "peak_memory")) &&
           object_number(gpu, "peak_memory") < IDLE_MEMORY;
}

char *gpus_describe_unused(const JobView *view)
{
    static const char advice[] =
        "If the program was meant to, it has fallen back to the CPU: check that it was built for "
        "CUDA. If not, ask for fewer `gpus`.";
    g_autoptr(json_t) gpus = gpus_list(view);
    g_autoptr(Ranges) tasks = ranges_new();
    size_t unused = 0, all = json_array_size(gpus);

    for (size_t i = 0; i < all; i++) {
        const json_t *gpu = json_array_get(gpus, i);
        if (!gpus_was_unused(view, gpu))
            continue;
        unused++;
        if (view->task == NO_TASK && json_is_integer(json_object_get(gpu, "task")))
            ranges_add(tasks, (int)object_number(gpu, "task"));
    }
    if (!unused)
        return NULL;
    g_autofree char *which = ranges_format(tasks);
    if (*which)
        return g_strdup_printf("The tasks %.60s%s held a GPU that they never used. %s", which,
                               strlen(which) > 60 ? "..." : "", advice);
    if (!json_is_string(json_object_get(json_array_get(gpus, 0), "node")))
        return g_strdup_printf(
            "Slurm saw no use of its GPUs, though it sees none on MIG or where it cannot read them. %s",
            advice);
    if (unused < all)
        return g_strdup_printf(
            "It never used %zu of its %zu GPUs. Start a process for each, or ask for fewer `gpus`.", unused,
            all);
    return g_strdup_printf("It held %s and never used %s. %s", all == 1 ? "a GPU" : "GPUs",
                           all == 1 ? "it" : "them", advice);
}
