/* `sweep`: its points in the plan and in the batch script, and which of them have run before. */
#include "fs/config/typing.h"
#include "fs/spec/build.h"
#include "fs/spec/sheet.h"
#include "remote/slurm/ranges.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define STAGE_POINTS STAGE_PRIVATE "/points"
#define STAGE_CARRIES STAGE_PRIVATE "/carries" /* for remote/files/fetch-list.sh and purge.sh */
#define FOR_ALL "# for all tasks"

enum {
    MOST_SHEET_BYTES = 16 << 20,
    MOST_ARGS_BYTES = 100000,
    MOST_SCRIPT_BYTES = 64 << 10,
};

static GBytes *find_sheet(Build *build, const DocNode *node)
{
    const SpecInput *input = build->input;
    bool is_here = *node->text == '/' || g_str_has_prefix(node->text, "~/");
    g_autofree char *path = build_path(node->text, input->local_home, "/");
    const StagedFile *beside = is_here ? NULL : build_find_file(build, path + 1);
    g_autofree char *local =
        g_strconcat(is_here || !build->plan->sync ? "" : build->plan->sync->from, path, NULL);
    GBytes *content = NULL;
    int error = -ENOENT;

    if (beside && S_ISREG(beside->mode) && g_bytes_get_size(beside->data) <= MOST_SHEET_BYTES)
        return g_bytes_ref(beside->data);
    if (beside)
        error = S_ISREG(beside->mode) ? -EFBIG : -EINVAL;
    else if (is_here || build->plan->sync)
        error = input->read_file(local, MOST_SHEET_BYTES, &content, input->data);
    if (error)
        doc_fail(
            node, build->error,
            "cannot read %s: %s; `sweep` takes {LR: [0.1, 0.01]}, or a sheet of up to 16 MiB beside the spec, "
            "in the synced project, or on this computer with a path that starts with / or ~/",
            node->text, g_strerror(-error));
    return content;
}

static bool read_sheet(Build *build, Points *points, const DocNode *node)
{
    g_autoptr(GBytes) content = find_sheet(build, node);
    g_autofree char *text = content ? typing_decode(content) : NULL;

    if (!text)
        return doc_fail(node, build->error, "%s is not text; save the sheet as CSV", node->text);
    build->sheet_sum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, content);
    return sheet_read(points, node->text, text);
}

static void warn_of_single_values(Build *build, const DocNode *sweep)
{
    for (guint i = 0; sweep->kind == DOC_MAP && i < doc_count(sweep); i++) {
        const DocNode *value = doc_value(sweep, i);
        if (value->plain &&
            g_regex_match_simple("^\\d+(-|\\.\\.)\\d+(:\\d+)?$|\\*", value->text, G_REGEX_RAW, 0))
            build_warn(build, "`%s: %s` is one value, and so makes one point; for more write a list%s",
                       doc_key(sweep, i)->text, value->text,
                       strchr(value->text, '*') ? " or a sheet" : ", or {range: FIRST-LAST}");
    }
}

