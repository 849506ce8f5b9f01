/* metrics.tsv and metrics.svg */
#include "fs/views/curve.h"
#include "fs/views/facts.h"
#include "fs/views/format.h"

#include <math.h>

/* In pixels. A chart's cell has its plot at LEFT and TOP. */
enum {
    CELL_WIDTH = 400,
    CELL_HEIGHT = 250,
    LEFT = 68,
    TOP = 34,
    PLOT_WIDTH = 312,
    PLOT_HEIGHT = 172,
    LINE = 18,
    COLUMNS = 3,
    COLOURS = 10,
    MOST_CHARTS = 24,
    POINTS_OF_A_CHART = 6000,
};

static const char style[] =
    "<style>svg{font:12px system-ui,sans-serif}.page{fill:#fff}text{fill:#555}.name{font-size:14px;font-weight:600;fill:#111}"
    ".grid{stroke:#8884}path{fill:none;stroke-width:1.5;stroke-linecap:round;stroke-linejoin:round}"
    "path:hover{stroke-width:3}.bad{fill:#e04545}.c0{stroke:#2f7fe0}.c1{stroke:#e8830c}.c2{stroke:#2a9650}"
    ".c3{stroke:#e04545}.c4{stroke:#9467bd}.c5{stroke:#a0694b}.c6{stroke:#e377c2}.c7{stroke:#888}.c8{stroke:#b0b000}"
    ".c9{stroke:#17becf}@media(prefers-color-scheme:dark){.page{fill:#161616}text{fill:#aaa}.name{fill:#eee}}</style>\n";

char *view_metrics_tsv(const JobView *view)
{
    static const char *const heads[] = {"task", "source", "line", NULL};
    g_autoptr(Series) series = series_new(view->metrics, false);
    bool is_array = view->task == NO_TASK && view->job->record->shape == SHAPE_ARRAY;
    GString *out = g_string_new(is_array ? "task\tsource\tline" : "source\tline");

    for (guint i = 0; i < series->names->len; i++)
        g_string_append_printf(out, "\t%s%s", (char *)series->names->pdata[i],
                               g_strv_contains(heads, series->names->pdata[i]) ? ".value" : "");
    g_string_append_c(out, '\n');
    for (guint r = 0; r < series->rows->len; r++) {
        const SeriesRow *row = &g_array_index(series->rows, SeriesRow, r);
        if (is_array)
            g_string_append_printf(out, "%d\t", row->task);
        g_string_append_printf(out, "%s\t%" G_GINT64_FORMAT, row->source, row->line);
        for (guint i = 0; i < series->names->len; i++) {
            g_autofree char *value = series_value(row, series->names->pdata[i]);
            format_append_cell(out, value);
        }
        g_string_append_c(out, '\n');
    }
    return g_string_free(out, FALSE);
}

static void append_label(GString *out, int x, int y, const char *attributes, const char *text)
{
    g_string_append_printf(out, "<text x='%d' y='%d' %s>", x, y, attributes);
    format_append_markup(out, text);
    g_string_append(out, "</text>");
}

/* With as many digits as it takes to tell it from its neighbour at `step`. */
static char *format_tick(double value, double step)
{
    char format[8], text[G_ASCII_DTOSTR_BUF_SIZE];
    int digits = value != 0 && step > 0 ? (int)(floor(log10(fabs(value))) - floor(log10(step))) + 1 : 4;
    bool is_whole = fabs(value) >= 1 && fabs(value) < 1e7;

    g_snprintf(format, sizeof format, "%%.%dg", CLAMP(digits, is_whole ? 7 : 1, 9));
    return g_strdup(g_ascii_formatd(text, sizeof text, format, value + 0.0));
}

/* 1, 2 or 5 times a power of ten. */
static double tick_step(double min, double max, bool whole)
{
    double rough = (max / 2 - min / 2) / 3, power = pow(10, floor(log10(rough)));
    double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    return whole ? fmax(step, 1) : step;
}

static void append_ticks(GString *out, const Curve *curve, bool vertical)
{
    double min = vertical ? curve->y_min : curve->x_min, max = vertical ? curve->y_max : curve->x_max;
    bool logarithmic = vertical && curve->logarithmic;
    double step = max > min ? tick_step(min, max, logarithmic || (!vertical && max - min >= 1)) : 0;

    for (int i = 0; i < (step > 0 ? 8 : 1); i++) {
        double tick = step > 0 ? (ceil(min / step) + i) * step : min,
               value = logarithmic ? pow(10, tick) : tick;
        if (!(tick <= max + step / 1e6))
            break;
        g_autofree char *label = format_tick(value, logarithmic ? value : step);
        int at =
            (int)(vertical ? (1 - curve_y(curve, value)) * PLOT_HEIGHT : curve_x(curve, value) * PLOT_WIDTH);
        g_string_append_printf(out, "<line class='grid' x1='%d' x2='%d' y1='%d' y2='%d'/>", vertical ? 0 : at,
                               vertical ? PLOT_WIDTH : at, vertical ? at : 0, vertical ? at : PLOT_HEIGHT);
        append_label(out, vertical ? -6 : at, vertical ? at + 4 : PLOT_HEIGHT + 16,
                     vertical ? "text-anchor='end'" : "text-anchor='middle'", label);
    }
}

