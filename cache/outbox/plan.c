#include "cache/outbox/plan.h"

#include "remote/slurm/submit.h"

#include <stddef.h>

/* One table for each structure drives making, freeing, storing and loading it. */
typedef enum {
    FIELD_TEXT,
    FIELD_LIST,
    FIELD_FLAG,
} FieldKind;

typedef struct {
    const char *key; /* in the journal, so it never changes */
    FieldKind kind;
    size_t offset;
} Field;

static const Field plan_fields[] = {
    {"stage", FIELD_TEXT, offsetof(Plan, stage)},
    {"script", FIELD_TEXT, offsetof(Plan, script)},
    {"prepare", FIELD_TEXT, offsetof(Plan, prepare)},
    {"args", FIELD_LIST, offsetof(Plan, args)},
    {"dependency", FIELD_TEXT, offsetof(Plan, dependency)},
    {"secrets", FIELD_LIST, offsetof(Plan, secrets)},
    {"dry_run", FIELD_FLAG, offsetof(Plan, dry_run)},
    {"name", FIELD_TEXT, offsetof(Plan, name)},
    {"workdir", FIELD_TEXT, offsetof(Plan, workdir)},
    {"partition", FIELD_TEXT, offsetof(Plan, partition)},
    {"output", FIELD_TEXT, offsetof(Plan, output)},
    {"error", FIELD_TEXT, offsetof(Plan, error)},
    {"array", FIELD_TEXT, offsetof(Plan, array)},
    {"hold", FIELD_FLAG, offsetof(Plan, hold)},
    {"marks", FIELD_FLAG, offsetof(Plan, marks)},
    {"protect", FIELD_FLAG, offsetof(Plan, protect)},
    {"warnings", FIELD_LIST, offsetof(Plan, warnings)},
    {"status_file", FIELD_TEXT, offsetof(Plan, status_file)},
    {"highlight", FIELD_TEXT, offsetof(Plan, highlight)},
    {"check", FIELD_TEXT, offsetof(Plan, check)},
    {"project", FIELD_TEXT, offsetof(Plan, project)},
    {"fetch_paths", FIELD_LIST, offsetof(Plan, fetch_paths)},
    {"fetch_to", FIELD_TEXT, offsetof(Plan, fetch_to)},
    {"fetch", FIELD_FLAG, offsetof(Plan, fetch)},
    {"image", FIELD_TEXT, offsetof(Plan, image)},
    {NULL},
};

static const Field sync_fields[] = {
    {"from", FIELD_TEXT, offsetof(SyncOrder, from)},
    {"remote_path", FIELD_TEXT, offsetof(SyncOrder, remote_path)},
    {"copy", FIELD_TEXT, offsetof(SyncOrder, copy)},
    {"exclude", FIELD_LIST, offsetof(SyncOrder, exclude)},
    {"link", FIELD_LIST, offsetof(SyncOrder, link)},
    {"in_place", FIELD_FLAG, offsetof(SyncOrder, in_place)},
    {NULL},
};

static const Field axis_fields[] = {
    {"name", FIELD_TEXT, offsetof(SweepAxis, name)},
    {"values", FIELD_LIST, offsetof(SweepAxis, values)},
    {NULL},
};

static const char *const after_words[] = {
    [AFTER_OK] = "ok",
    [AFTER_FAILED] = "failed",
    [AFTER_ANY] = "any",
    [AFTER_STARTED] = "started",
};

static void fields_clear(const Field *fields, void *owner)
{
    for (const Field *field = fields; field->key; field++) {
        if (field->kind == FIELD_TEXT)
            g_free(G_STRUCT_MEMBER(char *, owner, field->offset));
        else if (field->kind == FIELD_LIST)
            g_strfreev(G_STRUCT_MEMBER(GStrv, owner, field->offset));
    }
}

/* Takes `list`. */
static void list_store(json_t *object, const char *key, json_t *list)
{
    if (json_array_size(list) > 0)
        json_object_set(object, key, list);
    json_decref(list);
}

