/* One directory with several submissions. */
#include "tests/unit/lib/mounted.h"

TestSuite(reruns, .init = mounted_begin, .fini = mounted_end, .timeout = 120);

/*
 * The array "a" of three tasks, of which the first has failed, the second has completed and the third runs.
 */
static ModelJob *partly_failed(void)
{
    Plan *plan = plan_for("a");
    plan_make_array(plan, 3);
    ModelJob *job = submit(plan)->job;
    model_set(job, 0, "FAILED");
    model_set(job, 1, "COMPLETED");
    model_set(job, 2, "RUNNING");
    return job;
}

static ModelFolder *rerun_first_task(void)
{
    Plan *plan = plan_for("a");
    plan_make_array(plan, 1);
    for (int task = 1; task < 3; task++)
        g_ptr_array_add(plan->carried, g_memdup(&(CarriedTask){task, task}, sizeof(CarriedTask)));
    read_status("a");
    return save(plan);
}

static const char *status_after_a_poll(void)
{
    pass_seconds(6);
    return read_status("a");
}

Test(reruns, the_directory_ends_only_with_its_last_run_and_by_each_tasks_latest_run)
{
    ModelJob *first = partly_failed();
    slurm.remembers = 5;
    ModelFolder *rerun = rerun_first_task();
    cr_assert_str_eq(status_after_a_poll(), "RUNNING");
    model_set(first, 2, "COMPLETED");
    cr_assert_str_eq(status_after_a_poll(), "PENDING");
    cr_assert_not(job_has_ended(job_in("a"), NO_TASK));
    cr_assert_eq(jobs_by_id(cache->jobs, first->id)->place, PLACE_HISTORY);

    mounted_crash();
    model_set(rerun->job, NO_TASK, "COMPLETED");
    mounted_again(true);
    cr_assert_str_eq(status_after_a_poll(), "COMPLETED");
    cr_assert(job_has_ended(job_in("a"), NO_TASK));
    cr_assert_eq(job_record(job_in("a"), 0)->id, rerun->job->id);
    cr_assert_eq(job_record(job_in("a"), 1)->id, first->id);
    cr_assert_eq(jobs_listed(cache->jobs)->len, 1);
    cr_assert_eq(slurm.jobs->len, 2);
}

Test(reruns, a_rerun_that_slurm_refuses_loses_no_task_even_across_a_crash)
{
    ModelJob *first = partly_failed();
    rerun_first_task()->sbatch = SBATCH_REFUSES;
    cr_assert_str_eq(status_after_a_poll(), "REJECTED");
    mounted_crash();
    model_set(first, 2, "FAILED");
    mounted_again(true);
    ModelFolder *rerun = rerun_first_task();
    cr_assert_str_eq(status_after_a_poll(), "PENDING");
    model_set(rerun->job, NO_TASK, "COMPLETED");
    cr_assert_str_eq(status_after_a_poll(), "FAILED");
    cr_assert_eq(ranges_count(job_in("a")->all_tasks), 3);
    cr_assert(job_has_ended(job_in("a"), NO_TASK));
}

Test(reruns, a_task_that_was_left_out_keeps_the_array_from_completing_and_from_releasing_others)
{
    model_set(partly_failed(), 2, "CANCELLED");
    ModelFolder *rerun = rerun_first_task();
    pass_seconds(6);
    Plan *plan = plan_for("b");
    plan_add_after(plan, "a");
    ModelFolder *later = submit(plan);
    model_set(rerun->job, NO_TASK, "COMPLETED");
    cr_assert_str_eq(status_after_a_poll(), "CANCELLED");
    cr_assert_str_eq(read_status("b"), "REJECTED");
    cr_assert_null(later->job);
}

Test(reruns, a_job_that_is_after_the_directory_waits_for_every_run)
{
    ModelJob *first = partly_failed();
    ModelFolder *rerun = rerun_first_task();
    Plan *plan = plan_for("b");
    plan_add_after(plan, "a");
    ModelFolder *later = submit(plan);
    model_set(rerun->job, NO_TASK, "COMPLETED");
    pass_seconds(130);
    cr_assert_null(later->job);
    model_set(first, 2, "COMPLETED");
    pass_seconds(70);
    cr_assert(later->job);
}

Test(reruns, removing_the_directory_cancels_or_withdraws_every_run)
{
    ModelJob *first = partly_failed();
    ModelFolder *sent = rerun_first_task();
    pass_seconds(1);
    link_set_up(false);
    ModelFolder *unsent = rerun_first_task();
    cr_assert_eq(remove_job("a"), 0);
    mounted_crash();
    mounted_again(true);
    pass_seconds(10);
    cr_assert(model_has_ended(first) && model_has_ended(sent->job));
    cr_assert_null(unsent->job);
    cr_assert_eq(jobs_listed(cache->jobs)->len, 0);
}

Test(reruns, a_rerun_that_is_itself_run_again_ends_with_the_tasks_that_it_carries)
{
    ModelJob *first = partly_failed();
    ModelFolder *second = rerun_first_task();
    pass_seconds(1);
    model_set(second->job, NO_TASK, "FAILED");
    pass_seconds(6);
    ModelFolder *third = rerun_first_task();
    pass_seconds(1);
    model_set(third->job, NO_TASK, "COMPLETED");
    cr_assert_str_eq(status_after_a_poll(), "RUNNING");
    cr_assert(job_is_live(jobs_by_id(cache->jobs, second->job->id)));
    model_set(first, 2, "COMPLETED");
    cr_assert_str_eq(status_after_a_poll(), "COMPLETED");
    cr_assert_str_eq(job_status(jobs_by_id(cache->jobs, second->job->id), NO_TASK), "FAILED");
    cr_assert_eq(job_in("a")->kept_runs->len, 0);
}
