/* usage: what was used against what was asked for, and the spec lines that would fit better. */
#include "fs/views/facts.h"
#include "fs/views/format.h"
#include "fs/views/table.h"

/* Slurm samples memory about twice a minute, so a shorter run says too little to advise on. */
enum {
    SHORTEST_TELLING_RUN = 60
};

typedef struct {
    gint64 tasks, unsampled, elapsed, cpus, cpu_ms, allocated_ms, peak_memory;
    gint64 time_limit, memory;
    int node_count;
    bool final;
    const char *state;
} Figures;

static gint64 get(const json_t *usage, const char *key)
{
    return json_integer_value(json_object_get(usage, key));
}

static Figures gather(const JobView *view, const json_t *usage)
{
    const Record *record = facts_record(view->job, view->task);
    Figures f = {
        .tasks = get(usage, "tasks"),
        .unsampled = get(usage, "unsampled"),
        .elapsed = get(usage, "elapsed"),
        .cpus = get(usage, "cpus") ? get(usage, "cpus") : record->cpus,
        .cpu_ms = get(usage, "cpu_ms"),
        .allocated_ms = get(usage, "allocated_ms"),
        .peak_memory = get(usage, "peak_memory"),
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
static void advise(GString *advice, const char *key, char *value, const char *why)
{
    g_string_append_printf(advice, "  %s: %s  # %s\n", key, value, why);
    g_free(value);
}

/* Only a run that completed shows that less would do. */
static void write_advice(GString *out, const Figures *f)
{
    g_autoptr(GString) advice = g_string_new(NULL);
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
    if (advice->len)
        g_string_append_printf(out, "\nFor the next run, in spec.yaml:\n%s", advice->str);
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

char *view_usage(const JobView *view, GBytes *usage)
{
    if (!facts_record(view->job, view->task)->started)
        return g_strdup(job_has_ended(view->job, view->task) ? "No figures: Slurm reported no start for it.\n"
                                                             : "Nothing used: it has not started.\n");

    g_autoptr(json_t) json = details_parse(usage);
    Figures figures = gather(view, json);
    const char *note = remark(view, json, &figures);
    GString *out = g_string_new(NULL);

    write_table(out, &figures);
    if (figures.tasks > 1)
        g_string_append_printf(
            out, "\nOver %d tasks: the longest time, the sum of CPU time, and the highest memory.\n",
            (int)figures.tasks);
    if (note)
        g_string_append_printf(out, "\n%s\n", note);
    write_advice(out, &figures);
    return g_string_free(out, FALSE);
}