static json_t *fields_store(const Field *fields, const void *owner)
{
    json_t *object = json_object();
    for (const Field *field = fields; field->key; field++) {
        if (field->kind == FIELD_TEXT) {
            const char *text = G_STRUCT_MEMBER(char *, owner, field->offset);
            if (text)
                json_object_set_new(object, field->key, text_json_exact(text));
        } else if (field->kind == FIELD_LIST) {
            json_t *list = json_array();
            for (GStrv item = G_STRUCT_MEMBER(GStrv, owner, field->offset); item && *item; item++)
                json_array_append_new(list, text_json_exact(*item));
            list_store(object, field->key, list);
        } else if (G_STRUCT_MEMBER(bool, owner, field->offset)) {
            json_object_set_new(object, field->key, json_true());
        }
    }
    return object;
}

/* Fills an `owner` that holds nothing yet. What `object` lacks, or all if it is NULL, comes out empty. */
static void fields_load(const Field *fields, void *owner, const json_t *object)
{
    for (const Field *field = fields; field->key; field++) {
        const json_t *value = json_object_get(object, field->key);
        if (field->kind == FIELD_TEXT) {
            G_STRUCT_MEMBER(char *, owner, field->offset) = text_from_json(value);
        } else if (field->kind == FIELD_LIST) {
            GStrv list = g_new0(char *, json_array_size(value) + 1);
            for (size_t i = 0; i < json_array_size(value); i++) {
                char *text = text_from_json(json_array_get(value, i));
                list[i] = text ? text : g_strdup("");
            }
            G_STRUCT_MEMBER(GStrv, owner, field->offset) = list;
        } else {
            G_STRUCT_MEMBER(bool, owner, field->offset) = json_is_true(value);
        }
    }
}

