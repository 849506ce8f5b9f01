/* Each way in which the mount learns what became of a job. */
#include "tests/unit/lib/mounted.h"

TestSuite(tracking, .init = mounted_begin, .fini = mounted_end, .timeout = 120);

static bool has_ended(const char *dir)
{
    return job_has_ended(job_in(dir), NO_TASK);
}

/* A job that ends as `state`, and that slurmctld has forgotten by the time anybody asks. */
static ModelJob *forgotten(bool marks, const char *state)
{
    Plan *plan = plan_for("a");
    plan->marks = marks;
    ModelJob *job = submit(plan)->job;
    slurm.remembers = 0;
    model_set(job, NO_TASK, "RUNNING");
    model_set(job, NO_TASK, state);
    pass_seconds(10);
    return job;
}

Test(tracking, one_squeue_serves_every_job_for_poll_seconds)
{
    ModelJob *first = submit(plan_for("a"))->job, *second = submit(plan_for("b"))->job;
    model_set(first, NO_TASK, "RUNNING");
    model_set(second, NO_TASK, "FAILED");
    pass_seconds(6);
    int squeues = script.calls[CALL_SQUEUE];
    cr_assert_str_eq(read_status("a"), "RUNNING");
    cr_assert_str_eq(read_status("b"), "FAILED");
    cr_assert(has_ended("b"));
    cr_assert_eq(script.calls[CALL_SQUEUE], squeues + 1);
}

Test(tracking, without_a_reader_slurm_is_asked_once_a_minute)
{
    submit(plan_for("a"));
    int squeues = script.calls[CALL_SQUEUE];
    pass_seconds(600);
    cr_assert_eq(script.calls[CALL_SQUEUE] - squeues, 10);
}

Test(tracking, a_failed_squeue_changes_no_state)
{
    ModelJob *job = submit(plan_for("a"))->job;
    model_set(job, NO_TASK, "RUNNING");
    pass_seconds(61);
    script.fate[CALL_SQUEUE] = FATE_REPLY_LOST;
    pass_seconds(3600);
    cr_assert_str_eq(read_status("a"), "RUNNING");
    cr_assert_not(has_ended("a"));
}

Test(tracking, the_first_read_of_a_forgotten_job_has_its_end_from_sacct)
{
    forgotten(false, "TIMEOUT");
    cr_assert_str_eq(read_status("a"), "TIMEOUT");
    cr_assert(has_ended("a"));
}

Test(tracking, without_accounting_the_marks_tell_the_end)
{
    slurm.accounting = false;
    forgotten(true, "FAILED");
    cr_assert_str_eq(read_status("a"), "FAILED");
    cr_assert_eq(job_in("a")->record->exit_code, 3);
    cr_assert(has_ended("a"));
}

Test(tracking, marks_that_take_several_turns_to_parse_are_read_to_their_end)
{
    slurm.accounting = false;
    ModelJob *job = forgotten(true, "FAILED");
    for (int i = 0; i < 20000; i++)
        g_string_prepend(job->folder->marks, "start - 0 1790000000 n1\n");
    cr_assert_str_eq(read_status("a"), "FAILED");
}

Test(tracking, without_any_record_it_is_unknown_and_ends_only_after_a_while)
{
    slurm.accounting = false;
    forgotten(false, "COMPLETED");
    cr_assert_str_eq(read_status("a"), "UNKNOWN");
    cr_assert_not(has_ended("a"));
    pass_seconds(45);
    cr_assert(has_ended("a"));
    cr_assert_str_eq(read_status("a"), "UNKNOWN");
}

Test(tracking, a_failing_sacct_keeps_the_verdict_open)
{
    script.fate[CALL_SACCT] = FATE_NOT_SENT;
    forgotten(false, "COMPLETED");
    pass_seconds(1000);
    cr_assert_not(has_ended("a"));
    script.fate[CALL_SACCT] = FATE_ANSWERED;
    pass_seconds(130);
    cr_assert(has_ended("a"));
    cr_assert_str_eq(read_status("a"), "COMPLETED");
}

Test(tracking, a_late_sacct_is_waited_for)
{
    slurm.accounting_lag = 100;
    forgotten(false, "FAILED");
    pass_seconds(80);
    cr_assert_str_neq(read_status("a"), "UNKNOWN");
    cr_assert_not(has_ended("a"));
    pass_seconds(130);
    cr_assert_str_eq(read_status("a"), "FAILED");
}

