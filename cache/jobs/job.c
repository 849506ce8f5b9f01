#include "cache/jobs/job.h"

#include "remote/base/clock.h"
#include "remote/files/local.h"

#include <string.h>

static const Field attempt_fields[] = {
    {FIELD(Attempt, task), FIELD_INT},
    {FIELD(Attempt, restart), FIELD_INT},
    {FIELD(Attempt, started), FIELD_INT64},
    {FIELD(Attempt, ended), FIELD_INT64},
    {FIELD(Attempt, nodes), FIELD_TEXT},
    {FIELD(Attempt, cause), FIELD_TEXT},
    {NULL},
};

static void attempt_free(void *attempt)
{
    fields_clear(attempt_fields, attempt);
    g_free(attempt);
}

static json_t *text_store(const void *text)
{
    return text_json_exact(text);
}

static void *text_load(const json_t *json)
{
    return text_from_json(json);
}

static const FieldType attempt_type = {attempt_free, attempt_fields, sizeof(Attempt)};
static const FieldType text_type = {g_free, .store = text_store, .load = text_load};

const Field job_fields[] = {
    {FIELD(Job, dir), FIELD_TEXT},
    {FIELD(Job, day), FIELD_TEXT},
    {FIELD(Job, changed), FIELD_INT64},
    {FIELD(Job, replaces), FIELD_INT64},
    {FIELD(Job, owner), FIELD_INT64},
    {FIELD(Job, protected), FIELD_FLAG},
    {FIELD(Job, protected_there), FIELD_FLAG},
    {FIELD(Job, created), FIELD_INT64},
    {FIELD(Job, error), FIELD_TEXT},
    {FIELD(Job, notice), FIELD_TEXT},
    {FIELD(Job, transfer), FIELD_TEXT},
    {FIELD(Job, commit), FIELD_TEXT},
    {FIELD(Job, digest), FIELD_TEXT},
    {FIELD(Job, synced_again), FIELD_INT64},
    {FIELD(Job, fetched), FIELD_FLAG},
    {FIELD(Job, purged), FIELD_INT64},
    {FIELD(Job, dirty_tree), FIELD_FLAG},
    {FIELD(Job, warnings), FIELD_ARRAY, .type = &text_type},
    {FIELD(Job, after_ids), FIELD_TEXT},
    {FIELD(Job, offer), FIELD_OBJECT, .type = &piece_type},
    {FIELD(Job, offers), FIELD_INT},
    {FIELD(Job, held), FIELD_FLAG},
    {FIELD(Job, pieces), FIELD_ARRAY, .type = &piece_type},
    {FIELD(Job, foreign), FIELD_FLAG},
    {FIELD(Job, first_submitted), FIELD_INT64},
    {FIELD(Job, earliest), FIELD_INT64},
    {FIELD(Job, record), FIELD_OBJECT, .type = &record_type},
    {FIELD(Job, groups), FIELD_ARRAY, .type = &record_type},
    {FIELD(Job, attempts), FIELD_ARRAY, .type = &attempt_type},
    {FIELD(Job, carried_state), FIELD_TEXT},
    {"stdout_next_id", offsetof(Job, next_writer[STREAM_OUT].id), FIELD_UINT32},
    {"stdout_next_started", offsetof(Job, next_writer[STREAM_OUT].started), FIELD_INT64},
    {"stderr_next_id", offsetof(Job, next_writer[STREAM_ERR].id), FIELD_UINT32},
    {"stderr_next_started", offsetof(Job, next_writer[STREAM_ERR].started), FIELD_INT64},
    {"unconfirmed", offsetof(Job, provisional), FIELD_FLAG},
    {NULL},
};

Job *job_new_from(const json_t *document)
{
    g_autoptr(Job) job = g_new(Job, 1);
    *job = (Job){.references = 1, .kept_runs = g_ptr_array_new(), .events = g_string_new(NULL)};
    return fields_load(job_fields, job, document) ? g_steal_pointer(&job) : NULL;
}

Job *job_new(void)
{
    Job *job = job_new_from(NULL);
    job->created = clock_epoch();
    return job;
}

