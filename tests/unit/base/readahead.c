#include "remote/base/readahead.h"

#include <criterion/criterion.h>

static const WalkRule rule = {.longest_pause = 10, .alone = 2, .first = 16, .growth = 3};
static const char files[8];

static guint miss(Walk *walk, int file, gint64 now)
{
    walk_step(walk, &rule, &files[file], now);
    return walk_miss(walk, &rule, 100);
}

Test(readahead, starts_after_a_few_files_and_ends_with_a_pause)
{
    const guint batches[] = {1, 1, 16, 48, 100, 100};
    Walk walk = {0};

    for (int i = 0; i < (int)G_N_ELEMENTS(batches); i++)
        cr_assert_eq(miss(&walk, i, i), batches[i], "file %d", i);
    cr_assert_eq(miss(&walk, 6, 16), 1);
}

Test(readahead, does_not_grow_for_a_program_that_watches_the_same_files)
{
    Walk two = {0}, three = {0};

    for (int i = 0; i < 50; i++) {
        cr_assert_eq(miss(&two, i % 2, i), 1);
        cr_assert_leq(miss(&three, i % 3, i), 16);
    }
}
