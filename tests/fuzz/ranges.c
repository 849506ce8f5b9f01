/* Array ranges. The input is two of them, a line each. */
#include "remote/slurm/ranges.h"

#include "tests/fuzz/fuzz.h"

enum {
    MOST_COMPARED = 3000
};

static void check_round_trip(const Ranges *ranges)
{
    g_autofree char *text = ranges_format(ranges);
    g_autoptr(Ranges) parsed = ranges_parse(text);
    g_autofree char *again = ranges_format(parsed);
    g_assert_cmpstr(text, ==, again);
    g_assert_cmpuint(ranges_count(ranges), ==, ranges_count(parsed));
}

static void check_members(const Ranges *ranges, const Ranges *a, const Ranges *b, const Ranges *united,
                          const Ranges *rest)
{
    g_autoptr(Ranges) rebuilt = ranges_new();
    guint count = 0;
    for (int task = -1; count < MOST_COMPARED && (task = ranges_next(ranges, task)) >= 0; count++) {
        g_assert_true(ranges_has(united, task) == (ranges_has(a, task) || ranges_has(b, task)));
        g_assert_true(ranges_has(rest, task) == (ranges_has(a, task) && !ranges_has(b, task)));
        ranges_add(rebuilt, task);
    }
    g_assert_cmpuint(count, ==, MIN(ranges_count(ranges), MOST_COMPARED));
    if (count < MOST_COMPARED) {
        g_autofree char *one = ranges_format(ranges), *other = ranges_format(rebuilt);
        g_assert_cmpstr(one, ==, other);
    }
}

void fuzz_ranges(const char *text, size_t length)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", 3);
    if (g_strv_length(lines) < 2)
        return;
    g_autoptr(Ranges) a = ranges_parse(lines[0]);
    g_autoptr(Ranges) b = ranges_parse(lines[1]);
    if (!a || !b)
        return;
    g_autoptr(Ranges) united = ranges_copy(a);
    g_autoptr(Ranges) rest = ranges_copy(a);
    ranges_unite(united, b);
    ranges_subtract(rest, b);
    g_assert_cmpuint(ranges_count(united), ==, ranges_count(rest) + ranges_count(b));

    const Ranges *all[] = {a, b, united, rest};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
        check_round_trip(all[i]);
        check_members(all[i], a, b, united, rest);
    }
}
