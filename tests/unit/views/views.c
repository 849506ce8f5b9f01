#include "fs/views/views.h"

#include <criterion/criterion.h>
#include <string.h>

static Job *job_in(const char *state)
{
    Job *job = job_new();
    job->dir = g_strdup("train");
    job->life = JOB_SUBMITTED;
    job->record = record_new();
    job->record->id = job->record->raw_id = 7;
    job->record->submitted = job->record->started = 1000;
    record_set(&job->record->state, state);
    return job;
}

static GBytes *log_end_of(const char *text)
{
    g_autoptr(json_t) json = json_pack("{s[{ss so}]}", "logs", "path", "/tmp/log", "text", text_json(text));
    return text_to_bytes(json_dumps(json, 0));
}

Test(diagnosis, names_a_cause_only_with_evidence)
{
    static const struct {
        const char *state, *reason;
        int exit_code;
        const char *log, *expected;
    } cases[] = {
        {"PENDING", "DependencyNeverSatisfied", -1, "", "never be met"},
        {"PENDING", "QOSMaxGRESPerUser", -1, "", "used up by jobs"},
        {"PENDING", "SomethingNew", -1, "", "reason: SomethingNew"},
        {"FAILED", NULL, 0, "error: Exceeded job memory limit\n", "Raise `mem`"},
        {"FAILED", NULL, 1, "RuntimeError: CUDA out of memory.\n", "GPU ran out"},
        {"FAILED", NULL, 1, "RuntimeError: No CUDA GPUs are available\n", "gpus: 1"},
        {"FAILED", NULL, 127, "script: 4: pyhton: not found\n", "| script: 4: pyhton"},
        {"FAILED", NULL, 1, "profile: x: not found\nbad input\n", "no known cause"},
        {"FAILED", NULL, 1, "Traceback (most recent call last):\n  File x\nKeyError: 3\n", "| KeyError: 3"},
        {"FAILED", NULL, 1, "Traceback (most recent call last):\nKeyError: 3\nbad input\n",
         "ends:\n  | bad input"},
        {"FAILED", NULL, 1, "Lmod has detected the following error: The following module(s) are unknown",
         "`modules`"},
        {"OUT_OF_MEMORY", NULL, 0, "error: Detected 1 oom_kill event in StepId=7.batch", "| error: Detected"},
        {"FAILED", NULL, 2, "usage: t.py [-h]\nt.py: error: unrecognized arguments: --lr\n",
         "refused its arguments"},
        {"FAILED", NULL, 2, "Usage: t.py [OPTIONS]\n\nError: No such option: --lr\n",
         "refused its arguments"},
        {"FAILED", NULL, 2, "t.py: error: argument --lr: invalid value\ntraining\n", "no known cause"},
        {"FAILED", NULL, 127, "line 3: conda: command not found\n", "conda.sh"},
        {"FAILED", NULL, 127, "line 3: ./run.sh: No such file or directory\n", "`workdir` or `sync`"},
        {"PENDING", "launch failure limit exceeded requeued held", -1, "", "failing to start"},
        {"PENDING", "user env retrieval failed requeued held", -1, "", "login profile"},
        {"SPECIAL_EXIT", "job requeued in special exit state", -1, "", "requeued and held"},
        {"PENDING", "Job's QOS not permitted to use this partition (a allows b not c)", -1, "",
         "may not run"},
        {"PENDING", "Job's account not permitted to use this partition (a denies b)", -1, "", "may not run"},
        {"PENDING", "uid 7 not in group permitted to use this partition (a)", -1, "", "only for groups"},
        {"FAILED", NULL, 127, "/a/job: Zeile 3: pyhton: Kommando nicht gefunden.\n", "command was not found"},
        {"FAILED", NULL, 127, "zsh:1: command not found: pyhton\n", "command was not found"},
        {"FAILED", NULL, 127, "", "command was not found"},
        {"FAILED", NULL, 1, "pyhton: Command not found.\n", "command was not found"},
        {"FAILED", NULL, 127, "/a/job: ligne 3: module\u00a0: commande introuvable\n", "no `module`"},
        {"FAILED", NULL, 127, "job: Zeile 3: conda: Kommando nicht gefunden.\nsrun: error: n1\n", "conda.sh"},
        {"FAILED", NULL, 127, "job: Zeile 3: ./x: Datei oder Verzeichnis nicht gefunden\n", "is not there"},
        {"FAILED", NULL, 126, "job: Zeile 3: ./x: Keine Berechtigung\n", "could not be executed"},
        {"FAILED", NULL, 126, "job: ./x: /bin/sh^M: bad interpreter: No such file\n", "as on Windows"},
        {"FAILED", NULL, 8, "error: execve(): /bin/sh: Exec format error\nsrun: error: n1\n", "kind of CPU"},
        {"FAILED", NULL, 127, "x: error while loading shared libraries: y.so: none\n", "shared library"},
        {"FAILED", NULL, 127, "rc: module: command not found\njob: x: not found\n", "command was not found"},
        {"FAILED", NULL, 127, "CUDA out of memory; halving\njob: x: not found\n", "command was not found"},
        {"FAILED", NULL, 139, "ImportError: apex; going on without it\n", "segmentation"},
        {"FAILED", NULL, 1, "OSError: [Errno 122] Der Plattenplatz ist aufgebraucht\n", "quota is full"},
        {"FAILED", NULL, 1, "mkdir: /home/a/out: Read-only file system\n", "can only read"},
        {"FAILED", NULL, 139, "", "segmentation"},
        {"FAILED", NULL, 143, "", "143, which is how a shell reports SIGTERM"},
        {"FAILED", NULL, 1, NULL, "only the compute node"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Job) job = job_in(cases[i].state);
        g_autoptr(GBytes) log = log_end_of(cases[i].log);
        record_set(&job->record->reason, cases[i].reason);
        job->record->exit_code = cases[i].exit_code;
        g_autofree char *text = view_diagnosis(&(JobView){job, NO_TASK, 2000, .log_end = log});
        cr_expect(strstr(text, cases[i].expected), "%s", text);
    }
}

