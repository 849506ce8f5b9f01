/* Each way through the states of a submission. */
#include "tests/unit/lib/mounted.h"

TestSuite(submission, .init = mounted_begin, .fini = mounted_end, .timeout = 120);

static void assert_has_job(const char *dir, const ModelFolder *folder)
{
    cr_assert(folder->job, "Slurm has no job");
    cr_assert(job_in(dir)->record, "it is %s", read_status(dir));
    cr_assert_eq(job_in(dir)->record->id, folder->job->id);
    cr_assert_eq(jobs_listed(cache->jobs)->len, slurm.jobs->len, "a job shows twice");
}

static Plan *dying_plan(const char *dir)
{
    Plan *plan = plan_for(dir);
    plan_add_secret(plan);
    model_folder(plan->staging_dir)->sbatch = SBATCH_DIES_BEFORE;
    return plan;
}

Test(submission, shows_as_submitting_only_once_it_is_on_the_disk)
{
    script.delay_ms[CALL_CLAIM] = 3000;
    ModelFolder *folder = save(plan_for("a"));
    cr_assert_str_eq(job_status(job_in("a"), NO_TASK), "DRAFT");
    cr_assert_eq(script.calls[CALL_CLAIM], 0);
    test_settle();
    cr_assert_str_eq(job_status(job_in("a"), NO_TASK), "SUBMITTING");

    mounted_crash();
    mounted_again(true);
    pass_seconds(30);
    assert_has_job("a", folder);
}

Test(submission, costs_one_request_and_no_squeue)
{
    int squeues = script.calls[CALL_SQUEUE];
    ModelFolder *folder = submit(plan_for("a"));
    cr_assert_str_eq(read_status("a"), "PENDING");
    assert_has_job("a", folder);
    cr_assert_eq(script.calls[CALL_CLAIM], 1);
    cr_assert_eq(script.calls[CALL_SQUEUE], squeues);
}

Test(submission, a_refusal_gives_the_draft_back)
{
    Plan *plan = plan_for("a");
    model_folder(plan->staging_dir)->sbatch = SBATCH_REFUSES;
    submit(plan);
    cr_assert_str_eq(read_status("a"), "REJECTED");
    cr_assert_str_eq(job_in("a")->error, "Invalid partition name; see cluster/partitions");

    ModelFolder *second = submit(plan_for("a"));
    assert_has_job("a", second);
    cr_assert_null(job_in("a")->error);
}

Test(submission, a_lost_reply_is_recovered_from_the_receipt)
{
    script.fate[CALL_CLAIM] = FATE_REPLY_LOST;
    script.fate[CALL_SQUEUE] = FATE_NOT_SENT;
    ModelFolder *folder = submit(plan_for("a"));
    cr_assert_str_eq(read_status("a"), "SUBMITTING");
    script.fate[CALL_CLAIM] = FATE_ANSWERED;
    pass_seconds(20);
    assert_has_job("a", folder);
}

Test(submission, squeue_finds_one_whose_replies_all_get_lost)
{
    script.fate[CALL_CLAIM] = FATE_REPLY_LOST;
    ModelFolder *folder = submit(plan_for("a"));
    pass_seconds(70);
    assert_has_job("a", folder);
}

Test(submission, a_job_without_a_receipt_is_adopted)
{
    Plan *plan = plan_for("a");
    model_folder(plan->staging_dir)->sbatch = SBATCH_DIES_AFTER;
    ModelFolder *folder = submit(plan);
    pass_seconds(5);
    assert_has_job("a", folder);
    cr_assert(g_str_has_prefix(folder->verdict, "accepted"));
}

Test(submission, one_without_any_trace_is_unknown_and_not_sent_again)
{
    submit(dying_plan("a"));
    pass_seconds(50);
    cr_assert_str_eq(read_status("a"), "SUBMITTING");
    pass_seconds(120);
    cr_assert_str_eq(read_status("a"), "UNKNOWN");
    int sent = script.calls[CALL_CLAIM];
    mounted_crash();
    mounted_again(true);
    pass_seconds(120);
    cr_assert_str_eq(read_status("a"), "UNKNOWN");
    cr_assert_eq(script.calls[CALL_CLAIM], sent);
}