static bool has_cell(const Points *points, guint column, guint row, const char *pattern)
{
    const GPtrArray *values = points->columns->pdata[column];
    return g_regex_match_simple(pattern, values->pdata[row], G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

/* Either could be a real point, so it still runs. */
static void warn_of_units_and_totals(Build *build, const Points *points, const char *sheet)
{
    guint rows = points->columns->len ? ((GPtrArray *)points->columns->pdata[0])->len : 0;
    guint units = 0, blanks = 0;

    for (guint i = 0; rows > 1 && i < points->columns->len; i++) {
        units += has_cell(points, i, 0, "^(\\([^,]+\\)|\\[[^,]+\\])$");
        blanks += has_cell(points, i, 0, "^-?$");
    }
    if (units && units + blanks == points->columns->len)
        build_warn(build,
                   "the first row of %s looks like units, and runs as task 0; if it is no point, remove it",
                   sheet);
    if (rows > 1 && has_cell(points, 0, rows - 1, "^(grand |sub)?totals?:?$"))
        build_warn(build,
                   "the last row of %s looks like totals, and runs as task %u; if it is no point, remove it",
                   sheet, rows - 1);
}

static bool check_variables(Build *build, const Points *points)
{
    static const char *const kept[] = {"PATH", "HOME"};
    const Spec *spec = build->spec;
    guint in_env = doc_count(spec->env);

    for (size_t i = 0; spec->sweep->kind == DOC_TEXT && i < G_N_ELEMENTS(kept); i++) {
        const char *name = g_hash_table_lookup(points->by_variable, kept[i]);
        if (name)
            return doc_fail(spec->sweep, build->error,
                            "the column %s would replace the job's $%s; give it another heading", name,
                            kept[i]);
    }
    for (guint i = 0; i < in_env + doc_count(spec->secrets); i++) {
        const DocNode *other = i < in_env ? doc_key(spec->env, i) : doc_item(spec->secrets, i - in_env);
        if (g_hash_table_contains(points->by_variable, other->text))
            return doc_fail(other, build->error,
                            "%.60s is set by two of `env`, `sweep` and `secrets`; keep one", other->text);
    }
    return true;
}

bool build_sweep(Build *build)
{
    const DocNode *sweep = build->spec->sweep;
    g_auto(Points) points = points_new(build->error);

    if (!sweep)
        return true;
    if (sweep->kind == DOC_TEXT ? !read_sheet(build, &points, sweep) : !points_read(&points, sweep))
        return false;
    if (!check_variables(build, &points))
        return false;
    warn_of_single_values(build, sweep);
    if (sweep->kind == DOC_TEXT)
        warn_of_units_and_totals(build, &points, sweep->text);
    build->plan->sweep_in_rows = points.in_rows;
    for (guint i = 0; i < points.names->len; i++) {
        GPtrArray *values = points.columns->pdata[i];
        SweepAxis *axis = g_new(SweepAxis, 1);
        *axis = (SweepAxis){g_strdup(points.names->pdata[i]), .count = (int)values->len};
        g_ptr_array_add(values, NULL);
        axis->values = (GStrv)g_ptr_array_steal(values, NULL);
        g_ptr_array_add(build->plan->sweep, axis);
    }
    return true;
}

static void carry(Build *build, int task, const EarlierTask *earlier)
{
    CarriedTask *carried = g_new(CarriedTask, 1);
    *carried = (CarriedTask){task, earlier->task};
    g_ptr_array_add(build->plan->carried, carried);
    if (!earlier->out)
        return;
    g_autofree char *path = g_strdup_printf(STAGE_OUT "/%d", task);
    g_autoptr(GBytes) target = g_bytes_new(earlier->out, strlen(earlier->out));
    g_ptr_array_add(build->plan->files,
                    staged_file_new(path, S_IFLNK | 0777, g_get_real_time() / G_USEC_PER_SEC, target));
}

static bool carry_the_others(Build *build, const Ranges *again)
{
    const GPtrArray *earlier = build->input->earlier;

    for (guint i = 0; i < earlier->len; i++) {
        const EarlierTask *each = earlier->pdata[i];
        g_autofree char *point = plan_point(build->plan, each->task);
        if (g_strcmp0(point, each->point) != 0 ||
            (build->plan->sweep->len && plan_points(build->plan) != (int)earlier->len && build->sheet_sum))
            return doc_fail(
                doc_root(build->spec->document), build->error,
                "the sweep's points have changed since the last run; add `reuse: true` and save, which "
                "runs those that have not COMPLETED");
        if (!ranges_has(again, each->task))
            carry(build, each->task, each);
    }
    return true;
}

/* Takes those that have COMPLETED out of `tasks`. Equal points each need a run of their own. */
static void carry_completed(Build *build, Ranges *tasks)
{
    const GPtrArray *earlier = build->input->earlier;
    g_autoptr(GHashTable) completed =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_queue_free);
    g_autoptr(Ranges) carried = ranges_new();

    for (guint i = 0; i < earlier->len; i++) {
        EarlierTask *each = earlier->pdata[i];
        if (each->completed && each->point && !g_hash_table_contains(completed, each->point))
            g_hash_table_insert(completed, each->point, g_queue_new());
        if (each->completed && each->point)
            g_queue_push_tail(g_hash_table_lookup(completed, each->point), each);
    }
    for (int task = -1; (task = ranges_next(tasks, task)) >= 0;) {
        g_autofree char *point = plan_point(build->plan, task);
        GQueue *same = g_hash_table_lookup(completed, point);
        if (same && same->length) {
            carry(build, task, g_queue_pop_head(same));
            ranges_add(carried, task);
        }
    }
    ranges_subtract(tasks, carried);
}

/* Names the staging folders that its links lead to. */
static void note_carried(Build *build)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) folders = g_string_new(NULL);

    for (guint i = 0; i < build->plan->files->len; i++) {
        const StagedFile *file = build->plan->files->pdata[i];
        if (!S_ISLNK(file->mode))
            continue;
        g_autofree char *target = text_from_bytes(file->data);
        *g_strrstr(target, "/" STAGE_OUT "/") = '\0';
        if (g_hash_table_add(seen, g_strdup(target)))
            g_string_append_printf(folders, "%s\n", strrchr(target, '/') + 1);
    }
    build_add_file(build, STAGE_CARRIES, 0600, folders->str);
}

