/* DETAIL_GPUS: what fs/spec/job-gpus.sh has sampled inside the job. */
#include "cache/details/sources.h"
#include "remote/slurm/submit.h"

#include <math.h>
#include <string.h>

extern const char read_samples_sh[];

enum {
    MOST_TASKS = 2000,
    SETTLING = 20, /* seconds after the end in which a last sample may yet show */
};

typedef enum {
    COLUMN_FILE,
    COLUMN_INDEX,
    COLUMN_UUID,
    COLUMN_SAMPLES,
    COLUMN_SECONDS,
    COLUMN_BUSY,
    COLUMN_PEAK,
    COLUMN_PEAK_MEMORY,
    COLUMN_MEMORY,
    COLUMN_NAME,
    COLUMNS,
} Column;

static json_t *figure(const char *text, gint64 unit)
{
    gint64 number = g_ascii_strtoll(text, NULL, 10);
    return number < 0 || number > G_MAXINT32 ? json_null() : json_integer(number * unit);
}

/* A file's name is ID.RESTART.SAMPLER.NODE. Several samplers on a node may see the same GPU. */
static void add_gpu(json_t *gpus, GHashTable *seen, int task, char **columns)
{
    g_auto(GStrv) name = g_strsplit(columns[COLUMN_FILE], ".", 4);
    double seconds = g_ascii_strtod(columns[COLUMN_SECONDS], NULL),
           busy = g_ascii_strtod(columns[COLUMN_BUSY], NULL);

    if (g_strv_length(name) < 4 || !g_hash_table_add(seen, g_strconcat(name[0], columns[COLUMN_UUID], NULL)))
        return;
    json_array_append_new(
        gpus, json_pack("{so so so so so so so so so so}", "task",
                        task == NO_TASK ? json_null() : json_integer(task), "node", text_json(name[3]),
                        "index", figure(columns[COLUMN_INDEX], 1), "name", text_json(columns[COLUMN_NAME]),
                        "samples", figure(columns[COLUMN_SAMPLES], 1), "seconds",
                        figure(columns[COLUMN_SECONDS], 1), "utilisation",
                        seconds >= 1 ? json_integer(lround(CLAMP(busy / seconds, 0, 100))) : json_null(),
                        "peak_utilisation", figure(columns[COLUMN_PEAK], 1), "peak_memory",
                        figure(columns[COLUMN_PEAK_MEMORY], 1 << 20), "memory",
                        figure(columns[COLUMN_MEMORY], 1 << 20)));
}

static void answered(const LinkReply *reply, void *data)
{
    Batch *batch = data;
    g_autofree char *text = text_from_bytes(reply->error ? NULL : reply->out);
    g_autoptr(GPtrArray) results = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_t *result = NULL;
    char *rest = NULL;
    int task = NO_TASK;

    for (guint i = 0; i < batch->targets->len; i++)
        g_ptr_array_add(results, json_pack("{s[] sb}", "gpus", "mig", false));
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        g_auto(GStrv) columns = g_strsplit(line, ",", COLUMNS);
        if (*line == '@') {
            char *end = NULL;
            guint64 target = g_ascii_strtoull(line + 1, &end, 10);
            result = target < results->len ? results->pdata[target] : NULL;
            task = (int)g_ascii_strtoll(end, NULL, 10);
            g_hash_table_remove_all(seen);
        } else if (result && g_strv_length(columns) == COLUMNS) {
            add_gpu(json_object_get(result, "gpus"), seen, task, columns);
        } else if (result && g_str_has_suffix(line, ",mig")) {
            json_object_set_new(result, "mig", json_true());
        }
    }
    for (guint i = 0; i < batch->targets->len; i++) {
        Target *target = batch->targets->pdata[i];
        const Record *record = job_record(target->job, target->task);
        g_autoptr(GBytes) content = details_dump(results->pdata[i]);
        target->content = g_bytes_ref(target->job->purged && target->previous ? target->previous : content);
        target->final = record && record->ended && clock_epoch() - record->ended > SETTLING;
    }
    batch_finish(batch, reply->error ? reply->error : reply->status ? -EIO : 0);
}

static void want(GString *lines, guint target, const Job *job, int task)
{
    const Record *row = job_record(job, task);
    g_autofree char *stage = row->out ? g_path_get_dirname(row->out) : g_strdup(job->plan->staging_dir);
    g_string_append_printf(lines, "%u %d %s/" STAGE_PRIVATE "/gpus/%u.%d\n", target, task, stage,
                           row->raw_id ? row->raw_id : row->id, row->restarts);
}

static void fetch(Batch *batch)
{
    GString *lines = g_string_new(NULL);

    for (guint i = 0; i < batch->targets->len; i++) {
        const Target *target = batch->targets->pdata[i];
        const Job *job = target->job;
        g_autoptr(GHashTable) slots = g_hash_table_new(NULL, NULL);
        if (target->task != NO_TASK || job->record->shape != SHAPE_ARRAY) {
            want(lines, i, job, target->task);
            continue;
        }
        for (int task = -1;
             g_hash_table_size(slots) < MOST_TASKS && (task = ranges_next(job->all_tasks, task)) >= 0;) {
            const Record *row = g_hash_table_lookup(job->tasks, GINT_TO_POINTER(task));
            if (row && row->started && g_hash_table_add(slots, GUINT_TO_POINTER(row->raw_id)))
                want(lines, i, job, task);
        }
    }
    g_autoptr(GBytes) payload = g_string_free_to_bytes(lines);
    LinkRequest request = {.lane = LANE_FILES, .script = read_samples_sh, .payload = payload, .slow = true};
    link_request(batch->link, &request, answered, batch);
}

static bool applies(const Job *job, int task)
{
    const Record *record = job_record(job, task);
    return record && record->started && record->gpus && job->plan && job->plan->samples_gpus;
}

const Source gpus_source = {"gpus", .most_targets = 1000, .opens_files = true, .applies = applies,
                            .fetch = fetch};