Test(submission, a_lost_one_leaves_no_secrets_on_the_cluster)
{
    ModelFolder *folder = submit(dying_plan("a"));
    cr_assert(folder->holds_secrets);
    pass_seconds(170);
    cr_assert_str_eq(read_status("a"), "UNKNOWN");
    cr_assert_not(folder->holds_secrets);
}

Test(submission, a_lost_one_can_be_cleaned_or_removed_and_is_forgotten_after_a_day)
{
    submit(dying_plan("a"));
    submit(dying_plan("b"));
    pass_seconds(170);
    cr_assert_eq(remove_job("a"), 0);
    control_clean(cache, NULL, NULL, NULL);
    cr_assert_eq(jobs_listed(cache->jobs)->len, 0);
    pass_seconds(3600);
    cr_assert_eq(jobs_known(cache->jobs)->len, 2);

    mounted_crash();
    pass_seconds(24 * 3600);
    mounted_again(true);
    pass_seconds(1);
    mounted_crash();
    mounted_again(true);
    cr_assert_eq(jobs_known(cache->jobs)->len, 0);
}

Test(submission, an_after_that_could_not_be_looked_up_is_tried_again_without_other_news)
{
    Plan *plan = plan_for("a");
    plan_add_after(plan, "100");
    model_set(model_submit("other", 0), NO_TASK, "COMPLETED");
    script.fate[CALL_SQUEUE] = FATE_NOT_SENT;
    ModelFolder *folder = submit(plan);
    pass_seconds(1);
    script.fate[CALL_SQUEUE] = FATE_ANSWERED;
    pass_seconds(8);
    cr_assert(folder->job);
}

Test(submission, one_that_was_saved_offline_goes_when_the_link_returns)
{
    link_set_up(false);
    ModelFolder *folder = submit(plan_for("a"));
    mounted_crash();
    mounted_again(false);
    pass_seconds(60);
    cr_assert_str_eq(read_status("a"), "SUBMITTING");
    link_set_up(true);
    pass_seconds(1);
    assert_has_job("a", folder);
    cr_assert_eq(script.calls[CALL_CLAIM], 1, "nothing had left, so there was nothing to look for");
}

Test(submission, removing_one_that_never_left_needs_no_cluster)
{
    link_set_up(false);
    submit(plan_for("a"));
    cr_assert_eq(remove_job("a"), 0);
    mounted_crash();
    mounted_again(true);
    pass_seconds(60);
    cr_assert_eq(script.calls[CALL_CLAIM], 0);
    cr_assert_eq(jobs_known(cache->jobs)->len, 0);
}

Test(submission, removing_one_that_may_have_left_takes_the_claim)
{
    script.fate[CALL_CLAIM] = FATE_REQUEST_LOST;
    ModelFolder *folder = submit(plan_for("a"));
    cr_assert_eq(remove_job("a"), 0);
    mounted_crash();
    script.fate[CALL_CLAIM] = FATE_ANSWERED;
    mounted_again(true);
    pass_seconds(60);
    cr_assert_str_eq(folder->verdict, "withdrawn");
    cr_assert_eq(jobs_known(cache->jobs)->len, 0);
}

Test(submission, one_that_turns_up_after_its_removal_is_cancelled)
{
    script.fate[CALL_CLAIM] = FATE_REPLY_LOST;
    ModelFolder *folder = submit(plan_for("a"));
    cr_assert_eq(remove_job("a"), 0);
    script.fate[CALL_CLAIM] = FATE_ANSWERED;
    pass_seconds(60);
    cr_assert_str_eq(folder->job->tasks[0].state, "CANCELLED");
    cr_assert_eq(jobs_listed(cache->jobs)->len, 0);
}

Test(submission, a_sync_comes_before_sbatch)
{
    Plan *plan = plan_for("a");
    plan_add_sync(plan);
    script.delay_ms[CALL_SYNC] = 5000;
    ModelFolder *folder = save(plan);
    cr_assert_eq(outbox_state(cache, job_in("a")), OUTBOX_CAPTURING);
    pass_seconds(1);
    cr_assert_eq(outbox_state(cache, job_in("a")), OUTBOX_SYNCING);
    cr_assert_null(folder->job);
    pass_seconds(5);
    assert_has_job("a", folder);
}

