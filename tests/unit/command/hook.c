#include "fs/tree/hook.h"
#include "remote/base/work.h"

#include <criterion/criterion.h>
#include <string.h>
#include <unistd.h>

/* Reports job 1 twice and job 2 once, and returns what the commands wrote once the last line is `last`. */
static char *run_hooks(const char *command, unsigned patience_ms, const char *last)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    g_setenv("LOG", path, TRUE);
    Hook *hook = hook_new(command, "far", "/mnt");
    hook_set_patience(hook, patience_ms);

    g_autoptr(Job) one = job_new();
    g_autoptr(Job) two = job_new();
    one->key = 1;
    two->key = 2;
    text_set(&one->dir, "a $(b)");
    text_set(&two->dir, "c");
    hook_run(hook, one, "first");
    hook_run(hook, one, "second");
    hook_run(hook, two, "other");

    char *log = g_strdup("");
    for (gint64 start = clock_now(); !g_str_has_suffix(log, last) && clock_now() - start < 30000000;) {
        while (g_main_context_iteration(NULL, FALSE))
            continue;
        g_usleep(10000);
        g_free(log);
        g_file_get_contents(path, &log, NULL, NULL);
    }
    hook_free(hook);
    unlink(path);
    return log;
}

Test(hook, a_jobs_calls_keep_their_order_while_other_jobs_pass)
{
    g_autofree char *log =
        run_hooks("while [ $SLURMFS_PREVIOUS_STATE = first ] && [ -e $LOG -a ! -s $LOG ]; do "
                  "sleep 0.05; done; "
                  "echo \"$SLURMFS_PATH $SLURMFS_STATE $SLURMFS_PREVIOUS_STATE\" >>$LOG",
                  60000, "second\n");
    cr_expect_str_eq(
        log, "/mnt/jobs/c DRAFT other\n/mnt/jobs/a $(b) DRAFT first\n/mnt/jobs/a $(b) DRAFT second\n");
}

Test(hook, a_hung_command_is_not_waited_for)
{
    g_autofree char *log = run_hooks("case $SLURMFS_PREVIOUS_STATE in second) echo second >>$LOG ;; "
                                     "*) while [ -e $LOG ]; do sleep 0.05; done ;; esac",
                                     100, "second\n");
    cr_expect_str_eq(log, "second\n");
}
