#include "cache/journal/document.h"

#include <stddef.h>

/* Names are the stored format: a later release may add to them, and must go on reading these. */
typedef struct {
    const char *name;
    char type; /* t text, n gint64, f flag */
    size_t offset;
} Field;

static const Field job_fields[] = {
    {"dir", 't', offsetof(Job, dir)},
    {"foreign", 'f', offsetof(Job, foreign)},
    {"protected", 'f', offsetof(Job, protected)},
    {"created", 'n', offsetof(Job, created)},
    {"changed", 'n', offsetof(Job, changed)},
    {"first_submitted", 'n', offsetof(Job, first_submitted)},
    {"error", 't', offsetof(Job, error)},
    {"notice", 't', offsetof(Job, notice)},
    {"transfer", 't', offsetof(Job, transfer)},
    {"commit", 't', offsetof(Job, commit)},
    {"dirty_tree", 'f', offsetof(Job, dirty_tree)},
    {"unconfirmed", 'f', offsetof(Job, provisional)},
    {"replaces", 'n', offsetof(Job, replaces)},
    {"owner", 'n', offsetof(Job, owner)},
    {"after_ids", 't', offsetof(Job, after_ids)},
    {"earliest", 'n', offsetof(Job, earliest)},
    {"day", 't', offsetof(Job, day)},
    {NULL},
};

static const Field attempt_fields[] = {
    {"started", 'n', offsetof(Attempt, started)},
    {"ended", 'n', offsetof(Attempt, ended)},
    {"nodes", 't', offsetof(Attempt, nodes)},
    {"cause", 't', offsetof(Attempt, cause)},
    {NULL},
};

static const char *const stages[] = {"draft",     "rejected", "submitting", "submitting",
                                     "submitted", "lost",     NULL};
static const char *const places[] = {"jobs", "history", "nowhere", "piece", NULL};

static void write_fields(json_t *json, const Field *fields, const void *object)
{
    for (const Field *field = fields; field->name; field++) {
        const void *slot = (const char *)object + field->offset;
        if (field->type == 't' && *(char *const *)slot)
            json_object_set_new(json, field->name, text_json_exact(*(char *const *)slot));
        else if (field->type == 'n' && *(const gint64 *)slot)
            json_object_set_new(json, field->name, json_integer(*(const gint64 *)slot));
        else if (field->type == 'f' && *(const bool *)slot)
            json_object_set_new(json, field->name, json_true());
    }
}

static void read_fields(const json_t *json, const Field *fields, void *object)
{
    for (const Field *field = fields; field->name; field++) {
        void *slot = (char *)object + field->offset;
        const json_t *value = json_object_get(json, field->name);
        if (field->type == 't')
            *(char **)slot = text_from_json(value);
        else if (field->type == 'n')
            *(gint64 *)slot = json_integer_value(value);
        else
            *(bool *)slot = json_is_true(value);
    }
}

static json_t *write_attempt(const void *item)
{
    const Attempt *attempt = item;
    json_t *json = json_pack("{sisi}", "task", attempt->task, "restart", attempt->restart);
    write_fields(json, attempt_fields, attempt);
    return json;
}

static void *read_attempt(const json_t *json)
{
    Attempt *attempt = g_new0(Attempt, 1);
    attempt->task = (int)json_integer_value(json_object_get(json, "task"));
    attempt->restart = (int)json_integer_value(json_object_get(json, "restart"));
    read_fields(json, attempt_fields, attempt);
    return attempt;
}

static json_t *write_text(const void *item)
{
    return text_json_exact(item);
}

static void *read_text(const json_t *json)
{
    return text_from_json(json);
}

static json_t *write_record(const void *item)
{
    return record_to_json(item);
}

static void *read_record(const json_t *json)
{
    return record_from_json(json);
}

static void write_list(json_t *json, const char *name, GPtrArray *items, json_t *(*write)(const void *))
{
    if (!items || !items->len)
        return;
    json_t *list = json_array();
    for (guint i = 0; i < items->len; i++)
        json_array_append_new(list, write(items->pdata[i]));
    json_object_set_new(json, name, list);
}

static void read_list(const json_t *json, const char *name, GPtrArray *items, void *(*read)(const json_t *))
{
    const json_t *list = json_object_get(json, name);
    for (size_t i = 0; i < json_array_size(list); i++) {
        void *item = read(json_array_get(list, i));
        if (item)
            g_ptr_array_add(items, item);
    }
}