Test(submission, one_that_follows_its_sync_counts_if_and_only_if_that_has_arrived)
{
    script.fate[CALL_SYNC] = FATE_REPLY_LOST;
    Plan *quick = plan_for("a"), *slow = plan_for("b");
    plan_add_sync(quick);
    ModelFolder *folder = save(quick);
    pass_seconds(1);
    assert_has_job("a", folder);
    pass_seconds(30);
    assert_has_job("a", folder);

    script.delay_ms[CALL_SYNC] = 5000;
    plan_add_sync(slow);
    folder = save(slow);
    pass_seconds(30);
    cr_assert_str_eq(read_status("b"), "REJECTED");
    cr_assert(strstr(job_in("b")->error, "the sync failed"));
    cr_assert_null(folder->job);
}

Test(submission, one_that_has_followed_its_sync_is_withdrawn_without_waiting_for_that)
{
    Plan *plan = plan_for("a");
    plan_add_sync(plan);
    script.delay_ms[CALL_SYNC] = 60000;
    script.delay_ms[CALL_CLAIM] = 2000;
    ModelFolder *folder = save(plan);
    pass_seconds(1);
    submission_cancel(cache, job_in("a"));
    pass_seconds(10);
    cr_assert_str_eq(read_status("a"), "REJECTED");
    pass_seconds(60);
    cr_assert_null(folder->job);

    text_set(&job_in("a")->commit, "of the sync");
    submit(plan_for("a"));
    cr_assert_null(job_in("a")->commit);
}

Test(submission, a_crash_before_the_answers_to_a_sync_and_its_follower_submits_nothing_unsynced)
{
    Plan *plan = plan_for("a");
    plan_add_sync(plan);
    script.delay_ms[CALL_SYNC] = script.delay_ms[CALL_CLAIM] = 5000;
    ModelFolder *folder = save(plan);
    pass_seconds(2);
    cr_assert_eq(submission_state(job_in("a")), SUBMISSION_SENDING);
    mounted_crash();
    mounted_again(true);
    pass_seconds(20);
    cr_assert_str_eq(read_status("a"), "REJECTED");
    cr_assert_null(folder->job);
}

Test(submission, a_sync_that_a_crash_cut_short_is_rejected_however_often_the_mount_dies)
{
    Plan *plan = plan_for("a");
    plan_add_sync(plan);
    script.delay_ms[CALL_SYNC] = 5000;
    script.fate[CALL_CLAIM] = FATE_REQUEST_LOST;
    ModelFolder *folder = submit(plan);
    for (int crashes = 0; crashes < 3; crashes++) {
        mounted_crash();
        script.fate[CALL_CLAIM] = crashes < 2 ? FATE_REQUEST_LOST : FATE_ANSWERED;
        mounted_again(true);
        pass_seconds(20);
    }
    cr_assert_str_eq(read_status("a"), "REJECTED");
    cr_assert(strstr(job_in("a")->error, "the mount ended during the sync"));
    cr_assert_null(folder->job);
}

Test(submission, a_dry_runs_answer_counts_only_for_its_own_save)
{
    Plan *first = plan_for("a"), *second = plan_for("a");
    first->dry_run = second->dry_run = true;
    model_folder(first->staging_dir)->sbatch = SBATCH_REFUSES;
    script.delay_ms[CALL_CLAIM] = 3000;
    submit(first);
    ModelFolder *folder = submit(second);
    pass_seconds(10);
    cr_assert_str_eq(read_status("a"), "DRAFT");
    cr_assert(g_str_has_suffix(job_in("a")->notice, folder->path), "%s", job_in("a")->notice);
    cr_assert_eq(slurm.jobs->len, 0);
}

Test(submission, after_waits_for_the_id_of_the_earlier_job)
{
    Plan *later = plan_for("b");
    plan_add_after(later, "a");
    script.delay_ms[CALL_CLAIM] = 3000;
    ModelFolder *first = save(plan_for("a")), *second = save(later);
    pass_seconds(10);
    g_autofree char *expected = g_strdup_printf("afterok:%u", first->job->id);
    cr_assert_str_eq(second->job->dependency, expected);
}

Test(submission, one_that_waits_for_a_failing_submission_counts_as_obstructed_and_a_slow_one_does_not)
{
    Plan *later = plan_for("b");
    plan_add_after(later, "a");
    script.fate[CALL_CLAIM] = FATE_REQUEST_LOST;
    save(plan_for("a"));
    submit(later);
    pass_seconds(10);
    cr_assert_eq(outbox_state(cache, job_in("b")), OUTBOX_SENDING);
    pass_seconds(10);
    cr_assert_eq(outbox_state(cache, job_in("b")), OUTBOX_OBSTRUCTED);
}

