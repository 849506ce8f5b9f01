#include "cache/jobs/document.h"

#include "remote/base/object.h"

/* A save that is being recorded is on the disk by the time that anybody reads this. */
static const char *const lives[] = {"draft",     "rejected", "submitting", "submitting",
                                    "submitted", "lost",     NULL};
static const char *const places[] = {"jobs", "history", "nowhere", "kept", NULL};

static const Field state_fields[] = {
    {"stage", offsetof(Job, life), FIELD_WORD, .words = lives},
    {FIELD(Job, place), FIELD_WORD, .words = places},
    {FIELD(Job, owed), FIELD_INT, .unset = -1},
    {NULL},
};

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
    json_t *json = fields_store(job_fields, job);
    g_autoptr(json_t) state = fields_store(state_fields, job);
    g_autofree char *all = job->tasks ? ranges_format(job->all_tasks) : NULL;

    json_object_update(json, state);
    json_object_set_new(json, "events", text_json_exact(job->events->str));
    if (all)
        json_object_set_new(json, "all_tasks", json_string(all));
    more(job, json);
    return dump(json);
}

/* Format 1 had a flag for some of what is owed, and left the rest to be worked out. */
static unsigned owed_in_format_1(const json_t *json, const Job *job)
{
    static const char *const flags[] = {"withdrawn", "needs_retarget", "holds_secrets", "", "needs_fetch"};
    unsigned owed = job->life == JOB_LOST ? OWED_SEARCH | OWED_SECRETS : 0;

    if (job_is_draft(job) || !job->plan)
        return 0;
    for (size_t bit = 0; bit < G_N_ELEMENTS(flags); bit++)
        owed |= json_is_true(json_object_get(json, flags[bit])) << bit;
    return owed | (job->record && job->plan->image && job->place == PLACE_JOBS ? OWED_IMPORT_REPORT : 0);
}

Job *document_read(GBytes *text, GBytes *plan, void (*more)(Job *job, const json_t *document))
{
    g_autoptr(json_t) json = parse(text);
    g_autoptr(Job) job = job_new_from(json);
    /* Format 1 had the plan within the document. */
    if (job && (plan || json_object_get(json, "plan")))
        job->plan = plan ? document_read_value(&plan_type, plan)
                         : fields_new(&plan_type, json_object_get(json, "plan"));
    if (!job || !fields_load(state_fields, job, json) || !job->dir ||
        (job->life == JOB_SUBMITTED ? !job->record : !job_is_draft(job) && !job->plan))
        return NULL;

    const char *all = object_text(json, "all_tasks");
    g_autoptr(Ranges) tasks = all ? ranges_parse(all) : NULL;
    g_autofree char *events = text_from_json(json_object_get(json, "events"));
    if (all)
        job_expect_tasks(job);
    if (tasks)
        ranges_unite(job->all_tasks, tasks);
    g_string_assign(job->events, events ? events : "");
    if (!json_object_get(json, "owed"))
        job->owed = owed_in_format_1(json, job);
    more(job, json);
    return g_steal_pointer(&job);
}

char *document_write_value(const FieldType *type, const void *value)
{
    return dump(fields_store(type->fields, value));
}

void *document_read_value(const FieldType *type, GBytes *text)
{
    g_autoptr(json_t) json = parse(text);
    return json ? fields_new(type, json) : NULL;
}
