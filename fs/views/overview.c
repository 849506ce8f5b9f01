/* overview.html: no script and nothing to fetch, so that any viewer shows it. */
#include "fs/views/facts.h"
#include "fs/views/format.h"

enum {
    LEAST_SLACK = 16 << 10
};

static const char head[] =
    "<!doctype html>\n<html lang=en><meta charset=utf-8><meta http-equiv=refresh content=30>\n"
    "<meta name=viewport content='width=device-width'>\n<style>\n"
    ":root{color-scheme:light dark;--line:#8884;--dim:#777;--c:#888}\n"
    "body{font:14px/1.5 system-ui,sans-serif;max-width:90em;margin:2em auto;padding:0 1.5em}\n"
    "h1{margin:0}h2{font-size:1.1em;margin:1.6em 0 .3em}summary{cursor:pointer;padding:.5em}\n"
    "table{width:100%;border-collapse:collapse;table-layout:fixed;font-variant-numeric:tabular-nums}\n"
    "th{text-align:left;font-weight:400}th,small{color:var(--dim)}\n"
    "td,th{padding:.3em .5em;border-bottom:1px solid var(--line);overflow-wrap:anywhere}\n"
    ".running{--c:#2f7fe0}.pending,.paused{--c:#b97d00}.done{--c:#2a9650}.error{--c:#e04545}\n"
    "b{color:var(--c)}.offline{border-left:4px solid #e04545;padding:.5em 1em;background:#e0454522}\n"
    ".bar{display:flex;height:10px;background:#8882}.bar i{background:var(--c);min-width:2px}\n"
    ".bar u{flex:none}.bar .wait{background:#b97d0066;min-width:0}\n"
    "@media(prefers-color-scheme:dark){:root{--dim:#aaa}}\n</style>\n";

static const struct {
    const char *title;
    Phase phase, other;
} sections[] = {
    {"Running", PHASE_RUNNING, PHASE_PAUSED},  {"Failed or unknown", PHASE_ERROR, PHASE_UNKNOWN},
    {"Waiting", PHASE_PENDING, PHASE_PENDING}, {"Drafts", PHASE_DRAFT, PHASE_DRAFT},
    {"Finished", PHASE_DONE, PHASE_CANCELED},
};

typedef struct {
    gint64 from, to;
} Span;

static void append_text(GString *out, const char *text)
{
    g_autofree char *printable = text_printable(text);
    g_autofree char *escaped = g_markup_escape_text(printable, -1);
    g_string_append(out, escaped);
}

static void append_link(GString *out, const Job *job, const char *file, const char *label)
{
    g_autofree char *dir = g_uri_escape_string(job->dir, NULL, FALSE);
    g_string_append_printf(out, "<a href=\"jobs/%s/%s\">", dir, file);
    append_text(out, label);
    g_string_append(out, "</a> ");
}

/* In whole numbers, which no locale writes differently. */
static void append_piece(GString *out, const char *tag, const char *class, gint64 part, gint64 whole)
{
    int tenths = (int)(1000 * CLAMP(part, 0, whole) / MAX(whole, 1));
    g_string_append_printf(out, "<%s class='%s' style='width:%d.%d%%'></%s>", tag, class, tenths / 10,
                           tenths % 10, tag);
}

static void append_timeline(GString *out, const Job *job, Span span, gint64 as_of)
{
    const Record *record = facts_record(job, NO_TASK);
    gint64 submitted = facts_submitted(job), whole = span.to - span.from,
           elapsed = facts_elapsed(record, as_of);
    gint64 waited_to = record->started               ? record->started
                       : record->ended               ? record->ended
                       : job_has_ended(job, NO_TASK) ? submitted
                                                     : as_of;

    if (!submitted)
        return;
    g_string_append(out, "<div class=bar>");
    append_piece(out, "u", "", submitted - span.from, whole);
    append_piece(out, "i", "wait", waited_to - submitted, whole);
    if (elapsed >= 0)
        append_piece(out, "i", "", elapsed, whole);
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
                append_piece(out, "i", waiting ? "wait" : phase_word(state_phase(state)),
                             json_integer_value(tasks), ranges_count(job->all_tasks));
        }
    g_string_append(out, "</div><small>");
    append_text(out, words);
    g_string_append(out, "</small>");
}

