#include "cache/logs/browse.h"

#include "fixture.h"

#include <sys/stat.h>

static Browser *browser;

static void begin(void)
{
    fixture_begin();
    fixture_connect(20000);
    browser = browser_new(cluster, count_news, NULL);
    shell(
        "mkdir -p w/sub w/closed; cd w; printf abc >'a b\n%s'; touch -d @1000 a*; ln -s a* file; ln -s sub folder;"
        "ln -s absent dangling; ln -s loop loop; mkfifo fifo; chmod 0 closed");
}

static void end(void)
{
    link_free(cluster);
    browser_free(browser);
    fixture_end();
}

TestSuite(browse, .init = begin, .fini = end, .timeout = 120);

Test(browse, shows_links_as_their_targets_in_one_request)
{
    guint64 requests = link_info(cluster)->requests;
    GPtrArray *entries;
    gint64 first_asked = clock_now();
    cr_assert_eq(SETTLE(browser_list(browser, absolute("w"), since, &entries)), 0);
    g_autoptr(GString) seen = g_string_new(NULL);
    for (guint i = 0; i < entries->len; i++) {
        const RemoteEntry *entry = entries->pdata[i];
        g_string_append_printf(seen, "%s%s|", entry->name, S_ISDIR(entry->mode) ? "/" : "");
    }
    cr_assert_str_eq(seen->str, "a b\n%s|closed/|file|folder/|sub/|");

    const RemoteEntry *entry;
    cr_assert_eq(browser_stat(browser, absolute("w/file"), first_asked, &entry), 0);
    cr_assert(S_ISREG(entry->mode) && entry->size == 3 && entry->mtime == 1000);
    cr_assert_eq(browser_stat(browser, absolute("w/dangling"), first_asked, &entry), -ENOENT);
    cr_assert_eq(link_info(cluster)->requests, requests + 1);

    shell("touch w/new");
    AWAIT(SETTLE(browser_stat(browser, absolute("w/new"), since, &entry)) == 0);
}

Test(browse, lists_one_folder_after_the_other_and_passes_one_that_hangs)
{
    shell(
        "mkdir 1 2 3 4 5 6 stuck; printf '#!/bin/sh\\ncase $2 in */stuck) while [ -d stuck ]; do sleep 0.2; done; esac\\n"
        "mkdir busy || : >crowded; sleep 0.05; rmdir busy; exec /usr/bin/find \"$@\"' >bin/find; chmod +x bin/find");
    const char *names[] = {"stuck", "1", "2", "3", "4", "5", "6"};
    GPtrArray *entries;
    gint64 first_asked = clock_now();
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        cr_assert_eq(browser_list(browser, absolute(names[i]), first_asked, &entries), NOT_YET);
    for (size_t i = 1; i < G_N_ELEMENTS(names); i++)
        cr_assert_eq(SETTLE(browser_list(browser, absolute(names[i]), first_asked, &entries)), 0);
    cr_assert_eq(browser_list(browser, absolute("stuck"), first_asked, &entries), NOT_YET);
    shell("test ! -e crowded; rmdir stuck");
    SETTLE(browser_list(browser, absolute("stuck"), first_asked, &entries));
}

Test(browse, tells_why_a_folder_cannot_be_listed)
{
    const struct {
        const char *path;
        int list, stat;
    } cases[] = {{"absent", -ENOENT, -ENOENT},     {"w/closed", -EACCES, 0},
                 {"w/closed/x", -EACCES, -EACCES}, {"w/file", -ENOTDIR, 0},
                 {"w/file/x", -ENOTDIR, -ENOTDIR}, {"w/folder", 0, 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GPtrArray *entries;
        const RemoteEntry *entry;
        const char *path = absolute(cases[i].path);
        cr_expect_eq(SETTLE(browser_list(browser, path, since, &entries)), cases[i].list, "%s", path);
        cr_expect_eq(SETTLE(browser_stat(browser, path, since, &entry)), cases[i].stat, "%s", path);
    }
}
