/* tasks.tsv and tasks.json */
#include "fs/views/facts.h"
#include "fs/views/format.h"

#include <string.h>

static bool is_number(const char *text)
{
    char *end = NULL;
    g_ascii_strtod(text, &end);
    return end != text && !*end && !text[strspn(text, "+-.0123456789eE")];
}

/* A spreadsheet runs a cell that starts like a formula, and reads on past tabs after an opening quote. */
static void append_cell(GString *out, const char *text)
{
    g_string_append_c(out, '\t');
    if (!text || !*text)
        return;
    char first = text[strspn(text, " ")];
    if (first && strchr("=+-@\"", first) && !is_number(text))
        g_string_append_c(out, '\'');
    format_append_printable(out, text);
}

static void append_number(GString *out, gint64 number)
{
    g_string_append_c(out, '\t');
    if (number >= 0)
        g_string_append_printf(out, "%" G_GINT64_FORMAT, number);
}

/* Task -> its line, which points into `text`. */
static GHashTable *index_highlights(char *text)
{
    GHashTable *lines = g_hash_table_new(NULL, NULL);
    char *rest = NULL;

    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *end = NULL;
        int task = (int)g_ascii_strtoll(line, &end, 10);
        if (end != line && *end == '\t')
            g_hash_table_insert(lines, GINT_TO_POINTER(task), end + 1);
    }
    return lines;
}

static bool ran_different_code(const Job *job)
{
    g_autofree char *own = job_code(job, NO_TASK);
    for (int task = -1; job->carried_state && (task = ranges_next(job->all_tasks, task)) >= 0;) {
        const Record *row = facts_record(job, task);
        if (row->out && job_has_started(job, task) && g_strcmp0(row->code, own) != 0)
            return true;
    }
    return false;
}

char *view_tasks_json(const JobView *view, GBytes *last_highlights)
{
    const Job *job = view->job;
    g_autofree char *text = text_from_bytes(last_highlights);
    g_autoptr(GHashTable) highlights = index_highlights(text);
    GString *out = g_string_new("[");

    for (int task = -1; (task = ranges_next(job->all_tasks, task)) >= 0;) {
        const Record *record = facts_record(job, task);
        json_t *values = json_object();
        for (guint axis = 0; job->plan && axis < job->plan->sweep->len; axis++) {
            g_autofree char *name = text_printable(((const SweepAxis *)job->plan->sweep->pdata[axis])->name);
            json_object_set_new(values, name, text_json(plan_sweep_value(job->plan, axis, task)));
        }
        g_autoptr(json_t) row =
            json_pack("{si so so so so so so so so}", "task", task, "id", facts_take_text(job_id(job, task)),
                      "sweep", values, "state", text_json(record->state), "exit_code",
                      facts_number(record->exit_code, 0), "signal", facts_number(record->signal, 0),
                      "seconds", facts_number(facts_elapsed(record, view->as_of), 0), "highlight",
                      text_json(g_hash_table_lookup(highlights, GINT_TO_POINTER(task))), "code",
                      facts_take_text(job_code(job, task)));
        g_autofree char *line = json_dumps(row, 0);
        g_string_append_printf(out, "%s\n%s", out->len > 1 ? "," : "", line);
    }
    return g_string_free(g_string_append(out, "\n]\n"), FALSE);
}

char *view_tasks_tsv(const JobView *view, GBytes *last_highlights)
{
    const Job *job = view->job;
    guint axes = job->plan && job->plan->sweep ? job->plan->sweep->len : 0;
    g_autofree char *text = text_from_bytes(last_highlights);
    g_autoptr(GHashTable) highlights = index_highlights(text);
    GString *out = g_string_new("task");

    for (guint axis = 0; axis < axes; axis++)
        append_cell(out, ((const SweepAxis *)job->plan->sweep->pdata[axis])->name);
    bool mixed = ran_different_code(job);
    g_string_append_printf(out, "\tstate\texit_code\tseconds\thighlight%s\n", mixed ? "\tcode" : "");
    for (int task = -1; (task = ranges_next(job->all_tasks, task)) >= 0;) {
        const Record *record = facts_record(job, task);

        g_string_append_printf(out, "%d", task);
        for (guint axis = 0; axis < axes; axis++)
            append_cell(out, plan_sweep_value(job->plan, axis, task));
        append_cell(out, record->state);
        append_number(out, record->exit_code);
        append_number(out, facts_elapsed(record, view->as_of));
        append_cell(out, g_hash_table_lookup(highlights, GINT_TO_POINTER(task)));
        g_autofree char *code = mixed ? job_code(job, task) : NULL;
        if (mixed)
            append_cell(out, code);
        g_string_append_c(out, '\n');
    }
    return g_string_free(out, FALSE);
}
