#include "remote/base/text.h"
#include "remote/slurm/values.h"
#include "tests/unit/slurm/captured.h"

#include <string.h>

enum {
    ROW_COUNT = 19
};

static char *summary(const Record *record)
{
    return g_strdup_printf("%s raw=%u exit=%d:%d restarts=%d on=%s%s%s", record->state, record->raw_id,
                           record->exit_code, record->signal, record->restarts,
                           record->batch_host ? record->batch_host : "-", record->started ? " started" : "",
                           record->ended ? " ended" : "");
}

Test(rows, both_commands_of_both_releases_tell_the_same)
{
    static const char *const expected[][2] = {
        {"1", "FAILED raw=1 exit=3:0 restarts=0 on=n2 started ended"},
        {"2", "RUNNING raw=2 exit=-1:-1 restarts=0 on=n3 started"},
        {"3_0", "RUNNING raw=14 exit=-1:-1 restarts=0 on=n2 started"},
        {"3_[10-14:2]", "PENDING raw=0 exit=-1:-1 restarts=0 on=-"},
        {"4", "COMPLETED raw=4 exit=0:0 restarts=0 on=n2 started ended"},
        {"5", "PENDING raw=5 exit=-1:-1 restarts=0 on=-"},
        {"6_[1-40:3,100-394:7,1001-1002,4000]", "PENDING raw=0 exit=-1:-1 restarts=0 on=-"},
        {"7", "FAILED raw=7 exit=0:9 restarts=0 on=n2 started ended"},
        {"8", "NODE_FAIL raw=8 exit=-1:-1 restarts=0 on=n1 started ended"},
        {"9", "PENDING raw=9 exit=-1:-1 restarts=1 on=-"},
        {"10", "CANCELLED raw=10 exit=0:0 restarts=0 on=- ended"},
        {"11_2", "COMPLETED raw=11 exit=0:0 restarts=0 on=n2 started ended"},
        {"13", "COMPLETED raw=13 exit=0:0 restarts=0 on=n2 started ended"},
        {"18+1", "RUNNING raw=19 exit=-1:-1 restarts=0 on=n4 started"},
    };
    for (int capture = 0; capture < CAPTURE_COUNT; capture++) {
        g_autoptr(GPtrArray) records = captured_records(capture);
        cr_assert_eq(records->len, ROW_COUNT);
        for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
            g_autofree char *actual = summary(captured_find(records, expected[i][0]));
            cr_expect_str_eq(actual, expected[i][1], "%s has %s", captures[capture].file, actual);
        }
        const Record *job = captured_find(records, "2");
        cr_expect(job->node_count == 2 && job->cpus == 2 && job->gpus == 4 && job->batch);
        cr_expect(job->memory == 3000LL << 20 && job->time_limit == 30 * 60 && !job->reason);
        cr_expect_str_eq(job->workdir, WORKDIR);
        cr_expect_eq(captured_find(records, "1")->time_limit, 26 * 3600 + 3 * 60);
        cr_expect_eq(captured_find(records, "18+1")->memory, 1 << 30);
        cr_expect_not(captured_find(records, "13")->batch);
    }
}

Test(rows, each_log_has_its_real_name)
{
    static const char *const expected[][2] = {
        {"1", "slurm-1.out"},     {"2", "out-n3-00002-running-%.log"},
        {"3_1", "slurm-3_1.out"}, {"11_0", "task-16.out"},
        {"18+0", "slurm-18.out"},
    };
    for (int capture = 0; capture < CAPTURE_COUNT; capture++) {
        g_autoptr(GPtrArray) records = captured_records(capture);
        for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
            Record *record = captured_find(records, expected[i][0]);
            cr_expect_eq(record->output == NULL, capture == OLD_SACCT);
            log_path_infer(record, NULL);
            g_autofree char *output = log_path_expand(record->output, record, NO_TASK);
            g_autofree char *wanted = g_build_filename(WORKDIR, expected[i][1], NULL);
            cr_expect_str_eq(output, wanted);
            g_autofree char *error = log_path_expand(record->error, record, NO_TASK);
            cr_expect_eq(g_strcmp0(error, record->id == 2 ? WORKDIR "/err.2" : NULL), 0);
        }
        cr_expect_null(captured_find(records, "13")->output);
    }
}

Test(rows, squeue_keeps_any_name_and_tells_why_a_job_waits)
{
    for (int capture = OLD_SQUEUE; capture <= NEW_SQUEUE; capture++) {
        g_autoptr(GPtrArray) records = captured_records(capture);
        cr_expect_str_eq(captured_find(records, "4")->name, "a|b\n7 \"q\" \377\037\036 /x");
        cr_expect_str_eq(captured_find(records, "4")->comment, "\n8\037");
        cr_expect_str_eq(captured_find(records, "5")->reason, "JobHeldUser");
        cr_expect_str_eq(captured_find(records, "5")->dependency, "afterok:2(unfulfilled)");
        const Record *later = captured_find(records, "12");
        cr_expect_geq(later->expected_start - later->submitted, 5 * 24 * 3600 - 1);
    }
}