static void append_row(GString *out, const Job *job, Span span, gint64 as_of)
{
    const Record *record = facts_record(job, NO_TASK);
    const char *state = job_status(job, NO_TASK);
    gint64 elapsed = facts_elapsed(record, as_of);
    g_autofree char *id = job_id(job, NO_TASK);
    g_autofree char *time = elapsed < 0 ? g_strdup("") : format_clock(elapsed);
    g_autofree char *reason = facts_describe_reason(job);

    g_string_append_printf(out, "<tr class=%s><td>", phase_word(state_phase(state)));
    append_link(out, job, "", job->dir);
    g_string_append_printf(out, "<td>%s<td><b>", id ? id : "");
    append_text(out, state);
    g_string_append_printf(out, "</b><td>%s<td>", time);
    append_text(out, reason ? reason : job->tasks ? NULL : record->nodes);
    if (job->tasks)
        append_tasks(out, job);
    g_string_append(out, "<td>");
    append_timeline(out, job, span, as_of);
    g_string_append(out, "<td>");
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

static void open_table(GString *out, Span span)
{
    g_autofree char *length = format_span(span.to - span.from);
    g_string_append_printf(
        out,
        "<table><tr><th style=width:17%%>Job<th style=width:6%%>Id<th style=width:10%%>State"
        "<th style=width:7%%>Time<th>Reason or nodes<th style=width:20%%>Waiting and running, last %s"
        "<th style=width:12%%>Files\n",
        length);
}

static void append_section(GString *out, const char *title, GPtrArray *jobs, gint64 as_of)
{
    Span span = {as_of, as_of};

    for (guint i = 0; i < jobs->len; i++)
        if (facts_submitted(jobs->pdata[i]))
            span.from = MIN(span.from, facts_submitted(jobs->pdata[i]));
    g_string_append_printf(out, "<h2>%s <small>%u</small></h2>\n", title, jobs->len);
    open_table(out, span);
    for (guint i = 0; i < jobs->len; i++) {
        if (i == OVERVIEW_OPEN_ROWS) {
            g_string_append_printf(out, "</table><details><summary>%u older</summary>", jobs->len - i);
            open_table(out, span);
        }
        append_row(out, jobs->pdata[i], span, as_of);
    }
    g_string_append(out, jobs->len > OVERVIEW_OPEN_ROWS ? "</table></details>\n" : "</table>\n");
}

static void append_gpus(GString *out, const json_t *gpus)
{
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *row = json_array_get(gpus, i);
        g_string_append(out, i ? " &middot; " : "<p>Free GPUs: ");
        append_text(out, json_string_value(json_object_get(row, "type")));
        g_string_append_printf(out, " <b class=done>%d</b> of %d",
                               (int)json_integer_value(json_object_get(row, "free")),
                               (int)json_integer_value(json_object_get(row, "total")));
    }
}

char *view_overview(const ClusterView *cluster, GPtrArray *jobs, const json_t *gpus)
{
    GString *out = g_string_new(head);
    g_autoptr(GString) body = g_string_new(NULL);
    g_autofree char *age = facts_describe_age(cluster);
    g_autofree char *time = cluster->as_of ? text_time(cluster->as_of) : g_strdup("never");

    g_string_append(out, "<title>");
    append_text(out, cluster->name);
    g_string_append(out, "</title><h1>");
    append_text(out, cluster->name);
    g_string_append_printf(out, "</h1><small>Slurm last answered: %s</small>\n", time);
    if (age)
        g_string_append_printf(out, "<p class=offline>%s\n", age);
    g_string_append(out,
                    jobs->len ? "<p>" : "<p>No jobs yet. <a href=README>README</a> says how to submit one.");
    for (size_t s = 0; s < G_N_ELEMENTS(sections); s++) {
        const char *word = phase_word(sections[s].phase);
        g_autoptr(GPtrArray) members = g_ptr_array_new();
        for (guint i = jobs->len; i-- > 0;)
            if (job_phase(jobs->pdata[i], NO_TASK) == sections[s].phase ||
                job_phase(jobs->pdata[i], NO_TASK) == sections[s].other)
                g_ptr_array_add(members, jobs->pdata[i]);
        if (!members->len)
            continue;
        g_string_append_printf(out, "<a href=#%s>%s</a> <b class=%s>%u</b> &emsp;", word, sections[s].title,
                               word, members->len);
        g_string_append_printf(body, "<div id=%s></div>", word);
        append_section(body, sections[s].title, members, cluster->as_of);
    }
    append_gpus(out, gpus);
    /*
     * A browser reads up to the size from before its open, which refreshes the page: let it cut only blanks.
     */
    g_string_append_printf(out, "\n%s</html>%*s\n", body->str, (int)(LEAST_SLACK + body->len / 8), "");
    return g_string_free(out, FALSE);
}
