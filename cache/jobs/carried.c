#include "cache/jobs/carried.h"

#include "cache/jobs/tasks.h"

static Record *copy_row(const Job *from, const Record *row)
{
    Record *copy = record_copy(row);
    if (!row->out) {
        g_autofree char *out = job_out_path(from, NO_TASK), *code = job_code(from, NO_TASK);
        record_set(&copy->out, out);
        record_set(&copy->code, code);
        copy->slot = !from->pieces->len ? 0 : row->group ? -1 : job_slot(from, row->task) + 1;
    }
    if (!row->output) {
        record_set(&copy->output, from->plan->output);
        record_set(&copy->error, from->plan->error);
    }
    return copy;
}

/* Adds the rows of these tasks, which keep their numbers. */
static void add_rows(GPtrArray *rows, const Job *from, const Ranges *tasks)
{
    for (int task = -1; (task = ranges_next(tasks, task)) >= 0;) {
        const Record *row = g_hash_table_lookup(from->tasks, GINT_TO_POINTER(task));
        if (row)
            g_ptr_array_add(rows, copy_row(from, row));
    }
    for (guint i = 0; i < from->groups->len; i++) {
        Record *group = copy_row(from, from->groups->pdata[i]);
        g_autoptr(Ranges) others = ranges_copy(group->group);
        ranges_subtract(others, tasks);
        ranges_subtract(group->group, others);
        g_ptr_array_add(rows, group);
    }
}

static void put_rows(Job *job, const GPtrArray *rows)
{
    if (rows->len && tasks_put(job, (Record **)rows->pdata, rows->len))
        tasks_summarise_carried(job);
}

void carried_take(Job *job)
{
    const Job *earlier = job_run_before(job);
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    g_autoptr(Ranges) same = ranges_new();

    if (!earlier || !job->tasks)
        return;
    for (guint i = 0; i < job->plan->carried->len; i++) {
        const CarriedTask *point = job->plan->carried->pdata[i];
        const Record *row = job_record(earlier, point->before);
        if (point->task == point->before) {
            ranges_add(same, point->task);
        } else if (row && !row->group) {
            Record *copy = copy_row(earlier, row);
            copy->shift += point->before - point->task;
            copy->task = point->task;
            g_ptr_array_add(rows, copy);
        }
    }
    add_rows(rows, earlier, same);
    put_rows(job, rows);
    for (guint i = 0; i < job->kept_runs->len; i++)
        carried_follow(job, job->kept_runs->pdata[i]);
}

void carried_follow(Job *job, const Job *run)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    g_autoptr(Ranges) tasks = ranges_new();

    g_autofree char *out = job_out_path(run, NO_TASK);
    for (int task = -1; job->record && (task = ranges_next(job->all_tasks, task)) >= 0;) {
        const Record *row = job_record(job, task);
        if (row && !row->shift && g_strcmp0(row->out, out) == 0)
            ranges_add(tasks, task);
    }
    add_rows(rows, run, tasks);
    put_rows(job, rows);
}

void carried_stop_following(Job *job)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    g_autoptr(Ranges) live = ranges_new();

    for (int task = -1; job->carried_state && (task = ranges_next(job->all_tasks, task)) >= 0;)
        if (job_record(job, task)->out && job_phase(job, task) <= PHASE_PENDING)
            ranges_add(live, task);
    if (ranges_count(live))
        add_rows(rows, job, live);
    for (guint i = 0; i < rows->len; i++)
        record_set_state(rows->pdata[i], STATE_CANCELLED);
    put_rows(job, rows);
}