void job_expect_tasks(Job *job)
{
    if (job->tasks)
        return;
    job->tasks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)record_free);
    job->all_tasks = ranges_new();
}

Job *job_ref(Job *job)
{
    job->references++;
    return job;
}

void *job_attach(Job *job, const char *name, size_t size, GDestroyNotify release)
{
    void *part = g_malloc0(size);
    g_datalist_set_data_full(&job->attached, name, part, release);
    return part;
}

static void job_free(Job *job)
{
    fields_clear(job_fields, job);
    plan_free(job->plan);
    g_free(job->claim_name);
    ranges_free(job->all_tasks);
    g_ptr_array_unref(job->kept_runs);
    g_string_free(job->events, TRUE);
    g_clear_pointer(&job->tasks, g_hash_table_unref);
    g_clear_pointer(&job->dirty_tasks, g_hash_table_unref);
    g_clear_pointer(&job->kept_details, g_hash_table_unref);
    g_datalist_clear(&job->attached);
    g_free(job);
}

void job_unref(Job *job)
{
    while (job && --job->references == 0) {
        Job *successor = job->successor;
        job_free(job);
        job = successor;
    }
}

Job *job_latest(Job *job)
{
    while (job->successor)
        job = job->successor;
    return job;
}

const Record *job_record(const Job *job, int task)
{
    if (task == NO_TASK)
        return job->record;
    if (!job->tasks)
        return NULL;
    const Record *own = g_hash_table_lookup(job->tasks, GINT_TO_POINTER(task));
    for (guint i = 0; !own && i < job->groups->len; i++) {
        const Record *group = job->groups->pdata[i];
        if (ranges_has(group->group, task))
            own = group;
    }
    return own;
}

bool job_is_draft(const Job *job)
{
    return job->life == JOB_DRAFT || job->life == JOB_REJECTED;
}

bool job_is_submitting(const Job *job)
{
    return job->life == JOB_RECORDING || job->life == JOB_SUBMITTING;
}

Job *job_run_before(const Job *job)
{
    Job *newest = NULL;
    for (guint i = 0; i < job->kept_runs->len; i++)
        if (!newest || ((Job *)job->kept_runs->pdata[i])->key > newest->key)
            newest = job->kept_runs->pdata[i];
    return newest;
}

Job *job_last_run(Job *job)
{
    return job->record ? job : job_run_before(job);
}

bool job_has_live_kept_run(const Job *job)
{
    for (guint i = 0; i < job->kept_runs->len; i++)
        if (job_is_live(job->kept_runs->pdata[i]))
            return true;
    return false;
}

Piece *job_piece(const Job *job, guint32 id)
{
    for (guint left = job->pieces->len; left > 0; left--)
        if (((Piece *)job->pieces->pdata[left - 1])->id == id)
            return job->pieces->pdata[left - 1];
    return NULL;
}

const char *job_status(const Job *job, int task)
{
    static const char *const words[] = {[JOB_DRAFT] = "DRAFT",
                                        [JOB_REJECTED] = "REJECTED",
                                        [JOB_RECORDING] = "DRAFT",
                                        [JOB_SUBMITTING] = "SUBMITTING"};
    if (job->life < JOB_SUBMITTED)
        return words[job->life];
    const Record *record = job_record(job, task);
    if (task == NO_TASK && job->carried_state && state_phase(job->carried_state) < state_phase(record->state))
        return state_word(state_of(job->carried_state));
    return record && record->state ? record->state : "UNKNOWN";
}

State job_state(const Job *job, int task)
{
    return state_of(job_status(job, task));
}

Phase job_phase(const Job *job, int task)
{
    return state_phase(job_status(job, task));
}

static bool is_an_end(const Job *job, const Record *record)
{
    if (job->life != JOB_SUBMITTED)
        return job->life == JOB_LOST;
    const char *state = record ? record->state : NULL;
    if (record != job->record && (state_of(state) == STATE_COMPLETED || state_of(state) == STATE_FAILED))
        return true;
    bool awaits_offer = job->offer && record == job->record;
    return !job->provisional && !awaits_offer && (state_is_final(state) || state_of(state) == STATE_UNKNOWN);
}

