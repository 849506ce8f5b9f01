#include "tests/unit/lib/slurm.h"

#include "remote/base/clock.h"
#include "remote/slurm/submit.h"

#include <errno.h>

ModelSlurm slurm;

static void job_free(void *data)
{
    ModelJob *job = data;
    g_free(job->name);
    g_free(job->dependency);
    g_free(job);
}

static void folder_free(void *data)
{
    ModelFolder *folder = data;
    g_free(folder->path);
    g_free(folder->verdict);
    ranges_free(folder->runs);
    g_string_free(folder->marks, TRUE);
    g_free(folder);
}

void model_reset(void)
{
    g_clear_pointer(&slurm.jobs, g_ptr_array_unref);
    g_clear_pointer(&slurm.folders, g_hash_table_unref);
    slurm = (ModelSlurm){
        .jobs = g_ptr_array_new_with_free_func(job_free),
        .folders = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, folder_free),
        .next_id = 100,
        .accounting = true,
        .remembers = 300,
        .accounting_lag = 3,
    };
}

ModelFolder *model_folder(const char *path)
{
    ModelFolder *folder = g_hash_table_lookup(slurm.folders, path);
    if (!folder) {
        folder = g_new(ModelFolder, 1);
        *folder = (ModelFolder){.path = g_strdup(path), .marks = g_string_new(NULL), .marked = true};
        g_hash_table_insert(slurm.folders, folder->path, folder);
    }
    return folder;
}

ModelJob *model_submit(const char *name, int tasks)
{
    ModelJob *job = g_new(ModelJob, 1);
    *job = (ModelJob){.id = slurm.next_id++, .name = g_strdup(name), .array = tasks, .count = MAX(tasks, 1)};
    for (int i = 0; i < job->count; i++)
        job->tasks[i] = (ModelTask){"PENDING", .submitted = clock_epoch()};
    g_ptr_array_add(slurm.jobs, job);
    return job;
}

static void write_mark(ModelJob *job, int number, const char *kind, const char *detail)
{
    g_autofree char *task = job->array ? g_strdup_printf("%d", number) : g_strdup("-");
    if (job->folder && job->folder->marked)
        g_string_append_printf(job->folder->marks, "%s %s %d %" G_GINT64_FORMAT " %s\n", kind, task,
                               job->tasks[number].restarts, clock_epoch(), detail);
}

static void set_task(ModelJob *job, int number, const char *state)
{
    ModelTask *task = &job->tasks[number];
    bool exits = g_str_equal(state, "COMPLETED") || g_str_equal(state, "FAILED");

    if (g_str_equal(state, "PENDING"))
        *task = (ModelTask){.restarts = task->restarts + (task->started != 0), .submitted = clock_epoch()};
    if (!task->started && (exits || g_str_equal(state, "RUNNING"))) {
        task->started = clock_epoch();
        write_mark(job, number, "start", "n1");
    }
    task->state = state;
    task->ended = state_is_final(state) ? clock_epoch() : 0;
    task->exit_code = g_str_equal(state, "FAILED") ? 3 : 0;
    if (exits)
        write_mark(job, number, "exit", task->exit_code ? "3" : "0");
}

void model_set(ModelJob *job, int task, const char *state)
{
    for (int i = 0; i < job->count; i++)
        if (task == NO_TASK || task == i)
            set_task(job, i, state);
}

bool model_has_ended(const ModelJob *job)
{
    for (int i = 0; i < job->count; i++)
        if (!job->tasks[i].ended)
            return false;
    return true;
}

static char *run_sbatch(ModelFolder *folder, const char *dependency)
{
    static char too_large[64];
    int live = MAX(folder->tasks, 1);
    for (guint i = 0; i < slurm.jobs->len; i++) {
        const ModelJob *job = slurm.jobs->pdata[i];
        for (int task = 0; task < job->count; task++)
            live += !job->tasks[task].ended;
    }
    g_snprintf(too_large, sizeof too_large, "An array may have %d tasks", slurm.most_tasks);
    folder->refusal = folder->sbatch == SBATCH_REFUSES                       ? "Invalid partition name"
                      : slurm.most_tasks && folder->tasks > slurm.most_tasks ? too_large
                      : slurm.most_live && live > slurm.most_live            ? "QOSMaxSubmitJobPerUserLimit"
                                                                             : NULL;
    if (folder->refusal)
        return g_strdup("refused");
    if (folder->sbatch == SBATCH_DIES_BEFORE)
        return g_strdup("unsure");
    g_autofree char *name = g_path_get_basename(folder->path);
    folder->job = model_submit(name, folder->tasks);
    folder->job->folder = folder;
    folder->job->dependency = g_strdup(dependency);
    return folder->sbatch == SBATCH_DIES_AFTER ? g_strdup("unsure")
                                               : g_strdup_printf("accepted %u", folder->job->id);
}

