#include "remote/slurm/ranges.h"

#include <criterion/criterion.h>

Test(ranges, slurms_syntax_comes_back_in_its_shortest_form)
{
    static const char *const cases[][2] = {
        {"[10,12,14%2]", "10-14:2"}, {"0-99999:2", "0-99998:2"}, {"1,3,4,5,6", "1,3-6"},
        {"9,1-3,2", "1-3,9"},        {"0-4000000", "0-4000000"}, {"5,9", "5,9"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Ranges) ranges = ranges_parse(cases[i][0]);
        g_autofree char *text = ranges_format(ranges);
        cr_expect_str_eq(text, cases[i][1]);
    }
}

Test(ranges, malformed_text_is_refused)
{
    static const char *const cases[] = {"",   "[]",     "3-1", "1-9:0", "1,",  "[1",         "1]",
                                        "-1", "1,2...", "1%",  "1 ",    "1:2", "99999999999"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        cr_expect_null(ranges_parse(cases[i]), "%s", cases[i]);
}

static Ranges *random_ranges(GRand *random, guint64 *members)
{
    g_autoptr(GString) text = g_string_new(NULL);
    *members = 0;
    for (int runs = g_rand_int_range(random, 1, 5); runs > 0; runs--) {
        int first = g_rand_int_range(random, 0, 64), last = g_rand_int_range(random, first, 64);
        int step = g_rand_int_range(random, 1, 6);
        g_string_append_printf(text, "%d-%d:%d%s", first, last, step, runs > 1 ? "," : "");
        for (int task = first; task <= last; task += step)
            *members |= G_GUINT64_CONSTANT(1) << task;
    }
    return ranges_parse(text->str);
}

static void expect_members(const Ranges *ranges, guint64 members)
{
    g_autoptr(Ranges) plain = ranges_new();
    guint64 found = 0;
    for (int task = 63; task >= 0; task--) {
        found |= (guint64)ranges_has(ranges, task) << task;
        if (members >> task & 1)
            ranges_add(plain, task);
    }
    g_autofree char *actual = ranges_format(ranges);
    g_autofree char *expected = ranges_format(plain);
    cr_assert(found == members && ranges_count(ranges) == (guint)__builtin_popcountll(members));
    cr_assert_str_eq(actual, expected);
}

Test(ranges, union_and_difference_agree_with_a_bitmap)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 500; round++) {
        guint64 ours, theirs;
        g_autoptr(Ranges) united = random_ranges(random, &ours);
        g_autoptr(Ranges) other = random_ranges(random, &theirs);
        g_autoptr(Ranges) rest = ranges_copy(united);
        ranges_unite(united, other);
        ranges_subtract(rest, other);
        expect_members(united, ours | theirs);
        expect_members(rest, ours & ~theirs);
    }
}

Test(ranges, a_slice_and_a_rank_agree_with_a_bitmap)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 500; round++) {
        guint64 members, expected = 0;
        g_autoptr(Ranges) all = random_ranges(random, &members);
        guint skip = g_rand_int_range(random, 0, 20), count = g_rand_int_range(random, 0, 20), rank = 0;
        for (int task = 0; task < 64; task++) {
            cr_assert_eq(ranges_count_below(all, task), rank);
            if (members >> task & 1 && rank++ >= skip && rank <= skip + count)
                expected |= G_GUINT64_CONSTANT(1) << task;
        }
        g_autoptr(Ranges) slice = ranges_slice(all, skip, count);
        expect_members(slice, expected);
        cr_assert_eq(ranges_last(all), 63 - __builtin_clzll(members));
    }
}
