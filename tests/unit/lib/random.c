#include "tests/unit/lib/random.h"

GRand *dice;
static guint32 seed;

void random_play(void (*round)(void), int count)
{
    const char *soak = g_getenv("SOAK"), *given = g_getenv("SEED");
    seed = (guint32)(given && *given ? g_ascii_strtoull(given, NULL, 10) : 1) * 100000;

    for (int left = soak && *soak ? count * 20 : count; left > 0; left--) {
        dice = g_rand_new_with_seed(++seed);
        mounted_begin();
        round();
        mounted_end();
        g_rand_free(dice);
    }
}

bool one_in(int count)
{
    return g_rand_int_range(dice, 0, count) == 0;
}

void random_check(bool holds, const char *condition, const char *dir)
{
    if (holds)
        return;
    g_auto(GStrv) lines = g_strsplit(cache->events->str, "\n", -1);
    g_autofree char *word = g_strconcat(" ", dir, " ", NULL);
    for (GStrv line = lines; *line; line++)
        if (strstr(*line, word) || strstr(*line, " - - "))
            g_printerr("%s\n", *line);
    cr_assert_fail("seed %u, %s: it is not so that %s", seed, dir, condition);
}