static char *usage_after_an_hour(const char *state)
{
    g_autoptr(Job) job = job_in(state);
    g_autoptr(json_t) json =
        json_pack("{sb si si si si si sI}", "final", true, "tasks", 1, "elapsed", 3600, "cpus", 16, "cpu_ms",
                  9000 * 1000, "allocated_ms", 16 * 3600 * 1000, "peak_memory", (json_int_t)8 << 30);
    g_autoptr(GBytes) usage = text_to_bytes(json_dumps(json, 0));

    job->record->ended = 4600;
    job->record->time_limit = 86400;
    job->record->memory = (gint64)64 << 30;
    return view_usage(&(JobView){job, NO_TASK, 5000, .usage = usage});
}

Test(usage, only_a_completed_run_is_advised_to_ask_for_less)
{
    g_autofree char *completed = usage_after_an_hour("COMPLETED"), *failed = usage_after_an_hour("FAILED");

    cr_expect(strstr(completed, "\n  time: 1h30m "), "%s", completed);
    cr_expect(strstr(completed, "\n  mem: 10G "), "%s", completed);
    cr_expect(strstr(completed, "\n  cpus_per_task: 3 "), "%s", completed);
    cr_expect_null(strstr(failed, "spec.yaml"), "%s", failed);
}

/* Takes `text`. */
static void assert_plain(char *text, int lines)
{
    cr_assert(g_utf8_validate(text, -1, NULL));
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        cr_assert(*at == '\n' || *at == '\t' || !g_unichar_iscntrl(g_utf8_get_char(at)), "%s", text);
        cr_assert(lines < 0 || *at != '\n' || lines-- > 0, "%s", text);
    }
    g_free(text);
}

Test(views, random_bytes_stay_text)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 200; round++) {
        char bytes[48] = "=<script>";
        for (size_t i = strlen(bytes); i + 1 < sizeof bytes; i++)
            bytes[i] = (char)g_rand_int_range(random, 1, 256);
        g_autoptr(Job) job = job_in("FAILED");
        g_autoptr(GPtrArray) jobs = g_ptr_array_new();
        g_autoptr(GBytes) log = log_end_of(bytes);
        JobView view = {job, NO_TASK, 2000, .log_end = log};
        ClusterView cluster = {bytes, true, 2000, 2000};

        g_ptr_array_add(jobs, job);
        text_set(&job->dir, bytes);
        record_set(&job->record->name, bytes);
        record_set(&job->record->reason, bytes);
        record_set(&job->record->nodes, bytes);
        assert_plain(view_queue(&cluster, jobs), 2);
        assert_plain(view_info(&view), -1);
        assert_plain(view_diagnosis(&view), -1);
        assert_plain(view_queue_json(&cluster, jobs), -1);

        g_autofree char *info = view_info_json(&view);
        g_autoptr(json_t) parsed = json_loads(info, 0, NULL);
        cr_assert_str_eq(json_string_value(json_object_get(parsed, "id")), "7");
        char *page = view_overview(&cluster, jobs, NULL);
        cr_assert(strstr(page, "<script") > strstr(page, "</table>"));
        assert_plain(page, -1);

        job_expect_tasks(job);
        ranges_add(job->all_tasks, 0);
        g_autoptr(GBytes) highlights = text_to_bytes(g_strconcat("0\t", bytes, NULL));
        view.last_highlights = highlights;
        char *sheet = view_tasks_tsv(&view);
        cr_assert(strstr(sheet, "\t'=<script>"));
        assert_plain(sheet, 2);
    }
}

Test(queue, says_its_age_only_when_offline)
{
    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    g_autofree char *online = view_queue(&(ClusterView){"c", true, 2000, 2300}, jobs);
    g_autofree char *offline = view_queue(&(ClusterView){"c", false, 2000, 2300}, jobs);

    cr_assert(g_str_has_prefix(online, "DIRECTORY"));
    cr_assert(strstr(offline, "5m old"));
}
