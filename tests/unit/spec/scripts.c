/* The generated scripts under real bash, as far as they need no Slurm. */
#include "tests/unit/spec/fixture.h"

#include "remote/slurm/submit.h"

#include <sys/stat.h>

TestSuite(scripts, .init = fixture_open, .fini = fixture_close, .timeout = 120);

static void expect_run(const char *spec, const char *task, const char *expected)
{
    g_autoptr(Plan) plan = compiled(spec);
    g_autofree char *ran = run_plan(plan, task);
    expect_text(ran, expected);
}

Test(scripts, the_programs_end_is_the_scripts)
{
    expect_run("command: echo a; echo b >&2", NULL, "a\nb\n=0");
    expect_run("{setup: [echo a, exit 4], command: echo no}", NULL, "a\n=4");
    expect_run("command: trap 'echo mine' EXIT; exit 137", "3", "mine\n=137");
    expect_run("command: kill -KILL $$", NULL, "=-9");
    expect_run("command: [sh, -c, 'kill -ABRT $$']", NULL, "=-6");

    g_autofree char *path = g_build_filename(home, ".slurmfs/train-t1", STAGE_MARKS, NULL);
    g_autofree char *marks = NULL;
    cr_assert(g_file_get_contents(path, &marks, NULL, NULL));
    cr_expect(
        g_regex_match_simple("^start 3 0 \\d{10} \\S+\nexit 3 0 \\d{10} 137$", marks, G_REGEX_MULTILINE, 0),
        "%s", marks);
}

Test(scripts, the_login_profile_is_read_but_cannot_speak_or_take_over)
{
    put(".profile", "echo hello; set -u; cd /; module() { echo \"$@\"; [ $2 != bad ]; }; exec sh");
    expect_run("{command: echo $UNSET$PWD, modules: [a/1 b]}", NULL, "load a/1\nload b\n@\n=0");
    expect_run("{command: echo no, modules: bad}", NULL, "load bad\n=1");
    put(".profile", "set -eu; echo $PS1; false; B=late");
    expect_run("command: echo $B", NULL, "late\n=0");
    static const char *const ends[] = {"export A=early; exit 0", "export A=early; : ${PS1?}"};
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        put(".profile", ends[i]);
        expect_run(
            "command: echo $A; exit 3", NULL,
            "early\nslurmfs: the login profile ended the shell, so the job runs without the rest of it\n=3");
    }
}

Test(scripts, a_line_is_named_only_where_our_own_options_ended_the_shell)
{
    expect_run("command: |\n echo a\n yes | head -1\n echo no", NULL,
               "a\ny\nslurmfs: pipefail ended line 2 of `command`, whose pipeline gave the statuses 141 0: "
               "yes | head -1\n=141");
    expect_run("command: n=$(grep -c x /dev/null); echo $n", NULL,
               "slurmfs: -e stopped at line 1 of `command`, which gave the status 1: "
               "n=$(grep -c x /dev/null); echo $n\n=1");
    put("env.sh", "\n\n\nfalse\ntrue");
    expect_run("{setup: . ~/env.sh, command: [echo, no]}", NULL,
               "slurmfs: -e stopped at a line of `setup`, which gave the status 1: . ~/env.sh\n=1");
    expect_run("command: true; sh -c 'true; exit 3'", NULL, "=3");
    expect_run("command: |\n true\n sh -c \\\n  'exit 3'\n", NULL, "=3");
    expect_run("command: set +e; false; echo yes", NULL, "yes\n=0");
}

