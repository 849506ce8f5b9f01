/* DETAIL_USAGE: one sacct for the batch, and one sstat for those of it that run. */
#include "remote/slurm/usage.h"

#include "cache/details/sources.h"
#include "remote/base/object.h"

enum {
    /* sstat asks the controller and the nodes about each job in turn. */
    MOST_SAMPLED = 200,
    /* From here on, asking for whole arrays is cheaper than naming tasks. */
    MOST_NAMED_TASKS = 32,
    START_SLACK = 5,
};

typedef struct {
    gint64 tasks, unsampled, elapsed, cpu_ms, allocated_ms, peak_memory, peak_task, gpu_percent, gpu_memory;
    int cpus;
    bool final;
} Sum;

/* The rows of the target that have started. One stands for the packed tasks of a slot: a live one, if any. */
static GPtrArray *started_records(const Target *target)
{
    GPtrArray *records = g_ptr_array_new();
    const Record *record = job_record(target->job, target->task);
    GHashTableIter tasks;
    void *task = NULL;

    if (target->task != NO_TASK || !target->job->tasks) {
        if (record && !record->group)
            g_ptr_array_add(records, (void *)record);
        return records;
    }
    g_autoptr(GHashTable) slots = g_hash_table_new(NULL, NULL);
    for (g_hash_table_iter_init(&tasks, target->job->tasks); g_hash_table_iter_next(&tasks, NULL, &task);) {
        record = task;
        void *slot = GUINT_TO_POINTER(record->raw_id);
        if (record->started && !record->packed)
            g_ptr_array_add(records, task);
        else if (record->started && (!record->ended || !g_hash_table_contains(slots, slot)))
            g_hash_table_insert(slots, slot, task);
    }
    for (g_hash_table_iter_init(&tasks, slots); g_hash_table_iter_next(&tasks, NULL, &task);)
        g_ptr_array_add(records, task);
    return records;
}

static bool is_running(const Record *record)
{
    return state_of(record->state) == STATE_RUNNING;
}

/* sacct may still show an earlier attempt, or by now another job with the same id. */
static bool is_same_run(const Usage *usage, const Record *record)
{
    if (!usage->started)
        return usage->sampled;
    return (record->packed || usage->started >= record->started - START_SLACK) &&
           (!record->ended || usage->started <= record->ended + START_SLACK);
}

static void sum_add(Sum *sum, const Usage *usage, const Record *record)
{
    if (!usage || !is_same_run(usage, record)) {
        sum->final = false;
        return;
    }
    sum->final &= usage->final;
    if ((is_running(record) || (record->packed && !usage->final)) && !usage->sampled) {
        sum->unsampled++;
        return;
    }
    sum->tasks++;
    sum->elapsed = MAX(sum->elapsed, usage->elapsed);
    sum->cpus = MAX(sum->cpus, usage->cpus);
    sum->cpu_ms += MIN(usage->cpu_ms, G_MAXINT64 / 2 - sum->cpu_ms);
    sum->allocated_ms +=
        MIN(MAX(usage->elapsed, 0) * usage->cpus, (G_MAXINT64 / 2 - sum->allocated_ms) / 1000) * 1000;
    sum->peak_memory = MAX(sum->peak_memory, usage->peak_memory);
    sum->gpu_percent = MAX(sum->gpu_percent, usage->gpu_percent);
    sum->gpu_memory = MAX(sum->gpu_memory, usage->gpu_memory);
    sum->peak_task = MAX(sum->peak_task, usage->peak_task);
}

static bool has_figures(GBytes *usage)
{
    g_autoptr(json_t) json = details_parse(usage);
    return object_number(json, "tasks") > 0;
}

