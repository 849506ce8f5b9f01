/* info and info.json. The text is made from the JSON, so the two cannot disagree. */
#include "fs/views/facts.h"
#include "fs/views/format.h"
#include "fs/views/gpus.h"

#include <string.h>

static const Plan no_plan;

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static const char *either(const char *first, const char *second)
{
    return first ? first : second;
}

static json_t *attempt_json(int restart, gint64 started, gint64 ended, const char *nodes, const char *cause)
{
    return json_pack("{sI so so so so}", "attempt", (json_int_t)restart + 1, "started", facts_time(started),
                     "ended", facts_time(ended), "nodes", text_json(nodes), "cause", text_json(cause));
}

/* An array lists the earlier attempts of all its tasks, and then itself. */
static json_t *list_attempts(const Job *job, int task)
{
    json_t *list = json_array();
    const Record *record = job_record(job, task);
    int restarts = record ? record->restarts : 0;

    for (guint i = 0; job->attempts && i < job->attempts->len; i++) {
        const Attempt *earlier = job->attempts->pdata[i];
        if (task != NO_TASK && earlier->task != task)
            continue;
        json_t *entry =
            attempt_json(earlier->restart, earlier->started, earlier->ended, earlier->nodes, earlier->cause);
        if (earlier->task != task)
            put(entry, "task", json_integer(earlier->task));
        else
            restarts = MAX(restarts, earlier->restart + 1);
        json_array_append_new(list, entry);
    }
    if (record)
        json_array_append_new(list, attempt_json(restarts, record->started, record->ended, record->nodes,
                                                 job_has_ended(job, task) ? record->state : NULL));
    return list;
}

static void warn_of_log(json_t *warnings, const Job *job, int task)
{
    const Record *record = job_record(job, task);
    if (!record || (facts_is_summary(job, task) && !record->output))
        return;

    g_autofree char *path = job_log_path(job, task, STREAM_OUT);
    g_autofree char *error_path = job_log_path(job, task, STREAM_ERR);
    const char *local = facts_is_node_local(error_path) ? error_path : either(path, record->output);
    char *warning = NULL;

    if (!record->batch)
        warning = g_strdup(
            "there is no log: srun or salloc made this allocation, and its output went to that terminal");
    else if (facts_is_node_local(local))
        warning = g_strdup_printf(
            "the log %s is in a folder that usually only the compute node can see; set output to a path on a shared filesystem",
            local);
    else if (facts_is_summary(job, task))
        return;
    else if (!path && !record->output && !(job->plan && job->plan->output))
        warning = g_strdup(
            "the log's path is unknown: Slurm no longer has it, and neither a script nor a submit line names it");
    else if (!path && record->started)
        warning =
            g_strdup_printf("the log's path is unknown: Slurm did not report all that its pattern, %s, needs",
                            either(record->output, job->plan ? job->plan->output : ""));
    if (warning)
        json_array_append_new(warnings, facts_take_text(warning));
}

static json_t *list_warnings(const JobView *view)
{
    const Job *job = view->job;
    int task = view->task;
    json_t *warnings = json_array();
    const Record *record = facts_record(job, task);

    for (char **warning = job->plan ? job->plan->warnings : NULL; warning && *warning; warning++)
        json_array_append_new(warnings, text_json(*warning));
    for (guint i = 0; job->warnings && i < job->warnings->len; i++)
        json_array_append_new(warnings, text_json(job->warnings->pdata[i]));
    warn_of_log(warnings, job, task);
    g_autofree char *unused = job_has_ended(job, task) ? gpus_describe_unused(view) : NULL;
    if (unused)
        json_array_append_new(warnings, text_json(unused));
    if (g_strcmp0(record->reason, "DependencyNeverSatisfied") == 0)
        json_array_append_new(warnings,
                              facts_take_text(g_strdup_printf(
                                  "its dependency (%s) can never be met, so it will not start; see diagnosis",
                                  either(record->dependency, "on another job"))));
    return warnings;
}

