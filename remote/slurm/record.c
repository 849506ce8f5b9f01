#include "remote/slurm/record.h"

#include "remote/base/fields.h"

#include <string.h>

static const char *const shape_names[] = {
    [SHAPE_SINGLE] = "single",
    [SHAPE_ARRAY] = "array",
    [SHAPE_HETEROGENEOUS] = "heterogeneous",
    NULL,
};

/* Once a marked field is known, it holds for later rows that do not tell it. */
static const Field fields[] = {
    {FIELD(Record, id), FIELD_UINT32},
    {FIELD(Record, raw_id), FIELD_UINT32},
    {FIELD(Record, task), FIELD_INT, .unset = NO_TASK},
    {FIELD(Record, state), FIELD_INTERNED},
    {FIELD(Record, reason), FIELD_INTERNED},
    {FIELD(Record, name), FIELD_INTERNED, .marked = true},
    {FIELD(Record, user), FIELD_INTERNED, .marked = true},
    {FIELD(Record, partition), FIELD_INTERNED, .marked = true},
    {FIELD(Record, account), FIELD_INTERNED, .marked = true},
    {FIELD(Record, qos), FIELD_INTERNED, .marked = true},
    {FIELD(Record, reservation), FIELD_INTERNED},
    {FIELD(Record, comment), FIELD_INTERNED},
    {FIELD(Record, dependency), FIELD_INTERNED},
    {FIELD(Record, nodes), FIELD_INTERNED},
    {FIELD(Record, batch_host), FIELD_INTERNED},
    {FIELD(Record, log_host), FIELD_INTERNED},
    {FIELD(Record, workdir), FIELD_INTERNED, .marked = true},
    {FIELD(Record, command), FIELD_INTERNED, .marked = true},
    {FIELD(Record, submit_line), FIELD_INTERNED, .marked = true},
    {FIELD(Record, output), FIELD_INTERNED},
    {FIELD(Record, error), FIELD_INTERNED},
    {FIELD(Record, submitted), FIELD_INT64, .marked = true},
    {FIELD(Record, started), FIELD_INT64},
    {FIELD(Record, ended), FIELD_INT64},
    {FIELD(Record, expected_start), FIELD_INT64},
    {FIELD(Record, time_limit), FIELD_INT64},
    {FIELD(Record, memory), FIELD_INT64, .marked = true},
    {FIELD(Record, node_count), FIELD_INT, .marked = true},
    {FIELD(Record, cpus), FIELD_INT, .marked = true},
    {FIELD(Record, gpus), FIELD_INT, .marked = true},
    {FIELD(Record, exit_code), FIELD_INT, .unset = -1},
    {FIELD(Record, signal), FIELD_INT, .unset = -1},
    {FIELD(Record, restarts), FIELD_INT},
    {FIELD(Record, release), FIELD_INT, .marked = true},
    {FIELD(Record, out), FIELD_INTERNED},
    {FIELD(Record, code), FIELD_INTERNED},
    {FIELD(Record, shift), FIELD_INT},
    {FIELD(Record, highlight), FIELD_INTERNED},
    {FIELD(Record, slot), FIELD_INT},
    {FIELD(Record, packed), FIELD_FLAG},
    {FIELD(Record, batch), FIELD_FLAG},
    {FIELD(Record, accounted), FIELD_FLAG},
    {FIELD(Record, shape), FIELD_WORD, .words = shape_names},
    {FIELD(Record, group), FIELD_OBJECT, .type = &ranges_type},
    {NULL},
};

const FieldType record_type = {(GDestroyNotify)record_free, fields, sizeof(Record)};

static const char **text_slot(Record *record, const Field *field)
{
    return G_STRUCT_MEMBER_P(record, field->offset);
}

static const char *text_of(const Record *record, const Field *field)
{
    return G_STRUCT_MEMBER(const char *, record, field->offset);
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
    Record *copy = g_memdup(record, sizeof *record);
    if (record->group)
        copy->group = ranges_copy(record->group);
    if (record->earlier)
        g_ptr_array_ref(record->earlier);
    for (const Field *field = fields; field->key; field++)
        if (field->kind == FIELD_INTERNED && text_of(copy, field))
            *text_slot(copy, field) = g_ref_string_acquire((char *)text_of(copy, field));
    return copy;
}

void record_free(Record *record)
{
    if (!record)
        return;
    fields_clear(fields, record);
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

void record_set_state(Record *record, State state)
{
    record_set(&record->state, state_word(state));
}

bool record_has_exit_mark(const Record *record)
{
    return record && record->packed && record->ended && record->exit_code >= 0;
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
    for (const Field *field = fields; field->key; field++)
        if (field->kind == FIELD_INTERNED
                ? text_of(a, field) != text_of(b, field)
                : field->kind != FIELD_OBJECT && field_number(field, a) != field_number(field, b))
            return false;
    return groups_equal(a->group, b->group);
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
    for (const Field *field = fields; field->key; field++) {
        if (field->marked && field->kind == FIELD_INTERNED && !text_of(fresh, field))
            record_set(text_slot(fresh, field), text_of(old, field));
        else if (field->marked && field->kind != FIELD_INTERNED && field_number(field, fresh) == field->unset)
            field_set_number(field, fresh, field_number(field, old));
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
    Record task = *group;
    task.group = NULL;
    Record *row = record_copy(&task);
    row->task = old->task;
    row->raw_id = old->raw_id;
    /* While a requeued task is COMPLETING, its row has the old start and already counts the restart. */
    bool counted = !old->started || (old->restarts && old->submitted >= old->started);
    row->restarts = old->restarts + !counted;
    /* A requeue moves the submission time on, which is how sacct's row of the earlier run is told apart. */
    row->submitted = MAX(old->submitted, old->started + 1);
    return row;
}