bool job_itself_has_ended(const Job *job)
{
    return is_an_end(job, job->record);
}

bool job_has_ended(const Job *job, int task)
{
    bool carries_live =
        job->place == PLACE_KEPT && job->carried_state && state_phase(job->carried_state) <= PHASE_PENDING;
    return !(task == NO_TASK && (carries_live || job_has_live_kept_run(job))) &&
           is_an_end(job, job_record(job, task));
}

bool job_is_open(const Job *job)
{
    return job_is_live(job) || job->owed;
}

bool job_is_live(const Job *job)
{
    return !job_is_draft(job) && !job_has_ended(job, NO_TASK);
}

bool job_has_started(const Job *job, int task)
{
    const Record *record = job_record(job, task);
    if (!record)
        return false;
    Phase phase = job_phase(job, task);
    if (record->restarts > 0)
        return true;
    return phase != PHASE_PENDING && (record->nodes || phase != PHASE_CANCELED);
}

int job_slot(const Job *job, int task)
{
    const Record *row = job_record(job, task);
    if (row && row->out)
        return row->slot < 0 ? NO_TASK : row->slot ? row->slot - 1 : task + row->shift;
    if (!job->pieces->len)
        return task;
    const Piece *piece = row ? job_piece(job, row->id) : NULL;
    return piece ? piece_slot(piece, job->plan->pack, task) : NO_TASK;
}

char *job_id(const Job *job, int task)
{
    const Record *row = job_record(job, task);
    guint32 id = row ? row->id : job->record ? job->record->id : 0;
    int slot = id && task != NO_TASK ? job_slot(job, task) : NO_TASK;

    if (slot == NO_TASK)
        return id ? g_strdup_printf("%u", id) : NULL;
    return g_strdup_printf("%u%c%d", id, job->record->shape == SHAPE_ARRAY ? '_' : '+', slot);
}

bool job_id_parse(const char *text, guint32 *id, int *task)
{
    size_t length = strcspn(text, "_+");
    g_autofree char *head = g_strndup(text, length);
    guint64 number = 0, member = 0;

    if (!g_ascii_string_to_unsigned(head, 10, 1, G_MAXUINT32, &number, NULL) ||
        (text[length] && !g_ascii_string_to_unsigned(text + length + 1, 10, 0, G_MAXINT, &member, NULL)))
        return false;
    *id = number;
    *task = text[length] ? (int)member : NO_TASK;
    return true;
}

/* A heterogeneous job's script runs in its first component. */
static const Record *log_record(const Job *job, int task)
{
    if (task != NO_TASK || !job->tasks)
        return job_record(job, task);
    return job->record && job->record->shape == SHAPE_HETEROGENEOUS ? job_record(job, 0) : NULL;
}

/* What Slurm recorded outranks the plan, since the login's SBATCH_* variables or the site may change it. */
static const char *log_pattern(const Job *job, int task, Stream stream)
{
    const Record *record = log_record(job, task);
    if (record && record->output)
        return stream == STREAM_OUT ? record->output : record->error;
    if (!job->plan || !job->plan->output)
        return NULL;
    return stream == STREAM_OUT ? job->plan->output : job->plan->error;
}

static bool is_packed(const Job *job, int task)
{
    return task != NO_TASK && job_record(job, task) && job_record(job, task)->packed;
}

bool job_logs_merged(const Job *job, int task)
{
    const char *output = log_pattern(job, task, STREAM_OUT), *error = log_pattern(job, task, STREAM_ERR);
    return output && (!error || g_str_equal(output, error)) && !is_packed(job, task);
}

