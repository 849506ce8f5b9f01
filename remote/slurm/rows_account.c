/* What only sacct's output needs. */
#include "remote/slurm/rows.h"

#include "remote/slurm/values.h"

#include <string.h>

enum {
    /* A job can be requeued only while slurmctld remembers it; ids take far longer to come round. */
    LONGEST_REQUEUE_GAP = 24 * 3600,
};

bool rows_share_submission(const Record *a, const Record *b)
{
    if (a->id != b->id || a->shape != b->shape)
        return false;
    return a->shape == SHAPE_HETEROGENEOUS || !a->submit_line || !b->submit_line ||
           a->submit_line == b->submit_line;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* By id, then oldest first; of two rows from one second, the one that has ended is the older. */
static int compare_rows(const void *left, const void *right)
{
    const Record *a = *(Record *const *)left, *b = *(Record *const *)right;
    if (a->id != b->id)
        return COMPARE(a->id, b->id);
    if (a->submitted != b->submitted)
        return COMPARE(a->submitted, b->submitted);
    return COMPARE((guint64)a->ended - 1, (guint64)b->ended - 1);
}

/* Among the sorted rows of one id, the first that is of the latest job to have had it. */
static guint find_latest_job(Record *const *rows, guint count)
{
    guint first = 0;
    gint64 alive_until = 0;
    for (guint i = 0; i < count; i++) {
        bool long_after = i > 0 && rows[i]->submitted - LONGEST_REQUEUE_GAP > alive_until;
        if (long_after || !rows_share_submission(rows[first], rows[i])) {
            first = i;
            alive_until = 0;
        }
        alive_until = MAX(alive_until, rows[i]->ended ? rows[i]->ended : G_MAXINT64);
    }
    return first;
}

static void follow(Record *row, Record *earlier)
{
    row->restarts = earlier->restarts;
    row->earlier = g_steal_pointer(&earlier->earlier);
    if (state_of(earlier->state) == STATE_RESIZING)
        return;
    row->restarts++;
    if (!row->earlier)
        row->earlier = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    g_ptr_array_add(row->earlier, record_copy(earlier));
}

/*
 * Copies to `kept` the latest row of each task of one job. A group gives up the tasks that later rows have.
 */
static void keep_latest_tasks(GPtrArray *kept, Record *const *rows, guint count)
{
    g_autoptr(GHashTable) latest = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < count; i++) {
        if (rows[i]->group)
            continue;
        Record *earlier = g_hash_table_lookup(latest, GINT_TO_POINTER(rows[i]->task));
        if (earlier)
            follow(rows[i], earlier);
        g_hash_table_insert(latest, GINT_TO_POINTER(rows[i]->task), rows[i]);
    }
    for (guint i = 0; i < count; i++)
        if (!rows[i]->group && g_hash_table_lookup(latest, GINT_TO_POINTER(rows[i]->task)) == rows[i])
            g_ptr_array_add(kept, record_copy(rows[i]));

    g_autoptr(Ranges) grouped = ranges_new();
    for (guint i = count; i-- > 0;) {
        if (!rows[i]->group)
            continue;
        Ranges *rest = ranges_new();
        ranges_subtract(rows[i]->group, grouped);
        for (int task = -1; (task = ranges_next(rows[i]->group, task)) >= 0;)
            if (!g_hash_table_contains(latest, GINT_TO_POINTER(task)))
                ranges_add(rest, task);
        ranges_unite(grouped, rest);
        ranges_free(rows[i]->group);
        rows[i]->group = rest;
        if (ranges_count(rest) > 0)
            g_ptr_array_add(kept, record_copy(rows[i]));
    }
}

void rows_keep_latest(GPtrArray *records)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    gsize count;
    g_autofree void **stolen = g_ptr_array_steal(records, &count);
    for (gsize i = 0; i < count; i++)
        g_ptr_array_add(all, stolen[i]);
    g_ptr_array_sort(all, compare_rows);

    Record *const *rows = (Record *const *)all->pdata;
    for (guint first = 0, end = 0; first < all->len; first = end) {
        while (end < all->len && rows[end]->id == rows[first]->id)
            end++;
        first += find_latest_job(rows + first, end - first);
        keep_latest_tasks(records, rows + first, end - first);
    }
}

GHashTable *rows_parse_scripts(const char *text)
{
    GHashTable *scripts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GRegex) heading = g_regex_new("^Batch Script for ([0-9]+)[^ \\n]*\\n-{80}\\n",
                                            G_REGEX_MULTILINE | G_REGEX_RAW | G_REGEX_NEWLINE_LF, 0, NULL);
    /* What precedes the first heading, then each id and its script. */
    g_auto(GStrv) parts = g_regex_split(heading, text, 0);
    for (size_t i = 1; parts[0] && parts[i] && parts[i + 1]; i += 2) {
        /* Older releases add a newline. */
        const char *script = parts[i + 1];
        if (g_str_has_prefix(script, "#!"))
            g_hash_table_insert(scripts, GUINT_TO_POINTER((guint)value_number(parts[i], G_MAXUINT32)),
                                g_strndup(script, strlen(script) - g_str_has_suffix(script, "\n\n")));
    }
    return scripts;
}
