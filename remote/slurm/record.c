#include "remote/slurm/record.h"

#include <string.h>

typedef enum {
    FIELD_TEXT,
    FIELD_ID,
    FIELD_INT,
    FIELD_INT64,
} FieldType;

typedef struct {
    const char *key; /* in the journal, so never renamed */
    size_t offset;
    FieldType type;
    bool lasting; /* once known, it holds for later rows that do not tell it */
    int unknown;
} Field;

#define FIELD(member) #member, offsetof(Record, member)

static const Field fields[] = {
    {FIELD(id), FIELD_ID},
    {FIELD(raw_id), FIELD_ID},
    {FIELD(task), FIELD_INT, .unknown = NO_TASK},
    {FIELD(state), FIELD_TEXT},
    {FIELD(reason), FIELD_TEXT},
    {FIELD(name), FIELD_TEXT, .lasting = true},
    {FIELD(user), FIELD_TEXT, .lasting = true},
    {FIELD(partition), FIELD_TEXT, .lasting = true},
    {FIELD(account), FIELD_TEXT, .lasting = true},
    {FIELD(qos), FIELD_TEXT, .lasting = true},
    {FIELD(reservation), FIELD_TEXT},
    {FIELD(comment), FIELD_TEXT},
    {FIELD(dependency), FIELD_TEXT},
    {FIELD(nodes), FIELD_TEXT},
    {FIELD(batch_host), FIELD_TEXT},
    {FIELD(log_host), FIELD_TEXT},
    {FIELD(workdir), FIELD_TEXT, .lasting = true},
    {FIELD(command), FIELD_TEXT, .lasting = true},
    {FIELD(submit_line), FIELD_TEXT, .lasting = true},
    {FIELD(output), FIELD_TEXT},
    {FIELD(error), FIELD_TEXT},
    {FIELD(submitted), FIELD_INT64, .lasting = true},
    {FIELD(started), FIELD_INT64},
    {FIELD(ended), FIELD_INT64},
    {FIELD(expected_start), FIELD_INT64},
    {FIELD(time_limit), FIELD_INT64},
    {FIELD(memory), FIELD_INT64, .lasting = true},
    {FIELD(node_count), FIELD_INT, .lasting = true},
    {FIELD(cpus), FIELD_INT, .lasting = true},
    {FIELD(gpus), FIELD_INT, .lasting = true},
    {FIELD(exit_code), FIELD_INT, .unknown = -1},
    {FIELD(signal), FIELD_INT, .unknown = -1},
    {FIELD(restarts), FIELD_INT},
    {FIELD(release), FIELD_INT, .lasting = true},
};

static const Field *const fields_end = fields + G_N_ELEMENTS(fields);

static const char *const shape_names[] = {
    [SHAPE_SINGLE] = "single",
    [SHAPE_ARRAY] = "array",
    [SHAPE_HETEROGENEOUS] = "heterogeneous",
};

static const char **text_slot(Record *record, const Field *field)
{
    return G_STRUCT_MEMBER_P(record, field->offset);
}

static const char *text_of(const Record *record, const Field *field)
{
    return G_STRUCT_MEMBER(const char *, record, field->offset);
}

static gint64 number_of(const Record *record, const Field *field)
{
    if (field->type == FIELD_ID)
        return G_STRUCT_MEMBER(guint32, record, field->offset);
    if (field->type == FIELD_INT)
        return G_STRUCT_MEMBER(int, record, field->offset);
    return G_STRUCT_MEMBER(gint64, record, field->offset);
}

static void number_set(Record *record, const Field *field, gint64 value)
{
    if (field->type == FIELD_ID)
        G_STRUCT_MEMBER(guint32, record, field->offset) = (guint32)value;
    else if (field->type == FIELD_INT)
        G_STRUCT_MEMBER(int, record, field->offset) = (int)value;
    else
        G_STRUCT_MEMBER(gint64, record, field->offset) = value;
}

static bool is_known(const Record *record, const Field *field)
{
    if (field->type == FIELD_TEXT)
        return text_of(record, field) != NULL;
    return number_of(record, field) != field->unknown;
}

Record *record_new(void)
{
    Record *record = g_new(Record, 1);
    *record = (Record){.task = NO_TASK, .exit_code = -1, .signal = -1};
    return record;
}

