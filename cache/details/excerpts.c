/* The details that are lines of files: a log's end, its highlights, and the status file's last record. */
#include "cache/details/shared_logs.h"
#include "cache/details/sources.h"
#include "remote/files/excerpt.h"
#include "remote/slurm/submit.h"

#include <string.h>

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    MOST_PATHS = 40000,
    MOST_FAILED_TASKS = 200,
};

/* A file that a target's answer is made from. */
typedef struct {
    const char *name; /* NULL if it only matters whether the file exists */
    int task;
    char *path;
    const Excerpt *excerpt; /* once fetched; NULL if there is no such file */
    bool of_another_run;
    char *replacement; /* what is shown for a log that a later job has overwritten */
    char *known;       /* in place of `path`, the line that would be found there */
} Part;

typedef struct {
    ExcerptOrder order; /* a source with `alike` takes the tag from its jobs */
    void (*list)(GArray *parts, const Job *job, int task);
    GBytes *(*compose)(const GArray *parts);
} Recipe;

static void part_clear(void *part)
{
    g_free(((Part *)part)->path);
    g_free(((Part *)part)->replacement);
    g_free(((Part *)part)->known);
}

static void add_part(GArray *parts, const char *name, int task, char *path)
{
    if (path)
        g_array_append_vals(parts, &(Part){name, task, path}, 1);
}

static void list_logs(GArray *parts, const Job *job, int task)
{
    add_part(parts, "stdout", task, job_log_path(job, task, STREAM_OUT));
    if (!job_logs_merged(job, task))
        add_part(parts, "stderr", task, job_log_path(job, task, STREAM_ERR));
}

static void list_failed_logs(GArray *parts, const Job *job, int task)
{
    g_autoptr(Ranges) failed = task == NO_TASK && job->tasks ? details_failed_tasks(job) : NULL;
    if (!failed)
        list_logs(parts, job, task);
    for (int each = -1, count = 0; count < MOST_FAILED_TASKS && (each = ranges_next(failed, each)) >= 0;
         count++)
        list_logs(parts, job, each);
    /* This small file tells a log that was never written from one that was deleted with its folder. */
    if (parts->len && details_is_staged(job, g_array_index(parts, Part, 0).path))
        add_part(parts, NULL, task, g_strconcat(job->plan->staging_dir, "/" STAGE_PRIVATE "/turn.1", NULL));
}

static void list_task_logs(GArray *parts, const Job *job, int whole)
{
    for (int task = -1; (task = ranges_next(job->all_tasks, task)) >= 0;) {
        const Record *row = job_record(job, task);
        if (row && row->highlight)
            g_array_append_vals(parts, &(Part){"stdout", task, .known = g_strdup(row->highlight)}, 1);
        else if (job_has_started(job, task) && !record_has_exit_mark(row))
            list_logs(parts, job, task);
    }
}

static void list_status_file(GArray *parts, const Job *job, int task)
{
    add_part(parts, "status", task, job_status_file(job, task));
}

/* Loggers colour their lines; the codes would show as escapes. */
static char *readable(const char *text)
{
    g_autoptr(GString) plain = g_string_new(NULL);

    for (const char *at = text; *at; at++) {
        size_t code = at[0] == '\033' && at[1] == '[' ? 2 + strspn(at + 2, "0123456789;?") : 0;
        if (code && g_ascii_isalpha(at[code]))
            at += code;
        else
            g_string_append_c(plain, *at);
    }
    return text_printable_lines(plain->str);
}

static char *text_of(const Part *part)
{
    return part->replacement ? g_strdup(part->replacement) : readable(part->excerpt->text->str);
}

static GBytes *compose_log_end(const GArray *parts)
{
    json_t *logs = json_array();
    bool staged = false;

    for (guint i = 0; i < parts->len; i++) {
        const Part *part = &g_array_index(parts, Part, i);
        if (!part->name) {
            staged = part->excerpt != NULL;
            continue;
        }
        if (part->excerpt && part->excerpt->skipped)
            continue;
        g_autofree char *text = part->excerpt ? text_of(part) : NULL;
        json_array_append_new(logs, json_pack("{si ss so so sb}", "task", part->task, "name", part->name,
                                              "path", text_json(part->path), "text", text_json(text),
                                              "doubtful", part->of_another_run));
    }
    return details_dump(json_pack("{so sb}", "logs", logs, "staged", staged));
}

