#include "remote/base/text.h"

#include <criterion/criterion.h>

static void expect_text(char *actual, const char *expected)
{
    cr_expect_str_eq(actual, expected);
    g_free(actual);
}

static char *random_bytes(GRand *random)
{
    static const char awkward[] = "'\"\\$`!*?[]{}~#=;&|<>() \t\n-a";
    int length = g_rand_int_range(random, 0, 12);
    char *text = g_malloc0(length + 1);

    for (int i = 0; i < length; i++)
        text[i] = g_rand_boolean(random) ? awkward[g_rand_int_range(random, 0, sizeof awkward - 1)]
                                         : (char)g_rand_int_range(random, 1, 256);
    return text;
}

Test(text, a_real_shell_reads_any_quoted_bytes_as_one_word)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) script = g_string_new("printf '<%s>'");
    g_autoptr(GString) expected = g_string_new(NULL);

    for (int i = 0; i < 2000; i++) {
        g_autofree char *word = random_bytes(random);
        g_string_append_c(script, ' ');
        text_append_quoted(script, word);
        g_string_append_printf(expected, "<%s>", word);
    }
    const char *shells[] = {"/bin/sh", "/bin/bash"};
    for (size_t i = 0; i < G_N_ELEMENTS(shells); i++) {
        const char *argv[] = {shells[i], "-c", script->str, NULL};
        char *out = NULL;
        cr_assert(g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL, &out, NULL, NULL, NULL));
        expect_text(out, expected->str);
    }
}

Test(text, plain_words_stay_bare_but_an_assignment_does_not)
{
    expect_text(text_quote("--time=1:00"), "--time=1:00");
    expect_text(text_quote("A=b"), "'A=b'");
    expect_text(text_quote(""), "''");
}

Test(text, printable_text_cannot_drive_a_terminal)
{
    expect_text(text_printable("a\n\t\033[2J\177\xff"), "a\\n\\t\\x1b[2J\\x7f\\xff");
    expect_text(text_printable("caf\xc3\xa9 \xc2\x9b \xc3"), "caf\xc3\xa9 \\xc2\\x9b \\xc3");
    expect_text(text_printable("\xe2\x80\x8f"), "\\xe2\\x80\\x8f");
    expect_text(text_printable(NULL), "");
    expect_text(text_printable_lines("a\n\tb\r"), "a\n\tb\\x0d");
}

Test(text, a_component_is_one_visible_name_cut_between_characters)
{
    expect_text(text_component("../a b\n", 99), "_._a_b_");
    expect_text(text_component("-rf", 99), "_rf");
    expect_text(text_component("", 99), "_");
    expect_text(text_component("a\xc3\xa9\xc3\xa9", 4), "a\xc3\xa9");
}

Test(text, any_bytes_survive_storage_as_json)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);

    for (int i = 0; i < 500; i++) {
        g_autofree char *text = random_bytes(random);
        g_autoptr(json_t) exact = text_json_exact(text);
        g_autoptr(json_t) shown = text_json(text);
        g_autofree char *stored = json_dumps(exact, JSON_ENCODE_ANY);
        g_autoptr(json_t) loaded = json_loads(stored, JSON_DECODE_ANY, NULL);
        expect_text(text_from_json(loaded), text);
        cr_expect(json_is_string(shown));
    }
    cr_expect_null(text_from_json(text_json_exact(NULL)));
}

Test(text, times_are_rfc_3339_in_the_local_zone)
{
    g_setenv("TZ", "IST-5:30", TRUE);
    expect_text(text_time(86400), "1970-01-02T05:30:00+05:30");
}

Test(text, a_slot_can_be_set_to_a_part_of_itself)
{
    char *slot = g_strdup("head tail");
    text_set(&slot, slot + 5);
    g_autoptr(GBytes) bytes = text_to_bytes(slot);
    expect_text(text_from_bytes(bytes), "tail");
    expect_text(text_from_bytes(NULL), "");
}
