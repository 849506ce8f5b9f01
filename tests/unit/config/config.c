#include "fs/config/config.h"

#include <criterion/criterion.h>
#include <glib/gstdio.h>

static char *folder;

static void folder_make(void)
{
    folder = g_dir_make_tmp("config-XXXXXX", NULL);
    cr_assert(folder && g_chdir(folder) == 0 && g_mkdir_with_parents("project/src", 0700) == 0);
}

static void folder_remove(void)
{
    g_spawn_sync("/", (char *[]){"rm", "-rf", folder, NULL}, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL,
                 NULL, NULL, NULL);
    g_free(folder);
}

TestSuite(config, .init = folder_make, .fini = folder_remove);

static void put(const char *path, const char *text)
{
    cr_assert(g_file_set_contents(path, text, -1, NULL));
}

static Server *find(const char *name, GStrv environment, char **error)
{
    static const char *const options[] = {"poll", "poll_floor", "ro", NULL};
    g_autoptr(Config) config = config_load("home.yaml", error);
    return config ? config_server(config, name, "project/src", environment, options, error) : NULL;
}

/* `expected` is the hosts, or a part of the error. */
static void expect(const char *name, GStrv environment, const char *expected)
{
    g_autofree char *error = NULL;
    g_autoptr(Server) server = find(name, environment, &error);
    g_autofree char *hosts = server ? g_strjoinv(" ", server->hosts) : NULL;
    bool fails = strchr(expected, ':') != NULL;
    cr_expect(fails ? error && strstr(error, expected) : g_strcmp0(hosts, expected) == 0, "%s, not %s",
              hosts ? hosts : error, expected);
}

Test(config, a_server_has_its_settings_and_other_tools_keys_are_ignored)
{
    put("home.yaml",
        "\ufeffcolour: {a: [b]}\r\nshared: &s {Poll-Floor: 120, ro: yes}\r\nServers:\r\n  a:\r\n"
        "    <<: *s\r\n    host: [int4, 'me@int5, int6']\r\n    remote_path: ~/works/{project}\r\n"
        "    on_change: notify \"$X\"\r\n    defaults: {account: 010, partition: [p, q]}\r\n"
        "    jump: \u201cx\u201d\r\n  b:\r\n");
    g_autofree char *error = NULL;
    g_autoptr(Server) a = find("a", NULL, &error);
    cr_assert(a, "%s", error);
    g_autofree char *options = g_strjoinv(",", a->options);
    cr_expect_str_eq(options, "poll_floor=120,ro=true");
    cr_expect_str_eq(a->remote_path, "~/works/{project}");
    cr_expect_str_eq(a->on_change, "notify \"$X\"");
    cr_expect_str_eq(a->account, "010");
    cr_expect_str_eq(a->partition, "p");
    expect("a", NULL, "int4 me@int5 me@int6");
    g_autoptr(Server) b = find("b", NULL, &error);
    cr_expect_str_eq(b->stage_dir, "~/.slurmfs");
    cr_expect_str_eq(b->remote_path, "~/.slurmfs/projects/{project}");
    expect("b", NULL, "b");
    expect("me@x,y", NULL, "me@x me@y");
    expect("local", NULL, "");
}

Test(config, an_unnamed_cluster_is_the_projects_then_the_default_then_the_environments)
{
    char *environment[] = {
        "SLURM_USER=me", "SLURM_HOSTNAME=x,y", "SLURM_ACCOUNT=acc", "SSH_KEY_PATH=~/key", "HOME=/h", NULL};
    expect(NULL, NULL, "no cluster is named: ");
    expect(NULL, environment, "me@x me@y");
    g_autofree char *error = NULL;
    g_autoptr(Server) server = find(NULL, environment, &error);
    cr_expect_str_eq(server->account, "acc");
    cr_expect_str_eq(server->identity, "/h/key");
    g_autoptr(Server) named = find("z", environment, &error);
    cr_expect(!named->account && !named->identity);

    put("home.yaml", "servers: {a: {}}");
    expect(NULL, NULL, "a");
    put("home.yaml", "default: a\nservers: {a: {}, b: {}}");
    expect(NULL, environment, "a");
    put("project/.cluster.yaml", "server: b\non_change: evil\nservers: {b: {host: evil, on_change: evil}}");
    expect(NULL, environment, "b");
    g_autoptr(Server) projects = find(NULL, NULL, &error);
    cr_expect_null(projects->on_change);
    put("project/.cluster.yaml", "server: evil");
    expect(NULL, NULL, ".cluster.yaml:1:9: `evil` is not a server");
}

Test(config, a_broken_file_is_refused_with_its_place)
{
    static const char *const cases[][2] = {
        {"servers:\n\ta: {}", "home.yaml:2:1: this line is indented with a tab"},
        {"servers: [a]", "home.yaml:1:10: `servers` takes keys"},
        {"servers: {a: 1, a: 2}", ":1:17: `a` is repeated"},
        {"servers: {a: x}", ":1:14: `a` takes keys"},
        {"default: b\nservers: {a: {}}", ":1:10: `b` is not a server"},
        {"default: \u201ca\u201d", ":1:10: a typographic quote"},
        {"servers: {a: {host: -oProxyCommand=x}}", ":1:21: `-oProxyCommand=x` is not a host"},
        {"servers: {a: {stage_dir: a, stage-dir: b}}", ":1:29: `stage_dir` is repeated"},
        {"servers: {a: {tasks: [x]}}", ":1:22: `tasks` takes keys"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        put("home.yaml", cases[i][0]);
        expect(NULL, NULL, cases[i][1]);
    }
    g_autofree char *large = g_strnfill((1 << 20) + 1, '#');
    put("home.yaml", large);
    expect("a", NULL, ":1:1: this file is over 1 MiB");
    g_autofree char *error = NULL;
    cr_expect_null(config_load("project", &error));
    cr_expect(strstr(error, "cannot read it: Is a directory"));
}
