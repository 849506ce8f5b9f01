/* What following a job costs the journal, and what comes back from it. */
#include "cache/history.h"
#include "tests/unit/lib/mounted.h"

TestSuite(storing, .init = mounted_begin, .fini = mounted_end, .timeout = 120);

static guint64 bytes_written(void)
{
    g_autofree char *text = NULL;
    cr_assert(g_file_get_contents("/proc/self/io", &text, NULL, NULL));
    return g_ascii_strtoull(strstr(text, "wchar: ") + strlen("wchar: "), NULL, 10);
}

Test(storing, a_change_of_state_does_not_write_the_plan_again)
{
    enum {
        SIZE = 1 << 20
    };
    Plan *plan = plan_for("a");
    g_free(plan->script);
    plan->script = g_strnfill(SIZE, '#');
    ModelJob *job = submit(plan)->job;

    guint64 before = bytes_written();
    model_set(job, NO_TASK, "RUNNING");
    pass_seconds(61);
    cr_assert_lt(bytes_written() - before, SIZE / 4);
    mounted_crash();
    mounted_again(false);
    cr_assert_str_eq(read_status("a"), "RUNNING");
    cr_assert_eq(strlen(job_in("a")->plan->script), SIZE);
}

static int need_day(const char *day)
{
    gint64 since = clock_now();
    while (history_need_day(cache, day, since) == NOT_YET)
        pass_seconds(0.1);
    return history_need_day(cache, day, since);
}

Test(storing, a_day_that_cannot_be_read_is_an_error_and_is_read_again)
{
    slurm.accounting = false;
    slurm.remembers = 1;
    submit(plan_for("a"));
    g_autofree char *day = job_day(job_in("a"));
    cr_assert_eq(remove_job("a"), 0);
    pass_seconds(600);
    cr_assert_eq(jobs_known(cache->jobs)->len, 0);

    journal_write(cache->journal, NULL, "ALTER TABLE tasks RENAME TO hidden", "");
    cr_assert_eq(need_day(day), -EIO);
    journal_write(cache->journal, NULL, "ALTER TABLE hidden RENAME TO tasks", "");
    cr_assert_eq(need_day(day), 0);
    cr_assert_eq(g_hash_table_size(history_of_day(cache, day)), 1);
}
