#include "remote/base/fields.h"
#include "remote/slurm/values.h"
#include "tests/unit/slurm/captured.h"

Test(record, the_journal_form_loses_nothing)
{
    for (int capture = 0; capture < CAPTURE_COUNT; capture++) {
        g_autoptr(GPtrArray) records = captured_records(capture);
        for (guint i = 0; i < records->len; i++) {
            g_autoptr(json_t) json = fields_store(record_type.fields, records->pdata[i]);
            g_autofree char *text = json_dumps(json, 0);
            g_autoptr(json_t) loaded = json_loads(text, 0, NULL);
            g_autoptr(Record) record = fields_new(&record_type, loaded);
            cr_expect(record_equal(record, records->pdata[i]), "%s", text);
            cr_expect_not(record_equal(record, records->pdata[(i + 1) % records->len]));
        }
    }
    g_autoptr(json_t) empty = json_object();
    cr_expect_null(fields_new(&record_type, empty));
}

Test(record, accounting_does_not_replace_what_squeue_said)
{
    g_autoptr(GPtrArray) queue = captured_records(OLD_SQUEUE);
    g_autoptr(GPtrArray) accounts = captured_records(OLD_SACCT);
    const Record *old = captured_find(queue, "4");
    Record *fresh = captured_find(accounts, "4");
    cr_assert_neq(fresh->name, old->name);
    record_inherit(fresh, old);
    cr_expect(fresh->name == old->name && fresh->command == old->command && fresh->output == old->output);

    Record *again = captured_find(accounts, "8");
    record_inherit(again, captured_find(queue, "8"));
    cr_expect_str_eq(again->reason, "NodeDown");
}

Test(record, a_requeued_job_inherits_nothing_of_its_last_run)
{
    g_autoptr(GPtrArray) records = captured_records(NEW_SQUEUE);
    Record *fresh = captured_find(records, "9");
    g_autoptr(Record) before = record_copy(fresh);
    record_inherit(fresh, captured_find(records, "8"));
    cr_expect(record_equal(fresh, before));
}

Test(record, only_states_that_slurm_has_finished_with_are_final)
{
    cr_expect(state_is_final("TIMEOUT") && state_is_final("CANCELLED") && state_is_final("OUT_OF_MEMORY"));
    cr_expect_not(state_is_final("COMPLETING") || state_is_final("REQUEUED") || state_is_final("UNKNOWN"));
    cr_expect_not(state_is_final("A_STATE_OF_THE_FUTURE") || state_is_final(NULL));
    cr_expect_str_eq(phase_word(state_phase("SUSPENDED")), "paused");
}

Test(record, a_memory_kill_has_neither_an_exit_code_nor_a_signal)
{
    static const char *const printed[] = {"253", "0:125"};

    for (size_t i = 0; i < G_N_ELEMENTS(printed); i++) {
        Record record = {0};
        value_read_exit(&record, printed[i]);
        cr_expect(record.exit_code == -1 && record.signal == -1, "%s", printed[i]);
    }
    Record own = {0};
    value_read_exit(&own, "253:0");
    cr_expect_eq(own.exit_code, 253);
}
