/* One directory with several submissions. */
#include "tests/unit/lib/mounted.h"

TestSuite(pieces, .init = mounted_begin, .fini = mounted_end, .timeout = 120);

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
    ModelFolder *folder = model_folder(plan->staging_dir);
    Job *piece = jobs_new_piece(cache->jobs, job_in("a"), plan->array);
    g_autoptr(GPtrArray) files = job_files_collect(piece);
    outbox_submit(cache, piece, plan, files, NULL);
    return folder;
}

static const char *status_after_a_poll(void)
{
    pass_seconds(6);
    return read_status("a");
}

Test(pieces, the_directory_ends_only_with_its_last_piece_and_by_each_tasks_latest_run)
{
    ModelJob *first = partly_failed();
    slurm.remembers = 5;
    ModelFolder *rerun = rerun_first_task();
    cr_assert_str_eq(status_after_a_poll(), "RUNNING");
    model_set(first, 2, "COMPLETED");
    cr_assert_str_eq(status_after_a_poll(), "PENDING");
    cr_assert_not(job_has_ended(job_in("a"), NO_TASK));

    mounted_crash();
    model_set(rerun->job, NO_TASK, "COMPLETED");
    mounted_again(true);
    cr_assert_str_eq(status_after_a_poll(), "COMPLETED");
    cr_assert(job_has_ended(job_in("a"), NO_TASK));
    cr_assert_eq(job_piece(job_in("a"), 0)->record->id, rerun->job->id);
    cr_assert_eq(job_piece(job_in("a"), 1)->record->id, first->id);
    cr_assert_eq(jobs_listed(cache->jobs)->len, 1);
    cr_assert_eq(slurm.jobs->len, 2);
}

Test(pieces, a_piece_that_slurm_refuses_fails_the_directory)
{
    model_set(partly_failed(), NO_TASK, "COMPLETED");
    rerun_first_task()->sbatch = SBATCH_REFUSES;
    cr_assert_str_eq(status_after_a_poll(), "FAILED");
    cr_assert(job_has_ended(job_in("a"), NO_TASK));
}

Test(pieces, a_job_that_is_after_the_directory_waits_for_every_piece)
{
    ModelJob *first = partly_failed();
    ModelFolder *rerun = rerun_first_task();
    Plan *plan = plan_for("b");
    plan_add_after(plan, "a");
    ModelFolder *later = submit(plan);
    model_set(first, 2, "COMPLETED");
    pass_seconds(130);
    cr_assert_null(later->job);
    model_set(rerun->job, NO_TASK, "COMPLETED");
    pass_seconds(70);
    cr_assert(later->job);
}

Test(pieces, removing_the_directory_cancels_or_withdraws_every_piece)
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
