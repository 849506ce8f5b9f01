/* tasks.tsv and tasks.json */
#include "fs/views/facts.h"
#include "fs/views/format.h"
#include "fs/views/series.h"

#include <math.h>
#include <string.h>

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

/* The last values of each task. One that DETAIL_METRICS does not cover has those of its last highlight. */
typedef struct {
    Series *series;
    GHashTable *first_rows; /* task -> one more than the index of its first row */
} LastValues;

static LastValues last_values_new(const JobView *view, GHashTable *highlights)
{
    LastValues last = {series_new(view->metrics, true), g_hash_table_new(NULL, NULL)};
    const GArray *rows = last.series->rows;

    for (guint left = rows->len; left > 0; left--)
        g_hash_table_insert(last.first_rows, GINT_TO_POINTER(g_array_index(rows, SeriesRow, left - 1).task),
                            GUINT_TO_POINTER(left));
    for (int task = -1; (task = ranges_next(view->job->all_tasks, task)) >= 0;) {
        const char *line = g_hash_table_lookup(highlights, GINT_TO_POINTER(task));
        if (!line || g_hash_table_contains(last.first_rows, GINT_TO_POINTER(task)))
            continue;
        g_hash_table_insert(last.first_rows, GINT_TO_POINTER(task), GUINT_TO_POINTER(rows->len + 1));
        series_add_line(last.series, task, line);
    }
    return last;
}

static void last_values_clear(LastValues *last)
{
    series_free(last->series);
    g_hash_table_unref(last->first_rows);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LastValues, last_values_clear)

static char *last_value(const LastValues *last, int task, guint name)
{
    const GArray *rows = last->series->rows;
    guint first = GPOINTER_TO_UINT(g_hash_table_lookup(last->first_rows, GINT_TO_POINTER(task)));
    char *found = NULL;

    for (guint i = first - 1; first && i < rows->len && g_array_index(rows, SeriesRow, i).task == task; i++) {
        g_autofree char *value =
            series_value(&g_array_index(rows, SeriesRow, i), last->series->names->pdata[name]);
        if (value)
            text_set(&found, value);
    }
    return found;
}

static bool is_heading(const GString *header, const char *name)
{
    g_auto(GStrv) headings = g_strsplit(header->str, "\t", -1);
    return g_strv_contains((const char *const *)headings, name);
}

char *view_tasks_json(const JobView *view)
{
    const Job *job = view->job;
    g_autofree char *text = text_from_bytes(view->last_highlights);
    g_autoptr(GHashTable) highlights = index_highlights(text);
    g_auto(LastValues) last = last_values_new(view, highlights);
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
        json_object_set_new(row, "metrics", json_object());
        for (guint name = 0; name < last.series->names->len; name++) {
            g_autofree char *value = last_value(&last, task, name);
            if (value)
                json_object_set_new(json_object_get(row, "metrics"), last.series->names->pdata[name],
                                    isfinite(g_ascii_strtod(value, NULL))
                                        ? json_real(g_ascii_strtod(value, NULL))
                                        : json_string(value));
        }
        g_autofree char *line = json_dumps(row, JSON_REAL_PRECISION(15));
        g_string_append_printf(out, "%s\n%s", out->len > 1 ? "," : "", line);
    }
    return g_string_free(g_string_append(out, "\n]\n"), FALSE);
}

char *view_tasks_tsv(const JobView *view)
{
    const Job *job = view->job;
    guint axes = job->plan && job->plan->sweep ? job->plan->sweep->len : 0;
    g_autofree char *text = text_from_bytes(view->last_highlights);
    g_autoptr(GHashTable) highlights = index_highlights(text);
    GString *out = g_string_new("task");

    for (guint axis = 0; axis < axes; axis++)
        format_append_cell(out, ((const SweepAxis *)job->plan->sweep->pdata[axis])->name);
    bool mixed = ran_different_code(job);
    g_string_append_printf(out, "\tstate\texit_code\tseconds\thighlight%s", mixed ? "\tcode" : "");
    g_auto(LastValues) last = last_values_new(view, highlights);
    for (guint i = 0; i < last.series->names->len; i++) {
        const char *name = last.series->names->pdata[i];
        g_string_append_printf(out, "\t%s%s", name, is_heading(out, name) ? ".value" : "");
    }
    g_string_append_c(out, '\n');
    for (int task = -1; (task = ranges_next(job->all_tasks, task)) >= 0;) {
        const Record *record = facts_record(job, task);

        g_string_append_printf(out, "%d", task);
        for (guint axis = 0; axis < axes; axis++)
            format_append_cell(out, plan_sweep_value(job->plan, axis, task));
        format_append_cell(out, record->state);
        append_number(out, record->exit_code);
        append_number(out, facts_elapsed(record, view->as_of));
        format_append_cell(out, g_hash_table_lookup(highlights, GINT_TO_POINTER(task)));
        g_autofree char *code = mixed ? job_code(job, task) : NULL;
        if (mixed)
            format_append_cell(out, code);
        for (guint name = 0; name < last.series->names->len; name++) {
            g_autofree char *value = last_value(&last, task, name);
            format_append_cell(out, value);
        }
        g_string_append_c(out, '\n');
    }
    return g_string_free(out, FALSE);
}
