/* jobs.tsv and usage, of a month or a day. A job counts with the part of its time that lies within. */
#include "fs/views/format.h"
#include "fs/views/table.h"
#include "fs/views/views.h"

static const char no_accounting[] = "# This cluster keeps no accounting, or does not let you read it.\n";

typedef struct {
    guint jobs, completed, failed;
    double cpu_hours, gpu_hours, failed_cpu_hours, failed_gpu_hours;
    double used_hours, measured_hours; /* of the runs whose use of their CPUs is known */
} Sum;

static double seconds_within(const Period *period, const Run *run)
{
    gint64 end = run->ended ? run->ended : run->started + run->elapsed;
    gint64 within = MIN(end, period->to) - MAX(run->started, period->from);

    if (!run->started || within <= 0)
        return 0;
    return (double)run->elapsed * (double)within / (double)(end - run->started);
}

/* sacct also lists a job that only waited then, and one that ended on the stroke of the start. */
static bool belongs(const Period *period, const Run *run)
{
    return seconds_within(period, run) > 0 || (run->ended >= period->from && run->ended < period->to);
}

/* The share of its CPUs that it used; below 0 if that is unknown. sacct lacks the steps that still run. */
static double efficiency(const Run *run)
{
    return run->ended && run->elapsed && run->cpus && run->cpu_ms >= 0
               ? (double)run->cpu_ms / 1000 / ((double)run->elapsed * run->cpus)
               : -1;
}

static char *format_number(const char *format, double number)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    return number < 0 ? NULL : g_strdup(g_ascii_formatd(text, sizeof text, format, number));
}

char *view_period_jobs(const Period *period)
{
    if (!period->runs)
        return g_strdup(no_accounting);
    GString *out =
        g_string_new("id\tname\taccount\tpartition\tqos\tstate\tstarted\tended\tseconds\tcpus\tgpus\t"
                     "cpu_hours\tgpu_hours\tcpu_efficiency\n");

    for (guint i = 0; i < period->runs->len; i++) {
        const Run *run = &g_array_index(period->runs, Run, i);
        double seconds = seconds_within(period, run);
        if (!belongs(period, run))
            continue;
        const char *texts[] = {run->name, run->account, run->partition, run->qos, run->state};
        char *figures[] = {
            run->started ? text_time(run->started) : NULL,
            run->ended ? text_time(run->ended) : NULL,
            format_number("%.0f", seconds),
            format_number("%.0f", run->cpus),
            format_number("%.0f", run->gpus),
            format_number("%.6f", seconds * run->cpus / 3600),
            format_number("%.6f", seconds * run->gpus / 3600),
            format_number("%.2f", efficiency(run)),
        };
        format_append_printable(out, run->id);
        for (size_t n = 0; n < G_N_ELEMENTS(texts); n++)
            format_append_cell(out, texts[n]);
        for (size_t n = 0; n < G_N_ELEMENTS(figures); n++) {
            format_append_cell(out, figures[n]);
            g_free(figures[n]);
        }
        g_string_append_c(out, '\n');
    }
    return g_string_free(out, FALSE);
}

static void sum_add(Sum *sum, const Run *run, double hours)
{
    bool failed = state_phase(run->state) == PHASE_ERROR;

    sum->jobs++;
    sum->completed += state_of(run->state) == STATE_COMPLETED;
    sum->failed += failed;
    sum->cpu_hours += hours * run->cpus;
    sum->gpu_hours += hours * run->gpus;
    sum->failed_cpu_hours += failed ? hours * run->cpus : 0;
    sum->failed_gpu_hours += failed ? hours * run->gpus : 0;
    if (efficiency(run) >= 0) {
        sum->used_hours += efficiency(run) * hours * run->cpus;
        sum->measured_hours += hours * run->cpus;
    }
}

static int compare_names(const void *a, const void *b, void *unused)
{
    return g_strcmp0(a, b);
}

static gboolean add_row(void *account, void *data, void *table)
{
    const Sum *sum = data;
    table_add(table, account);
    table_take(table, g_strdup_printf("%u", sum->jobs));
    table_take(table, g_strdup_printf("%u", sum->completed));
    table_take(table, g_strdup_printf("%u", sum->failed));
    table_take(table, format_number("%.2f", sum->cpu_hours));
    table_take(table, format_number("%.2f", sum->gpu_hours));
    table_take(table, sum->measured_hours > 0
                          ? g_strdup_printf("%.0f%%", 100 * sum->used_hours / sum->measured_hours)
                          : NULL);
    return FALSE;
}

char *view_period_usage(const Period *period)
{
    static const char *const heads[] = {"ACCOUNT",   "JOBS",      "COMPLETED",     "FAILED",
                                        "CPU_HOURS", "GPU_HOURS", "CPU_EFFICIENCY"};
    if (!period->runs)
        return g_strdup(no_accounting);
    g_autoptr(GTree) accounts = g_tree_new_full(compare_names, NULL, NULL, g_free);
    g_autoptr(Table) table = table_new(G_N_ELEMENTS(heads));
    GString *out = g_string_new(NULL);
    Sum total = {0};

    for (guint i = 0; i < period->runs->len; i++) {
        const Run *run = &g_array_index(period->runs, Run, i);
        if (!belongs(period, run))
            continue;
        if (!g_tree_lookup(accounts, run->account))
            g_tree_insert(accounts, run->account, g_new0(Sum, 1));
        sum_add(g_tree_lookup(accounts, run->account), run, seconds_within(period, run) / 3600);
        sum_add(&total, run, seconds_within(period, run) / 3600);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++)
        table_add(table, heads[i]);
    g_tree_foreach(accounts, add_row, table);
    add_row("(all)", &total, table);
    table_append_to(table, out);

    g_autofree char *cpu = format_number("%.2f", total.failed_cpu_hours),
                    *gpu = format_number("%.2f", total.failed_gpu_hours);
    g_autofree char *time = text_time(period->as_of);
    if (total.failed)
        g_string_append_printf(out, "\nJobs that failed took %s CPU hours and %s GPU hours.", cpu, gpu);
    g_string_append_printf(
        out, "\nThese are the hours that were allocated, as of %s. Your site may weight them in its bill.\n",
        time);
    return g_string_free(out, FALSE);
}
