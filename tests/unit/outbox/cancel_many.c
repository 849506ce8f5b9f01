/* `cancel all`, `cancel pending` and `cancel GLOB`. */
#include "tests/unit/lib/mounted.h"

TestSuite(cancel_many, .init = mounted_begin, .fini = mounted_end, .timeout = 120);

Test(cancel_many, all_is_one_call_that_spares_what_is_protected)
{
    ModelJob *first = submit(plan_for("a"))->job, *kept = submit(plan_for("b"))->job,
             *other = model_submit("other", 2);
    control_protect(cache, job_in("b"), true, NULL);
    pass_seconds(61);
    int squeues = script.calls[CALL_SQUEUE];

    cr_assert_eq(cancel_matching("all"), 0);
    cr_assert(model_has_ended(first) && model_has_ended(other) && !kept->cancels);
    cr_assert_str_eq(job_status(job_in("a"), NO_TASK), "CANCELLED");
    cr_assert_eq(script.calls[CALL_ACT], 1);
    cr_assert_eq(script.calls[CALL_SQUEUE], squeues);
}

Test(cancel_many, naming_only_a_protected_job_is_refused)
{
    ModelJob *kept = submit(plan_for("a"))->job;
    control_protect(cache, job_in("a"), true, NULL);
    cr_assert_eq(cancel_matching("a"), -EPERM);
    cr_assert_eq(cancel_matching("all"), 0);
    cr_assert_eq(kept->cancels, 0);
}

Test(cancel_many, pending_spares_a_job_that_started_since_the_last_poll)
{
    ModelJob *started = submit(plan_for("a"))->job;
    submit(plan_for("b"));
    model_set(started, NO_TASK, "RUNNING");
    cr_assert_eq(cancel_matching("pending"), 0);
    cr_assert_str_eq(read_status("a"), "RUNNING");
    cr_assert_str_eq(read_status("b"), "CANCELLED");
}

Test(cancel_many, a_glob_that_matches_nothing_cancels_nothing)
{
    ModelJob *first = submit(plan_for("lr-1"))->job, *second = submit(plan_for("lr-2"))->job;
    ModelJob *third = submit(plan_for("big"))->job;
    cr_assert_eq(cancel_matching("lr-* bgi"), -EINVAL);
    cr_assert_eq(script.calls[CALL_ACT], 0);
    cr_assert_eq(cancel_matching("jobs/lr-1/ *-2"), 0);
    cr_assert(model_has_ended(first) && model_has_ended(second) && !third->cancels);
}

Test(cancel_many, what_is_on_its_way_is_rejected_or_cancelled_when_it_turns_up)
{
    Plan *syncing = plan_for("b");
    plan_add_sync(syncing);
    script.delay_ms[CALL_SYNC] = 5000;
    script.fate[CALL_CLAIM] = FATE_REPLY_LOST;
    ModelFolder *sent = submit(plan_for("a")), *unsent = submit(syncing);
    cr_assert_eq(cancel_matching("all"), 0);

    mounted_crash();
    script.fate[CALL_CLAIM] = FATE_ANSWERED;
    mounted_again(true);
    pass_seconds(30);
    cr_assert_str_eq(read_status("a"), "CANCELLED");
    cr_assert_str_eq(read_status("b"), "REJECTED");
    cr_assert(model_has_ended(sent->job) && !unsent->job);
}

Test(cancel_many, a_new_save_does_not_take_the_sync_of_the_cancelled_one_for_its_own)
{
    Plan *first = plan_for("a"), *second = plan_for("a");
    plan_add_sync(first);
    plan_add_sync(second);
    script.delay_ms[CALL_SYNC] = 5000;
    submit(first);
    cr_assert_eq(cancel_matching("a"), 0);
    ModelFolder *folder = submit(second);
    cr_assert_str_eq(read_status("a"), "SUBMITTING");
    pass_seconds(15);
    cr_assert(folder->job && folder->synced);
}

Test(cancel_many, without_an_answer_it_fails_and_assumes_nothing)
{
    submit(plan_for("a"));
    script.fate[CALL_ACT] = FATE_NOT_SENT;
    cr_assert_eq(cancel_matching("all"), -EHOSTUNREACH);
    cr_assert_str_eq(job_status(job_in("a"), NO_TASK), "PENDING");
}

Test(cancel_many, pending_spares_a_submission_that_may_be_running_already)
{
    script.fate[CALL_CLAIM] = FATE_REPLY_LOST;
    ModelJob *job = submit(plan_for("a"))->job;
    model_set(job, NO_TASK, "RUNNING");
    cr_assert_eq(cancel_matching("pending"), 0);
    pass_seconds(70);
    cr_assert_str_eq(read_status("a"), "RUNNING");
}

Test(cancel_many, it_is_remembered_for_a_submission_that_was_being_withdrawn_anyway)
{
    Plan *plan = plan_for("a");
    plan_add_secret(plan);
    script.fate[CALL_CLAIM] = FATE_REPLY_LOST;
    script.fate[CALL_SQUEUE] = FATE_NOT_SENT;
    ModelJob *job = submit(plan)->job;
    g_unsetenv("TOKEN");
    pass_seconds(20);
    cr_assert_eq(submission_state(job_in("a")), SUBMISSION_WITHDRAWING);
    cr_assert_eq(cancel_matching("all"), 0);
    mounted_crash();
    script = (LinkScript){0};
    mounted_again(true);
    pass_seconds(10);
    cr_assert(model_has_ended(job));
}