Test(tracking, a_node_failure_is_no_end_until_a_second_squeue_agrees)
{
    ModelJob *first = submit(plan_for("a"))->job, *second = submit(plan_for("b"))->job;
    model_set(first, NO_TASK, "RUNNING");
    pass_seconds(6);
    model_set(first, NO_TASK, "NODE_FAIL");
    model_set(second, NO_TASK, "NODE_FAIL");
    cr_assert_str_eq(read_status("a"), "NODE_FAIL");
    cr_assert_not(has_ended("a") || has_ended("b"));
    model_set(first, NO_TASK, "PENDING");
    pass_seconds(6);
    cr_assert_str_eq(job_status(job_in("a"), NO_TASK), "PENDING");
    cr_assert_eq(job_in("a")->attempts->len, 1);
    cr_assert(has_ended("b"));
}

Test(tracking, a_cancel_shows_at_once_and_is_an_end_once_slurm_agrees)
{
    submit(plan_for("a"));
    cr_assert_eq(act_on("a", NO_TASK, ACTION_CANCEL), 0);
    cr_assert_str_eq(job_status(job_in("a"), NO_TASK), "CANCELLED");
    cr_assert_not(has_ended("a"));
    pass_seconds(6);
    cr_assert(has_ended("a"));
}

Test(tracking, a_job_that_ended_just_before_its_cancel_keeps_its_own_end)
{
    ModelJob *job = submit(plan_for("a"))->job;
    model_set(job, NO_TASK, "COMPLETED");
    cr_assert_eq(act_on("a", NO_TASK, ACTION_CANCEL), 0);
    pass_seconds(6);
    cr_assert_str_eq(read_status("a"), "COMPLETED");
}

Test(tracking, an_array_is_summed_up_from_squeue_and_sacct_together)
{
    Plan *plan = plan_for("a");
    plan_make_array(plan, 3);
    ModelJob *job = submit(plan)->job;
    slurm.remembers = 5;
    model_set(job, 0, "FAILED");
    model_set(job, 1, "RUNNING");
    pass_seconds(10);
    cr_assert_str_eq(read_status("a"), "RUNNING");
    cr_assert_str_eq(job_status(job_in("a"), 0), "FAILED");
    cr_assert_str_eq(job_status(job_in("a"), 2), "PENDING");

    model_set(job, 1, "COMPLETED");
    model_set(job, 2, "COMPLETED");
    pass_seconds(10);
    cr_assert_str_eq(read_status("a"), "FAILED");
    cr_assert(has_ended("a"));
}

Test(tracking, an_array_from_elsewhere_gets_the_tasks_that_squeue_has_forgotten)
{
    ModelJob *job = model_submit("other", 2);
    slurm.remembers = 5;
    model_set(job, 0, "FAILED");
    pass_seconds(58);
    model_set(job, 1, "COMPLETED");
    pass_seconds(10);
    cr_assert_str_eq(read_status("other-100"), "FAILED");
    cr_assert(has_ended("other-100"));
}

Test(tracking, a_job_that_came_and_went_while_unmounted_appears)
{
    mounted_crash();
    model_set(model_submit("other", 0), NO_TASK, "COMPLETED");
    pass_seconds(3600);
    mounted_again(true);
    pass_seconds(1);
    cr_assert_str_eq(read_status("other-100"), "COMPLETED");
}

Test(tracking, another_job_with_the_same_id_is_neither_shown_nor_cancelled)
{
    ModelJob *ours = submit(plan_for("a"))->job;
    mounted_crash();
    model_set(ours, NO_TASK, "FAILED");
    pass_seconds(3600);
    slurm.next_id = ours->id;
    ModelJob *other = model_submit("other", 0);
    model_set(other, NO_TASK, "RUNNING");
    mounted_again(true);
    cr_assert_str_eq(read_status("a"), "FAILED");
    cr_assert_eq(remove_job("a"), 0);
    cr_assert_eq(other->cancels, 0);
    cr_assert_str_eq(read_status("other-100"), "RUNNING");
}

Test(tracking, a_waiter_hears_of_the_end_from_the_marks_before_the_next_poll)
{
    ModelJob *job = submit(plan_for("a"))->job;
    poller_add_waiter(cache, job_in("a"));
    model_set(job, NO_TASK, "RUNNING");
    pass_seconds(6);
    for (int squeues = script.calls[CALL_SQUEUE]; script.calls[CALL_SQUEUE] == squeues;)
        pass_seconds(0.5);
    pass_seconds(0.5);
    model_set(job, NO_TASK, "COMPLETED");
    pass_seconds(1.5);
    cr_assert(has_ended("a"));
    poller_remove_waiter(cache, job_in("a"));
}