/* A task's values, or for the whole sweep how many each variable takes. */
static json_t *sweep_json(const Plan *plan, int task)
{
    if (!plan->sweep || !plan->sweep->len)
        return json_null();

    json_t *values = json_object();
    for (guint i = 0; i < plan->sweep->len; i++) {
        const SweepAxis *axis = plan->sweep->pdata[i];
        g_autofree char *name = text_printable(axis->name);
        json_t *value = task == NO_TASK ? json_array() : text_json(plan_sweep_value(plan, i, task));
        for (char **each = axis->values; task == NO_TASK && *each; each++)
            json_array_append_new(value, text_json(*each));
        put(values, name, value);
    }
    return values;
}

static void put_outcome(json_t *info, const JobView *view, const Record *record)
{
    const Job *job = view->job;
    bool summary = facts_is_summary(job, view->task);

    put(info, "state", text_json(job_status(job, view->task)));
    put(info, "phase", text_json(phase_word(facts_phase(view))));
    put(info, "reason", text_json(record->reason));
    /* A rerun's own row says nothing of the tasks that it carries. */
    bool speaks = !summary || g_strcmp0(record->state, job_status(job, NO_TASK)) == 0;
    put(info, "exit_code", facts_number(speaks ? record->exit_code : -1, 0));
    put(info, "signal", facts_number(record->signal, 0));
    put(info, "error", text_json(job->life == JOB_REJECTED ? job->error : NULL));
    put(info, "notice", text_json(job->notice));
    put(info, "transfer", text_json(job->transfer));
    put(info, "task", facts_number(view->task, 0));
    put(info, "array",
        summary && job->all_tasks ? facts_take_text(ranges_format(job->all_tasks))
                                  : text_json(job->plan && !job->record ? job->plan->array : NULL));
    put(info, "tasks", summary ? facts_task_counts(job) : json_null());
}

static void put_request(json_t *info, const Record *record, const Plan *plan)
{
    put(info, "partition", text_json(either(record->partition, plan->partition)));
    put(info, "account", text_json(record->account));
    put(info, "qos", text_json(record->qos));
    put(info, "reservation", text_json(record->reservation));
    put(info, "dependency", text_json(either(record->dependency, record->state ? NULL : plan->dependency)));
    put(info, "nodes", text_json(record->nodes));
    put(info, "node_count", facts_number(record->node_count, 1));
    put(info, "cpus", facts_number(record->cpus, 1));
    put(info, "gpus", facts_number(record->gpus, 1));
    put(info, "memory", facts_number(record->memory, 1));
    put(info, "time_limit", facts_number(record->time_limit, 1));
}

static void put_places(json_t *info, const Job *job, int task, const Plan *plan)
{
    put(info, "workdir", text_json(job_workdir(job)));
    put(info, "stdout", facts_take_text(job_log_path(job, task, STREAM_OUT)));
    put(info, "stderr", facts_take_text(job_log_path(job, task, STREAM_ERR)));
    put(info, "staging_dir", text_json(plan->staging_dir));
    put(info, "project", text_json(plan->project));
    put(info, "commit", text_json(job->commit));
    put(info, "dirty", job->commit ? json_boolean(job->dirty_tree) : json_null());
    g_autofree char *purged = job->purged ? text_time(job->purged) : NULL;
    put(info, "purged", text_json(purged));
    g_autofree char *synced_again = job->synced_again ? text_time(job->synced_again) : NULL;
    put(info, "synced_again", text_json(synced_again));
}

static json_t *gather(const JobView *view)
{
    const Job *job = view->job;
    const Record *record = facts_record(job, view->task);
    const Plan *plan = job->plan ? job->plan : &no_plan;
    json_t *info = json_object();

    put(info, "id", facts_take_text(job_id(job, view->task)));
    put(info, "name", text_json(either(record->name, either(plan->name, job->dir))));
    put(info, "directory", text_json(job->dir));
    put_outcome(info, view, record);
    put(info, "sweep", sweep_json(plan, view->task));
    put_request(info, record, plan);
    put(info, "elapsed", facts_number(facts_elapsed(record, view->as_of), 0));
    put(info, "submitted", facts_time(facts_submitted(job)));
    put(info, "expected_start", facts_time(record->started ? 0 : record->expected_start));
    put(info, "started", facts_time(record->started));
    put(info, "ended", facts_time(record->ended));
    put_places(info, job, view->task, plan);
    put(info, "comment", text_json(record->comment));
    put(info, "protected", json_boolean(job->protected));
    put(info, "progress", view->progress ? details_parse(view->progress) : json_null());
    put(info, "attempts", list_attempts(job, view->task));
    put(info, "warnings", list_warnings(view));
    return info;
}

