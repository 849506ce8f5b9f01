/* What Slurm's commands print. */
#include "remote/base/fields.h"
#include "remote/slurm/cluster_info.h"
#include "remote/slurm/rows.h"
#include "remote/slurm/usage.h"
#include "remote/slurm/values.h"
#include "tests/fuzz/fuzz.h"
#include "tests/slurm/record_id.h"

static void check_record(Record *record)
{
    g_assert_true(record->id && record->state && phase_word(state_phase(record->state)));
    g_autofree char *id = record_id(record);
    g_autoptr(Record) named = record_new();
    g_assert_true(value_read_id(named, id));
    g_assert_true(named->id == record->id && named->task == record->task);

    g_autoptr(json_t) stored = fuzz_through_text(fields_store(record_type.fields, record));
    g_autoptr(Record) loaded = fields_new(&record_type, stored);
    g_assert_true(loaded && record_equal(record, loaded));

    log_path_infer(record, NULL);
    g_autofree char *path = log_path_expand(record->output, record, NO_TASK);
    g_assert_true(!path || g_path_is_absolute(path));
}

static void check_rows(const RowFormat *format, const char *text, size_t length)
{
    g_autoptr(GPtrArray) records = rows_parse(format, text, length);
    if (!records)
        return;
    g_assert_cmpuint(records->len, <=, length / strlen(format->delimiter));
    if (format->source == ROWS_SACCT)
        rows_keep_latest(records);
    for (guint i = 0; i < records->len; i++)
        check_record(records->pdata[i]);
}

void fuzz_slurm(const char *text, size_t length)
{
    static const RowFormat formats[] = {
        {ROWS_SQUEUE, 2205, "\x1fnext"},
        {ROWS_SQUEUE, 2605, "\x1fnext"},
        {ROWS_SACCT, 2205, "\x1fnext"},
        {ROWS_SACCT, 2605, "\x1fnext"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        check_rows(&formats[i], text, length);
    g_hash_table_unref(rows_parse_scripts(text));
    g_assert_cmpint(slurm_release(text), >, 0);

    g_autoptr(GArray) usages = usage_parse(text);
    for (guint i = 0; i < usages->len; i++) {
        const Usage *usage = &g_array_index(usages, Usage, i);
        g_assert_true(usage->peak_memory >= 0 && usage->peak_task >= 0 && usage->cpus >= 0);
    }
    for (ClusterQuery group = CLUSTER_NODES; group <= CLUSTER_QUEUE; group++) {
        g_autoptr(json_t) topics = fuzz_through_text(cluster_info_parse(group, text));
        g_assert_true(json_is_object(topics));
    }
}

/* The input's lines are a pattern, a job id, a job name and a submit line; the rest is a script. */
void fuzz_log_path(const char *text, size_t length)
{
    g_auto(GStrv) parts = g_strsplit(text, "\n", 5);
    g_autoptr(Record) record = record_new();
    if (g_strv_length(parts) < 5 || !value_read_id(record, parts[1]))
        return;
    record->batch = record->accounted = true;
    record->raw_id = record->id;
    record_set(&record->workdir, "/work");
    record_set(&record->batch_host, "n1");
    record_set(&record->name, parts[2]);
    record_set(&record->submit_line, parts[3]);

    g_assert_true(log_path_infer(record, parts[4]));
    g_assert_true(record->output && g_strcmp0(record->output, record->error) != 0);
    const char *patterns[] = {parts[0], record->output, record->error};
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
        g_autofree char *path = log_path_expand(patterns[i], record, ranges_next(record->group, -1));
        if (!path)
            continue;
        g_assert_true(g_path_is_absolute(path));
        g_assert_cmpuint(strlen(path), <=, strlen("/work/") + strlen(patterns[i]) * (10 + strlen(parts[2])));
        if (!strpbrk(patterns[i], "%\\"))
            g_assert_true(g_str_has_suffix(path, patterns[i]));
    }
}