bool build_choose_tasks(Build *build, char **tasks)
{
    const SpecInput *input = build->input;
    bool reuses = doc_flag(build->spec->reuse) == 1;

    if (input->only_tasks)
        text_set(tasks, input->only_tasks);
    g_autoptr(Ranges) chosen = *tasks ? ranges_parse(*tasks) : NULL;
    if (!chosen || !input->earlier || !(input->only_tasks || reuses))
        return true;
    if (input->only_tasks && !carry_the_others(build, chosen))
        return false;
    if (!input->only_tasks)
        carry_completed(build, chosen);
    const DocNode *to = build->spec->fetch.to;
    for (guint i = 0; to && !strstr(to->text, "{job}") && i < build->plan->carried->len; i++)
        if (((CarriedTask *)build->plan->carried->pdata[i])->task !=
            ((CarriedTask *)build->plan->carried->pdata[i])->before)
            return doc_fail(
                to, build->error,
                "completed points have new numbers, so their results would mix with those fetched "
                "before; end `to` with /{job}, or add new points last");
    if (build->plan->carried->len) {
        note_carried(build);
        g_free(*tasks);
        *tasks = ranges_format(chosen);
        build->plan->runs_nothing = ranges_count(chosen) == 0;
    }
    return true;
}

/* How many tasks in a row have the same value of each axis. */
static int *list_strides(const Plan *plan)
{
    int *strides = g_new(int, plan->sweep->len + 1), stride = plan_points(plan);
    for (guint i = 0; i < plan->sweep->len; i++)
        strides[i] = stride =
            plan->sweep_in_rows ? 1 : stride / ((const SweepAxis *)plan->sweep->pdata[i])->count;
    return strides;
}

/* A grid can have tens of thousands of such names, so they must take little of the script. */
static bool is_constant(const Plan *plan, guint axis)
{
    return ((const SweepAxis *)plan->sweep->pdata[axis])->count == 1;
}

/* Each value, or each row, is a record that ends with NUL, so that a task can pick out its own. */
static void stage_points(Build *build)
{
    const Plan *plan = build->plan;
    GString *records = g_string_new(NULL);

    for (guint first = 0; first < (plan->sweep_in_rows ? 1 : plan->sweep->len); first++) {
        for (int n = 0; n < ((const SweepAxis *)plan->sweep->pdata[first])->count; n++) {
            for (guint i = first; i < (plan->sweep_in_rows ? plan->sweep->len : first + 1); i++) {
                g_string_append_printf(records, "slurmfs_values%u[%d]=", i, n);
                build_append_quoted(records, ((const SweepAxis *)plan->sweep->pdata[i])->values[n]);
                g_string_append_c(records, '\n');
            }
            g_string_append(records, is_constant(plan, first) ? FOR_ALL "\n" : "");
            g_string_append_c(records, '\0');
        }
    }
    g_autoptr(GBytes) content = g_string_free_to_bytes(records);
    g_ptr_array_add(build->plan->files, staged_file_new(STAGE_POINTS, S_IFREG | 0600, 0, content));
}

