/*
 * DETAIL_METRICS. Each answer holds how far each file has been read, so the next fetch goes on from there.
 * Lines with the same names are one *kind*. A kind that outgrows its share keeps every second row, and so on.
 */
#include "cache/details/numbers.h"
#include "cache/details/sources.h"
#include "remote/base/object.h"

#include <string.h>

extern const char new_lines_sh[];

enum {
    MOST_KINDS = 32,
    ROWS_OF_A_FILE = 20000,
    ROWS_IN_ALL = 100000,
    LEAST_ROWS = 16,
};

/* A file that a fetch reads. */
typedef struct {
    json_t *state; /* borrowed: its entry in the answer */
    char *path;
    guint target, share; /* how many rows it may keep */
    bool ended;
    gint64 from, to; /* see details_own_times() */
} MetricsFile;

typedef struct {
    GPtrArray *answers; /* of json_t, for each target */
    GArray *files;      /* of MetricsFile, by target */
} Reading;

static void set(json_t *object, const char *key, gint64 number)
{
    if (json_integer_set(json_object_get(object, key), number) != 0)
        json_object_set_new(object, key, json_integer(number));
}

static void thin(json_t *kind)
{
    json_t *rows = json_object_get(kind, "rows"), *kept = json_array();
    gint64 stride = object_number(kind, "stride") * 2;

    for (size_t i = 0; i < json_array_size(rows); i++) {
        gint64 number = g_ascii_strtoll(json_string_value(json_array_get(rows, i)), NULL, 10);
        if ((number - 1) % stride == 0 || number == object_number(kind, "first_nan"))
            json_array_append(kept, json_array_get(rows, i));
    }
    set(kind, "stride", stride);
    json_object_set_new(kind, "rows", kept);
}

static void add_line(const MetricsFile *file, const char *line, GString *names, GString *values)
{
    json_t *kinds = json_object_get(file->state, "kinds");
    gint64 line_number = object_number(file->state, "lines") + 1;

    set(file->state, "lines", line_number);
    if (!numbers_find(line, names, values))
        return;
    if (!json_object_get(kinds, names->str) && json_object_size(kinds) < MOST_KINDS)
        json_object_set_new(kinds, names->str, json_pack("{si s[]}", "stride", 1, "rows"));
    json_t *kind = json_object_get(kinds, names->str);
    if (!kind) {
        set(file->state, "left_out", object_number(file->state, "left_out") + 1);
        return;
    }

    gint64 number = object_number(kind, "count") + 1;
    bool is_first_nan = strchr(values->str, 'n') && !object_number(kind, "first_nan");
    json_t *row =
        json_sprintf("%" G_GINT64_FORMAT "\t%" G_GINT64_FORMAT "\t%s", number, line_number, values->str);
    set(kind, "count", number);
    if (is_first_nan)
        set(kind, "first_nan", number);
    if (is_first_nan || (number - 1) % MAX(object_number(kind, "stride"), 1) == 0)
        json_array_append(json_object_get(kind, "rows"), row);
    json_object_set_new(kind, "last", row);
    if (json_array_size(json_object_get(kind, "rows")) >
        MAX(file->share / json_object_size(kinds), LEAST_ROWS))
        thin(kind);
}

static void start_anew(json_t *state)
{
    json_object_set_new(state, "kinds", json_object());
    set(state, "offset", 0);
    set(state, "lines", 0);
    set(state, "left_out", 0);
}

/* Returns the first target that has not been read to its end, or -1 if the answer is not whole. */
static int take_lines(const Reading *reading, char *text)
{
    g_autoptr(GString) names = g_string_new(NULL), values = g_string_new(NULL);
    const MetricsFile *file = NULL;
    char *rest = NULL;

    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        guint64 number = *line == '|' ? 0 : g_ascii_strtoull(line + 1, NULL, 10);
        if (*line == '#' || *line == '!')
            file = number < reading->files->len ? &g_array_index(reading->files, MetricsFile, number) : NULL;
        if (file && *line == '!')
            start_anew(file->state);
        else if (file && *line == '|')
            add_line(file, line + 1, names, values);
        else if (file && *line == '^')
            json_object_set_new(file->state, "head", json_string(line));
        else if (file && *line == '@')
            set(file->state, "offset", (gint64)number);
        else if (g_str_equal(line, "whole") || (file && g_str_equal(line, "more")))
            return *line == 'w' ? (int)reading->answers->len : (int)file->target;
    }
    return -1;
}

static void answered(const LinkReply *reply, void *data);

