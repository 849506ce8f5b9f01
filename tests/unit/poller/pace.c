/* How often squeue is asked, on a quick and on a busy cluster. */
#include "tests/unit/lib/mounted.h"

TestSuite(pace, .init = mounted_begin, .fini = mounted_end, .timeout = 120);

/* Ten running jobs, a to j, of which the mount knows only that they were submitted a while ago. */
static void start_jobs(int squeue_ms)
{
    for (char dir[] = "a"; *dir <= 'j'; ++*dir)
        model_set(submit(plan_for(dir))->job, NO_TASK, "RUNNING");
    pass_seconds(10);
    script.delay_ms[CALL_SQUEUE] = squeue_ms;
    script.calls[CALL_SQUEUE] = 0;
}

static void read_all(void)
{
    for (char dir[] = "a"; *dir <= 'j'; ++*dir)
        cr_assert_str_eq(read_status(dir), "RUNNING");
}

Test(pace, a_slow_answer_serves_every_job_and_the_next_reader_too)
{
    start_jobs(6000);
    read_all();
    pass_seconds(5);
    read_all();
    cr_assert_eq(script.calls[CALL_SQUEUE], 1);
}

Test(pace, the_controller_rests_for_as_long_as_it_worked_however_much_is_read)
{
    start_jobs(6000);
    poller_add_waiter(cache, job_in("a"));
    for (gint64 end = clock_now() + 2 * G_TIME_SPAN_MINUTE; clock_now() < end; pass_seconds(0.2)) {
        poller_hurry(cache);
        read_all();
    }
    cr_assert(script.calls[CALL_SQUEUE] >= 9 && script.calls[CALL_SQUEUE] <= 10, "%d",
              script.calls[CALL_SQUEUE]);
}

Test(pace, an_answer_that_outlasts_the_reader_still_arrives_and_is_overdue_until_then)
{
    start_jobs(20000);
    cr_assert_str_eq(read_status("a"), "PENDING");
    cr_assert(poller_info(cache).overdue);
    read_all();
    cr_assert_not(poller_info(cache).overdue);
    cr_assert_eq(poller_info(cache).took / G_TIME_SPAN_SECOND, 20);
    cr_assert_eq(script.calls[CALL_SQUEUE], 1);
}

Test(pace, a_cancel_shows_without_a_wait_for_a_slow_squeue)
{
    start_jobs(6000);
    read_all();
    pass_seconds(7);
    cr_assert_eq(act_on("a", NO_TASK, ACTION_CANCEL), 0);
    cr_assert_eq(poller_need_job(cache, job_in("a"), clock_now()), 0);
    cr_assert_str_eq(job_status(job_in("a"), NO_TASK), "CANCELLED");
}

Test(pace, endless_refreshing_stays_inside_slurms_default_rate_limit)
{
    double tokens = 30;
    for (int tenths = 0; tenths < 1200; tenths++) {
        int before = script.calls[CALL_SQUEUE];
        poller_hurry(cache);
        pass_seconds(0.1);
        tokens = MIN(tokens + 0.2, 30) - 3 * (script.calls[CALL_SQUEUE] - before);
        cr_assert_gt(tokens, 10, "too few calls are left for the user's jobs after %d s", tenths / 10);
    }
    cr_assert_geq(script.calls[CALL_SQUEUE], 60);
}

Test(pace, a_sleep_during_an_squeue_is_neither_a_slow_controller_nor_a_fresh_answer)
{
    start_jobs(500);
    poller_hurry(cache);
    pass_seconds(0.2);
    test_suspend(G_TIME_SPAN_HOUR);
    model_set(slurm.jobs->pdata[0], NO_TASK, "FAILED");
    pass_seconds(0.4);
    cr_assert_str_eq(read_status("a"), "FAILED");
}
