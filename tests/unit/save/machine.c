/* The transitions in the table of fs/save/save.c, and the rule for a caller that cannot be inspected. */
#include "fs/node/member.h"
#include "fs/save/save.h"
#include "tests/unit/save/fixture.h"

#define SPEC "command: work\n"

static Caller shell, editor, copier;

static void begin(void)
{
    saving_begin();
    shell = caller_new(CALLER_SHELL, 2);
    editor = caller_new(CALLER_OTHER, 3);
    copier = caller_new(CALLER_COPIER, 4);
    cr_assert_eq(call_mkdir(&shell, "a"), 0);
}

TestSuite(save, .init = begin, .fini = saving_end);

static SaveState state(void)
{
    return save_state(tree, job_in("a"));
}

static void assert_outcome(const char *status, guint jobs)
{
    read_file("a", "id");
    cr_assert_str_eq(read_file("a", "status"), status, "%s", job_in("a")->events->str);
    cr_assert_eq(slurm.jobs->len, jobs);
}

Test(save, a_shell_does_not_wait)
{
    cr_assert_eq(write_file(&shell, "a/spec.yaml", SPEC), 0);
    cr_assert_eq(state(), SAVE_COMPILING);
    assert_outcome("PENDING", 1);
}

Test(save, an_editor_waits_for_a_quiet_second)
{
    write_file(&editor, "a/spec.yaml", SPEC);
    pass_seconds(0.9);
    write_file(&editor, "a/data", "1");
    pass_seconds(0.9);
    cr_assert_eq(state(), SAVE_AWAITING_WRITER);
    pass_seconds(0.2);
    cr_assert_eq(state(), SAVE_IDLE);
    cr_assert(job_files_is_frozen(job_in("a"), "data"));
}

Test(save, a_copier_is_awaited_until_it_exits_and_its_files_are_closed)
{
    Handle *file = NULL;
    write_file(&copier, "a/spec.yaml", SPEC);
    pass_seconds(29);
    cr_assert_eq(call_open(&copier, "a/data", "wc", &file), 0);
    pass_seconds(100);
    cr_assert_eq(state(), SAVE_AWAITING_WRITER);
    report_exit(copier.family, false);
    cr_assert_eq(state(), SAVE_AWAITING_FILES);
    call_release(file);
    cr_assert_eq(state(), SAVE_COMPILING);
    assert_outcome("PENDING", 1);
}

Test(save, a_reader_is_shown_the_draft_while_a_copier_takes_long)
{
    write_file(&copier, "a/spec.yaml", SPEC);
    cr_assert_str_eq(read_file("a", "status"), "DRAFT");
    cr_assert_eq(state(), SAVE_AWAITING_WRITER);
}

Test(save, a_killed_copier_is_rejected)
{
    write_file(&copier, "a/spec.yaml", SPEC);
    report_exit(copier.family, true);
    assert_outcome("REJECTED", 0);
    cr_assert_str_eq(read_file("a", "error"), COPY_CUT_SHORT);
}

Test(save, a_killed_copier_is_rejected_though_another_program_fails_after_it)
{
    Handle *file = NULL;
    write_file(&copier, "a/spec.yaml", SPEC);
    call_open(&editor, "a/data", "wct", &file);
    report_exit(copier.family, true);
    editor.failed = editor.killed = true;
    call_flush(&editor, file);
    call_release(file);
    assert_outcome("REJECTED", 0);
}

Test(save, the_unmount_cuts_a_copy_short_but_not_an_editors_save)
{
    call_mkdir(&shell, "b");
    write_file(&copier, "a/spec.yaml", SPEC);
    write_file(&editor, "b/spec.yaml", SPEC);
    saves_unmounted(tree);
    cr_assert(has_event("a", "cut short"));
    cr_assert_eq(save_state(tree, job_in("b")), SAVE_COMPILING);
}

Test(save, a_change_of_the_spec_calls_a_waiting_save_off)
{
    write_file(&editor, "a/spec.yaml", SPEC);
    cr_assert_eq(call_remove(&shell, "a/spec.yaml", false), 0);
    cr_assert_eq(state(), SAVE_IDLE);
    assert_outcome("DRAFT", 0);
}

Test(save, removing_the_directory_ends_a_save_in_any_state)
{
    const Caller *writers[] = {&shell, &editor};
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++) {
        call_mkdir(&shell, "b");
        write_file(writers[i], "b/spec.yaml", SPEC);
        cr_assert_eq(call_remove(&shell, "b", true), 0);
        pass_seconds(5);
        cr_assert_not(saves_pending(tree, true));
    }
    cr_assert_eq(slurm.jobs->len, 0);
}