char *view_info_json(const JobView *view)
{
    g_autoptr(json_t) info = gather(view);
    return format_json(info);
}

/* Takes `text`. */
static void write_line(GString *out, const char *key, char *text)
{
    if (*text) {
        g_string_append_printf(out, "%s:%*s", key, MAX(15 - (int)strlen(key), 1), "");
        format_append_printable(out, text);
        g_string_append_c(out, '\n');
    }
    g_free(text);
}

static void write_clock(GString *out, const char *key, json_t *value)
{
    write_line(out, key, format_clock(json_integer_value(value)));
}

static void write_size(GString *out, const char *key, json_t *value)
{
    write_line(out, key, format_size(json_integer_value(value)));
}

static void write_signal(GString *out, const char *key, json_t *value)
{
    if (json_integer_value(value))
        write_line(out, key, format_signal((int)json_integer_value(value)));
}

static void write_counts(GString *out, const char *key, json_t *value)
{
    write_line(out, key, facts_describe_counts(value));
}

/* An object within, such as a status record's `kpi`, gives its own pairs. */
static void append_pairs(GString *line, json_t *object)
{
    const char *name = NULL;
    json_t *value = NULL;

    json_object_foreach(object, name, value)
    {
        g_autofree char *text = format_value(value);
        if (json_is_object(value))
            append_pairs(line, value);
        else
            g_string_append_printf(line, "%s%s=%s", line->len ? " " : "", name, text);
    }
}

static void write_pairs(GString *out, const char *key, json_t *object)
{
    GString *line = g_string_new(NULL);

    append_pairs(line, object);
    write_line(out, key, g_string_free(line, FALSE));
}

static void write_attempts(GString *out, const char *key, json_t *attempts)
{
    static const struct {
        const char *key, *lead;
    } parts[] = {{"attempt", ""},       {"task", " of task "}, {"nodes", " on "},
                 {"started", " from "}, {"ended", " to "},     {"cause", ": "}};

    for (size_t i = 0; json_array_size(attempts) > 1 && i < json_array_size(attempts); i++) {
        GString *line = g_string_new(NULL);
        for (size_t part = 0; part < G_N_ELEMENTS(parts); part++) {
            g_autofree char *text =
                format_value(json_object_get(json_array_get(attempts, i), parts[part].key));
            if (*text)
                g_string_append_printf(line, "%s%s", parts[part].lead, text);
        }
        write_line(out, "attempt", g_string_free(line, FALSE));
    }
}

static void write_warnings(GString *out, const char *key, json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++)
        write_line(out, "warning", format_value(json_array_get(warnings, i)));
}

static void write_field(GString *out, const char *key, json_t *value)
{
    static const struct {
        const char *key;
        void (*write)(GString *out, const char *key, json_t *value);
    } writers[] = {
        {"time_limit", write_clock}, {"elapsed", write_clock},     {"memory", write_size},
        {"signal", write_signal},    {"tasks", write_counts},      {"sweep", write_pairs},
        {"progress", write_pairs},   {"attempts", write_attempts}, {"warnings", write_warnings},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++)
        if (g_str_equal(key, writers[i].key)) {
            writers[i].write(out, key, value);
            return;
        }
    write_line(out, key, g_strchomp(format_value(value)));
}

char *view_info(const JobView *view)
{
    g_autoptr(json_t) info = gather(view);
    GString *out = g_string_new(NULL);
    const char *key = NULL;
    json_t *value = NULL;

    json_object_foreach(info, key, value) if (!json_is_null(value)) write_field(out, key, value);
    return g_string_free(out, FALSE);
}
