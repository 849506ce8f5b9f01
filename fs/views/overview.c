/* overview.html: one file with nothing to fetch. A viewer that runs no script shows every row. */
#include "fs/views/curve.h"
#include "fs/views/facts.h"
#include "fs/views/format.h"
#include "remote/base/object.h"

#include <string.h>

extern const char overview_css[], overview_js[];

enum {
    LEAST_SLACK = 16 << 10,
    LONGEST_SPAN = 7 * 24 * 3600,
};

static const char head[] =
    "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'\">\n<noscript><meta http-equiv=refresh content=30></noscript>\n";

/* In the order of the page. */
static const struct {
    Phase phase;
    const char *title;
} sections[] = {
    {PHASE_ERROR, "Failed"},   {PHASE_UNKNOWN, "Unknown"},    {PHASE_RUNNING, "Running"},
    {PHASE_PAUSED, "Paused"},  {PHASE_PENDING, "Waiting"},    {PHASE_DRAFT, "Drafts"},
    {PHASE_DONE, "Completed"}, {PHASE_CANCELED, "Cancelled"},
};

typedef struct {
    gint64 from, to;
} Span;

static void open_link(GString *out, const Job *job, const char *file)
{
    g_autofree char *dir = g_uri_escape_string(job->dir, NULL, FALSE);
    g_string_append_printf(out, "<a href=\"jobs/%s/%s\">", dir, file);
}

static void append_link(GString *out, const Job *job, const char *file, const char *label)
{
    open_link(out, job, file);
    format_append_markup(out, label);
    g_string_append(out, "</a> ");
}

/* In whole numbers, which no locale writes differently. */
static void append_share(GString *out, const char *tag, const char *class, gint64 part, gint64 whole)
{
    int tenths = (int)(1000 * CLAMP(part, 0, whole) / MAX(whole, 1));
    g_string_append_printf(out, "<%s class='%s' style='width:%d.%d%%'></%s>", tag, class, tenths / 10,
                           tenths % 10, tag);
}

static void append_timeline(GString *out, const Job *job, Span span)
{
    const Record *record = facts_record(job, NO_TASK);
    gint64 submitted = MAX(facts_submitted(job), span.from), whole = span.to - span.from;
    gint64 elapsed = facts_elapsed(record, span.to);
    gint64 waited_to = record->started               ? record->started
                       : record->ended               ? record->ended
                       : job_has_ended(job, NO_TASK) ? submitted
                                                     : span.to;

    g_string_append_printf(out, "<td data-key=%" G_GINT64_FORMAT ">", facts_submitted(job));
    if (!job->record)
        return;
    g_string_append(out, "<div class=bar>");
    append_share(out, "u", "", submitted - span.from, whole);
    append_share(out, "i", "wait", waited_to - submitted, whole);
    if (elapsed >= 0 && record->started + elapsed >= span.from)
        append_share(out, "i", "", record->started + elapsed - MAX(record->started, span.from), whole);
    g_string_append(out, "</div>");
}

/* An array's limit is each task's. */
static void append_time(GString *out, const Job *job, gint64 as_of)
{
    const Record *record = facts_record(job, NO_TASK);
    gint64 elapsed = facts_elapsed(record, as_of);
    g_autofree char *time = format_clock(MAX(elapsed, 0)), *limit = format_span(record->time_limit);

    g_string_append_printf(out, "<td data-key=%" G_GINT64_FORMAT ">%s", elapsed + 1, elapsed < 0 ? "" : time);
    if (elapsed < 0 || !record->time_limit || job->tasks)
        return;
    g_string_append_printf(out, " <small>of %s</small><div class='bar limit'>", limit);
    append_share(out, "i", "", elapsed, record->time_limit);
    g_string_append(out, "</div>");
}

static void append_tasks(GString *out, const Job *job)
{
    g_autoptr(json_t) counts = facts_task_counts(job);
    g_autofree char *words = facts_describe_counts(counts);
    const char *state = NULL;
    json_t *tasks = NULL;

    g_string_append(out, "<div class=bar>");
    /* The bar fills from the left, so what still waits comes last. */
    for (int waiting = 0; waiting <= 1; waiting++)
        json_object_foreach(counts, state, tasks)
        {
            if ((state_phase(state) == PHASE_PENDING) == waiting)
                append_share(out, "i", waiting ? "wait" : phase_word(state_phase(state)),
                             json_integer_value(tasks), ranges_count(job->all_tasks));
        }
    g_string_append(out, "</div><small>");
    format_append_markup(out, words);
    g_string_append(out, "</small>");
}