static GBytes *compose_highlights(const GArray *parts)
{
    GString *out = g_string_new(NULL);

    for (guint i = 0; i < parts->len; i++) {
        const Part *part = &g_array_index(parts, Part, i);
        if (!part->excerpt)
            continue;
        g_autofree char *text = text_of(part);
        if (part->excerpt->cut && !part->replacement)
            g_string_append_printf(out, "# only the end of %s is covered here; grep it for earlier lines\n",
                                   part->name);
        if (part->of_another_run && *text)
            g_string_append_printf(out, "# %s was last written outside this run, so these may be another's\n",
                                   part->name);
        g_string_append(out, text);
    }
    return g_string_free_to_bytes(out);
}

static GBytes *compose_last_highlights(const GArray *parts)
{
    GString *out = g_string_new(NULL);
    int written = NO_TASK;

    for (guint i = 0; i < parts->len; i++) {
        const Part *part = &g_array_index(parts, Part, i);
        if (part->known) {
            g_autofree char *line = readable(part->known);
            g_string_append_printf(out, "%d\t%s%s", part->task, line,
                                   g_str_has_suffix(line, "\n") ? "" : "\n");
        }
        if (!part->excerpt || part->task == written)
            continue;
        g_autofree char *line = readable(part->excerpt->skipped ? "(not searched in time)\n"
                                         : part->replacement    ? "(a later job has overwritten the log)\n"
                                                                : part->excerpt->text->str);
        if (!*line)
            continue;
        g_string_append_printf(out, "%d\t%s", part->task, line);
        written = part->task;
    }
    return g_string_free_to_bytes(out);
}

static GBytes *compose_progress(const GArray *parts)
{
    const Part *part = parts->len ? &g_array_index(parts, Part, 0) : NULL;
    g_autofree char *record =
        part && part->excerpt && !part->of_another_run ? excerpt_last_record(part->excerpt->text->str) : NULL;

    return text_to_bytes(record ? g_strconcat(record, "\n", NULL) : g_strdup(""));
}

static bool has_settled(const Target *target)
{
    const Record *record = job_record(target->job, target->task);
    return record &&
           clock_epoch() - (record->ended ? record->ended : target->job->changed) > DETAILS_SETTLING;
}

static bool is_of_another_run(const Job *job, const Part *part)
{
    gint64 mtime = part->excerpt ? part->excerpt->mtime : 0, from, to;

    details_own_times(job, part->task, part->path, &from, &to);
    return mtime && (mtime < from || (to && mtime > to));
}

static void judge_owner(const Job *job, Part *part)
{
    bool is_log = part->excerpt && part->name && g_str_has_prefix(part->name, "std");
    Stream stream = g_strcmp0(part->name, "stderr") == 0 ? STREAM_ERR : STREAM_OUT;

    if (is_log)
        part->replacement = shared_log_replacement(job, part->task, stream, part->excerpt->mtime);
    part->of_another_run =
        !part->replacement &&
        (is_of_another_run(job, part) ||
         (is_log && shared_log_is_doubtful(job, part->task, stream, part->excerpt->mtime)));
}

static void answer(Target *target, bool required, const Recipe *recipe, GArray *parts, GHashTable *excerpts)
{
    bool found = false, skipped = false, replaced = false;

    for (guint i = 0; i < parts->len; i++) {
        Part *part = &g_array_index(parts, Part, i);
        part->excerpt = part->path ? g_hash_table_lookup(excerpts, part->path) : NULL;
        judge_owner(target->job, part);
        replaced |= part->replacement != NULL;
        found |= part->name && part->excerpt;
        skipped |= part->excerpt && part->excerpt->skipped;
    }
    if (skipped && !required)
        return;
    target->content =
        replaced && target->previous_is_whole ? g_bytes_ref(target->previous) : recipe->compose(parts);
    target->final = found && !skipped && has_settled(target);
}

