/* A plan and its parts are made, freed, stored and loaded by their tables. */
#include "cache/jobs/plan.h"

#include "remote/slurm/submit.h"

static const char *const after_words[] = {
    [AFTER_OK] = "ok",           [AFTER_FAILED] = "failed", [AFTER_ANY] = "any",
    [AFTER_STARTED] = "started", [AFTER_EACH] = "each",     NULL,
};

static const Field after_fields[] = {
    {FIELD(After, kind), FIELD_WORD, .words = after_words},
    {FIELD(After, name), FIELD_TEXT},
    {FIELD(After, out), FIELD_TEXT},
    {FIELD(After, line), FIELD_INT},
    {FIELD(After, column), FIELD_INT},
    {FIELD(After, job_key), FIELD_INT64},
    {NULL},
};

static json_t *bytes_store(const void *bytes)
{
    gsize size = 0;
    const guchar *data = g_bytes_get_data((GBytes *)bytes, &size);
    g_autofree char *encoded = g_base64_encode(data, size);
    return json_string(encoded);
}

static void *bytes_load(const json_t *json)
{
    gsize size = 0;
    guchar *data = json_is_string(json) ? g_base64_decode(json_string_value(json), &size) : NULL;
    return data ? g_bytes_new_take(data, size) : NULL;
}

static const FieldType bytes_type = {(GDestroyNotify)g_bytes_unref, .store = bytes_store, .load = bytes_load};

static const Field file_fields[] = {
    {FIELD(StagedFile, path), FIELD_TEXT},
    {FIELD(StagedFile, mode), FIELD_UINT32},
    {FIELD(StagedFile, mtime), FIELD_INT64},
    {FIELD(StagedFile, data), FIELD_OBJECT, .type = &bytes_type},
    {NULL},
};

static const Field sync_fields[] = {
    {FIELD(SyncOrder, from), FIELD_TEXT},
    {FIELD(SyncOrder, remote_path), FIELD_TEXT},
    {FIELD(SyncOrder, copy), FIELD_TEXT},
    {FIELD(SyncOrder, exclude), FIELD_LIST},
    {FIELD(SyncOrder, link), FIELD_LIST},
    {FIELD(SyncOrder, in_place), FIELD_FLAG},
    {FIELD(SyncOrder, max_size), FIELD_INT64},
    {FIELD(SyncOrder, stage_dir), FIELD_TEXT},
    {NULL},
};

static const Field axis_fields[] = {
    {FIELD(SweepAxis, name), FIELD_TEXT},
    {FIELD(SweepAxis, values), FIELD_LIST},
    {FIELD(SweepAxis, count), FIELD_INT},
    {NULL},
};

static const Field carried_fields[] = {
    {FIELD(CarriedTask, task), FIELD_INT},
    {FIELD(CarriedTask, before), FIELD_INT},
    {NULL},
};

static void axis_free(void *axis)
{
    fields_clear(axis_fields, axis);
    g_free(axis);
}

static const FieldType after_type = {(GDestroyNotify)after_free, after_fields, sizeof(After)};
static const FieldType file_type = {(GDestroyNotify)staged_file_free, file_fields, sizeof(StagedFile)};
static const FieldType sync_type = {(GDestroyNotify)sync_order_free, sync_fields, sizeof(SyncOrder)};
static const FieldType carried_type = {g_free, carried_fields, sizeof(CarriedTask)};
static const FieldType axis_type = {axis_free, axis_fields, sizeof(SweepAxis)};

