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

int details_failed_task(const Job *job)
{
    int first = NO_TASK;
    GHashTableIter tasks;
    void *task = NULL, *value = NULL;

    if (!job->tasks)
        return NO_TASK;
    for (g_hash_table_iter_init(&tasks, job->tasks); g_hash_table_iter_next(&tasks, &task, &value);) {
        const Record *record = value;
        if ((first == NO_TASK || GPOINTER_TO_INT(task) < first) && record->state &&
            state_phase(record->state) == PHASE_ERROR)
            first = GPOINTER_TO_INT(task);
    }
    return first;
}