static char *describe_task(const Job *job, int task)
{
    GString *words = g_string_new(NULL);
    g_string_printf(words, "task %d", task);
    for (guint i = 0; job->plan && i < job->plan->sweep->len; i++)
        g_string_append_printf(
            words, "%s %.30s=%.30s", i ? "," : ":", ((SweepAxis *)job->plan->sweep->pdata[i])->name,
            plan_sweep_value(job->plan, i, task) ? plan_sweep_value(job->plan, i, task) : "");
    return g_string_free(words, FALSE);
}

/* Marks the first value of the line that is no number. */
static void append_first_gap(GString *out, const Curve *curve, guint first, guint length)
{
    for (guint i = first; i < first + length; i++) {
        const CurvePoint *point = &g_array_index(curve->points, CurvePoint, i);
        if (!isfinite(point->y)) {
            append_label(out, (int)(curve_x(curve, point->x) * PLOT_WIDTH), 10,
                         "class='bad' text-anchor='middle'", isnan(point->y) ? "nan" : "inf");
            return;
        }
    }
}

static void append_chart(GString *out, const Job *job, const Series *series, const char *name,
                         const Ranges *tasks)
{
    g_auto(Curve) curve = curve_of(series, name);
    g_autofree char *title = g_strconcat(name, curve.logarithmic ? " (log scale)" : NULL, NULL);
    guint lines = ranges_count(tasks);
    CurveBox box = {PLOT_WIDTH, PLOT_HEIGHT, CLAMP(POINTS_OF_A_CHART / MAX(lines, 1), 8, 2 * PLOT_WIDTH)};

    append_label(out, 0, -14, "class='name'", title);
    append_label(out, PLOT_WIDTH / 2, PLOT_HEIGHT + 33, "text-anchor='middle'",
                 curve.axis ? curve.axis : "line");
    append_ticks(out, &curve, true);
    append_ticks(out, &curve, false);
    for (guint first = 0, number = 0, length = 0; first < curve.points->len; first += length, number++) {
        const CurvePoint *point = &g_array_index(curve.points, CurvePoint, first);
        g_autofree char *whose = lines ? describe_task(job, point->task) : g_strdup(point->source);
        length = curve_line_length(&curve, first);
        g_string_append_printf(out, "\n<path class='c%u' %sd='",
                               (lines ? ranges_count_below(tasks, point->task) : number) % COLOURS,
                               length == 1 ? "style='stroke-width:6' " : "");
        curve_append_path(out, &curve, first, box);
        g_string_append(out, "'><title>");
        format_append_markup(out, whose);
        g_string_append(out, "</title></path>");
        append_first_gap(out, &curve, first, length);
    }
}

/* Returns the height that is used after it. */
static int append_notes(GString *out, const JobView *view, const Series *series, const Ranges *tasks, int y)
{
    bool is_array = view->task == NO_TASK && view->job->tasks;
    const char *notes[] = {
        !view->metrics && job_has_started(view->job, view->task) ? "Not fetched from the cluster yet."
        : !series->names->len ? "No numbers yet. Print a line such as: [LLM] step=1 loss=0.41"
                              : NULL,
        ranges_count(tasks) > COLOURS ? "A line for each task. In a browser, point at one to see which."
                                      : NULL,
        series->thinned ? "There are many lines, so only some are shown, at even distances." : NULL,
        series->cut || series->names->len > MOST_CHARTS ? "There are too many names to show them all." : NULL,
        is_array && ranges_count(view->job->all_tasks) > METRICS_MOST_TASKS
            ? "Only the first 2,000 tasks are shown."
            : NULL,
    };

    for (int task = -1, colour = 0; ranges_count(tasks) <= COLOURS && (task = ranges_next(tasks, task)) >= 0;
         colour++) {
        g_autofree char *words = describe_task(view->job, task);
        y += LINE;
        g_string_append_printf(out, "<path class='c%d' style='stroke-width:4' d='M20 %dh22'/>", colour,
                               y - 4);
        append_label(out, 50, y, "", words);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
        if (notes[i])
            append_label(out, 20, y += LINE, "", notes[i]);
    return y + LINE / 2;
}

char *view_metrics_svg(const JobView *view)
{
    g_autoptr(Series) series = series_new(view->metrics, false);
    g_autoptr(GString) body = g_string_new(NULL);
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    g_autoptr(Ranges) tasks = ranges_new();

    for (guint i = 0; view->task == NO_TASK && i < series->rows->len; i++)
        if (!ranges_has(tasks, g_array_index(series->rows, SeriesRow, i).task))
            ranges_add(tasks, g_array_index(series->rows, SeriesRow, i).task);
    for (guint i = 0; i < series->names->len && shown->len < MOST_CHARTS; i++)
        if (!series_is_counter(series->names->pdata[i]))
            g_ptr_array_add(shown, series->names->pdata[i]);
    if (!shown->len)
        g_ptr_array_extend(shown, series->names, NULL, NULL);

    guint columns = shown->len == 4 ? 2 : CLAMP(shown->len, 1, COLUMNS);
    for (guint i = 0; i < shown->len; i++) {
        g_string_append_printf(body, "<g transform='translate(%u %u)'>", i % columns * CELL_WIDTH + LEFT,
                               i / columns * CELL_HEIGHT + TOP);
        append_chart(body, view->job, series, shown->pdata[i], tasks);
        g_string_append(body, "</g>\n");
    }
    int height =
        append_notes(body, view, series, tasks, (int)((shown->len + columns - 1) / columns * CELL_HEIGHT));
    int width = (int)columns * CELL_WIDTH + 20;
    return g_strdup_printf(
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d'>\n%s"
        "<rect class='page' width='100%%' height='100%%'/>\n%s</svg>\n",
        width, height, width, height, style, body->str);
}