Test(submission, one_that_is_removed_before_it_left_is_owed_nothing_for_a_rerun_meanwhile)
{
    Plan *later = plan_for("b");
    plan_add_after(later, "a");
    model_set(submit(plan_for("a"))->job, NO_TASK, "COMPLETED");
    pass_seconds(61);
    script.fate[CALL_CLAIM] = FATE_NOT_SENT;
    submit(later);
    queue_owe(cache, job_in("b"), OWED_RETARGET);
    cr_assert_eq(remove_job("b"), 0);
    cr_assert_eq(jobs_known(cache->jobs)->len, 1);
}

Test(submission, a_waiting_job_follows_the_rerun_of_the_job_that_it_is_after)
{
    Plan *later = plan_for("b");
    plan_add_after(later, "a");
    ModelFolder *first = submit(plan_for("a")), *second = submit(later);
    model_set(first->job, NO_TASK, "FAILED");
    pass_seconds(10);
    cr_assert_str_eq(read_status("a"), "FAILED");

    script.fate[CALL_ACT] = FATE_REQUEST_LOST;
    ModelFolder *rerun = submit(plan_for("a"));
    mounted_crash();
    script.fate[CALL_ACT] = FATE_ANSWERED;
    mounted_again(true);
    pass_seconds(10);
    g_autofree char *expected = g_strdup_printf("afterok:%u", rerun->job->id);
    cr_assert_str_eq(second->job->dependency, expected);
}

Test(submission, the_end_brings_the_fetch_and_removes_the_secrets_even_after_a_crash)
{
    Plan *plan = plan_for("a");
    plan_add_secret(plan);
    plan_add_fetch(plan);
    ModelFolder *folder = submit(plan);
    pass_seconds(100);
    cr_assert(folder->holds_secrets);
    cr_assert_eq(script.calls[CALL_FETCH], 0);

    mounted_crash();
    model_set(folder->job, NO_TASK, "COMPLETED");
    mounted_again(true);
    pass_seconds(5);
    cr_assert_not(folder->holds_secrets);
    cr_assert_gt(folder->fetches, 0);
}

Test(submission, a_job_that_runs_again_is_fetched_again)
{
    Plan *plan = plan_for("a");
    plan_add_fetch(plan);
    ModelFolder *folder = submit(plan);
    model_set(folder->job, NO_TASK, "COMPLETED");
    pass_seconds(100);
    model_set(folder->job, NO_TASK, "PENDING");
    pass_seconds(100);
    int fetches = folder->fetches;
    model_set(folder->job, NO_TASK, "COMPLETED");
    pass_seconds(100);
    cr_assert_gt(folder->fetches, fetches);
}

Test(submission, few_leave_while_sbatch_is_slow_and_removing_all_leaves_none_alive)
{
    script.delay_ms[CALL_CLAIM] = 10000;
    for (char name[] = "a"; *name <= 'z'; ++*name)
        save(plan_for(name));
    pass_seconds(0.5);
    for (char name[] = "a"; *name <= 'z'; ++*name)
        cr_assert_eq(remove_job(name), 0);
    pass_seconds(60);
    cr_assert_eq(slurm.jobs->len, 5, "%u reached Slurm", slurm.jobs->len);
    for (guint i = 0; i < slurm.jobs->len; i++)
        cr_assert_eq(((ModelJob *)slurm.jobs->pdata[i])->cancels, 1);
}

Test(submission, a_singleton_job_waits_for_a_namesake_that_must_be_sent_again)
{
    ModelFolder *folders[2];
    script.fate[CALL_CLAIM] = FATE_REQUEST_LOST;
    for (int i = 0; i < 2; i++) {
        Plan *plan = plan_for(i ? "second" : "first");
        text_set(&plan->dependency, "singleton");
        folders[i] = save(plan);
        text_set(&plan->name, "same");
        pass_seconds(1);
        script.fate[CALL_CLAIM] = FATE_ANSWERED;
    }
    pass_seconds(60);
    assert_has_job("first", folders[0]);
    assert_has_job("second", folders[1]);
    cr_assert_lt(folders[0]->job->id, folders[1]->job->id);
}