static void ask(Batch *batch)
{
    const Reading *reading = batch->scratch;
    GString *lines = g_string_new(NULL);

    for (guint i = 0; i < reading->files->len; i++) {
        const MetricsFile *file = &g_array_index(reading->files, MetricsFile, i);
        const char *head = object_text(file->state, "head");
        g_string_append_printf(lines,
                               "%u %" G_GINT64_FORMAT " %d %s %" G_GINT64_FORMAT " %" G_GINT64_FORMAT " %s\n",
                               i, object_number(file->state, "offset"), file->ended, head ? head : "-",
                               file->from, file->to, file->path);
    }
    g_autoptr(GBytes) payload = g_string_free_to_bytes(lines);
    LinkRequest request = {
        .lane = LANE_FILES,
        .script = new_lines_sh,
        .args = (const char *[]){details_tag(((const Target *)batch->targets->pdata[0])->job), NULL},
        .payload = payload,
        .max_output = 16 << 20,
        .slow = true,
    };
    link_request(batch->link, &request, answered, batch);
}

static void answered(const LinkReply *reply, void *data)
{
    Batch *batch = data;
    Reading *reading = batch->scratch;
    g_autofree char *text = text_from_bytes(reply->error ? NULL : reply->out);
    int whole = take_lines(reading, text);

    if (whole == 0) {
        ask(batch);
        return;
    }
    for (int i = 0; i < whole; i++) {
        Target *target = batch->targets->pdata[i];
        const Record *record = job_record(target->job, target->task);
        target->content = details_dump(json_incref(reading->answers->pdata[i]));
        target->final = record && record->ended && clock_epoch() - record->ended > DETAILS_SETTLING;
    }
    g_ptr_array_unref(reading->answers);
    g_array_unref(reading->files);
    g_free(reading);
    batch_finish(batch, reply->error);
}

/* Takes `file.path`, which may be NULL. What `earlier` has of the same run of that file is kept. */
static void add_file(Reading *reading, MetricsFile file, const Job *job, int task, const char *source,
                     const json_t *earlier)
{
    g_autofree char *key = g_strdup_printf("%d %s", task, source);
    gint64 started = job_record(job, task)->started;

    if (!file.path || strchr(file.path, '\n')) {
        g_free(file.path);
        return;
    }
    file.state = json_incref(json_object_get(earlier, key));
    if (!file.state || object_number(file.state, "started") != started) {
        json_decref(file.state);
        file.state = json_pack("{si ss sI}", "task", task, "source", source, "started", (json_int_t)started);
        start_anew(file.state);
    }
    if (g_str_equal(source, "status") && !json_object_get(file.state, "head"))
        json_object_set_new(file.state, "head", json_string("^"));
    file.ended = job_has_ended(job, task);
    details_own_times(job, task, file.path, &file.from, &file.to);
    json_object_set_new(reading->answers->pdata[file.target], key, file.state);
    g_array_append_val(reading->files, file);
}

static void add_task(Reading *reading, MetricsFile file, const Job *job, int task, const json_t *earlier)
{
    /* A later job has written over such a log. */
    if (!job->next_writer[STREAM_OUT].started) {
        file.path = job_log_path(job, task, STREAM_OUT);
        add_file(reading, file, job, task, "stdout", earlier);
    }
    if (!job->next_writer[STREAM_ERR].started && !job_logs_merged(job, task)) {
        file.path = job_log_path(job, task, STREAM_ERR);
        add_file(reading, file, job, task, "stderr", earlier);
    }
    file.path = job_status_file(job, task);
    if (task == NO_TASK || (file.path && !g_path_is_absolute(job->plan->status_file)))
        add_file(reading, file, job, task, "status", earlier);
    else
        g_free(file.path);
}

static void file_clear(void *file)
{
    g_free(((MetricsFile *)file)->path);
}

static void fetch(Batch *batch)
{
    Reading *reading = batch->scratch = g_new(Reading, 1);

    *reading = (Reading){g_ptr_array_new_with_free_func((GDestroyNotify)json_decref),
                         g_array_new(FALSE, FALSE, sizeof(MetricsFile))};
    g_array_set_clear_func(reading->files, file_clear);
    for (guint i = 0; i < batch->targets->len && reading->files->len < METRICS_MOST_TASKS; i++) {
        const Target *target = batch->targets->pdata[i];
        const Job *job = target->job;
        g_autoptr(json_t) earlier = details_parse(target->previous);
        bool is_array = target->task == NO_TASK && job->record->shape == SHAPE_ARRAY;
        guint tasks = is_array ? MIN(ranges_count(job->all_tasks), METRICS_MOST_TASKS) : 1;
        MetricsFile file = {.target = i, .share = MIN(ROWS_OF_A_FILE, ROWS_IN_ALL / MAX(tasks, 1))};

        g_ptr_array_add(reading->answers, json_object());
        if (!is_array)
            add_task(reading, file, job, target->task, earlier);
        for (int task = -1; is_array && tasks > 0 && (task = ranges_next(job->all_tasks, task)) >= 0; tasks--)
            if (job_has_started(job, task))
                add_task(reading, file, job, task, earlier);
    }
    ask(batch);
}

static bool applies(const Job *job, int task)
{
    return job_has_started(job, task);
}

const Source metrics_source = {"metrics",          .most_targets = 256,       .opens_files = true,
                               .applies = applies, .alike = details_same_tag, .fetch = fetch};
