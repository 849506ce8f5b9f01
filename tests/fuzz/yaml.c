/* What users write: specs, the scripts and project files that they name, and the configuration. */
#include "fs/spec/spec.h"
#include "remote/slurm/submit.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* In a spec's input, this ends the spec. The rest is the content of every file that the spec names. */
static const char divider[] = "\n=====\n";

static Config *load_config(const char *text, size_t length, char **error)
{
    int fd = memfd_create("config", 0);
    g_assert_cmpint(write(fd, text, length), ==, length);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    Config *config = config_load(path, error);
    close(fd);
    return config;
}

static void check_error(const char *error)
{
    g_assert_nonnull(error);
    g_autofree char *printable = text_printable_lines(error);
    g_assert_cmpstr(error, ==, printable);
    g_assert_cmpuint(strlen(error), <, 1 << 16);
}

static void check_placed_error(const char *error)
{
    static GRegex *placed;
    if (!placed)
        placed = g_regex_new(":[1-9][0-9]*:[1-9][0-9]*: .", G_REGEX_RAW, 0, NULL);
    check_error(error);
    if (!g_regex_match(placed, error, 0, NULL))
        g_error("no line and column in: %s", error);
}

static void check_plan(const Plan *plan, const char *secret)
{
    g_assert_true(plan->script || plan->prepare);
    g_assert_true(!plan->script || g_str_has_prefix(plan->script, "#!"));
    g_assert_true(g_path_is_absolute(plan->staging_dir));

    g_autoptr(json_t) stored = fuzz_through_text(fields_store(plan_type.fields, plan));
    g_autofree char *journalled = json_dumps(stored, 0);
    g_assert_null(strstr(journalled, secret));
    g_autoptr(Plan) loaded = fields_new(&plan_type, stored);
    g_autoptr(json_t) again = fields_store(plan_type.fields, loaded);
    g_assert_true(json_equal(stored, again));
    g_assert_cmpstr(loaded->script, ==, plan->script);
}

static int read_named_file(const char *path, size_t max, GBytes **content, void *data)
{
    bool is_project_file = g_str_has_suffix(path, ".cluster.yaml");
    gsize size = 0;
    const char *text = g_bytes_get_data(data, &size);
    if (size == 0 || is_project_file == (*text == '#'))
        return -ENOENT;
    *content = g_bytes_ref(data);
    return 0;
}

static void compile(const Server *server, GBytes *spec, GBytes *named_file)
{
    /* A new one each time, since libFuzzer learns the texts that are searched for. */
    g_autofree char *secret = g_uuid_string_random();
    g_auto(GStrv) environment = g_environ_setenv(NULL, "TOKEN", secret, true);
    g_autoptr(GPtrArray) beside = g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free);
    g_ptr_array_add(beside, staged_file_new("job.sh", S_IFREG | 0755, 0, named_file));
    const SpecInput input = {
        .text = spec,
        .server = server,
        .directory = "train",
        .token = "t1",
        .cluster_home = "/home/there",
        .cluster_user = "me",
        .slurm_version = "22.05.8",
        .local_home = "/home/here",
        .environment = environment,
        .files = beside,
        .read_file = read_named_file,
        .data = named_file,
    };
    g_autofree char *early = NULL, *error = NULL;
    g_autoptr(GPtrArray) after = spec_check(spec, server, &early);
    g_autoptr(Plan) plan = spec_compile(&input, &error);

    if (!after)
        g_assert_cmpstr(early, ==, error);
    if (!plan) {
        check_placed_error(error);
        return;
    }
    g_assert_null(error);
    g_assert_true(after && after->len == plan->after->len);
    check_plan(plan, secret);
}

void fuzz_spec(const char *text, size_t length)
{
    static const char settings[] = "servers: {here: {tasks: {quick: quick.sh}, defaults: {account: mine}}}";
    static Server *server;
    g_autofree char *error = NULL;
    if (!server) {
        g_autoptr(Config) config = load_config(settings, strlen(settings), &error);
        server = config_server(config, "here", NULL, NULL, NULL, &error);
    }
    const char *end = memmem(text, length, divider, strlen(divider));
    const char *rest = end ? end + strlen(divider) : text + length;
    g_autoptr(GBytes) spec = g_bytes_new(text, end ? (size_t)(end + 1 - text) : length);
    g_autoptr(GBytes) named_file = g_bytes_new(rest, (size_t)(text + length - rest));
    compile(server, spec, named_file);

    g_autofree char *argument = spec_update_argument(text, &error);
    g_assert_true(!argument != !error);
    g_assert_true(!argument || g_ascii_strncasecmp(argument, "JobId=", strlen("JobId=")) != 0);
}

static void check_server(const Config *config, const char *name)
{
    static const char *const options[] = {"poll", "ro", "state", NULL};
    static const char command[] = "command: hostname\nsync: ~/project\n";
    g_autofree char *error = NULL;
    g_autoptr(Server) server = config_server(config, name, NULL, NULL, options, &error);
    if (!server) {
        check_error(error);
        return;
    }
    /* These become arguments of ssh. */
    for (GStrv host = server->hosts; *host; host++)
        g_assert_true(**host && **host != '-' && !strpbrk(*host, " \t\n"));
    if (!spec_check_defaults(server, &error))
        check_placed_error(error);
    g_autoptr(GBytes) spec = g_bytes_new_static(command, strlen(command));
    g_autoptr(GBytes) nothing = g_bytes_new_static("", 0);
    compile(server, spec, nothing);
}

void fuzz_config(const char *text, size_t length)
{
    g_autofree char *error = NULL;
    g_autoptr(Config) config = load_config(text, length, &error);
    if (!config) {
        check_placed_error(error);
        return;
    }
    g_auto(GStrv) names = config_server_names(config);
    for (guint i = 0; i < 3 && names[i]; i++)
        check_server(config, names[i]);
    check_server(config, NULL);
}
