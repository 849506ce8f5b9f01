/* Specs as people and their editors write them. */
#include "tests/unit/spec/fixture.h"

TestSuite(typed, .init = fixture_open, .fini = fixture_close);

#define CLEAN \
    "command: |\n  a\n  b\ntime: 12:00:00\nhold: true\nenv: {A: NO, B: 010, C: 1e-3, D: \U0001F600}\n"

static void expect_same(const Plan *clean, const char *text, size_t length)
{
    g_autofree char *error = NULL;
    g_autoptr(Plan) plan = compile_bytes(text, length, &error);
    cr_assert(plan, "%s", error);
    cr_expect_str_eq(plan->script, clean->script);
}

Test(typed, other_spellings_give_the_same_job)
{
    g_autoptr(Plan) clean = compiled(CLEAN);
    expect_part(clean->script, "export A=NO\nexport B=010\nexport C=1e-3\n");
    static const char *const forms[] = {
        "\ufeff" CLEAN,
        "%YAML 1.1\n---\n" CLEAN "...\n---\n",
        "Command: |\r\n  a\r\n  b\r\nTIME: 12:00:00 \r\nhold:\tYes\r\nenv: {A: NO, B: 010, C: 1e-3, D: \U0001F600}",
        "{\n\t\"command\":\"a\\nb\",\"time\":\"12h\",\"hold\":true,\n\t\"env\":{\"A\":\"NO\",\"B\":\"010\",\"C\":1e-3,"
        "\"D\":\"\\ud83d\\ude00\"}}",
        "<<: {time: 1, hold: &y on}\ntime: 720\nenv: {A: NO, B: !!str 010, <<: {A: *y, C: 1e-3, D: \U0001F600}}\n"
        "command: \"a\\nb\"",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(forms) - 1; i++)
        expect_same(clean, forms[i], strlen(forms[i]));
    g_autoptr(Plan) merged = compiled(forms[G_N_ELEMENTS(forms) - 1]);
    expect_part(merged->script, "#SBATCH --time=12:00:00\n#SBATCH --hold\n");
    expect_part(merged->script, "export A=NO\nexport B=010\nexport C=1e-3\n");

    static const char *const encodings[] = {"UTF-16", "UTF-16LE", "UTF-16BE", "UTF-32"};
    for (size_t i = 0; i < G_N_ELEMENTS(encodings); i++) {
        gsize length = 0;
        g_autofree char *wide = g_convert(CLEAN, -1, encodings[i], "UTF-8", NULL, &length, NULL);
        expect_same(clean, wide, length);
    }
}

Test(typed, a_slip_is_named_with_its_mend)
{
    static const char *const cases[][2] = {
        {"command: x\nenv:\n\tA: 1", "3:1: this line is indented with a tab"},
        {"command: \u201cpython x\u201d", "1:10: a typographic quote"},
        {"command: x --a=\u201cb c\u201d", "1:10: in `command`, a typographic quote"},
        {"command: python x \u2013epochs 3", "1:10: in `command`, a typographic dash"},
        {"command: x\nmodules:\n  \u2013 a", "3:3: a typographic dash"},
        {"command: x\nenv:\n\u00a0 A: 1", "3:1: a no-break"},
        {"command:\u00a0x", "1:1: this line holds a no-break"},
        {"command: echo loss: 3", "1:19: a colon inside an unquoted value"},
        {"command: echo \"a #b\"", "1:10: YAML ends this value at the #"},
        {"command: [ -f x ] && y", "1:20: YAML gives the first character"},
        {"command: \"$PY\" x.py", "1:16: YAML gives the first character"},
        {"command: \"grep \\d x\"", "1:16: a backslash inside double quotes"},
        {"command: ! grep x", "1:10: YAML drops a leading !"},
        {"command: a \\\n  --b", "1:10: YAML joins these lines"},
        {"command:\n- cd x\n- make", "2:3: `command` cannot be `cd x`"},
        {"command:x", "1:1: a space must follow the colon"},
        {"command: x\ntime=2h\ngpus: 1", "2:1: YAML has no `key=value`"},
        {"command: 'x\ntime: 2h", "1:10: the quote or bracket that opens here"},
        {"command: x\n---\ncommand: y", "3:1: a second document"},
        {"command: x\nname: caf\xe9 x", "2:11: this is a control character, or not UTF-8"},
        {"#!/bin/bash\npython x", "1:1: this is a line of a batch script"},
        {"command: x\n#SBATCH -t 5", "2:1: this is a line of a batch script"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_rejection(cases[i][0], cases[i][1]);
    g_autoptr(Plan) prose = compiled(
        "command: |\n  echo \"\u201ca\u201d \u2013b\" # it's \u2013so\n  cat <<E\n  \u201cc\u201d\n  E");
    expect_part(prose->script, "\u201cc\u201d");
}