Test(scripts, any_text_arrives_exactly)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    g_autoptr(json_t) spec =
        json_pack("{s:[s,s,s], s:{}}", "command", "bash", "-c", "printf %s. \"$0\" \"$@\" \"$V\"", "env");
    g_autoptr(GString) expected = g_string_new(NULL);
    for (int i = 0; i <= 200; i++) {
        g_autoptr(GString) word = g_string_new(NULL);
        for (int n = g_rand_int_range(random, 0, i < 200 ? 8 : 2000); n > 0; n--)
            g_string_append_unichar(word, (gunichar)g_rand_int_range(random, 1, n % 9 ? 127 : 0x1000));
        g_string_append(word, i == 200 || i % 50 == 0 ? "\r\n" : "");
        if (i < 200)
            json_array_append_new(json_object_get(spec, "command"), json_string(word->str));
        else
            json_object_set_new(json_object_get(spec, "env"), "V", json_string(word->str));
        g_string_append_printf(expected, "%s.", word->str);
    }
    g_string_append(expected, "=0");
    g_autofree char *text = json_dumps(spec, JSON_ENSURE_ASCII);
    g_autoptr(Plan) plan = compiled(text);
    g_autofree char *ran = run_plan(plan, NULL);
    cr_expect_str_eq(ran, expected->str);
    cr_expect_null(strstr(plan->script, "\r\n"), "sbatch would refuse it");
}

Test(scripts, a_task_gets_its_point_of_the_sweep_and_its_own_folder)
{
    expect_run("sweep: {A: [a, '$b'], B: [1, 2, 3], C: x}\ncommand: cd $SLURMFS_OUT; echo $A $B $C $PWD", "4",
               "$b 2 x @/out/4\n=0");
}

Test(scripts, an_existing_script_keeps_its_interpreter_and_shell_options)
{
    put_beside("a", S_IFREG, "\ufeff#!/bin/sh -u\r\nfalse\r\necho $A $- $0\r\nexit 3\r\n");
    expect_run("{script: a, env: {A: b}}", NULL, "b u @/.slurmfs/script\n=3");
    put_beside("a", S_IFREG, "#!/bin/sh\nprintf '[%s]' \"$@\"");
    expect_run("{script: a, args: [010, 'b $c', '', --program]}", NULL, "[010][b $c][][--program]=0");
    expect_run("{script: a, args: --program, retry: 1}", NULL, "[--program]=0");
    put_beside("a", S_IFREG, "[[ $A ]] && kill -TERM $$");
    expect_run("{script: a, setup: export A=b}", NULL, "=-15");
}

Test(scripts, only_a_fault_of_the_machine_counts_for_a_retry)
{
    static const char *const cases[][2] = {
        {"CUDA driver version is insufficient for CUDA runtime version", "the GPU driver is too old"},
        {"NVRM: Xid (PCI:0000:3b:00): 79", "a GPU reported an Xid error"},
        {"CUDA error: uncorrectable ECC error encountered", "an uncorrectable ECC error"},
        {"NCCL WARN NET/IB : Got completion with error 12", "an InfiniBand or RDMA error"},
        {"NCCL error in: x.cpp:1, unhandled system error", "an NCCL system or network error"},
        {"RuntimeError: No CUDA GPUs are available", ""},
        {"NCCL INFO NET/IB : Using mlx5_0\nValueError: no", ""},
        {"CUDA error: device-side assert triggered\nncclSystemError", ""},
        {"torch.OutOfMemoryError\nncclRemoteError", ""},
    };
    /* With its one retry used up, the wrapper names the fault and has no need of Slurm. */
    put(".slurmfs/train-t1/" STAGE_MARKS, "retry - 0 1 earlier\n");
    g_autoptr(Plan) plan = compiled("{retry: 1, command: cat ~/lines; exit 9}");
    char *redirected = g_strconcat("[[ $1 ]] || exec >>~/log\n", plan->script, NULL);
    g_free(plan->script);
    plan->script = redirected;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        put("lines", cases[i][0]);
        g_autofree char *ran = run_plan(plan, NULL);
        g_autofree char *said = g_strdup_printf("slurmfs: no retry is left after 1: %s\n=9", cases[i][1]);
        expect_text(ran, *cases[i][1] ? said : "=9");
    }
}
