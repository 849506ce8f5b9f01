#include "tests/unit/spec/fixture.h"

#include <sys/stat.h>

TestSuite(rejections, .init = fixture_open, .fini = fixture_close);

Test(rejections, a_bad_value_is_named_with_its_place_at_once)
{
    static const char *const cases[][2] = {
        {"partiton: a", "2:1: unknown key `partiton`; did you mean `partition`?"},
        {"job-name: a", "2:1: unknown key `job-name`; did you mean `name`?"},
        {"zzzzzz: a", "2:1: unknown key `zzzzzz`; remove it"},
        {"mem-per-cpu: 1\nmem_per_cpu: 2", "3:1: `mem_per_cpu` is repeated (first on line 2)"},
        {"container:\n  image: a\n  gpus: 1", "4:3: `gpus` is not a key of `container`"},
        {"time: soon", "2:7: `time` cannot be `soon`"},
        {"time: 99999999999d", "2:7: `time` cannot be"},
        {"mem: 1,5G", "2:6: `mem` cannot be"},
        {"nodes: 0", "2:8: `nodes` cannot be"},
        {"gpus: -1", "2:7: `gpus` cannot be"},
        {"hold: maybe", "2:7: `hold` cannot be"},
        {"array: 5-1", "2:8: `array` cannot be"},
        {"array: '%2'", "2:8: `array` cannot be"},
        {"name: \"a\\n#SBATCH -x\"", "2:7: `name` holds a line break"},
        {"env: {a-b: 1}", "2:7: `a-b` in `env` is not the name"},
        {"env: {A: 1, A: 2}", "2:13: `A` is repeated"},
        {"env: {A: \"\\0\"}", "2:10: a value cannot hold a NUL"},
        {"env: [A=1]", "2:6: `env` takes keys"},
        {"secrets: [KEY=hunter2]", "2:11: `KEY=` in `secrets`"},
        {"args: [a]", "2:7: `args` is for `script` or `task`"},
        {"args: a b", "2:7: `args` cannot be `a b`; write a list"},
        {"script: a.sh", "2:9: `script` and `command` exclude"},
        {"mem: 1G\nmem_per_cpu: 1G", "3:14: `mem` and `mem_per_cpu` exclude"},
        {"sbatch: [--wra=x]", "2:9: --wrap cannot be used"},
        {"sbatch: [-H, other.sh]", "2:9: `other.sh` in `sbatch` is not an option"},
        {"sbatch: [--output]", "2:9: --output has no value"},
        {"time: 1\nsbatch: [-t 2]", "3:9: --time is also set on line 2"},
        {"sweep:\nLR: [1]", "3:1: unknown key `LR`; if it belongs to `sweep`, indent"},
        {"conda: ml", "2:1: unknown key `conda`; did you mean `environment`?"},
        {"sweep: {LR: 0.1,0.01}", "2:17: `0.01` has no values; put a variable's values in brackets"},
        {"sweep: {A: []}", "2:9: `A` has no values"},
        {"sweep:\n  A: 1, 2", "3:6: `A` cannot be `1, 2`"},
        {"sweep: {A: [1]}\narray: 1", "2:8: `sweep` makes the array"},
        {"sweep: {A: [1]}\nenv: {A: 2}", "3:7: A is set by two"},
        {"parallel: 2", "2:11: `parallel` limits"},
        {"retry: 1\nrequeue: no", "3:10: `retry` and `checkpoint` requeue"},
        {"checkpoint: {signal: KILL}", "2:22: `signal` cannot be"},
        {"checkpoint: yes\nsignal: USR2", "3:9: Slurm sends one signal"},
        {"distributed: yes\nntasks: 8", "3:9: `distributed` runs `ntasks_per_node` tasks"},
        {"sync: .", "2:7: `.` is a relative path"},
        {"sync: {link: a}", "2:7: `sync` names no folder"},
        {"fetch: [a]", "2:8: without `sync`"},
        {"fetch: {to: /a, paths: [b/../..]}", "2:25: `paths` cannot be"},
        {"container: Ubuntu latest", "2:12: `Ubuntu latest` is not an image"},
        {"container: a@sha256:12", "2:12: `a@sha256:12` is not an image"},
        {"container: {image: a, arch: arm}", "2:29: `arch` cannot be `arm`"},
        {"container: a.sif", "2:12: Pyxis cannot run"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("command: x\n", cases[i][0], NULL);
        expect_rejection(text, cases[i][1]);
        g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
        g_autofree char *error = NULL;
        cr_expect_null(spec_check(bytes, input.server, &error));
        expect_part(error, cases[i][1]);
    }
    expect_rejection("", "1:1: there is nothing to run");
    expect_rejection("{script: a, container: b}", "1:24: `container` applies to `command`");
}

Test(rejections, what_is_missing_or_in_the_way_is_named)
{
    configure("tasks: {plain: a.sh, open: b.sh, gone: c.sh}");
    put(".slurm/a.sh", "true");
    put(".slurm/b.sh", "cd {project}; {command}");
    put("other/.cluster.yaml", "server: elsewhere");
    put("nosy/.cluster.yaml", "tasks: {t: ~/.ssh/id_ed25519}");
    static const char *const cases[][2] = {
        {"script: a.sh", "1:9: a.sh is not beside the spec"},
        {"script: ~/a.sh", "1:9: ~/a.sh does not exist on this computer"},
        {"task: quick", "1:7: the server `here` has no task `quick`"},
        {"task: gone", "1:7: the template of task `gone`, ~/.slurm/c.sh, does not exist"},
        {"task: plain\ncommand: x", "2:10: the template of task `plain` has no {command}"},
        {"task: open\nworkdir: /a", "1:7: the template of task `open` has a {command}"},
        {"task: open\ncommand: x", "1:7: this template uses {project}; add"},
        {"task: open\ncommand: x\nsync: ~/a;b", "1:7: this template uses {project}, and the shell"},
        {"command: x\nsync: ~/other",
         "~/other/.cluster.yaml:1:9: this project is for the server `elsewhere`"},
        {"task: t\nsync: ~/nosy", "~/nosy/.cluster.yaml:1:12: `tasks` cannot be"},
        {"command: x\nsecrets: [TOKEN, NONE]", "2:18: the secret NONE is not set"},
        {"command: x\noutput: /l/%j/o", "2:9: Slurm 22.05.8 does not make the folder"},
        {"command: x\ntime: 5m\ncheckpoint: {before: 5m}", "3:22: the checkpoint would come before"},
        {"command: x\ncontainer: {image: a, mounts: '/a,b'}", "2:31: /a,b cannot be mounted"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_rejection(cases[i][0], cases[i][1]);

    put_beside("project", S_IFDIR, NULL);
    expect_rejection("command: x\nsync: ~/a", "2:7: `project` beside the spec");
    put_beside("out", S_IFREG, "");
    expect_rejection("command: x", "1:1: `out` beside the spec");
    put_beside(".slurmfs", S_IFDIR, NULL);
    expect_rejection("command: x", "1:1: `.slurmfs` beside the spec");
    configure("defaults: {acount: a}");
    expect_rejection("command: x", "~/.cluster.yaml:1:29: unknown key `acount`");
}

static char *repeated(const char *start, const char *format, int count, const char *end)
{
    GString *text = g_string_new(start);
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, format, i);
    g_string_append(text, end);
    return g_string_free(text, FALSE);
}

Test(rejections, limits_refuse_at_once_and_large_specs_below_them_pass, .timeout = 120)
{
    g_autofree char *large = repeated("command: x\n", "# %020d\n", 50000, "");
    expect_rejection(large, "1:1: this file is over 1 MiB");
    g_autofree char *deep = repeated("command: ", "[", 500000, "");
    expect_rejection(deep, "1:41: this is nested over 32 deep");
    expect_rejection(
        "a: &a [xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx]\nb: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a]\n"
        "c: &c [*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b]\nd: &d [*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c]\n"
        "e: [*d,*d,*d,*d,*d,*d,*d,*d,*d,*d,*d,*d,*d,*d,*d,*d]",
        "5:23: with its aliases expanded");
    expect_rejection("a: &a [*a]", "1:8: *a names no earlier anchor");
    g_autofree char *wide = repeated("command: x\nsweep: {A: [1, 2], B: [", "%d,", 50001, "]}");
    expect_rejection(wide, "2:20: `sweep` has over 100,000 points");

    g_autofree char *widest = repeated("command: x\nsweep: {B: [", "%d,", 100000, "]}");
    g_autoptr(Plan) sweep = compiled(widest);
    expect_text(sweep->array, "0-99999");
    g_autofree char *many = repeated("command: x\nenv:\n", "  V%d: a\n", 50000, "");
    g_autoptr(Plan) variables = compiled(many);
    cr_expect(strstr(variables->script, "export V49999=a\n"));
}