static const Field plan_fields[] = {
    {"stage", offsetof(Plan, staging_dir), FIELD_TEXT},
    {FIELD(Plan, script), FIELD_TEXT},
    {FIELD(Plan, prepare), FIELD_TEXT},
    {FIELD(Plan, args), FIELD_LIST},
    {FIELD(Plan, dependency), FIELD_TEXT},
    {FIELD(Plan, secrets), FIELD_LIST},
    {FIELD(Plan, dry_run), FIELD_FLAG},
    {FIELD(Plan, name), FIELD_TEXT},
    {FIELD(Plan, workdir), FIELD_TEXT},
    {FIELD(Plan, partition), FIELD_TEXT},
    {FIELD(Plan, output), FIELD_TEXT},
    {FIELD(Plan, error), FIELD_TEXT},
    {FIELD(Plan, array), FIELD_TEXT},
    {FIELD(Plan, splits), FIELD_FLAG},
    {FIELD(Plan, pack), FIELD_INT},
    {FIELD(Plan, waits_for_room), FIELD_FLAG},
    {FIELD(Plan, hold), FIELD_FLAG},
    {FIELD(Plan, marks), FIELD_FLAG},
    {FIELD(Plan, keeps_variables), FIELD_FLAG},
    {FIELD(Plan, attach_period), FIELD_INT},
    {FIELD(Plan, samples_gpus), FIELD_FLAG},
    {FIELD(Plan, has_rules), FIELD_FLAG},
    {FIELD(Plan, protect), FIELD_FLAG},
    {FIELD(Plan, warnings), FIELD_LIST},
    {FIELD(Plan, status_file), FIELD_TEXT},
    {FIELD(Plan, highlight), FIELD_TEXT},
    {FIELD(Plan, check), FIELD_TEXT},
    {FIELD(Plan, project), FIELD_TEXT},
    {FIELD(Plan, fetch_paths), FIELD_LIST},
    {FIELD(Plan, fetch_to), FIELD_TEXT},
    {FIELD(Plan, fetch_exclude), FIELD_LIST},
    {FIELD(Plan, fetch), FIELD_FLAG},
    {FIELD(Plan, fetch_every), FIELD_INT},
    {FIELD(Plan, image), FIELD_TEXT},
    {FIELD(Plan, environment), FIELD_TEXT},
    {FIELD(Plan, secrets_from_file), FIELD_FLAG},
    {FIELD(Plan, inputs), FIELD_TEXT},
    {FIELD(Plan, cluster_script), FIELD_TEXT},
    {FIELD(Plan, after), FIELD_ARRAY, .type = &after_type},
    {FIELD(Plan, files), FIELD_ARRAY, .type = &file_type},
    {FIELD(Plan, sweep), FIELD_ARRAY, .type = &axis_type},
    {FIELD(Plan, sweep_in_rows), FIELD_FLAG},
    {FIELD(Plan, carried), FIELD_ARRAY, .type = &carried_type},
    {FIELD(Plan, program), FIELD_TEXT},
    {FIELD(Plan, sync), FIELD_OBJECT, .type = &sync_type},
    {NULL},
};

const FieldType plan_type = {(GDestroyNotify)plan_free, plan_fields, sizeof(Plan)};

void after_free(After *after)
{
    if (after)
        fields_clear(after_fields, after);
    g_free(after);
}

SyncOrder *sync_order_new(void)
{
    return fields_new(&sync_type, NULL);
}

void sync_order_free(SyncOrder *order)
{
    if (order)
        fields_clear(sync_fields, order);
    g_free(order);
}

Plan *plan_new(void)
{
    return fields_new(&plan_type, NULL);
}

void plan_free(Plan *plan)
{
    if (!plan)
        return;
    fields_clear(plan_fields, plan);
    g_strfreev(plan->secret_values);
    g_free(plan);
}

bool plan_waits_for_each(const Plan *plan)
{
    for (guint i = 0; i < plan->after->len; i++)
        if (((After *)plan->after->pdata[i])->kind == AFTER_EACH)
            return true;
    return false;
}

static int count_of(const SweepAxis *axis)
{
    return axis->count ? axis->count : (int)g_strv_length(axis->values);
}

int plan_points(const Plan *plan)
{
    int points = 1;
    for (guint i = 0; i < plan->sweep->len; i++)
        points = count_of(plan->sweep->pdata[i]) * (plan->sweep_in_rows ? 1 : points);
    return points;
}

const char *plan_sweep_value(const Plan *plan, guint axis, int task)
{
    const SweepAxis *own = plan->sweep->pdata[axis];
    if (task < 0 || task >= plan_points(plan))
        return NULL;
    for (guint i = axis + 1; !plan->sweep_in_rows && i < plan->sweep->len; i++)
        task /= MAX(count_of(plan->sweep->pdata[i]), 1);
    return own->values[task % MAX(count_of(own), 1)];
}

static int compare_texts(const void *a, const void *b)
{
    return g_strcmp0(*(char *const *)a, *(char *const *)b);
}

char *plan_point(const Plan *plan, int task)
{
    g_autoptr(GPtrArray) pairs = g_ptr_array_new_with_free_func(g_free);

    if (!plan->sweep->len)
        return g_strdup_printf("%d", task);
    if (task >= plan_points(plan))
        return NULL;
    for (guint i = 0; i < plan->sweep->len; i++) {
        g_autofree char *value = text_quote(plan_sweep_value(plan, i, task));
        g_ptr_array_add(pairs, g_strconcat(((SweepAxis *)plan->sweep->pdata[i])->name, "=", value, NULL));
    }
    g_ptr_array_sort(pairs, compare_texts);
    g_ptr_array_add(pairs, NULL);
    return g_strjoinv("\n", (GStrv)pairs->pdata);
}