static void on_excerpts(int error, GHashTable *excerpts, void *data)
{
    Batch *batch = data;
    g_autoptr(GPtrArray) all_parts = batch->scratch;

    for (guint i = 0; !error && i < all_parts->len; i++)
        answer(batch->targets->pdata[i], i == 0, batch->source->recipe, all_parts->pdata[i], excerpts);
    batch_finish(batch, error);
}

/* Leaves in `scratch` an array of Part for each of the first targets. */
static void fetch(Batch *batch)
{
    const Recipe *recipe = batch->source->recipe;
    GPtrArray *all_parts = batch->scratch = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    ExcerptOrder order = recipe->order;

    for (guint i = 0; i < batch->targets->len && paths->len < MOST_PATHS; i++) {
        const Target *target = batch->targets->pdata[i];
        GArray *parts = g_array_new(FALSE, FALSE, sizeof(Part));

        g_array_set_clear_func(parts, part_clear);
        recipe->list(parts, target->job, target->task);
        g_ptr_array_add(all_parts, parts);
        for (guint k = 0; k < parts->len; k++)
            if (g_array_index(parts, Part, k).path)
                g_ptr_array_add(paths, g_array_index(parts, Part, k).path);
    }
    if (batch->source->alike)
        order.tag = details_tag(((const Target *)batch->targets->pdata[0])->job);
    order.required = MIN(paths->len, 3);
    /* An array's thousands of logs share what one log may cost. */
    if (!order.window)
        order.window =
            CLAMP(1024 * MIB / (gint64)MAX(((GArray *)all_parts->pdata[0])->len, 1), MIB, 64 * MIB);
    excerpt_read(batch->link, &order, paths, on_excerpts, batch);
}

static bool has_failed(const Job *job, int task)
{
    if (task == NO_TASK && job->tasks) {
        g_autoptr(Ranges) failed = details_failed_tasks(job);
        return ranges_count(failed) > 0;
    }
    Phase phase = job_phase(job, task);
    bool may_have_idled = phase == PHASE_CANCELED && job->plan && job->plan->attach_period;
    return job_has_started(job, task) && (phase == PHASE_ERROR || phase == PHASE_UNKNOWN || may_have_idled);
}

static bool has_own_log(const Job *job, int task)
{
    return job_has_started(job, task) && (task != NO_TASK || job->record->shape != SHAPE_ARRAY);
}

static bool has_task_logs(const Job *job, int task)
{
    return job->tasks && job_has_started(job, NO_TASK);
}

static bool has_status_file(const Job *job, int task)
{
    g_autofree char *path = job_status_file(job, task);
    return path && job_has_started(job, task);
}

static const Recipe log_end_recipe = {
    {.lines = 200, .bytes = 16 * KIB, .line_bytes = 600, .window = 256 * KIB, .seconds = 4},
    list_failed_logs,
    compose_log_end,
};

static const Recipe highlights_recipe = {
    {.lines = 10000, .bytes = MIB, .line_bytes = 4 * KIB, .window = 1024 * MIB, .seconds = 4},
    list_logs,
    compose_highlights,
};

static const Recipe last_highlights_recipe = {
    {.lines = 1, .bytes = KIB, .line_bytes = 400, .seconds = 8},
    list_task_logs,
    compose_last_highlights,
};

static const Recipe progress_recipe = {
    {.tag = "{", .lines = 20, .bytes = 96 * KIB, .line_bytes = 64 * KIB, .window = MIB, .seconds = 4},
    list_status_file,
    compose_progress,
};

const Source log_end_source = {"log-end",           .most_targets = 4000,
                               .opens_files = true, .applies = has_failed,
                               .fetch = fetch,      .recipe = &log_end_recipe};
const Source highlights_source = {"highlights",
                                  .most_targets = 4000,
                                  .opens_files = true,
                                  .applies = has_own_log,
                                  .alike = details_same_tag,
                                  .fetch = fetch,
                                  .recipe = &highlights_recipe};
const Source last_highlights_source = {"last-highlights",
                                       .most_targets = 1000,
                                       .opens_files = true,
                                       .applies = has_task_logs,
                                       .alike = details_same_tag,
                                       .fetch = fetch,
                                       .recipe = &last_highlights_recipe};
const Source progress_source = {"progress",          .most_targets = 4000,
                                .opens_files = true, .applies = has_status_file,
                                .fetch = fetch,      .recipe = &progress_recipe};