static void answer(Target *target, GHashTable *by_raw_id, bool accounting)
{
    g_autoptr(GPtrArray) records = started_records(target);
    Sum sum = {.elapsed = -1, .gpu_percent = -1, .final = true};

    for (guint i = 0; i < records->len; i++) {
        const Record *record = records->pdata[i];
        sum_add(
            &sum,
            g_hash_table_lookup(by_raw_id, GUINT_TO_POINTER(record->raw_id ? record->raw_id : record->id)),
            record);
    }
    /* What Slurm has forgotten, or never recorded, is better known from before than not at all. */
    if (!sum.tasks && target->ended && has_figures(target->previous)) {
        target->content = g_bytes_ref(target->previous);
        return;
    }
    target->final = sum.final && sum.tasks;
    target->content = details_dump(json_pack(
        "{sb sb sI sI sI si sI sI sI sI so sI}", "accounting", accounting, "final", target->final, "tasks",
        (json_int_t)sum.tasks, "unsampled", (json_int_t)sum.unsampled, "elapsed", (json_int_t)sum.elapsed,
        "cpus", sum.cpus, "cpu_ms", (json_int_t)sum.cpu_ms, "allocated_ms", (json_int_t)sum.allocated_ms,
        "peak_memory", (json_int_t)sum.peak_memory, "peak_task", (json_int_t)sum.peak_task, "gpu_percent",
        sum.gpu_percent < 0 ? json_null() : json_integer(sum.gpu_percent), "gpu_memory",
        (json_int_t)sum.gpu_memory));
}

static bool has_running(const Target *target)
{
    g_autoptr(GPtrArray) records = started_records(target);

    for (guint i = 0; i < records->len; i++)
        if (is_running(records->pdata[i]))
            return true;
    return false;
}

static void on_usage(const UsageReply *reply, void *data)
{
    Batch *batch = data;
    guint sampled = MAX(GPOINTER_TO_UINT(batch->scratch), 1);
    g_autoptr(GHashTable) by_raw_id = g_hash_table_new(NULL, NULL);

    for (guint i = 0; !reply->error && i < reply->usages->len; i++) {
        Usage *usage = &g_array_index(reply->usages, Usage, i);
        g_hash_table_insert(by_raw_id, GUINT_TO_POINTER(usage->raw_id), usage);
    }
    for (guint i = 0; !reply->error && i < batch->targets->len; i++)
        if (i < sampled || !has_running(batch->targets->pdata[i]))
            answer(batch->targets->pdata[i], by_raw_id, reply->accounting);
    batch_finish(batch, reply->error);
}

static char *list_ids(const Batch *batch)
{
    const Target *first = batch->targets->pdata[0];
    bool named = first->task != NO_TASK && batch->targets->len <= MOST_NAMED_TASKS;
    g_autoptr(GArray) ids = batch_ids(batch);
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < (named ? batch->targets->len : ids->len); i++) {
        const Target *target = batch->targets->pdata[i];
        g_autofree char *id =
            named ? job_id(target->job, target->task) : g_strdup_printf("%u", g_array_index(ids, guint32, i));
        g_string_append_printf(list, "%s%s", i ? "," : "", id);
    }
    return g_string_free(list, FALSE);
}

/* Notes in `scratch` how many of the first targets it covers whole. The others wait for a later batch. */
static char *list_running(Batch *batch)
{
    GString *list = g_string_new(NULL);
    guint count = 0;

    for (guint i = 0; i < batch->targets->len && count < MOST_SAMPLED; i++) {
        g_autoptr(GPtrArray) records = started_records(batch->targets->pdata[i]);
        for (guint k = 0; k < records->len && count < MOST_SAMPLED; k++) {
            const Record *record = records->pdata[k];
            if (is_running(record))
                g_string_append_printf(list, "%s%u", count++ ? "," : "",
                                       record->raw_id ? record->raw_id : record->id);
        }
        batch->scratch = GUINT_TO_POINTER(count < MOST_SAMPLED ? i + 1 : i);
    }
    return g_string_free(list, FALSE);
}

static void fetch(Batch *batch)
{
    g_autofree char *ids = list_ids(batch);
    g_autofree char *running = list_running(batch);

    usage_ask(batch->link, ids, running, on_usage, batch);
}

static bool applies(const Job *job, int task)
{
    const Record *record = job_record(job, task);
    return record && record->started;
}

const Source usage_source = {"usage", .most_jobs = 2500, .most_targets = 20000, .applies = applies,
                             .fetch = fetch};
