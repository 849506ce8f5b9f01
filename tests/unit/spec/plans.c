#include "tests/unit/spec/fixture.h"

#include <sys/stat.h>

TestSuite(plans, .init = fixture_open, .fini = fixture_close);

#define LOGS "--error=@/slurm-%j.err|--output=@/slurm-%j.out"

#define HALF_DIGEST "0123456789abcdef0123456789abcdef"

Test(plans, a_plain_job_stays_small)
{
    g_autoptr(Plan) plan = compiled("command: hostname");
    expect_words(plan->args, "--job-name=train|--chdir=@|" LOGS);
    expect_text(plan->error, "@/slurm-%j.err");
    cr_expect(plan->marks && !plan->warnings[0]);
    g_autoptr(json_t) json = fields_store(plan_type.fields, plan);
    cr_expect_lt(json_dumpb(json, NULL, 0, JSON_COMPACT), 20000);
}

Test(plans, values_become_what_sbatch_takes)
{
    static const char *const cases[][2] = {
        {"time: 2h", "--time=02:00:00"},
        {"time: 1d 12h", "--time=1-12:00:00"},
        {"time: 1.5 hours", "--time=01:30:00"},
        {"time: 12:00:00", "--time=12:00:00"},
        {"time: 90", "--time=01:30:00"},
        {"time: 1:30", "--time=00:01:30"},
        {"time: 2-3", "--time=2-03:00:00"},
        {"mem: 16 GiB", "--mem=16G"},
        {"mem: 1.5gb", "--mem=1536M"},
        {"Mem-Per-CPU: 500", "--mem-per-cpu=500M"},
        {"ntasks: 010", "--ntasks=10"},
        {"mail_type: END, FAIL", "--mail-type=END,FAIL"},
        {"array: [1, 3-9:2]\nparallel: 2", "--array=1,3-9:2%2"},
        {"requeue: no", "--no-requeue"},
        {"exclusive: user", "--exclusive=user"},
        {"hold: false\ngpus: 0\ncomment:", "--job-name=train"},
        {"sbatch: [-p gpu, --nice, 5, --comment=a b, -Hc2]",
         "--partition=gpu|--nice=5|--comment=a b|--hold|--cpus-per-task=2"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("command: x\n", cases[i][0], NULL);
        g_autoptr(Plan) plan = compiled(text);
        g_autofree char *joined = g_strjoinv("|", plan->args);
        cr_expect(g_str_has_prefix(joined, cases[i][1]), "%s gave %s", cases[i][0], joined);
    }
}

Test(plans, names_and_paths_stay_text_in_patterns_and_directives)
{
    configure("stage_dir: /s 5%");
    input.directory = "-a b%j\n#SBATCH --wrap=x";
    g_autoptr(Plan) plan = compiled("{command: x, output: 'l/%x-%u/%j', name: n, comment: 'a \"b\" #c \\'}");
    expect_text(plan->staging_dir, "/s 5%/_a_b_j__SBATCH_--wrap_x-t1");
    expect_text(plan->output, "/s 5%%/_a_b_j__SBATCH_--wrap_x-t1/l/%x-%u/%j");
    cr_expect_null(plan->error);
    expect_part(plan->prepare, "'/s 5%/_a_b_j__SBATCH_--wrap_x-t1/l/n-me'");
    expect_part(plan->script, "#SBATCH --comment=\"a \\\"b\\\" #c \\\\\"\n");
    g_autoptr(Plan) unnamed = compiled("command: x");
    cr_expect_null(strstr(unnamed->script, "\n#SBATCH --wrap"));
}

Test(plans, defaults_yield_to_the_spec_and_to_a_script)
{
    configure("defaults: {account: a, qos: q, mem: 1G, gres: 'gpu:1', env: {A: 1, B: 1}, container: ubuntu, "
              "sbatch: [--nice=1], workdir: /w}");
    g_autoptr(Plan) plan =
        compiled("{command: x, qos: null, mem_per_cpu: 2G, gpus: 2, env: {B: 2}, container: false}");
    expect_words(plan->args,
                 "--account=a|--chdir=/w|--nice=1|--mem-per-cpu=2G|--gpus=2|--job-name=train|" LOGS);
    expect_part(plan->script, "export A=1\nexport B=1\nexport B=2\n");

    put_beside("j.sh", S_IFREG,
               "#!/bin/sh\n#SBATCH -A b -J own --mem-per-cpu=3 -G 4 -D sub -e e -d singleton\nx\n");
    g_autoptr(Plan) script =
        compiled("{script: ./j.sh, gres: 'gpu:2', after: {failed: [jobs/a/], started: 12}}");
    expect_words(script->args, "--chdir=@/sub|--gres=gpu:2|--output=@/slurm-%j.out|--error=@/sub/e");
    expect_part(script->script,
                "#SBATCH --account=a\n#SBATCH --qos=q\n#SBATCH --nice=1\n#SBATCH --job-name=train\n"
                "#SBATCH -A b -J own --mem-per-cpu=3  -D sub");
    expect_text(script->name, "own");
    expect_text(script->dependency, "singleton");
    const After *after = script->after->pdata[0];
    cr_expect(script->after->len == 2 && after->kind == AFTER_FAILED && g_str_equal(after->name, "a"));
    cr_expect(!script->marks);
}

Test(plans, a_sweep_is_one_array_whose_throttle_survives_a_partial_rerun)
{
    const char *text = "{command: x, sweep: {LR: [0.10, 1e-3], SEED: [1, 2, 3]}, parallel: 2}";
    g_autoptr(Plan) plan = compiled(text);
    expect_text(plan->array, "0-5%2");
    expect_text(plan->output, "@/slurm-%A_%a.out");
    expect_text(plan_sweep_value(plan, 0, 2), "0.10");
    expect_text(plan_sweep_value(plan, 1, 4), "2");
    cr_expect_null(plan_sweep_value(plan, 1, 6));
    input.only_tasks = "1,4";
    g_autoptr(Plan) again = compiled(text);
    expect_text(again->array, "1,4%2");
    put_beside("j.sh", S_IFREG, "#SBATCH --array 0-9%3\nx");
    g_autoptr(Plan) script = compiled("script: j.sh");
    expect_text(script->array, "1,4%3");
}

Test(plans, a_synced_project_runs_in_its_own_copy_with_its_own_settings)
{
    configure("remote_path: '~/works/{project}', on_change: mine, tasks: {quick: a.sh}");
    put(".slurm/b.sh", "#!/bin/bash\n#SBATCH -J {project}\n# {command}\necho ${command}; {command}\n");
    put("bert/.cluster.yaml",
        "server: here\ntasks: {quick: b.sh}\ncustom_check: ls\ndefaults: {hold: true}\n");
    g_autoptr(Plan) plan = compiled("sync: {from: ~/bert/, exclude: '*.pt', link: data, max_size: 1G}\n"
                                    "task: quick\ncommand: [a, b c]\nfetch: {paths: r, to: 'got/{job}'}\n"
                                    "requires: data\nstatus_file: s.json");
    expect_text(plan->sync->from, "~/bert");
    expect_text(plan->sync->remote_path, "~/works/bert");
    expect_text(plan->workdir, "@/project");
    expect_text(plan->sync->copy, "@/project");
    expect_words(plan->sync->exclude, "*.pt|/got/*");
    expect_text(plan->fetch_to, "~/bert/got/{job}");
    expect_text(plan->status_file, "@/project/s.json");
    expect_text(plan->name, "bert");
    expect_text(plan->check, "ls");
    expect_part(plan->script, "echo ${command}; a 'b c'\n");
    expect_part(plan->prepare, "\ndry_run || require spec.yaml:5:11 -e");
    cr_expect(plan->fetch && !plan->hold && plan->sync->max_size == 1 << 30);

    g_autoptr(Plan) in_place = compiled("{command: x, sync: {from: ~/bert, in_place: yes}}");
    expect_text(in_place->workdir, "~/works/bert");
    expect_text(in_place->fetch_to, "~/bert/slurm-runs/{job}");
    cr_expect(!in_place->fetch && !in_place->sync->copy);

    g_autofree char *error = NULL;
    g_autoptr(SyncOrder) order = spec_sync_order(&input, "~/bert", &error);
    expect_text(order->remote_path, "~/works/bert");
    cr_expect_null(spec_sync_order(&input, "bert", &error));
}

Test(plans, images_are_named_as_each_runtime_takes_them)
{
    static const char *const cases[][2] = {
        {"nvcr.io/nvidia/pytorch:25.02-py3",
         " 'docker://nvcr.io#nvidia/pytorch:25.02-py3' ~/.slurmfs/images/nvcr.io_nvidia_pytorch_25.02-py3-"},
        {"'docker://host:5000#a/b'", " 'docker://host:5000#a/b' "},
        {"'r.io/a:1@sha256:" HALF_DIGEST HALF_DIGEST "'",
         " 'docker://r.io#a:sha256:" HALF_DIGEST HALF_DIGEST "' "},
        {"user/image", " docker://user/image "},
        {"docker.io/library/ubuntu:24.04", " docker://library/ubuntu:24.04 "},
        {"{image: ubuntu, cache: no, mount_home: no}", "--container-image=ubuntu "},
        {"x.sqsh", "--container-image=@/x.sqsh "},
        {"{image: u, mounts: [/a, '~/b:/c:ro']}", "--container-mounts=/a:/a,~/b:/c:ro,@:@ "},
        {"{image: 'r.io#a', runtime: apptainer}", " docker://r.io/a"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("command: x\nsecrets: TOKEN\ncontainer: ", cases[i][0], NULL);
        g_autoptr(Plan) plan = compiled(text);
        g_autofree char *both = g_strconcat(plan->prepare, plan->script, NULL);
        expect_part(both, cases[i][1]);
        expect_part(plan->script,
                    strstr(text, "apptainer") ? "PYTHONUNBUFFERED TOKEN" : "PYTHONUNBUFFERED,TOKEN");
        cr_expect_null(strstr(both, "hunter2"));
    }
}

Test(plans, what_is_valid_but_seldom_meant_is_warned_of)
{
    static const char *const cases[][2] = {
        {"distributed: true\ngpus_per_node: h200:8\ncpus_per_task: 4", "4 CPUs for 8 GPUs"},
        {"mem: 16", "megabytes"},
        {"time: 2:00", "minutes and seconds"},
        {"env: {PATH: $PATH:/x}", "stay text"},
        {"setup:\n  a\n  b", "joined the lines"},
        {"output: /l/%a/o", "does not make the folders"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("command: x\n", cases[i][0], NULL);
        g_autoptr(Plan) plan = compiled(text);
        expect_part(plan->warnings[0], cases[i][1]);
    }
}

Test(plans, the_journal_form_loses_nothing)
{
    g_autoptr(Plan) plan =
        compiled("{command: x, sync: ~/p, after: {any: a}, sweep: {A: [1, '']}, secrets: TOKEN}");
    text_set(&plan->name, "not \xff UTF-8");
    ((After *)plan->after->pdata[0])->job_key = G_MAXINT64;
    g_autoptr(json_t) stored = fields_store(plan_type.fields, plan);
    g_autoptr(Plan) loaded = fields_new(&plan_type, stored);
    g_autoptr(json_t) again = fields_store(plan_type.fields, loaded);
    cr_expect(json_equal(stored, again));
    cr_expect_str_eq(loaded->name, plan->name);
    const After *after = loaded->after->pdata[0];
    cr_expect(after->kind == AFTER_ANY && after->job_key == G_MAXINT64 &&
              loaded->sync->max_size == 2ULL << 30);
    g_autofree char *ran = run_plan(loaded, "1");
    expect_part(ran, "the list of the project's files is gone");
}

Test(plans, set_takes_a_specs_notation_and_cannot_pick_another_job)
{
    static const char *const cases[][2] = {
        {"time=2h", "TimeLimit=02:00:00"},
        {"time+=30m", "TimeLimit=+00:30:00"},
        {"mem=2G", "MinMemoryNode=2048"},
        {"name=a b", "JobName=a b"},
        {"dependency=", "Dependency="},
        {"parallel=0", "ArrayTaskThrottle=0"},
        {"Nice=5", "Nice=5"},
        {"JobName=x", "JobName=x"},
        {"TimeLimit-=5", "TimeLimit-=5"},
        {"JobId=7"},
        {"job=7"},
        {"UserID=x"},
        {"time=soon"},
        {"command=x"},
        {"time"},
        {"=1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *error = NULL;
        g_autofree char *argument = spec_update_argument(cases[i][0], &error);
        cr_expect(g_strcmp0(argument, cases[i][1]) == 0 && !argument != !error, "%s gave %s", cases[i][0],
                  argument);
    }
}

Test(plans, the_manual_and_the_schema_have_every_key)
{
    g_autofree char *shipped = NULL, *manual = NULL;
    g_autofree char *schema = spec_schema();
    cr_assert(g_file_get_contents(TESTS_DIR "/../docs/spec.schema.json", &shipped, NULL, NULL));
    cr_assert(g_file_get_contents(TESTS_DIR "/../docs/spec.md", &manual, NULL, NULL));
    cr_expect(g_str_equal(shipped, schema),
              "run: build/tests/spec/spec-driver --schema >docs/spec.schema.json");
    g_autoptr(json_t) json = json_loads(schema, 0, NULL);
    json_t *keys = json_object_get(json, "properties");
    cr_assert_gt(json_object_size(keys), 50);
    for (void *key = json_object_iter(keys); key; key = json_object_iter_next(keys, key)) {
        g_autofree char *quoted = g_strdup_printf("`%s`", json_object_iter_key(key));
        cr_expect(strstr(manual, quoted), "docs/spec.md lacks %s", quoted);
    }
}