char *job_log_path(const Job *job, int task, Stream stream)
{
    const Record *record = log_record(job, task);
    const char *pattern = log_pattern(job, task, job_logs_merged(job, task) ? STREAM_OUT : stream);
    /* fs/spec/job-pack.sh writes these. */
    if (is_packed(job, task)) {
        g_autofree char *stage =
            record->out ? g_path_get_dirname(record->out) : g_strdup(job->plan->staging_dir);
        return g_strdup_printf("%s/slurm-task-%d.%s", stage, task + record->shift,
                               stream == STREAM_OUT ? "out" : "err");
    }
    if (!record || !pattern || (task != NO_TASK && job_slot(job, task) == NO_TASK))
        return NULL;
    Record as_it_ran = *record;
    if (task != NO_TASK && !record->group)
        as_it_ran.task = job_slot(job, task);
    return log_path_expand(pattern, &as_it_ran, record->group ? job_slot(job, task) : NO_TASK);
}

char *job_run_name(const Job *job, int task)
{
    const Record *record = job_record(job, task);
    int restarts = record ? record->restarts : 0;
    if (job->plan)
        return g_strdup_printf("%s/%d/%d", job->plan->staging_dir, task, restarts);
    return g_strdup_printf("%u@%" G_GINT64_FORMAT "/%d/%d", record ? record->id : 0, job->first_submitted,
                           task, restarts);
}

const char *job_workdir(const Job *job)
{
    if (job->plan && job->plan->workdir)
        return job->plan->workdir;
    return job->record ? job->record->workdir : NULL;
}

bool job_has_purged(const Job *job, const char *path)
{
    return job->purged && path && path_is_within(path, job->plan->staging_dir);
}

bool job_log_is_purged(const Job *job, int task, Stream stream)
{
    g_autofree char *path = job->purged ? job_log_path(job, task, stream) : NULL;
    return job_has_purged(job, path);
}

static bool is_array(const Job *job)
{
    return job->record && job->record->shape == SHAPE_ARRAY;
}

char *job_out_path(const Job *job, int task)
{
    const Plan *plan = job->plan;
    const Record *row = job_record(job, task);
    if (!plan)
        return NULL;
    if (row && row->out)
        return g_strdup_printf("%s/%d", row->out, task + row->shift);
    return is_array(job) && task != NO_TASK ? g_strdup_printf("%s/" STAGE_OUT "/%d", plan->staging_dir, task)
                                            : g_strconcat(plan->staging_dir, "/" STAGE_OUT, NULL);
}

char *job_code(const Job *job, int task)
{
    const Record *row = job_record(job, task);
    if (row && row->out)
        return g_strdup(row->code);
    if (!job->plan || !job->plan->program)
        return NULL;
    g_autofree char *both = g_strconcat(job->plan->program, job->digest, NULL);
    g_autofree char *sum = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    /* The letter keeps a spreadsheet from reading a number. */
    return g_strdup_printf("c%.7s", sum);
}

char *job_status_file(const Job *job, int task)
{
    const char *path = job->record && job->plan ? job->plan->status_file : NULL;
    if (!path || g_path_is_absolute(path))
        return g_strdup(path);
    g_autofree char *out = is_array(job) && task == NO_TASK ? NULL : job_out_path(job, task);
    return out ? g_build_filename(out, path, NULL) : NULL;
}

char *job_history_name(const Job *job)
{
    if (job->foreign)
        return g_strdup(job->dir);
    g_autofree char *name = text_component(job->dir, 200);
    if (!job->record)
        return g_strdup_printf("%s-unknown.%" G_GINT64_FORMAT, name, job->key);
    return g_strdup_printf("%s-%u", name, job->record->id);
}

char *job_path(const Job *job, int task)
{
    g_autofree char *tail = task == NO_TASK ? g_strdup("") : g_strdup_printf("/tasks/%d", task);
    if (job->place != PLACE_HISTORY)
        return g_strconcat("jobs/", job->dir, tail, NULL);
    g_autofree char *day = job_day(job), *name = job_history_name(job);
    return g_strconcat("history/", day, "/", name, tail, NULL);
}

char *job_day(const Job *job)
{
    if (job->day)
        return g_strdup(job->day);
    char *day = text_time(job->first_submitted ? job->first_submitted : job->created);
    day[strlen("2026-12-25")] = '\0';
    return day;
}
