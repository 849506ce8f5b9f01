/* usage: what was used against what was asked for, and the spec lines that would fit better. */
#include "fs/views/facts.h"
#include "fs/views/format.h"
#include "fs/views/gpus.h"
#include "fs/views/table.h"
#include "remote/base/object.h"

/* Slurm samples memory about twice a minute, so a shorter run says too little to advise on. */
enum {
    SHORTEST_TELLING_RUN = 60,
    LOW_UTILISATION = 30,
    MOST_GPU_ROWS = 64,
};

typedef struct {
    gint64 tasks, unsampled, elapsed, cpus, cpu_ms, allocated_ms, peak_memory;
    gint64 time_limit, memory;
    int node_count;
    bool final;
    const char *state;
} Figures;

static Figures gather(const JobView *view, const json_t *usage)
{
    const Record *record = facts_record(view->job, view->task);
    Figures f = {
        .tasks = object_number(usage, "tasks"),
        .unsampled = object_number(usage, "unsampled"),
        .elapsed = object_number(usage, "elapsed"),
        .cpus = object_number(usage, "cpus") ? object_number(usage, "cpus") : record->cpus,
        .cpu_ms = object_number(usage, "cpu_ms"),
        .allocated_ms = object_number(usage, "allocated_ms"),
        .peak_memory = object_number(usage, "peak_memory"),
        .time_limit = record->time_limit,
        .memory = record->memory,
        .node_count = MAX(record->node_count, 1),
        .final = json_is_true(json_object_get(usage, "final")),
        .state = job_status(view->job, view->task),
    };

    if (!f.tasks || f.elapsed < 0) {
        f.elapsed = facts_elapsed(record, view->as_of);
        f.allocated_ms = f.tasks == 1 ? MAX(f.elapsed, 0) * f.cpus * 1000 : 0;
    }
    return f;
}

static void add_row(Table *table, const char *name, gint64 used, gint64 asked, char *(*format)(gint64))
{
    table_add(table, name);
    table_take(table, used >= 0 ? format(used) : NULL);
    table_take(table, asked > 0 ? format(asked) : NULL);
    table_take(table, used >= 0 && asked > 0 ? g_strdup_printf("%.0f%%", 100.0 * (double)used / (double)asked)
                                             : NULL);
}

static char *format_cpu_time(gint64 ms)
{
    return format_clock((ms + 500) / 1000);
}

static void write_table(GString *out, const Figures *f)
{
    static const char *const heads[] = {"RESOURCE", "USED", "REQUESTED", "SHARE"};
    g_autoptr(Table) table = table_new(G_N_ELEMENTS(heads));

    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++)
        table_add(table, heads[i]);
    add_row(table, "time", f->elapsed, f->time_limit, format_clock);
    add_row(table, "cpu", f->tasks ? f->cpu_ms : -1, f->allocated_ms, format_cpu_time);
    add_row(table, "memory", f->peak_memory ? f->peak_memory : -1, f->memory, format_size);
    table_append_to(table, out);
}

/* Takes `value`. */
static void advise(json_t *advice, const char *key, char *value, const char *why)
{
    json_array_append_new(advice, json_pack("{ss ss ss}", "key", key, "value", value, "why", why));
    g_free(value);
}

/* Only a run that completed shows that less would do. */
static json_t *list_advice(const Figures *f)
{
    json_t *advice = json_array();
    bool telling = state_of(f->state) == STATE_COMPLETED && f->final && f->elapsed >= SHORTEST_TELLING_RUN;
    gint64 roomy = (f->peak_memory + f->peak_memory / 4) / f->node_count;

    if (f->time_limit &&
        (state_of(f->state) == STATE_TIMEOUT || f->elapsed >= f->time_limit - f->time_limit / 10))
        advise(advice, "time", format_time_request(2 * f->time_limit), "it reached the limit, or came close");
    else if (telling && f->elapsed < f->time_limit / 3 && f->time_limit > 600)
        advise(advice, "time", format_time_request(f->elapsed * 3 / 2), "a shorter job often starts sooner");
    if (f->memory &&
        (state_of(f->state) == STATE_OUT_OF_MEMORY || f->peak_memory >= f->memory - f->memory / 20))
        advise(advice, "mem", format_memory_request(MAX(roomy, f->memory / f->node_count * 2)),
               "it reached the limit, or came close");
    else if (telling && f->peak_memory && f->peak_memory < f->memory / 2 && f->memory > 1 << 30)
        advise(advice, "mem", format_memory_request(roomy), "the peak and a quarter more");
    if (telling && f->cpus > 1 && f->node_count == 1 && f->cpu_ms < f->allocated_ms / 2) {
        double busy = (double)f->cpus * (double)f->cpu_ms / (double)f->allocated_ms;
        advise(advice, "cpus_per_task", g_strdup_printf("%d", (int)busy + 1),
               "for a single task; the other CPUs stood idle");
    }
    return advice;
}

