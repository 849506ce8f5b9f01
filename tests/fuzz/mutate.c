/*
 * fuzz SEED RUNS FILE...: stands in for libFuzzer where the build has none. It runs the target on each file,
 * then on RUNS random changes of them. The input being tried is in ./input, so a failure leaves it there.
 */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static gsize below(GRand *random, gsize limit)
{
    return limit ? g_rand_int(random) % limit : 0;
}

static void mutate(GRand *random, GString *text, const GString *other)
{
    static const char *const words[] = {
        "\n", " ",  "-",    ":",    ",", "%", "\\",         "\"",         "'",
        "[",  "{",  "&a ",  "*a",   "0", "9", "2147483648", "4294967295", "99999999999999999999",
        "\r", "\t", "\033", "\377",
    };
    gsize at = below(random, text->len + 1), from = below(random, other->len);

    switch (below(random, 5)) {
    case 0:
        g_string_erase(text, (gssize)at, (gssize)below(random, MIN(text->len - at, 16) + 1));
        break;
    case 1:
        g_string_insert_c(text, (gssize)at, (char)below(random, 256));
        break;
    case 2:
        g_string_insert(text, (gssize)at, words[below(random, G_N_ELEMENTS(words))]);
        break;
    case 3:
        g_string_insert_len(text, (gssize)at, other->str + from,
                            (gssize)below(random, MIN(other->len - from, 64) + 1));
        break;
    default: /* a whole line, which leaves most inputs well formed */
        at += strcspn(text->str + at, "\n");
        from += strcspn(other->str + from, "\n");
        if (from < other->len)
            g_string_insert_len(text, (gssize)at, other->str + from,
                                (gssize)strcspn(other->str + from + 1, "\n") + 1);
    }
}

static void try_input(int kept, const GString *text)
{
    g_assert_cmpint(pwrite(kept, text->str, text->len, 0), ==, text->len);
    g_assert_cmpint(ftruncate(kept, (off_t)text->len), ==, 0);
    LLVMFuzzerTestOneInput((const uint8_t *)text->str, text->len);
}

static void string_free(void *text)
{
    g_string_free(text, TRUE);
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("usage: FUZZ_TARGET=NAME fuzz SEED RUNS FILE...\n", stderr);
        return 2;
    }
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)g_ascii_strtoull(argv[1], NULL, 10));
    g_autoptr(GPtrArray) seeds = g_ptr_array_new_with_free_func(string_free);
    for (int i = 3; i < argc; i++) {
        g_autofree char *content = NULL;
        gsize length = 0;
        if (!g_file_get_contents(argv[i], &content, &length, NULL))
            g_error("cannot read %s", argv[i]);
        g_ptr_array_add(seeds, g_string_new_len(content, (gssize)length));
    }

    int kept = open("input", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    for (guint i = 0; i < seeds->len; i++)
        try_input(kept, seeds->pdata[i]);
    for (guint64 runs = g_ascii_strtoull(argv[2], NULL, 10); runs > 0; runs--) {
        const GString *seed = seeds->pdata[below(random, seeds->len)];
        g_autoptr(GString) text = g_string_new_len(seed->str, (gssize)seed->len);
        for (gsize changes = 1 + below(random, 3); changes > 0; changes--)
            mutate(random, text, seeds->pdata[below(random, seeds->len)]);
        try_input(kept, text);
    }
    close(kept);
    return 0;
}