Test(rows, text_that_stops_inside_a_row_or_lacks_the_header_is_no_list)
{
    g_autoptr(GString) text = captured_text(captures[NEW_SQUEUE].file);
    const char *second_row = strchr(text->str, '\n') + 1;
    cr_expect_null(rows_parse(&captures[NEW_SQUEUE].format, second_row, strlen(second_row)));
    for (size_t length = 0; length < 900; length++) {
        g_autoptr(GPtrArray) records = rows_parse(&captures[NEW_SQUEUE].format, text->str, length);
        cr_assert_eq(records != NULL, length > 0 && text->str[length - 1] == '\n');
    }
}

Test(rows, an_odd_row_hides_neither_itself_nor_the_others)
{
    static const char *const changes[][2] = {
        {DELIMITER "running", DELIMITER "run" DELIMITER "ning"},
        {DELIMITER "running", ""},
        {"\n2" DELIMITER, "\nCLUSTER: notice\n2" DELIMITER},
        {"\n2" DELIMITER, "\n2_N/A" DELIMITER},
        {",1001-1002,4000]", ",100...]"},
    };
    for (int capture = 0; capture < CAPTURE_COUNT; capture++) {
        for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
            g_autoptr(GString) text = captured_text(captures[capture].file);
            const char *found = strstr(text->str, changes[i][0]);
            cr_assert(found);
            gssize at = found - text->str;
            g_string_insert(g_string_erase(text, at, (gssize)strlen(changes[i][0])), at, changes[i][1]);
            g_autoptr(GPtrArray) records = captured_parse(capture, text);
            cr_assert_eq(records->len, ROW_COUNT, "%s, change %zu", captures[capture].file, i);
            cr_expect_str_eq(captured_find(records, "2")->state, "RUNNING");
            cr_expect_str_eq(captured_find(records, "3_0")->name, "array");
        }
    }
}

Test(rows, damaged_text_is_read_without_harm)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    guint rows = 0;
    for (int round = 0; round < 400; round++) {
        int capture = round % CAPTURE_COUNT;
        g_autoptr(GString) text = captured_text(captures[capture].file);
        for (int i = 0; i < 60; i++)
            text->str[g_rand_int_range(random, 450, (int)text->len - 10)] =
                "\n\0379_[]+-:,=%"[g_rand_int_range(random, 0, 13)];
        g_autoptr(GPtrArray) records = captured_parse(capture, text);
        for (guint i = 0; records && i < records->len; i++, rows++) {
            Record *record = records->pdata[i];
            cr_assert(record->id && record->state);
            log_path_infer(record, NULL);
            g_free(log_path_expand(record->output, record, NO_TASK));
        }
    }
    cr_expect_gt(rows, 400);
}

Test(rows, a_recycled_id_gives_only_the_latest_job)
{
    g_autoptr(GPtrArray) records = captured_records(NEW_SACCT);
    Record *rerun = record_copy(captured_find(records, "1")), *other = record_copy(rerun);
    rerun->submitted += 90 * 24 * 3600;
    other->id = 11;
    other->submitted += 600;
    g_ptr_array_insert(records, 0, rerun);
    g_ptr_array_insert(records, 0, other);
    gint64 resubmitted = rerun->submitted;
    rows_keep_latest(records);
    cr_expect_eq(records->len, ROW_COUNT - 2);
    cr_expect(captured_find(records, "1")->submitted == resubmitted &&
              !captured_find(records, "1")->restarts);
    cr_expect_str_eq(captured_find(records, "11")->name, "three");
}

Test(rows, a_group_gives_up_tasks_that_have_rows_of_their_own)
{
    g_autoptr(GPtrArray) records = captured_records(OLD_SACCT);
    captured_find(records, "3_0")->task = 12;
    rows_keep_latest(records);
    cr_expect_str_eq(captured_find(records, "3_[10,14]")->state, "PENDING");
}

Test(rows, sacct_is_asked_only_for_fields_that_its_release_has)
{
    static const struct {
        const char *version;
        bool submit_line, logs;
    } cases[] = {{NULL}, {"20.11.9"}, {"21.08.0", true}, {"23.11.4", true}, {"24.05.0-0rc1", true, true}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *columns = rows_columns(&(RowFormat){ROWS_SACCT, slurm_release(cases[i].version)});
        cr_expect_eq(strstr(columns, "SubmitLine") != NULL, cases[i].submit_line);
        cr_expect_eq(strstr(columns, "StdOut") != NULL, cases[i].logs);
    }
}

