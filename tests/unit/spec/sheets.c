/* Sweeps from sheets and lists. */
#include "tests/unit/spec/fixture.h"

#include <sys/stat.h>

TestSuite(sheets, .init = fixture_open, .fini = fixture_close);

static void expect_points(const char *spec, const char *expected)
{
    g_autoptr(Plan) plan = compiled(spec);
    g_autoptr(GString) points = g_string_new(NULL);
    for (int task = 0; task < plan_points(plan); task++) {
        for (guint axis = 0; axis < plan->sweep->len; axis++)
            g_string_append_printf(points, "%s=%s|", ((SweepAxis *)plan->sweep->pdata[axis])->name,
                                   plan_sweep_value(plan, axis, task));
        g_string_append_c(points, '/');
    }
    expect_text(points->str, expected);
}

Test(sheets, a_sheet_as_people_save_it_gives_the_points_of_a_clean_one)
{
    static const char *const sheets[] = {
        "id,lr\n007,1e-3\n\"a, b\",\n",
        "\xef\xbb\xbf id ; lr \r\n007;1e-3\r\n;\r\n\r\na, b;\r\n",
        "\n\nid\tlr\t\n007\t1e-3\t\na, b\t\t",
        "sep=;\n\"id\";\"lr\"\n\"007\";\"1e-3\"\n\"a, b\";\"\"\n",
        "id, lr,,\n007, 1e-3,,\n\"a, b\",,,\n",
        "{\"id\": \"007\", \"lr\": 1e-3}\n\n{\"lr\": \"\", \"id\": \"a, b\"}\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(sheets); i++) {
        put("s.csv", sheets[i]);
        expect_points("{command: x, sweep: ~/s.csv}", "id=007|lr=1e-3|/id=a, b|lr=|/");
    }
    put_beside("p.tsv", S_IFREG, "prompt\n\"Hi\" she said, twice\n5\" disk, red\n");
    expect_points("{command: x, sweep: p.tsv}", "prompt=\"Hi\" she said, twice|/prompt=5\" disk, red|/");
    expect_points("{command: x, sweep: [{a.b: 1, c: x}, {c: y, a.b: 02}]}", "a.b=1|c=x|/a.b=02|c=y|/");
    expect_points("{command: x, sweep: {S: {range: 0-4:2}}}", "S=0|/S=2|/S=4|/");
}

Test(sheets, a_sheet_that_is_ambiguous_is_refused_with_its_line)
{
    static const char *const cases[][2] = {
        {"Samples of May\nid,lr\na,1\nb,2\n",
         "2:1: this row has 2 values, and the header has 1; if line 1 is a title"},
        {"Samples\nid;lr\na;1\n", "2:1: this row has 2 values"},
        {"\nSamples,,\nid,lr,x\na,1,2\n", "2:1: column 2 has no heading; if line 2 is a title"},
        {"id,lr\n\"a\nb\",1\n\nc\n", "5:1: this row has 1 values"},
        {"id,lr,id\na,1,2\n", "1:1: `id` and `id` would both be"},
        {"a.b,a b\n1,2\n", "1:1: `a.b` and `a b` would both be the variable a_b"},
        {"id,lr\na,1\nb,\"2\nc,3\n", "3:1: a quote in this row is not closed"},
        {"id,lr\n", "1:1: the sheet needs a header"},
        {"{\"a\": 1}\n{\"b\": 2}\n", "2:1: this point has no `a`"},
        {"{\"a\": [1]}\n", "1:1: `a` takes one value"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        static const char spec[] = "{command: x, sweep: ~/s.csv}";
        g_autofree char *error = NULL;
        put("s.csv", cases[i][0]);
        cr_expect_null(compile_bytes(spec, sizeof spec - 1, &error));
        expect_part(error ? error : "", cases[i][1]);
    }
}

Test(sheets, what_looks_like_several_values_is_warned_of)
{
    g_autoptr(Plan) plan =
        compiled("command: x\nsweep:\n  A: 0-4\n  B: 1..5000\n  C: configs/*.yaml\n  D: '0-4'");
    expect_text(plan->array, "0-0");
    cr_expect_eq(g_strv_length(plan->warnings), 3);
}

Test(sheets, a_row_of_units_or_totals_is_warned_of)
{
    static const char *const cases[][2] = {
        {"id,depth,time\n,(m),[s]\na,1,2\n", "the first row of ~/s.csv looks like units, and runs as task 0"},
        {"id,reads\na,1\nb,2\nTOTAL:,3\n", "the last row of ~/s.csv looks like totals, and runs as task 2"},
        {"shape,layers\n\"(1, 2)\",[3]\ntotal RNA,[4]\n", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        put("s.csv", cases[i][0]);
        g_autoptr(Plan) plan = compiled("{command: x, sweep: ~/s.csv}");
        cr_assert_eq(g_strv_length(plan->warnings), cases[i][1] != NULL);
        if (cases[i][1])
            expect_part(plan->warnings[0], cases[i][1]);
    }
}