static char *dump(json_t *taken)
{
    g_autoptr(json_t) json = taken;
    return json_dumps(json, JSON_COMPACT);
}

static json_t *parse(GBytes *text)
{
    gsize size = 0;
    const char *data = text ? g_bytes_get_data(text, &size) : NULL;
    return data ? json_loadb(data, size, 0, NULL) : NULL;
}

char *document_write(const Job *job, void (*more)(const Job *job, json_t *document))
{
    json_t *json = json_pack("{ssss}", "stage", stages[job->stage], "place", places[job->place]);

    write_fields(json, job_fields, job);
    json_object_set_new(json, "owed", json_integer(job->owed));
    more(job, json);
    write_list(json, "warnings", job->warnings, write_text);
    write_list(json, "attempts", job->attempts, write_attempt);
    write_list(json, "groups", job->groups, write_record);
    json_object_set_new(json, "events", text_json_exact(job->events->str));
    if (job->plan)
        json_object_set_new(json, "plan", plan_to_json(job->plan));
    if (job->record)
        json_object_set_new(json, "record", record_to_json(job->record));
    if (job->tasks) {
        g_autofree char *all = ranges_format(job->all_tasks);
        json_object_set_new(json, "all_tasks", json_string(all));
    }
    return dump(json);
}

static int word_index(const json_t *json, const char *name, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (g_strcmp0(json_string_value(json_object_get(json, name)), words[i]) == 0)
            return i;
    return -1;
}

static void read_tasks(const json_t *json, Job *job)
{
    const char *all = json_string_value(json_object_get(json, "all_tasks"));
    if (!all)
        return;
    g_autoptr(Ranges) ranges = ranges_parse(all);
    job_expect_tasks(job);
    if (ranges)
        ranges_unite(job->all_tasks, ranges);
    read_list(json, "groups", job->groups, read_record);
}

/* Format 1 had a flag for some of what is owed, and left the rest to be worked out. */
static unsigned read_owed(const json_t *json, const Job *job)
{
    static const char *const flags[] = {"withdrawn", "needs_retarget", "holds_secrets", "", "needs_fetch"};
    unsigned owed = (unsigned)json_integer_value(json_object_get(json, "owed"));

    if (json_object_get(json, "owed") || job_is_draft(job) || !job->plan)
        return owed;
    for (size_t bit = 0; bit < G_N_ELEMENTS(flags); bit++)
        owed |= json_is_true(json_object_get(json, flags[bit])) << bit;
    if (job->stage == STAGE_LOST)
        owed |= OWED_SEARCH | OWED_SECRETS;
    return owed | (job->record && job->plan->image && job->place == PLACE_JOBS ? OWED_IMPORT_REPORT : 0);
}

Job *document_read(GBytes *text, void (*more)(Job *job, const json_t *document))
{
    g_autoptr(json_t) json = parse(text);
    int stage = word_index(json, "stage", stages), place = word_index(json, "place", places);
    if (stage < 0 || place < 0)
        return NULL;

    g_autoptr(Job) job = job_new();
    job->stage = stage == STAGE_RECORDING ? STAGE_SUBMITTING : stage;
    job->place = place;
    read_fields(json, job_fields, job);
    read_list(json, "warnings", job->warnings, read_text);
    read_list(json, "attempts", job->attempts, read_attempt);
    read_tasks(json, job);
    g_autofree char *events = text_from_json(json_object_get(json, "events"));
    g_string_assign(job->events, events ? events : "");
    if (json_object_get(json, "plan"))
        job->plan = plan_from_json(json_object_get(json, "plan"));
    if (json_object_get(json, "record"))
        job->record = record_from_json(json_object_get(json, "record"));

    if (!job->dir || (job->stage == STAGE_SUBMITTED ? !job->record : !job_is_draft(job) && !job->plan))
        return NULL;
    job->owed = read_owed(json, job);
    more(job, json);
    return g_steal_pointer(&job);
}

char *document_write_task(const Record *record)
{
    return dump(record_to_json(record));
}

Record *document_read_task(GBytes *text)
{
    g_autoptr(json_t) json = parse(text);
    return json ? record_from_json(json) : NULL;
}
