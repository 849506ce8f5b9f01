#include "fixture.h"

#include <unistd.h>

enum {
    NOBODY = 65534,
    PATIENCE_S = 40,
};

Link *cluster;
static char *folder;
static guint news, ticker;

static gboolean tick(void *data)
{
    return G_SOURCE_CONTINUE;
}

static void link_changed(void *data)
{
}

void turn(gint64 since)
{
    if (clock_now() - since > PATIENCE_S * G_TIME_SPAN_SECOND)
        cr_assert_fail("waited in vain");
    g_main_context_iteration(NULL, TRUE);
}

void count_news(void *data)
{
    news++;
}

void await_news(gint64 since)
{
    for (guint seen = news; news == seen;)
        turn(since);
}

void shell(const char *script)
{
    int status = -1;
    g_spawn_sync(folder, (char *[]){"/bin/sh", "-ec", (char *)script, NULL}, NULL, 0, NULL, NULL, NULL, NULL,
                 &status, NULL);
    cr_assert_eq(status, 0, "%s", script);
}

const char *absolute(const char *name)
{
    static char path[4096];
    g_snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

void fixture_connect(unsigned timeout_ms)
{
    cluster = link_new(&(LinkOptions){.kind = LINK_LOCAL, .timeout_ms = timeout_ms}, link_changed, NULL);
    AWAIT(link_info(cluster)->state != LINK_CONNECTING);
    cr_assert_eq(link_info(cluster)->state, LINK_UP, "%s", link_info(cluster)->error);
}

void fixture_begin(void)
{
    /* The saved id stays, so that the test can get back to its runner's files. */
    if (geteuid() == 0)
        cr_assert_eq(setresuid(NOBODY, NOBODY, 0), 0);
    folder = g_dir_make_tmp("slurmfs-test-XXXXXX", NULL);
    cr_assert_not_null(folder);
    cr_assert_eq(chdir(folder), 0);
    g_setenv("HOME", folder, TRUE);
    g_setenv("SHELL", "/bin/sh", TRUE);
    g_autofree char *path = g_strconcat(folder, "/bin:/usr/bin:/bin", NULL);
    g_setenv("PATH", path, TRUE);
    shell("mkdir bin; echo 'PATH=$HOME/bin:$PATH' >.profile");
    ticker = g_timeout_add(100, tick, NULL);
}

void fixture_end(void)
{
    g_source_remove(ticker);
    shell("chmod -R u+rwx .; rm -rf \"$PWD\"");
    g_free(folder);
    if (getuid() == NOBODY && setresuid(0, 0, 0) < 0)
        cr_log_info("stays an ordinary user");
}