Record *record_copy(const Record *record)
{
    if (!record)
        return NULL;
    Record *copy = g_memdup2(record, sizeof *record);
    if (record->group)
        copy->group = ranges_copy(record->group);
    if (record->earlier)
        g_ptr_array_ref(record->earlier);
    for (const Field *field = fields; field < fields_end; field++)
        if (field->type == FIELD_TEXT && text_of(copy, field))
            *text_slot(copy, field) = g_ref_string_acquire((char *)text_of(copy, field));
    return copy;
}

void record_free(Record *record)
{
    if (!record)
        return;
    for (const Field *field = fields; field < fields_end; field++)
        if (field->type == FIELD_TEXT)
            record_set(text_slot(record, field), NULL);
    ranges_free(record->group);
    g_clear_pointer(&record->earlier, g_ptr_array_unref);
    g_free(record);
}

void record_set(const char **field, const char *text)
{
    char *old = (char *)*field;
    if (old == text)
        return;
    *field = text ? g_ref_string_new_intern(text) : NULL;
    if (old)
        g_ref_string_release(old);
}

static bool groups_equal(const Ranges *a, const Ranges *b)
{
    if (!a || !b)
        return a == b;
    g_autofree char *first = ranges_format(a);
    g_autofree char *second = ranges_format(b);
    return g_str_equal(first, second);
}

bool record_equal(const Record *a, const Record *b)
{
    if (!a || !b)
        return a == b;
    for (const Field *field = fields; field < fields_end; field++)
        if (field->type == FIELD_TEXT ? text_of(a, field) != text_of(b, field)
                                      : number_of(a, field) != number_of(b, field))
            return false;
    return a->shape == b->shape && a->batch == b->batch && a->accounted == b->accounted &&
           groups_equal(a->group, b->group);
}

/* Accounting drops and rewrites characters, and at some sites keeps no comment, so squeue's text wins. */
static void inherit_exact_text(Record *fresh, const Record *old)
{
    static const size_t offsets[] = {offsetof(Record, name), offsetof(Record, comment),
                                     offsetof(Record, workdir), offsetof(Record, reservation)};
    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
        const char *text = G_STRUCT_MEMBER(const char *, old, offsets[i]);
        if (text)
            record_set(G_STRUCT_MEMBER_P(fresh, offsets[i]), text);
    }
    if (!fresh->submit_line)
        fresh->batch = old->batch;
    if (!fresh->time_limit)
        fresh->time_limit = old->time_limit;
}

void record_inherit(Record *fresh, const Record *old)
{
    if (!old)
        return;
    for (const Field *field = fields; field < fields_end; field++) {
        if (!field->lasting || is_known(fresh, field))
            continue;
        if (field->type == FIELD_TEXT)
            record_set(text_slot(fresh, field), text_of(old, field));
        else
            number_set(fresh, field, number_of(old, field));
    }
    if (fresh->accounted && old->name)
        inherit_exact_text(fresh, old);
    /* The two go together, since a missing `error` means that the logs are merged. */
    if (old->output && (!fresh->output || fresh->accounted)) {
        record_set(&fresh->output, old->output);
        record_set(&fresh->error, old->error);
    }

    /* `old` may be the row of a sibling or of the group, which says nothing about this task's run. */
    if (fresh->task != old->task || fresh->group)
        return;
    if (!fresh->raw_id)
        fresh->raw_id = old->raw_id;
    fresh->restarts = MAX(fresh->restarts, old->restarts);
    if (fresh->started && fresh->started == old->started) {
        if (!fresh->nodes)
            record_set(&fresh->nodes, old->nodes);
        if (old->batch_host && (!fresh->batch_host || fresh->accounted))
            record_set(&fresh->batch_host, old->batch_host);
        if (!fresh->log_host)
            record_set(&fresh->log_host, old->log_host);
    }
    if (fresh->accounted && !fresh->reason && fresh->state == old->state)
        record_set(&fresh->reason, old->reason);
}

Record *record_waiting_again(const Record *group, const Record *old)
{
    Record *row = record_copy(group);
    g_clear_pointer(&row->group, ranges_free);
    row->task = old->task;
    row->raw_id = old->raw_id;
    /* While a requeued task is COMPLETING, its row has the old start and already counts the restart. */
    bool counted = !old->started || (old->restarts && old->submitted >= old->started);
    row->restarts = old->restarts + !counted;
    /* A requeue moves the submission time on, which is how sacct's row of the earlier run is told apart. */
    row->submitted = MAX(old->submitted, old->started + 1);
    return row;
}