static const char *remark(const JobView *view, const json_t *usage, const Figures *f)
{
    if (json_is_null(usage))
        return "Slurm's figures have not been fetched.";
    if (f->unsampled)
        return f->tasks
                   ? "Slurm gave live figures for only some of the tasks that run."
                   : "Slurm has no live figures for it yet. Read this file again in a few seconds. It never has any on a cluster other than the login node's own.";
    if (!f->tasks && json_is_false(json_object_get(usage, "accounting")))
        return "This cluster keeps no accounting, so CPU and memory are known only while a job runs.";
    if (!f->tasks)
        return "Slurm's accounting has no record of this run. It lags by some seconds, and forgets old jobs.";
    if (view->task != NO_TASK && facts_record(view->job, view->task)->packed)
        return "These are the figures of its whole job in Slurm, with the other points that are packed into it.";
    if (!job_has_ended(view->job, view->task))
        return "It still runs: these are the figures so far.";
    if (json_is_false(json_object_get(usage, "accounting")))
        return "This cluster keeps no accounting: CPU and memory are as last read while it ran.";
    if (json_is_false(json_object_get(usage, "final")))
        return "Slurm's accounting is not complete for this run, so the figures may be too low.";
    if (f->elapsed < SHORTEST_TELLING_RUN)
        return "Slurm samples memory at intervals, so the peak of so short a run may be missed.";
    return NULL;
}

static void add_note(json_t *notes, char *taken)
{
    if (taken)
        json_array_append_new(notes, facts_take_text(taken));
}

static void add_gpu_notes(json_t *notes, json_t *advice, const JobView *view, const json_t *gpus)
{
    g_autoptr(json_t) sampled = details_parse(view->gpus);
    int allocated = facts_record(view->job, view->task)->gpus, count = (int)json_array_size(gpus), unused = 0,
        slow = 0;
    bool is_whole = !facts_is_summary(view->job, view->task),
         by_slurm = count && !json_is_string(json_object_get(json_array_get(gpus, 0), "node"));

    for (int i = 0; i < count; i++) {
        const json_t *gpu = json_array_get(gpus, i);
        unused += gpus_was_unused(view, gpu);
        slow += !gpus_was_unused(view, gpu) && object_number(gpu, "seconds") >= SHORTEST_TELLING_RUN &&
                object_number(gpu, "peak_utilisation") &&
                json_is_integer(json_object_get(gpu, "utilisation")) &&
                object_number(gpu, "utilisation") < LOW_UTILISATION;
    }
    if (json_is_true(json_object_get(sampled, "mig")))
        add_note(notes, g_strdup("It has a part of a GPU (MIG), for which nvidia-smi gives no figures."));
    else if (allocated && !count)
        add_note(notes,
                 g_strdup("There are no figures of its GPUs, from Slurm or from nvidia-smi inside the job."));
    else if (by_slurm)
        add_note(
            notes,
            g_strdup(
                "The GPU figures are Slurm's, added up over the GPUs: the highest once it has ended, and the latest until then."));
    else if (is_whole && count < allocated)
        add_note(notes, g_strdup_printf("Only %d of its %d GPUs were sampled.", count, allocated));
    add_note(notes, gpus_describe_unused(view));
    if (slow)
        add_note(
            notes,
            g_strdup_printf(
                "%d of its GPUs waited most of the time. Often the data comes too slowly: try more `cpus_per_task` and loader workers, or a larger batch.",
                slow));
    if (unused && is_whole && !by_slurm && count == allocated)
        advise(advice, "gpus", g_strdup_printf("%d", count - unused), "it used no more");
}

