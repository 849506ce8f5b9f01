#include "fs/views/facts.h"

#include "fs/views/format.h"
#include "remote/base/object.h"

#include <string.h>

const Record *facts_record(const Job *job, int task)
{
    static const Record unknown = {.task = NO_TASK, .exit_code = -1, .signal = -1, .batch = true};
    const Record *record = job_record(job, task);

    return record ? record : &unknown;
}

JobView view_of(Details *details, Job *job, int task, gint64 as_of)
{
    JobView view = {job, task, as_of};
    if (!details || !job->record)
        return view;
    g_autofree char *status_file = job_status_file(job, task);
    view.progress = status_file ? details_peek(details, job, task, DETAIL_PROGRESS) : NULL;
    view.log_end = details_peek(details, job, task, DETAIL_LOG_END);
    view.usage = details_peek(details, job, task, DETAIL_USAGE);
    view.gpus = details_peek(details, job, task, DETAIL_GPUS);
    view.metrics = details_peek(details, job, task, DETAIL_METRICS);
    view.last_highlights = details_peek(details, job, task, DETAIL_LAST_HIGHLIGHTS);
    return view;
}

bool facts_is_summary(const Job *job, int task)
{
    return task == NO_TASK && job->tasks;
}

gint64 facts_elapsed(const Record *record, gint64 as_of)
{
    if (!record->started || !record->state || state_phase(record->state) == PHASE_PENDING)
        return -1;
    if (record->ended)
        return MAX(record->ended - record->started, 0);
    if (state_is_final(record->state) || state_of(record->state) == STATE_UNKNOWN)
        return -1;
    return MAX(as_of - record->started, 0);
}

gint64 facts_time_left(const Job *job, gint64 as_of)
{
    const Record *record = facts_record(job, NO_TASK);
    bool counts = !job->tasks && record->time_limit && record->started &&
                  job_phase(job, NO_TASK) == PHASE_RUNNING && !record->ended;
    return counts ? MAX(record->time_limit - facts_elapsed(record, as_of), 0) : -1;
}

gint64 facts_submitted(const Job *job)
{
    if (!job->record)
        return 0;
    return job->first_submitted ? job->first_submitted : job->record->submitted;
}

static void count(GTree *counts, const Record *record, guint tasks)
{
    char *state = (char *)(record->state ? record->state : "UNKNOWN");
    g_tree_insert(counts, state, GUINT_TO_POINTER(GPOINTER_TO_UINT(g_tree_lookup(counts, state)) + tasks));
}

static gboolean export_count(void *state, void *tasks, void *object)
{
    g_autofree char *name = text_printable(state);
    json_object_set_new(object, name, json_integer(GPOINTER_TO_UINT(tasks)));
    return FALSE;
}

json_t *facts_task_counts(const Job *job)
{
    if (!job->tasks)
        return json_null();

    g_autoptr(GTree) counts = g_tree_new((GCompareFunc)strcmp);
    GHashTableIter tasks;
    void *record = NULL;
    for (g_hash_table_iter_init(&tasks, job->tasks); g_hash_table_iter_next(&tasks, NULL, &record);)
        count(counts, record, 1);
    for (guint i = 0; i < job->groups->len; i++) {
        const Record *group = job->groups->pdata[i];
        count(counts, group, ranges_count(group->group));
    }

    json_t *object = json_object();
    g_tree_foreach(counts, export_count, object);
    return object;
}

char *facts_describe_counts(const json_t *counts)
{
    GString *out = g_string_new(NULL);
    const char *state = NULL;
    json_t *tasks = NULL;

    json_object_foreach((json_t *)counts, state, tasks)
        g_string_append_printf(out, "%s%d %s", out->len ? ", " : "", (int)json_integer_value(tasks), state);
    return g_string_free(out, FALSE);
}

char *facts_reason(const Job *job, int task)
{
    if (job->record)
        return g_strdup(facts_record(job, task)->reason);
    const char *why = job->life == JOB_REJECTED ? job->error : job->notice;
    return why ? g_strndup(why, strcspn(why, "\n")) : NULL;
}

bool facts_reason_is_telling(const Record *record)
{
    static const char *const vague[] = {"NonZeroExitCode", "JobLaunchFailure", "RaisedSignal", NULL};
    /* A cancelled job keeps the reason for which it last waited. */
    if (record->reason && state_of(record->state) == STATE_CANCELLED)
        return g_str_has_prefix(record->reason, "Dependency");
    return record->reason &&
           !(g_strv_contains(vague, record->reason) && (record->exit_code > 0 || record->signal > 0));
}

char *facts_describe_reason(const Job *job)
{
    const Record *record = facts_record(job, NO_TASK);

    if (!job->record || facts_reason_is_telling(record))
        return facts_reason(job, NO_TASK);
    if (state_of(record->state) != STATE_FAILED)
        return NULL;
    if (record->signal > 0)
        return format_signal(record->signal);
    return record->exit_code > 0 ? g_strdup_printf("exit status %d", record->exit_code) : NULL;
}

Phase facts_phase(const JobView *view)
{
    Phase phase = job_phase(view->job, view->task);
    if (!view->progress || phase != PHASE_DONE)
        return phase;

    g_autoptr(json_t) last = details_parse(view->progress);
    return g_strcmp0(object_text(last, "status"), "FAILURE") == 0 ? PHASE_ERROR : phase;
}

bool facts_is_node_local(const char *path)
{
    static const char *const folders[] = {"/tmp/",   "/var/tmp/",      "/dev/shm/",       "/run/",
                                          "/local/", "/localscratch/", "/scratch-local/", "/scratch/local/"};

    for (size_t i = 0; path && i < G_N_ELEMENTS(folders); i++)
        if (g_str_has_prefix(path, folders[i]))
            return true;
    return false;
}

json_t *facts_time(gint64 epoch)
{
    return epoch ? facts_take_text(text_time(epoch)) : json_null();
}

json_t *facts_number(gint64 number, gint64 least)
{
    return number >= least ? json_integer(number) : json_null();
}

json_t *facts_take_text(char *text)
{
    json_t *json = text_json(text);
    g_free(text);
    return json;
}

char *facts_describe_age(const ClusterView *cluster)
{
    const char *cause = cluster->online ? "waiting for Slurm" : "offline";
    if (cluster->online && !cluster->overdue)
        return NULL;
    if (!cluster->as_of)
        return g_strconcat(cause, ": Slurm has not answered yet, so this may be old; see connection", NULL);

    g_autofree char *age = format_span(cluster->now - cluster->as_of);
    g_autofree char *time = text_time(cluster->as_of);
    return g_strdup_printf("%s: this is %s old, as of %s; see connection", cause, age, time);
}