Test(rows, stored_scripts_come_back_as_submitted)
{
    static const char *const files[] = {"scripts-22.05", "scripts-26.05"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autoptr(GString) text = captured_text(files[i]);
        g_autoptr(GHashTable) scripts = rows_parse_scripts(text->str);
        cr_assert_eq(g_hash_table_size(scripts), 2);
        cr_expect_str_eq(g_hash_table_lookup(scripts, GUINT_TO_POINTER(1)), "#!/bin/sh\nexit 3\n");
        cr_expect_str_eq(g_hash_table_lookup(scripts, GUINT_TO_POINTER(3)), "#!/bin/sh\nsleep 600\n");
    }
}

Test(rows, gpus_and_first_nodes_are_read_in_every_spelling)
{
    cr_expect_eq(value_gpus("gres:gpu:h200:2"), 2);
    cr_expect_eq(value_gpus("gres/nic:4,gres/gpu:a100"), 1);
    cr_expect_eq(value_gpus("gpu:3,gres/gpu:v100=2"), 5);
    cr_expect_eq(value_gpus("gres/gpumem:80"), 0);
    g_autofree char *node = value_first_node("r[2,5]n[007-9]-ib,m1");
    cr_expect_str_eq(node, "r2n007-ib");
}

/* The Record of one row of squeue, which has only the fields that `values` names, as "NAME=VALUE". */
static Record *queue_row(const char *const *values)
{
    const RowFormat *format = &captures[NEW_SQUEUE].format;
    g_autofree char *columns = rows_columns(format);
    g_auto(GStrv) names = g_strsplit(columns, ",", -1);
    g_autoptr(GString) header = g_string_new("JOBID"), row = g_string_new("\n7");
    for (GStrv name = names; *name; name++) {
        size_t length = strcspn(*name, ":");
        for (const char *const *value = values; *value; value++)
            if (strncmp(*value, *name, length) == 0 && (*value)[length] == '=')
                g_string_append(row, *value + length + 1);
        g_string_append(header, DELIMITER);
        g_string_append(row, DELIMITER);
    }
    g_string_append_printf(header, "%s\n", row->str);
    g_autoptr(GPtrArray) records = rows_parse(format, header->str, header->len);
    cr_assert(records && records->len == 1);
    return g_ptr_array_steal_index(records, 0);
}

Test(rows, gpus_for_each_task_and_parts_of_gpus_are_counted)
{
    static const struct {
        const char *values[4];
        int gpus;
    } cases[] = {
        {{"tres-per-task=cpu=2,gres/gpu=2", "NumTasks=3"}, 6},
        {{"tres-per-task=gres:gpu:h200:1", "NumTasks=4", "tres-per-job=gres:gpu:8"}, 8},
        {{"tres-per-task=cpu=2", "NumTasks=3"}, 0},
        {{"tres-per-node=gres:shard:5", "tres-alloc=cpu=2,node=2"}, 2},
        {{"tres-alloc=cpu=1,node=1,gres/mps=50"}, 1},
        {{"tres-per-node=gres/pumps:1,gres/shards:2"}, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Record) record = queue_row(cases[i].values);
        cr_expect_eq(record->gpus, cases[i].gpus, "%s gives %d", cases[i].values[0], record->gpus);
    }
}

Test(rows, a_federated_job_has_one_row_and_its_earlier_attempts)
{
    static const struct {
        bool accounted;
        struct {
            const char *state;
            gint64 submitted, started;
        } rows[4];
        const char *expected;
    } cases[] = {
        {false, {{"REVOKED", 10, 20}, {"RUNNING", 11, 20}}, "RUNNING 10 0"},
        {false, {{"PENDING", 11}, {"PENDING", 10}}, "PENDING 10 0"},
        {false, {{"PENDING", 11}, {"RUNNING", 10, 11}}, "RUNNING 10 0"},
        {false, {{"REVOKED", 10, 20}}, "REVOKED 10 0"},
        {true, {{"CANCELLED", 10}, {"PENDING", 11}, {"REVOKED", 11}}, "CANCELLED 10 0"},
        {true,
         {{"REVOKED", 10, 20}, {"REQUEUED", 10, 20}, {"REVOKED", 30}, {"FAILED", 30, 40}},
         "FAILED 30 1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
        for (size_t n = 0; n < G_N_ELEMENTS(cases[i].rows) && cases[i].rows[n].state; n++) {
            Record *row = record_new();
            row->id = FIRST_FEDERATED_ID + 1;
            row->accounted = cases[i].accounted;
            row->submitted = cases[i].rows[n].submitted;
            row->started = cases[i].rows[n].started;
            record_set(&row->state, cases[i].rows[n].state);
            g_ptr_array_add(records, row);
        }
        rows_merge_siblings(records);
        if (cases[i].accounted)
            rows_keep_latest(records);
        cr_assert_eq(records->len, 1);
        const Record *kept = records->pdata[0];
        g_autofree char *actual =
            g_strdup_printf("%s %d %d", kept->state, (int)kept->submitted, kept->restarts);
        cr_expect_str_eq(actual, cases[i].expected);
    }
}
