/* queue and queue.json */
#include "fs/views/facts.h"
#include "fs/views/format.h"
#include "fs/views/table.h"

#include <string.h>

static const char *project_of(const Job *job)
{
    return job->plan ? job->plan->project : NULL;
}

/* For an array, how far it has come says more than one task's reason. */
static char *describe_reason(const Job *job)
{
    g_autofree char *reason = facts_describe_reason(job);
    if (job->life == JOB_REJECTED)
        return g_strdup("see error in its directory");
    if (!job->tasks)
        return g_steal_pointer(&reason);

    g_autoptr(json_t) counts = facts_task_counts(job);
    g_autofree char *tasks = facts_describe_counts(counts);
    return reason ? g_strdup_printf("%s (%s)", reason, tasks) : g_steal_pointer(&tasks);
}

static gint64 end_of(const Job *job)
{
    return job_is_live(job) ? 0 : facts_record(job, NO_TASK)->ended;
}

/* To the minute, in this machine's zone. */
static char *format_end(const Job *job)
{
    g_autofree char *time = end_of(job) ? text_time(end_of(job)) : NULL;
    return time ? g_strndup(time, strlen("2026-12-25T09:30")) : NULL;
}

/* A job that waits or runs needs no details here, and there may be thousands. */
static JobView view_of_row(const ClusterView *cluster, Job *job)
{
    return view_of(job_is_live(job) ? NULL : cluster->details, job, NO_TASK, cluster->as_of);
}

char *view_queue(const ClusterView *cluster, GPtrArray *jobs)
{
    static const char *const heads[] = {"DIRECTORY", "ID",      "STATE", "TIME", "NODES",
                                        "REASON",    "PROJECT", "END",   "LEFT", "CAUSE"};
    g_autoptr(Table) table = table_new(G_N_ELEMENTS(heads));
    GString *out = g_string_new(NULL);
    g_autofree char *age = facts_describe_age(cluster);

    if (age)
        g_string_append_printf(out, "# %s\n", age);
    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++)
        table_add(table, heads[i]);
    for (guint i = 0; i < jobs->len; i++) {
        Job *job = jobs->pdata[i];
        const Record *record = facts_record(job, NO_TASK);
        gint64 elapsed = facts_elapsed(record, cluster->as_of), left = facts_time_left(job, cluster->as_of);
        JobView view = view_of_row(cluster, job);

        table_add(table, job->dir);
        table_take(table, job_id(job, NO_TASK));
        table_add(table, job_status(job, NO_TASK));
        table_take(table, elapsed < 0 ? NULL : format_clock(elapsed));
        table_add(table, record->nodes);
        table_take(table, describe_reason(job));
        table_add(table, project_of(job));
        table_take(table, format_end(job));
        table_take(table, left < 0 ? NULL : format_clock(left));
        table_take(table, job->record ? view_cause(&view) : NULL);
    }
    table_append_to(table, out);
    return g_string_free(out, FALSE);
}

static json_t *row_json(const ClusterView *cluster, Job *job)
{
    gint64 as_of = cluster->as_of;
    JobView view = view_of_row(cluster, job);
    const Record *record = facts_record(job, NO_TASK);
    const char *state = job_status(job, NO_TASK);
    json_t *row = json_object();

    json_object_set_new(row, "directory", text_json(job->dir));
    json_object_set_new(row, "id", facts_take_text(job_id(job, NO_TASK)));
    json_object_set_new(row, "name", text_json(record->name ? record->name : job->dir));
    json_object_set_new(row, "state", text_json(state));
    json_object_set_new(row, "phase", text_json(phase_word(facts_phase(&view))));
    json_object_set_new(row, "reason", facts_take_text(facts_reason(job, NO_TASK)));
    json_object_set_new(row, "exit_code", facts_number(record->exit_code, 0));
    json_object_set_new(row, "elapsed", facts_number(facts_elapsed(record, as_of), 0));
    json_object_set_new(row, "time_limit", facts_number(record->time_limit, 1));
    json_object_set_new(row, "partition", text_json(record->partition));
    json_object_set_new(row, "nodes", text_json(record->nodes));
    json_object_set_new(row, "project", text_json(project_of(job)));
    json_object_set_new(row, "tasks", facts_task_counts(job));
    json_object_set_new(row, "ended", facts_time(end_of(job)));
    json_object_set_new(row, "time_left", facts_number(facts_time_left(job, as_of), 0));
    json_object_set_new(row, "cause", facts_take_text(view_cause(&view)));
    return row;
}

char *view_queue_json(const ClusterView *cluster, GPtrArray *jobs)
{
    json_t *rows = json_array();
    bool aged = (!cluster->online || cluster->overdue) && cluster->as_of;

    for (guint i = 0; i < jobs->len; i++)
        json_array_append_new(rows, row_json(cluster, jobs->pdata[i]));
    g_autoptr(json_t) queue =
        json_pack("{so sb so so so}", "cluster", text_json(cluster->name), "online", cluster->online, "as_of",
                  facts_time(cluster->as_of), "age",
                  facts_number(aged ? MAX(cluster->now - cluster->as_of, 0) : -1, 0), "jobs", rows);
    return format_json(queue);
}
