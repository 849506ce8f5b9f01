#include "remote/files/excerpt.h"

#include <criterion/criterion.h>
#include <glib/gstdio.h>

static void ignore(void *data)
{
}

static void keep(int error, GHashTable *excerpts, void *slot)
{
    cr_assert_eq(error, 0);
    *(GHashTable **)slot = g_hash_table_ref(excerpts);
}

Test(excerpt, tagged_lines_come_from_small_and_large_files_of_any_name, .timeout = 60)
{
    g_autofree char *dir = g_dir_make_tmp(NULL, NULL);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) excerpts = NULL;
    Link *link = link_new(&(LinkOptions){.kind = LINK_LOCAL, .timeout_ms = 30000}, ignore, NULL);

    for (int i = 0; i < 2; i++) {
        g_autofree char *filler = g_strnfill((gsize)i * 3000000, '\n');
        g_autofree char *text = g_strconcat("[$\\] a\n", filler, "no\n1%\r[$\\] b\r2%\r\n[$\\] c", NULL);
        g_ptr_array_add(paths, g_strdup_printf("%s/it's \"$(x)\"\n\\%d", dir, i));
        cr_assert(g_file_set_contents(paths->pdata[i], text, -1, NULL));
    }
    g_ptr_array_add(paths, g_strdup(dir));
    g_ptr_array_add(paths, g_strconcat(dir, "/missing", NULL));
    excerpt_read(link, &(ExcerptOrder){"[$\\]", 2, 1000, 100, 1 << 30, 30, 1}, paths, keep, &excerpts);
    while (!excerpts)
        g_main_context_iteration(NULL, TRUE);

    cr_assert_eq(g_hash_table_size(excerpts), 2);
    for (int i = 0; i < 2; i++) {
        const Excerpt *excerpt = g_hash_table_lookup(excerpts, paths->pdata[i]);
        cr_assert_str_eq(excerpt->text->str, "[$\\] b\n[$\\] c\n");
        cr_assert(excerpt->cut);
        g_unlink(paths->pdata[i]);
    }
    g_rmdir(dir);
    link_free(link);
}

Test(excerpt, a_line_that_is_larger_than_memory_hides_no_other, .timeout = 120)
{
    g_autofree char *dir = g_dir_make_tmp(NULL, NULL), *path = g_build_filename(dir, "log", NULL);
    g_autofree char *filler = g_strnfill(1 << 20, 'x');
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    g_autoptr(GHashTable) excerpts = NULL;
    FILE *log = fopen(path, "w");

    cr_assert_not_null(log);
    fputs("@ a\n@ ", log);
    for (int i = 0; i < 70; i++)
        fputs(filler, log);
    fputs("\n@ b\n", log);
    cr_assert_eq(fclose(log), 0);
    g_ptr_array_add(paths, path);

    /* Its grep may take 48 MB. */
    g_autofree char *grep = g_build_filename(dir, "grep", NULL),
                    *profile = g_build_filename(dir, ".profile", NULL);
    g_autofree char *search = g_strconcat(dir, ":/usr/bin:/bin", NULL);
    cr_assert(g_file_set_contents_full(grep, "#!/bin/sh\nulimit -v 48000\nexec /bin/grep \"$@\"\n", -1, 0,
                                       0700, NULL));
    cr_assert(g_file_set_contents(profile, "PATH=$HOME:$PATH\n", -1, NULL));
    g_setenv("HOME", dir, TRUE);
    g_setenv("PATH", search, TRUE);
    g_setenv("SHELL", "/bin/sh", TRUE);
    Link *link = link_new(&(LinkOptions){.kind = LINK_LOCAL, .timeout_ms = 30000}, ignore, NULL);
    excerpt_read(link, &(ExcerptOrder){"@", 10, 1000, 5, 1 << 30, 30, 1}, paths, keep, &excerpts);
    while (!excerpts)
        g_main_context_iteration(NULL, TRUE);
    link_free(link);
    g_unlink(path);
    g_unlink(grep);
    g_unlink(profile);
    g_rmdir(dir);

    const Excerpt *excerpt = g_hash_table_lookup(excerpts, path);
    cr_assert_str_eq(excerpt->text->str, "@ a\n@ xxx\n@ b\n");
    cr_assert_not(excerpt->cut);
}

Test(excerpt, the_last_whole_record_wins_even_with_nan)
{
    g_autofree char *record = excerpt_last_record("{\"a\": 1}\n{\"NaN\": NaN}\n{\"a\": \n");
    cr_assert_str_eq(record, "{\"NaN\": null}");
}