static json_int_t number_load(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

void after_free(After *after)
{
    if (!after)
        return;
    g_free(after->name);
    g_free(after);
}

static json_t *after_store(const void *item)
{
    const After *after = item;
    return json_pack("{s:s, s:o, s:i, s:i, s:I}", "kind", after_words[after->kind], "name",
                     text_json_exact(after->name), "line", after->line, "column", after->column, "job_key",
                     (json_int_t)after->job_key);
}

static void *after_load(const json_t *object)
{
    After *after = g_new0(After, 1);
    for (size_t kind = 0; kind < G_N_ELEMENTS(after_words); kind++)
        if (g_strcmp0(json_string_value(json_object_get(object, "kind")), after_words[kind]) == 0)
            after->kind = (AfterKind)kind;
    after->name = text_from_json(json_object_get(object, "name"));
    after->line = (int)number_load(object, "line");
    after->column = (int)number_load(object, "column");
    after->job_key = number_load(object, "job_key");
    return after;
}

static json_t *file_store(const void *item)
{
    const StagedFile *file = item;
    json_t *object = json_pack("{s:o, s:I, s:I}", "path", text_json_exact(file->path), "mode",
                               (json_int_t)file->mode, "mtime", (json_int_t)file->mtime);
    if (file->data) {
        gsize size = 0;
        const guchar *bytes = g_bytes_get_data(file->data, &size);
        g_autofree char *encoded = g_base64_encode(bytes, size);
        json_object_set_new(object, "data", json_string(encoded));
    }
    return object;
}

static void *file_load(const json_t *object)
{
    StagedFile *file = g_new0(StagedFile, 1);
    file->path = text_from_json(json_object_get(object, "path"));
    file->mode = (guint32)number_load(object, "mode");
    file->mtime = number_load(object, "mtime");
    const char *encoded = json_string_value(json_object_get(object, "data"));
    if (encoded) {
        gsize size = 0;
        guchar *bytes = g_base64_decode(encoded, &size);
        file->data = g_bytes_new_take(bytes, size);
    }
    return file;
}

static void axis_free(SweepAxis *axis)
{
    fields_clear(axis_fields, axis);
    g_free(axis);
}

static json_t *axis_store(const void *axis)
{
    return fields_store(axis_fields, axis);
}

static void *axis_load(const json_t *object)
{
    SweepAxis *axis = g_new0(SweepAxis, 1);
    fields_load(axis_fields, axis, object);
    return axis;
}

static const struct {
    const char *key;
    size_t offset;
    json_t *(*store)(const void *item);
    void *(*load)(const json_t *object);
    GDestroyNotify free;
} plan_arrays[] = {
    {"after", offsetof(Plan, after), after_store, after_load, (GDestroyNotify)after_free},
    {"files", offsetof(Plan, files), file_store, file_load, (GDestroyNotify)staged_file_free},
    {"sweep", offsetof(Plan, sweep), axis_store, axis_load, (GDestroyNotify)axis_free},
};

static SyncOrder *sync_order_load(const json_t *object)
{
    SyncOrder *order = g_new0(SyncOrder, 1);
    fields_load(sync_fields, order, object);
    order->max_size = (guint64)number_load(object, "max_size");
    return order;
}

SyncOrder *sync_order_new(void)
{
    return sync_order_load(NULL);
}

void sync_order_free(SyncOrder *order)
{
    if (!order)
        return;
    fields_clear(sync_fields, order);
    g_free(order);
}

Plan *plan_new(void)
{
    return plan_from_json(NULL);
}

void plan_free(Plan *plan)
{
    if (!plan)
        return;
    fields_clear(plan_fields, plan);
    for (size_t i = 0; i < G_N_ELEMENTS(plan_arrays); i++)
        g_clear_pointer(&G_STRUCT_MEMBER(GPtrArray *, plan, plan_arrays[i].offset), g_ptr_array_unref);
    sync_order_free(plan->sync);
    g_free(plan);
}

json_t *plan_to_json(const Plan *plan)
{
    json_t *object = fields_store(plan_fields, plan);
    for (size_t i = 0; i < G_N_ELEMENTS(plan_arrays); i++) {
        const GPtrArray *items = G_STRUCT_MEMBER(GPtrArray *, plan, plan_arrays[i].offset);
        json_t *list = json_array();
        for (guint n = 0; n < items->len; n++)
            json_array_append_new(list, plan_arrays[i].store(items->pdata[n]));
        list_store(object, plan_arrays[i].key, list);
    }
    if (plan->sync) {
        json_t *sync = fields_store(sync_fields, plan->sync);
        json_object_set_new(sync, "max_size", json_integer((json_int_t)plan->sync->max_size));
        json_object_set_new(object, "sync", sync);
    }
    return object;
}

Plan *plan_from_json(const json_t *json)
{
    Plan *plan = g_new0(Plan, 1);
    fields_load(plan_fields, plan, json);
    for (size_t i = 0; i < G_N_ELEMENTS(plan_arrays); i++) {
        const json_t *list = json_object_get(json, plan_arrays[i].key);
        GPtrArray *items = g_ptr_array_new_with_free_func(plan_arrays[i].free);
        for (size_t n = 0; n < json_array_size(list); n++)
            g_ptr_array_add(items, plan_arrays[i].load(json_array_get(list, n)));
        G_STRUCT_MEMBER(GPtrArray *, plan, plan_arrays[i].offset) = items;
    }
    const json_t *sync = json_object_get(json, "sync");
    if (sync)
        plan->sync = sync_order_load(sync);
    return plan;
}

const char *plan_sweep_value(const Plan *plan, guint axis, int task)
{
    if (task < 0)
        return NULL;
    const char *value = NULL;
    guint rest = (guint)task;
    for (guint i = plan->sweep->len; i-- > 0;) {
        const SweepAxis *each = plan->sweep->pdata[i];
        guint count = g_strv_length(each->values);
        if (count == 0)
            return NULL;
        if (i == axis)
            value = each->values[rest % count];
        rest /= count;
    }
    return rest == 0 ? value : NULL;
}