void build_append_sweep(Build *build, GString *script)
{
    const Plan *plan = build->plan;
    g_autoptr(GString) out = g_string_new(NULL);

    for (guint i = 0; i < plan->sweep->len && out->len <= MOST_SCRIPT_BYTES; i++) {
        const SweepAxis *axis = plan->sweep->pdata[i];
        g_string_append_printf(out, "slurmfs_values%u=(", i);
        for (int n = 0; n < axis->count; n++)
            build_append_quoted(g_string_append(out, n ? " " : ""), axis->values[n]);
        g_string_append(out, ")\n");
    }
    if (!build->sheet_sum && out->len <= MOST_SCRIPT_BYTES) {
        g_string_append(script, out->str);
        return;
    }
    /* Slurm limits a script's size. And bash takes 40 MB of the job's `mem` for 100,000 values. */
    stage_points(build);
    g_string_append(
        script,
        "slurmfs_own=$(for slurmfs_n in \"${slurmfs_tasks[@]:-$SLURM_ARRAY_TASK_ID}\"; do\n  echo '" FOR_ALL
        "'\n");
    g_autofree int *strides = list_strides(plan);
    for (guint i = 0; i < (plan->sweep_in_rows ? 1 : plan->sweep->len); i++)
        if (!is_constant(plan, i))
            g_string_append_printf(script, "  echo \"slurmfs_values%u[$((slurmfs_n / %d %% %d))]=\"\n", i,
                                   strides[i], ((const SweepAxis *)plan->sweep->pdata[i])->count);
    g_string_append(script, "done | LC_ALL=C grep -zaF -f - \"$SLURMFS_JOB_DIR/" STAGE_POINTS
                            "\" | tr -d '\\0')\neval \"$slurmfs_own\"\n");
}

void build_append_point(Build *build, GString *script)
{
    const Plan *plan = build->plan;
    g_autoptr(GString) args = g_string_new("slurmfs_args=(");
    g_autofree int *strides = list_strides(plan);
    size_t longest = 0;
    bool splits = false;

    if (!plan->sweep->len)
        return;
    for (guint i = 0; i < plan->sweep->len; i++) {
        const SweepAxis *axis = plan->sweep->pdata[i];
        g_autofree char *variable = points_variable(axis->name), *start = g_strconcat(axis->name, "=", NULL);
        size_t widest = 0;
        for (int n = 0; n < axis->count; n++) {
            widest = MAX(widest, strlen(axis->values[n]));
            splits |= strpbrk(axis->values[n], " \t\n*?") || strchr(axis->name, ' ');
        }
        if (is_constant(plan, i))
            g_string_append_printf(script, "export %s=\"$slurmfs_values%u\"\n", variable, i);
        else
            g_string_append_printf(script,
                                   "export %s=\"${slurmfs_values%u[SLURM_ARRAY_TASK_ID / %d %% %d]}\"\n",
                                   variable, i, strides[i], axis->count);
        build_append_quoted(g_string_append(args, i ? " " : ""), start);
        g_string_append_printf(args, "\"$%s\"", variable);
        longest += strlen(start) + widest + 1;
    }
    g_string_append_printf(script, "%s)\n%s", args->str,
                           longest < MOST_ARGS_BYTES ? "export SLURMFS_ARGS=\"${slurmfs_args[*]}\"\n" : "");
    const DocNode *command = build->spec->command;
    if (splits && command && command->text && strstr(command->text, "SLURMFS_ARGS"))
        build_warn(
            build,
            "a value of `sweep` holds a space or a wildcard, which an unquoted $SLURMFS_ARGS splits or "
            "expands; write \"$NAME\" for that one");
}

void build_append_argument(const Build *build, GString *out, const char *word)
{
    if (build->plan->sweep->len && g_str_equal(word, "$SLURMFS_ARGS")) {
        g_string_append(out, "\"${slurmfs_args[@]}\"");
        return;
    }
    for (guint i = 0; *word == '$' && i < build->plan->sweep->len; i++) {
        const char *name = ((const SweepAxis *)build->plan->sweep->pdata[i])->name;
        g_autofree char *variable = points_variable(name);
        if (g_str_equal(word + 1, name) || g_str_equal(word + 1, variable)) {
            g_string_append_printf(out, "\"$%s\"", variable);
            return;
        }
    }
    build_append_quoted(out, word);
}
