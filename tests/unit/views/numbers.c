#include "cache/details/numbers.h"

#include <criterion/criterion.h>

Test(numbers, are_found_only_where_a_name_has_a_whole_number)
{
    static const char *const cases[][3] = {
        {"[LLM] Step 100: energy = -1.23, delta = 1.2e-05", "Step|energy|delta|", "100|-1.23|1.2e-05|"},
        {"loss=0.41. acc:.5 lr: 3E+2", "loss|acc|lr|", "0.41|.5|3E+2|"},
        {"loss: NaN, g=-Infinity, h=+inf, i=info, n=nano", "loss|g|h|", "nan|-inf|inf|"},
        {"{'loss': 0.5, \"kpi\": {\"top/1\": 7}, \"time\": \"10:30\"}", "loss|top/1|", "0.5|7|"},
        {"Epoch 3/10 train loss: 1 val loss: 2 done=45%", "Epoch|train loss|val loss|val done|", "3|1|2|45|"},
        {"[val] step 4 loss=1 acc=2 test_acc=3", "step|val loss|val acc|test_acc|", "4|1|2|3|"},
        {"lr=1 Train: loss=2, acc=3; eval: loss=4", "lr|Train loss|Train acc|eval loss|", "1|2|3|4|"},
        {"a=1,a=2;a=3", "a|a 2|a 3|", "1|2|3|"},
        {"at=2026-12-25 t=10:30 v=1.2.3 n=1,000 x=0x1f d=12ms train.py:12 2026-12-25T10:30", "", ""},
        {"=1 a= b=- c=. d=1e 9=9 step x", "", ""},
    };
    g_autoptr(GString) names = g_string_new(NULL), values = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        cr_expect_eq(numbers_find(cases[i][0], names, values), *cases[i][1] != '\0', "%s", cases[i][0]);
        cr_expect_str_eq(g_strdelimit(names->str, "\t", '|'), cases[i][1]);
        cr_expect_str_eq(g_strdelimit(values->str, "\t", '|'), cases[i][2]);
    }
}