/* What both files show. */
static json_t *describe(const JobView *view, Figures *figures)
{
    g_autoptr(json_t) usage = details_parse(view->usage);
    bool started = facts_record(view->job, view->task)->started;
    const Figures *f = figures;
    json_t *notes = json_array(), *gpus = gpus_list(view);

    *figures = gather(view, usage);
    json_t *advice = started ? list_advice(f) : json_array();
    if (!started)
        add_note(notes,
                 g_strdup(job_has_ended(view->job, view->task) ? "No figures: Slurm reported no start for it."
                                                               : "Nothing used: it has not started."));
    if (f->tasks > 1)
        add_note(notes, g_strdup_printf(
                            "Over %d tasks: the longest time, the sum of CPU time, and the highest memory.",
                            (int)f->tasks));
    if (started) {
        add_note(notes, g_strdup(remark(view, usage, f)));
        add_gpu_notes(notes, advice, view, gpus);
    }
    return json_pack("{so so so so so so sI sb so so so}", "elapsed", facts_number(f->elapsed, 0),
                     "time_limit", facts_number(f->time_limit, 1), "cpu_seconds",
                     f->tasks ? json_real((double)f->cpu_ms / 1000) : json_null(), "allocated_cpu_seconds",
                     facts_number(f->allocated_ms / 1000, 1), "peak_memory", facts_number(f->peak_memory, 1),
                     "memory", facts_number(f->memory, 1), "tasks", (json_int_t)f->tasks, "final", f->final,
                     "gpus", gpus, "notes", notes, "advice", advice);
}

static char *format_percent(const json_t *gpu, const char *key)
{
    return json_is_integer(json_object_get(gpu, key)) ? g_strdup_printf("%d%%", (int)object_number(gpu, key))
                                                      : NULL;
}

static char *format_bytes(const json_t *gpu, const char *key)
{
    return json_is_integer(json_object_get(gpu, key)) ? format_size(object_number(gpu, key)) : NULL;
}

static void write_gpus(GString *out, const json_t *gpus)
{
    static const char *const heads[] = {"GPU", "BUSY", "AT_MOST", "PEAK_MEMORY", "OF", "MODEL"};
    g_autoptr(Table) table = table_new(G_N_ELEMENTS(heads));

    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++)
        table_add(table, heads[i]);
    for (size_t i = 0; i < MIN(json_array_size(gpus), MOST_GPU_ROWS); i++) {
        const json_t *gpu = json_array_get(gpus, i);
        const char *node = object_text(gpu, "node");
        g_autofree char *task = format_value(json_object_get(gpu, "task"));
        table_take(table, node ? g_strdup_printf("%s%s%s:%d", task, *task ? "@" : "", node,
                                                 (int)object_number(gpu, "index"))
                               : g_strdup("all"));
        table_take(table, format_percent(gpu, "utilisation"));
        table_take(table, format_percent(gpu, "peak_utilisation"));
        table_take(table, format_bytes(gpu, "peak_memory"));
        table_take(table, format_bytes(gpu, "memory"));
        table_add(table, object_text(gpu, "name"));
    }
    table_append_to(table, g_string_append_c(out, '\n'));
    if (json_array_size(gpus) > MOST_GPU_ROWS)
        g_string_append(out, "The others are in usage.json.\n");
}

char *view_usage(const JobView *view)
{
    Figures figures;
    g_autoptr(json_t) usage = describe(view, &figures);
    const json_t *notes = json_object_get(usage, "notes"), *advice = json_object_get(usage, "advice");
    GString *out = g_string_new(NULL);

    if (facts_record(view->job, view->task)->started)
        write_table(out, &figures);
    if (json_array_size(json_object_get(usage, "gpus")))
        write_gpus(out, json_object_get(usage, "gpus"));
    for (size_t i = 0; i < json_array_size(notes); i++)
        g_string_append_printf(out, "%s%s\n", out->len ? "\n" : "",
                               json_string_value(json_array_get(notes, i)));
    for (size_t i = 0; i < json_array_size(advice); i++) {
        const json_t *line = json_array_get(advice, i);
        g_string_append_printf(out, "%s  %s: %s  # %s\n", i ? "" : "\nFor the next run, in spec.yaml:\n",
                               object_text(line, "key"), object_text(line, "value"),
                               object_text(line, "why"));
    }
    return g_string_free(out, FALSE);
}

char *view_usage_json(const JobView *view)
{
    Figures figures;
    g_autoptr(json_t) usage = describe(view, &figures);
    return format_json(usage);
}