Test(save, a_writer_that_is_not_inspected_in_time_submits_nothing)
{
    editor.inspection = CALLER_TIMED_OUT;
    cr_assert_eq(write_file(&editor, "a/spec.yaml", SPEC), 0);
    assert_outcome("DRAFT", 0);
    cr_assert(has_event("a", "may not have finished"));

    write_file(&editor, "a/next", SPEC);
    cr_assert_eq(call_rename(&editor, "a/next", "a/spec.yaml", true), 0);
    assert_outcome("PENDING", 1);
}

Test(save, a_hidden_writer_submits_at_the_release_with_a_warning)
{
    Caller hidden = caller_new(CALLER_OTHER, -1);
    Handle *spec = NULL;

    hidden.inspection = CALLER_HIDDEN;
    cr_assert_eq(write_file(&hidden, "a/spec.yaml", "colour: red\n"), -EINVAL);
    /* With `sync`, a close that is known to be the last saves at once. This one may be a child's. */
    cr_assert_eq(call_open(&hidden, "a/spec.yaml", "wt", &spec), 0);
    call_write(&hidden, spec, SPEC "sync: /project\n");
    cr_assert_eq(call_flush(&hidden, spec), 0);
    cr_assert_eq(state(), SAVE_IDLE);
    cr_assert_str_eq(stored("a", SPEC_NAME), "colour: red");

    call_truncate(&hidden, spec, strlen(SPEC));
    call_flush(&hidden, spec);
    call_release(spec);
    cr_assert_eq(state(), SAVE_AWAITING_WRITER);
    assert_outcome("PENDING", 1);
    cr_assert(has_event("a", "cannot be inspected"));
}

Test(save, a_hidden_copy_that_loses_a_file_is_rejected)
{
    Caller hidden = caller_new(CALLER_OTHER, -1);
    hidden.inspection = CALLER_HIDDEN;
    write_file(&hidden, "a/spec.yaml", SPEC);
    cr_assert_eq(write_file(&hidden, "a/stdout", "mine"), -EACCES);
    assert_outcome("REJECTED", 0);
}

Test(save, a_long_chain_that_is_saved_backwards_reaches_slurm_in_order)
{
    const int length = 100;
    for (int i = length; i > 0; i--) {
        g_autofree char *dir = g_strdup_printf("c%d", i), *path = g_build_filename(dir, SPEC_NAME, NULL);
        g_autofree char *text = i > 1 ? g_strdup_printf(SPEC "after: c%d\n", i - 1) : g_strdup(SPEC);
        call_mkdir(&copier, dir);
        cr_assert_eq(write_file(&copier, path, text), 0);
    }
    report_exit(copier.family, false);
    pass_seconds(length);

    cr_assert_eq(slurm.jobs->len, length);
    for (int i = 1; i < length; i++) {
        const ModelJob *earlier = slurm.jobs->pdata[i - 1], *job = slurm.jobs->pdata[i];
        g_autofree char *wanted = g_strdup_printf("afterok:%u", earlier->id);
        cr_assert(g_str_has_prefix(job->dependency, wanted), "%s", job->dependency);
    }
}

Test(save, a_dependent_is_rejected_if_the_save_that_it_is_after_is)
{
    write_file(&shell, "a/spec.yaml", SPEC);
    end_job("a");
    write_file(&copier, "a/spec.yaml", SPEC "comment: second\n");
    call_mkdir(&shell, "b");
    write_file(&shell, "b/spec.yaml", SPEC "after: {any: a}\n");
    pass_seconds(10);
    cr_assert_eq(slurm.jobs->len, 1);
    report_exit(copier.family, true);
    pass_seconds(10);
    cr_assert_str_eq(read_file("b", "status"), "REJECTED");
    cr_assert_eq(slurm.jobs->len, 1);
}

Test(save, a_table_of_members_may_have_any_length)
{
    static Member rows[101];
    const Member table = {"", .members = rows};
    g_autoptr(Node) folder = node_new_root(tree, &(NodeType){0});
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func(g_free);

    for (int i = 0; i < 100; i++)
        rows[i] = (Member){i < 99 ? "other" : "last", folder->type, .unlisted = i == 70};
    folder->member = &table;
    members_list(NULL, folder, list);
    cr_assert_eq(list->len, 99);
    cr_assert_str_eq(((DirEntry *)list->pdata[98])->name, "last");
}
