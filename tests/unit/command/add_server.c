#include "fs/command/add_server.h"
#include "remote/base/text.h"

#include <criterion/criterion.h>
#include <string.h>

static GBytes *edit(const char *bytes, size_t size, const char *name)
{
    g_autoptr(GBytes) file = g_bytes_new(bytes, size);
    g_autoptr(json_t) settings = json_pack("{ss}", "k", "v");
    return add_server_to_text(file, name, settings);
}

Test(add_server, a_server_is_inserted_in_the_files_own_layout)
{
    static const char *const cases[][2] = {
        {"", "servers:\n  b:\n    k: v\n"},
        {"# mine", "# mine\nservers:\n  b:\n    k: v\n"},
        {"Servers: # none\nx: 1\n", "Servers: # none\n  b:\n    k: v\nx: 1\n"},
        {"servers:\n    a:\n#off\n        x: é # c\n\n# next\ny: 1\n",
         "servers:\n    a:\n#off\n        x: é # c\n    b:\n      k: v\n\n# next\ny: 1\n"},
        {"\xef\xbb\xbf---\r\nx: 1\r\n...\r\n",
         "\xef\xbb\xbf---\r\nx: 1\r\nservers:\r\n  b:\r\n    k: v\r\n...\r\n"},
        {"servers: &all {}\n", "servers: &all {\"b\": {\"k\": \"v\"}}\n"},
        {"{\"é\": 1, \"servers\": {\"a\": {}}}",
         "{\"é\": 1, \"servers\": {\"b\": {\"k\": \"v\"}, \"a\": {}}}"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) edited = edit(cases[i][0], strlen(cases[i][0]), "b");
        g_autofree char *text = text_from_bytes(edited);
        cr_expect_str_eq(text, cases[i][1]);
    }
}

Test(add_server, names_stay_text_and_utf16_stays_utf16)
{
    g_autoptr(GBytes) edited = edit("\xff\xfe#\0\n\0", 6, "me@a,b #c");
    cr_assert_not_null(edited);
    g_autofree char *text = g_convert(g_bytes_get_data(edited, NULL), (gssize)g_bytes_get_size(edited),
                                      "UTF-8", "UTF-16", NULL, NULL, NULL);
    cr_expect_str_eq(text, "#\nservers:\n  \"me@a,b #c\":\n    k: v\n");
}

Test(add_server, a_layout_that_an_insertion_would_break_is_left_alone)
{
    static const char file[] = "servers: null\n";
    cr_expect_null(edit(file, strlen(file), "b"));
}