/* Of a loss if there is one, else of the first name. */
static void append_curve(GString *out, const JobView *view)
{
    g_autoptr(Series) series = series_new(view->job->tasks ? NULL : view->metrics, false);
    const char *name = NULL;

    for (guint left = series->names->len; left > 0; left--) {
        const char *each = series->names->pdata[left - 1];
        if (!series_is_counter(each) && (!name || strstr(each, "loss") || !strstr(name, "loss")))
            name = each;
    }
    if (!name)
        return;
    g_auto(Curve) curve = curve_of(series, name);
    if (!curve.points->len)
        return;
    char last[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(last, sizeof last, "%.4g",
                    g_array_index(curve.points, CurvePoint, curve_line_length(&curve, 0) - 1).y);
    open_link(out, view->job, "metrics.svg");
    g_string_append(out, "<svg width=70 height=18><path d='");
    curve_append_path(out, &curve, 0, (CurveBox){70, 18, 40});
    g_string_append(out, "'/></svg><small>");
    format_append_markup(out, name);
    g_string_append_printf(out, "&nbsp;%s</small></a>", last);
}

static void append_row(GString *out, const JobView *view, Span span, bool with_curve)
{
    const Job *job = view->job;
    const Record *record = facts_record(job, NO_TASK);
    const char *phase = phase_word(facts_phase(view));
    g_autofree char *id = job_id(job, NO_TASK), *cause = view_cause(view),
                    *reason = facts_describe_reason(job);

    g_string_append_printf(out, "<tr class=%s data-phase=%s data-name=\"", phase, phase);
    format_append_markup(out, job->foreign && record->name ? record->name : job->dir);
    g_string_append(out, "\"><td>");
    append_link(out, job, "", job->dir);
    g_string_append_printf(out, "<td>%s <td><b>", id ? id : "");
    format_append_markup(out, job_status(job, NO_TASK));
    g_string_append(out, "</b>");
    append_time(out, job, view->as_of);
    g_string_append(out, " <td>");
    format_append_markup(out, cause ? cause : reason ? reason : job->tasks ? NULL : record->nodes);
    if (job->tasks)
        append_tasks(out, job);
    g_string_append(out, " <td>");
    if (with_curve)
        append_curve(out, view);
    append_timeline(out, job, span);
    g_string_append(out, " <td>");
    if (job->tasks) {
        append_link(out, job, "tasks/", "tasks");
    } else if (job_has_started(job, NO_TASK)) {
        append_link(out, job, "stdout", "stdout");
        if (!job_logs_merged(job, NO_TASK))
            append_link(out, job, "stderr", "stderr");
    }
    append_link(out, job, "diagnosis", "why");
    g_string_append_c(out, '\n');
}

static void append_gpus(GString *out, const json_t *gpus)
{
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *row = json_array_get(gpus, i);
        g_string_append(out, i ? ", " : " &middot; Free GPUs: ");
        format_append_markup(out, object_text(row, "type"));
        g_string_append_printf(out, " <b class=done>%d</b> of %d", (int)object_number(row, "free"),
                               (int)object_number(row, "total"));
    }
}

/* Appends a button for each section that has jobs to `out`, and their rows, newest first, to `rows`. */
static void append_sections(GString *out, GString *rows, const ClusterView *cluster, GPtrArray *jobs,
                            Span span)
{
    g_autoptr(GArray) views = g_array_new(FALSE, FALSE, sizeof(JobView));
    guint curves = 0;

    for (guint left = jobs->len; left > 0; left--) {
        JobView view = view_of(cluster->details, jobs->pdata[left - 1], NO_TASK, cluster->as_of);
        g_array_append_val(views, view);
    }
    for (size_t s = 0; s < G_N_ELEMENTS(sections); s++) {
        guint count = 0;
        for (guint i = 0; i < views->len; i++) {
            const JobView *view = &g_array_index(views, JobView, i);
            if (facts_phase(view) != sections[s].phase)
                continue;
            append_row(rows, view, span, view->metrics && curves++ < 2 * OVERVIEW_DETAILED_ROWS);
            count++;
        }
        if (count)
            g_string_append_printf(out, "<button class=%s>%s <b>%u</b></button>",
                                   phase_word(sections[s].phase), sections[s].title, count);
    }
}

char *view_overview(const ClusterView *cluster, GPtrArray *jobs, const json_t *gpus)
{
    GString *out = g_string_new(head);
    g_autoptr(GString) rows = g_string_new(NULL);
    g_autofree char *age = facts_describe_age(cluster);
    g_autofree char *time = cluster->as_of ? text_time(cluster->as_of) : g_strdup("never");
    Span span = {cluster->as_of, cluster->as_of};

    for (guint i = 0; i < jobs->len; i++)
        if (facts_submitted(jobs->pdata[i]))
            span.from = CLAMP(facts_submitted(jobs->pdata[i]), span.to - LONGEST_SPAN, span.from);
    g_autofree char *length = format_span(span.to - span.from);

    format_append_markup(g_string_append(out, "<title>"), cluster->name);
    g_string_append_printf(out, "</title>\n<style>\n%s</style>\n<h1>", overview_css);
    format_append_markup(out, cluster->name);
    g_string_append_printf(out, "</h1><small>Slurm last answered: %s", time);
    append_gpus(out, gpus);
    g_string_append(out, "</small>\n");
    if (age)
        g_string_append_printf(out, "<p class=offline>%s</p>\n", age);
    if (!jobs->len)
        g_string_append(out, "<p>No jobs yet. <a href=README>README</a> says how to submit one.</p>\n");
    g_string_append(out, "<nav><input type=search placeholder=Filter aria-label=Filter>");
    append_sections(out, rows, cluster, jobs, span);
    /* A browser reads up to the size from before its open, which refreshes the page: let it cut only blanks.
     */
    g_string_append_printf(
        out,
        "</nav>\n<table><thead><tr><th style=width:14%%>Job<th style=width:5%%>Id<th style=width:8%%>State"
        "<th style=width:8%%>Time<th>Cause, reason or nodes<th style=width:13%%>Curve"
        "<th style=width:11%%>The last %s<th style=width:11%%>Files\n<tbody>\n%s</table>\n"
        "<p id=none hidden>No job matches.</p><p><button id=more hidden></button></p>\n<script>\n%s</script></html>%*s\n",
        length, rows->str, overview_js, (int)(LEAST_SLACK + rows->len / 8), "");
    return g_string_free(out, FALSE);
}
