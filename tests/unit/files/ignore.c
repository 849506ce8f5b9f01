#include "remote/files/local.h"
#include "remote/files/snapshot.h"

#include <criterion/criterion.h>

static char *folder;

static char *shell(const char *script, const char *argument)
{
    const char *argv[] = {"/bin/sh", "-ec", script, "sh", argument, NULL};
    const char *environment[] = {"PATH=/usr/bin:/bin", "LC_ALL=C", NULL};
    char *out = NULL;
    int status = -1;
    g_spawn_sync(folder, (char **)argv, (char **)environment, 0, NULL, NULL, &out, NULL, &status, NULL);
    cr_assert_eq(status, 0, "%s", script);
    return out;
}

static void begin(void)
{
    folder = g_dir_make_tmp("slurmfs-test-XXXXXX", NULL);
    g_free(
        shell("git init -q; for d in . a a/b a/b/c b b/a; do mkdir -p $d;"
              "for f in x x.o .y 'z ' '#h' '!n'; do : >\"$d/$f\"; done; done; : >b/b; echo /x >b/.gitignore",
              NULL));
}

static void end(void)
{
    local_remove_tree(folder);
    g_free(folder);
}

static char *sent_from(const char *subfolder)
{
    g_autofree char *root = g_build_filename(folder, subfolder, NULL);
    g_autoptr(Snapshot) snapshot = NULL;
    SyncOrder order = {.from = root, .exclude = (char *[]){NULL}, .link = (char *[]){NULL}};
    cr_assert_null(snapshot_list(&order, NULL, &snapshot));
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        if (!S_ISDIR(item->status.st_mode))
            g_string_append_printf(list, "%s\n", item->path);
    }
    return shell("printf %s \"$1\" | sort", list->str);
}

TestSuite(ignore, .init = begin, .fini = end, .timeout = 120);

Test(ignore, leaves_out_exactly_what_git_does)
{
    const char *files[] = {
        "*.o\n!a/*.o",  "b/",
        "/b",           "a/b",
        "**/b/x",       "a/**\n!a/x",
        "a/**/x",       "*\n!*/\n!x",
        "b\n!b/x",      "x  \r\nz\\ ",
        "#h\n\n",       "\\#h\n\\!n",
        "[!x]*.o\n?y",  "/*\n!/a\n/a/*\n!/a/b",
        "*/x\n/\n!\n",  "**/c/**",
        "a/**/",        "[x",
        "**/**/b/**/x",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_free(shell("printf '%s\\n' \"$1\" >.gitignore", files[i]));
        for (const char **subfolder = (const char *[]){".", "a", NULL}; *subfolder; subfolder++) {
            g_autofree char *ours = sent_from(*subfolder);
            g_autofree char *gits =
                shell("git -C $1 ls-files --others --exclude-standard | sort", *subfolder);
            cr_expect_str_eq(ours, gits, "in %s with\n%s\nours:\n%sgit's:\n%s", *subfolder, files[i], ours,
                             gits);
        }
        g_autofree char *with_git = sent_from(".");
        g_free(shell("mv .git .slurmfs-away", NULL));
        g_autofree char *without = sent_from(".");
        g_free(shell("mv .slurmfs-away .git", NULL));
        cr_expect_str_eq(without, with_git, "without git, with\n%s\nours:\n%sgit's:\n%s", files[i], without,
                         with_git);
    }
}

Test(ignore, sends_a_project_that_an_outer_checkout_ignores_as_a_whole)
{
    g_free(shell("echo '*' >.gitignore", NULL));
    g_autofree char *sent = sent_from("a/b/c");
    cr_assert_str_eq(sent, "!n\n#h\n.y\nx\nx.o\nz \n");
}
