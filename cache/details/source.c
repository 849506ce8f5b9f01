/* What the sources of details share. */
#include "cache/details/source.h"

GArray *batch_ids(const Batch *batch)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(guint32));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < batch->targets->len; i++) {
        const Target *target = batch->targets->pdata[i];
        if (g_hash_table_add(seen, GUINT_TO_POINTER(target->job->record->id)))
            g_array_append_val(ids, target->job->record->id);
    }
    return ids;
}

GBytes *source_json_bytes(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    GBytes *bytes = text_to_bytes(g_strdup(text ? text : ""));

    free(text);
    json_decref(json);
    return bytes;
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
