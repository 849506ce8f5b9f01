#include "tests/unit/spec/fixture.h"

#include "remote/base/text.h"
#include "remote/slurm/submit.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/wait.h>

SpecInput input;
char *home;
static Server *server;

static int read_file(const char *path, size_t max, GBytes **content, void *data)
{
    char *text = NULL;
    gsize length = 0;
    if (!g_file_get_contents(path, &text, &length, NULL))
        return -ENOENT;
    *content = g_bytes_new_take(text, length);
    return 0;
}

void fixture_open(void)
{
    static char *environment[] = {"TOKEN=hunter2", NULL};
    home = g_dir_make_tmp("spec-XXXXXX", NULL);
    input = (SpecInput){
        .directory = "train",
        .token = "t1",
        .cluster_home = home,
        .cluster_user = "me",
        .slurm_version = "22.05.8",
        .local_home = home,
        .environment = environment,
        .files = g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free),
        .read_file = read_file,
    };
    configure("");
}

void fixture_close(void)
{
    g_spawn_sync(NULL, (char *[]){"rm", "-rf", home, NULL}, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL,
                 NULL, NULL);
    g_ptr_array_unref(input.files);
    server_free(server);
    g_free(home);
}

void put(const char *path, const char *text)
{
    g_autofree char *whole = g_canonicalize_filename(path, home);
    g_autofree char *folder = g_path_get_dirname(whole);
    g_mkdir_with_parents(folder, 0700);
    cr_assert(g_file_set_contents(whole, text, -1, NULL));
}

void put_beside(const char *name, guint32 mode, const char *text)
{
    g_autoptr(GBytes) bytes = text ? text_to_bytes(g_strdup(text)) : NULL;
    g_ptr_array_insert(input.files, 0, staged_file_new(name, mode, 0, bytes));
}

void configure(const char *settings)
{
    g_autofree char *text = g_strdup_printf("servers: {here: {%s}}", settings);
    g_autofree char *path = g_build_filename(home, ".cluster.yaml", NULL);
    g_autofree char *error = NULL;
    put(path, text);
    g_autoptr(Config) config = config_load(path, &error);
    cr_assert(config, "%s", error);
    server_free(server);
    input.server = server = config_server(config, "here", NULL, NULL, NULL, &error);
    cr_assert(server, "%s", error);
}

Plan *compile_bytes(const char *text, size_t length, char **error)
{
    g_autoptr(GBytes) bytes = g_bytes_new(text, length);
    input.text = bytes;
    Plan *plan = spec_compile(&input, error);
    input.text = NULL;
    return plan;
}

Plan *compiled(const char *text)
{
    g_autofree char *error = NULL;
    Plan *plan = compile_bytes(text, strlen(text), &error);
    cr_assert(plan, "%.300s\n=> %s", text, error);
    return plan;
}

static char *shortened(const char *text)
{
    GString *out = g_string_new(text ? text : "(null)");
    text_replace(out, home, "~");
    text_replace(out, "~/.slurmfs/train-t1", "@");
    return g_string_free(out, FALSE);
}

void expect_rejection(const char *text, const char *start)
{
    g_autofree char *error = NULL;
    g_autoptr(Plan) plan = compile_bytes(text, strlen(text), &error);
    g_autofree char *said = shortened(error);
    const char *rest = g_str_has_prefix(said, "spec.yaml:") ? said + strlen("spec.yaml:") : said;
    cr_expect(!plan && g_str_has_prefix(rest, start), "%.300s\n=> %s\nnot %s", text, said, start);
}

void expect_text(const char *actual, const char *expected)
{
    g_autofree char *said = shortened(actual);
    cr_expect(g_str_equal(said, expected), "%s\nis not\n%s", said, expected);
}

void expect_part(const char *actual, const char *part)
{
    g_autofree char *said = shortened(actual);
    cr_expect(strstr(said, part), "%s\nlacks\n%s", said, part);
}

void expect_words(GStrv actual, const char *expected)
{
    g_autofree char *joined = g_strjoinv("|", actual);
    expect_text(joined, expected);
}

char *run_plan(const Plan *plan, const char *task)
{
    for (guint i = 0; i < plan->files->len; i++) {
        const StagedFile *file = plan->files->pdata[i];
        g_autofree char *path = g_build_filename(plan->staging_dir, file->path, NULL);
        g_autofree char *text = text_from_bytes(file->data);
        put(path, text);
    }
    g_autofree char *script = g_build_filename(plan->staging_dir, STAGE_SCRIPT, NULL);
    put(script, plan->script);
    g_auto(GStrv) environment = g_environ_setenv(NULL, "HOME", home, true);
    environment = g_environ_setenv(environment, "PATH", "/usr/bin:/bin", true);
    environment = g_environ_setenv(environment, "SLURM_ARRAY_TASK_ID", task ? task : "", true);
    g_autofree char *out = NULL, *err = NULL;
    int status = 0;
    cr_assert(g_spawn_sync(home, (char *[]){"/bin/bash", script, NULL}, environment, 0, NULL, NULL, &out,
                           &err, &status, NULL));
    return g_strdup_printf("%s%s=%d", out, err, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
}
