#include "tests/unit/slurm/captured.h"

Test(log_path, patterns_expand_once_all_they_need_is_known)
{
    static const struct {
        const char *row, *pattern, *path;
        int task;
    } cases[] = {
        {"1", "/%a-%A-%b-%12j-%s-%t%n-%u", "/4294967294-1-4-0000000001-batch-00-demo", NO_TASK},
        {"1", "/100%%j-%q-%5q-%", "/100%j-%q-%5q-%", NO_TASK},
        {"1", "/a\\%j", "/a%j", NO_TASK},
        {"3_[10-14:2]", "%A_%3a", WORKDIR "/3_012", 12},
        {"3_[10-14:2]", "%A_%a", NULL, NO_TASK},
        {"3_[10-14:2]", "%j", NULL, 12},
        {"5", "%N", NULL, NO_TASK},
        {"9", "/%r", "/1", NO_TASK},
    };
    g_autoptr(GPtrArray) records = captured_records(NEW_SQUEUE);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const Record *record = captured_find(records, cases[i].row);
        g_autofree char *path = log_path_expand(cases[i].pattern, record, cases[i].task);
        cr_expect_eq(g_strcmp0(path, cases[i].path), 0, "%s gave %s", cases[i].pattern, path ? path : "none");
    }
}

Test(log_path, a_letter_stays_in_the_name_until_the_release_that_knows_it)
{
    static const struct {
        int release;
        const char *path;
    } cases[] = {{2205, "/%b-%r-2r"}, {2405, "/%b-%r-2r"}, {2411, "/3-%r-2r"}, {2511, "/3-1-01"}};

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Record record = {
            .id = 7, .shape = SHAPE_ARRAY, .task = 13, .restarts = 1, .release = cases[i].release};
        g_autofree char *path = log_path_expand("/%b-%r-%2r", &record, NO_TASK);
        cr_expect_str_eq(path, cases[i].path);
    }
}

Test(log_path, the_submit_line_wins_over_the_script_and_that_over_the_default)
{
    static const char script[] = "#!/bin/sh\r\n\n#SBATCH -J x --output='a b.log' # -o no\r\n##SBATCH -o no\n"
                                 "#SBATCH -eerr\ntrue\n#SBATCH -o no\n";
    static const struct {
        const char *line, *script, *output, *error;
        bool sure;
    } cases[] = {
        {"sbatch job.sh --output x", NULL, "slurm-%j.out"},
        {NULL, script, "a b.log", "err", true},
        {"sbatch -H -J my job --exclusive --out mine job.sh", script, "mine", "err", true},
        {"sbatch -o both -e both job", NULL, "both", NULL, true},
        {"sbatch -o none job", NULL, "/dev/null", NULL, true},
        {"sbatch --wrap train.py --output model", NULL, "slurm-%j.out", NULL, true},
        {"sbatch --wrap=echo hi -o %j.txt", NULL, "%j.txt", NULL, true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Record) record = record_new();
        record->batch = record->accounted = true;
        record_set(&record->submit_line, cases[i].line);
        if (!cases[i].line)
            cr_expect_not(log_path_infer(record, NULL));
        cr_expect_eq(log_path_infer(record, cases[i].script), cases[i].sure, "case %zu", i);
        cr_expect_str_eq(record->output, cases[i].output);
        cr_expect_eq(g_strcmp0(record->error, cases[i].error), 0, "case %zu", i);
    }
}
