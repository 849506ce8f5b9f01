#include "cache/details/forms.h"

GBytes *details_dump(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);

    json_decref(json);
    return text_to_bytes(text ? text : g_strdup(""));
}

json_t *details_parse(GBytes *detail)
{
    gsize length = 0;
    const char *text = detail ? g_bytes_get_data(detail, &length) : NULL;
    g_autoptr(json_t) json = length ? json_loadb(text, length, 0, NULL) : NULL;

    return json_is_object(json) ? g_steal_pointer(&json) : json_null();
}

Ranges *details_failed_tasks(const Job *job)
{
    Ranges *failed = ranges_new();

    for (int task = -1; (task = ranges_next(job->all_tasks, task)) >= 0;) {
        const Record *row = g_hash_table_lookup(job->tasks, GINT_TO_POINTER(task));
        if (row && row->state && state_phase(row->state) == PHASE_ERROR)
            ranges_add(failed, task);
    }
    return failed;
}

const char *details_tag(const Job *job)
{
    return job->plan && job->plan->highlight ? job->plan->highlight : DEFAULT_HIGHLIGHT;
}

bool details_same_tag(const Job *a, const Job *b)
{
    return g_str_equal(details_tag(a), details_tag(b));
}

bool details_is_staged(const Job *job, const char *path)
{
    return job->plan && job->plan->staging_dir && g_str_has_prefix(path, job->plan->staging_dir);
}

void details_own_times(const Job *job, int task, const char *path, gint64 *from, gint64 *to)
{
    const Record *record = job_record(job, task);

    *from = *to = 0;
    if (!record || !path || details_is_staged(job, path))
        return;
    *from = MAX((record->restarts ? job->first_submitted : record->started) - DETAILS_CLOCK_SKEW, 0);
    if (job_has_ended(job, task) && record->ended)
        *to = record->ended + DETAILS_SETTLING;
}