char *model_claim(const char *verb, const char *path, const char *token, const char *dependency, bool secrets)
{
    ModelFolder *folder = model_folder(path);
    if (g_str_equal(verb, "test"))
        return g_strdup_printf("say tried %s\n%s .\n", path,
                               folder->sbatch == SBATCH_REFUSES ? "refused" : "accepted 0");
    if (g_str_equal(verb, "follow") && !folder->synced)
        return g_strdup("early .\n");
    verb = g_str_equal(verb, "follow") ? "submit" : verb;

    if (!folder->verdict && (g_str_equal(verb, "submit") || g_str_equal(verb, "withdraw"))) {
        folder->verdict =
            g_str_equal(verb, "submit") ? run_sbatch(folder, dependency) : g_strdup("withdrawn");
        folder->holds_secrets = secrets && folder->sbatch != SBATCH_REFUSES;
        folder->claimed_at = clock_epoch();
    }
    if (!folder->verdict)
        return g_strdup("open 1 .\n");
    if (g_str_equal(folder->verdict, "unsure") && g_str_equal(verb, "adopt")) {
        g_free(folder->verdict);
        folder->verdict = g_strconcat("accepted ", token, NULL);
    }
    int age = (int)(clock_epoch() - folder->claimed_at);
    if (g_str_equal(folder->verdict, "unsure"))
        return g_strdup_printf("unsure %" G_GINT64_FORMAT " %d %d .\n", clock_epoch(), age, age);
    return g_strdup_printf("%s%s\n%s .\n", folder->refusal ? "say " : "",
                           folder->refusal ? folder->refusal : "", folder->verdict);
}

static bool is_remembered(const ModelTask *task)
{
    return !task->ended || clock_epoch() - task->ended < slurm.remembers;
}

static Record *row_of(const ModelJob *job, int number, bool accounted)
{
    const ModelTask *task = &job->tasks[number];
    bool lags = accounted && task->ended && clock_epoch() - task->ended < slurm.accounting_lag;
    g_autofree char *script = g_build_filename(job->folder ? job->folder->path : "/home/u",
                                               job->folder ? STAGE_SCRIPT : "run.sh", NULL);
    g_autofree char *line = g_strconcat("sbatch ", script, NULL);
    Record *row = record_new();

    row->id = job->id;
    row->raw_id = job->array ? job->id * 100 + (guint32)number : job->id;
    row->shape = job->array ? SHAPE_ARRAY : SHAPE_SINGLE;
    row->task = job->array ? number : NO_TASK;
    row->batch = true;
    row->accounted = accounted;
    row->submitted = task->submitted;
    row->started = task->started;
    row->restarts = task->restarts;
    row->ended = lags ? 0 : task->ended;
    row->exit_code = row->ended ? task->exit_code : -1;
    record_set(&row->state, !lags ? task->state : task->started ? "RUNNING" : "PENDING");
    record_set(&row->name, job->name);
    record_set(&row->workdir, "/home/u");
    record_set(&row->output, "/home/u/%j.out");
    record_set(&row->nodes, task->started ? "n1" : NULL);
    record_set(&row->dependency, job->dependency && *job->dependency ? job->dependency : NULL);
    record_set(accounted ? &row->submit_line : &row->command, accounted ? line : script);
    return row;
}

/* Slurm gives an array's waiting tasks one row between them. */
static void add_rows(GPtrArray *rows, const ModelJob *job, bool accounted)
{
    Record *group = NULL;
    for (int i = 0; i < job->count; i++) {
        const ModelTask *task = &job->tasks[i];
        bool grouped = job->array && !task->restarts && g_str_equal(task->state, "PENDING");
        if (!accounted && !is_remembered(task))
            continue;
        if (!grouped || !group)
            g_ptr_array_add(rows, row_of(job, i, accounted));
        if (grouped && !group) {
            group = rows->pdata[rows->len - 1];
            group->task = NO_TASK;
            group->raw_id = 0;
            group->group = ranges_new();
        }
        if (grouped)
            ranges_add(group->group, i);
    }
}

/* The latest job of that id. */
static ModelJob *find_job(guint32 id)
{
    for (guint left = slurm.jobs->len; left > 0; left--)
        if (((ModelJob *)slurm.jobs->pdata[left - 1])->id == id)
            return slurm.jobs->pdata[left - 1];
    return NULL;
}

GPtrArray *model_rows(bool accounted, const char *ids)
{
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    for (guint i = 0; i < slurm.jobs->len; i++) {
        const ModelJob *job = slurm.jobs->pdata[i];
        char id[16];
        g_snprintf(id, sizeof id, "%u", job->id);
        if (find_job(job->id) == job && (!ids || strstr(ids, id)))
            add_rows(rows, job, accounted);
    }
    return rows;
}

int model_act(Action action, const char *target, const char *argument)
{
    const char *next = strpbrk(target, " ,");
    if (next)
        model_act(action, next + 1, argument);

    char *rest = NULL;
    ModelJob *job = find_job((guint32)g_ascii_strtoull(target, &rest, 10));
    int only = *rest == '_' ? (int)g_ascii_strtoll(rest + 1, NULL, 10) : NO_TASK;
    bool cancels = action < ACTION_HOLD, done = cancels;

    if (!job)
        return cancels ? 0 : -EPERM;
    job->cancels += cancels;
    for (int i = 0; i < job->count; i++) {
        const ModelTask *task = &job->tasks[i];
        if ((only != NO_TASK && only != i) || !is_remembered(task) ||
            (action == ACTION_CANCEL_MANY && *argument && !g_str_equal(argument, task->state)) ||
            (action == ACTION_REQUEUE && !task->started))
            continue;
        if (action == ACTION_REQUEUE || (cancels && !task->ended))
            set_task(job, i, cancels ? "CANCELLED" : "PENDING");
        done = true;
    }
    if (action == ACTION_UPDATE && g_str_has_prefix(argument, "Dependency="))
        text_set(&job->dependency, argument + strlen("Dependency="));
    return done ? 0 : -EPERM;
}