json_t *record_to_json(const Record *record)
{
    json_t *json = json_object();
    for (const Field *field = fields; field < fields_end; field++)
        if (is_known(record, field))
            json_object_set_new_nocheck(json, field->key,
                                        field->type == FIELD_TEXT ? text_json_exact(text_of(record, field))
                                                                  : json_integer(number_of(record, field)));
    json_object_set_new(json, "shape", json_string(shape_names[record->shape]));
    json_object_set_new(json, "batch", json_boolean(record->batch));
    if (record->accounted)
        json_object_set_new(json, "accounted", json_true());
    if (record->group) {
        g_autofree char *group = ranges_format(record->group);
        json_object_set_new(json, "group", json_string(group));
    }
    return json;
}

static bool read_shape(Record *record, const char *name)
{
    for (size_t i = 0; name && i < G_N_ELEMENTS(shape_names); i++) {
        if (g_str_equal(name, shape_names[i])) {
            record->shape = (Shape)i;
            return true;
        }
    }
    return false;
}

Record *record_from_json(const json_t *json)
{
    g_autoptr(Record) record = record_new();
    if (!read_shape(record, json_string_value(json_object_get(json, "shape"))))
        return NULL;
    for (const Field *field = fields; field < fields_end; field++) {
        const json_t *value = json_object_get(json, field->key);
        if (value && field->type == FIELD_TEXT) {
            g_autofree char *text = text_from_json(value);
            record_set(text_slot(record, field), text);
        } else if (json_is_integer(value)) {
            number_set(record, field, json_integer_value(value));
        }
    }
    record->batch = json_is_true(json_object_get(json, "batch"));
    record->accounted = json_is_true(json_object_get(json, "accounted"));

    const char *group = json_string_value(json_object_get(json, "group"));
    if (group) {
        record->group = *group ? ranges_parse(group) : ranges_new();
        if (!record->group)
            return NULL;
    }
    return g_steal_pointer(&record);
}

char *record_id(const Record *record)
{
    if (record->group) {
        g_autofree char *tasks = ranges_format(record->group);
        return g_strdup_printf("%u_[%s]", record->id, tasks);
    }
    if (record->shape == SHAPE_SINGLE || record->task == NO_TASK)
        return g_strdup_printf("%u", record->id);
    return g_strdup_printf("%u%c%d", record->id, record->shape == SHAPE_ARRAY ? '_' : '+', record->task);
}

typedef struct {
    const char *state, *phase;
    bool final;
} StateKind;

static const StateKind state_kinds[] = {
    {"COMPLETED", "done", true},
    {"PENDING", "pending"},
    {"RUNNING", "running"},
    {"FAILED", "error", true},
    {"CANCELLED", "canceled", true},
    {"TIMEOUT", "error", true},
    {"OUT_OF_MEMORY", "error", true},
    {"NODE_FAIL", "error", true},
    {"BOOT_FAIL", "error", true},
    {"DEADLINE", "error", true},
    {"PREEMPTED", "error", true},
    {"LAUNCH_FAILED", "error", true},
    {"RECONFIG_FAIL", "error", true},
    {"REVOKED", "canceled", true},
    {"COMPLETING", "running"},
    {"CONFIGURING", "running"},
    {"POWER_UP_NODE", "running"},
    {"RESIZING", "running"},
    {"SIGNALING", "running"},
    {"STAGE_OUT", "running"},
    {"UPDATE_DB", "running"},
    {"SUSPENDED", "paused"},
    {"STOPPED", "paused"},
    {"REQUEUED", "pending"},
    {"REQUEUE_FED", "pending"},
    {"REQUEUE_HOLD", "pending"},
    {"RESV_DEL_HOLD", "pending"},
    {"SPECIAL_EXIT", "pending"},
    {"EXPEDITING", "pending"},
    {"SUBMITTING", "pending"},
    {"DRAFT", "draft"},
    {"REJECTED", "error"},
};

static const StateKind *state_kind(const char *state)
{
    static const StateKind unknown = {"UNKNOWN", "unknown"};
    for (size_t i = 0; state && i < G_N_ELEMENTS(state_kinds); i++)
        if (g_str_equal(state, state_kinds[i].state))
            return &state_kinds[i];
    return &unknown;
}

const char *state_phase(const char *state)
{
    return state_kind(state)->phase;
}

bool state_is_final(const char *state)
{
    return state_kind(state)->final;
}
