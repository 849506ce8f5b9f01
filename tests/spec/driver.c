/* Compiles a spec without a mount. It prints the plan as JSON, or submits it to this machine's Slurm. */
#include "fs/spec/spec.h"
#include "remote/slurm/submit.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

static char *config_path, *server_name, *only_tasks, *token, *version, **beside, **words;
static gboolean submit, schema;

static const GOptionEntry options[] = {
    {"config", 0, 0, G_OPTION_ARG_FILENAME, &config_path, "Instead of no configuration", "FILE"},
    {"server", 0, 0, G_OPTION_ARG_STRING, &server_name, "Instead of the default server", "NAME"},
    {"beside", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &beside, "A file that lies beside the spec", "FILE"},
    {"only-tasks", 0, 0, G_OPTION_ARG_STRING, &only_tasks, "As for `resubmit failed`", "TASKS"},
    {"token", 0, 0, G_OPTION_ARG_STRING, &token, "Instead of a random one", "TOKEN"},
    {"slurm", 0, 0, G_OPTION_ARG_STRING, &version, "Slurm's version", "VERSION"},
    {"submit", 0, 0, G_OPTION_ARG_NONE, &submit, "Submit, and add the reply to the plan", NULL},
    {"schema", 0, 0, G_OPTION_ARG_NONE, &schema, "Print the JSON Schema instead", NULL},
    {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &words, NULL, NULL},
    {NULL},
};

static int read_file(const char *path, size_t max, GBytes **content, void *data)
{
    char *text = NULL;
    gsize length = 0;
    if (!g_file_get_contents(path, &text, &length, NULL))
        return -ENOENT;
    *content = g_bytes_new_take(text, length);
    return 0;
}

static void ignore_change(void *data)
{
}

static void take_reply(const SubmitReply *reply, void *data)
{
    json_t *warnings = json_array();
    for (GStrv warning = reply->warnings; *warning; warning++)
        json_array_append_new(warnings, text_json(*warning));
    json_object_set_new(data, "reply",
                        json_pack("{s:b, s:I, s:o, s:o, s:o}", "accepted", reply->outcome == SUBMIT_ACCEPTED,
                                  "id", (json_int_t)reply->id, "message", text_json(reply->message), "script",
                                  text_json(reply->script), "warnings", warnings));
}

static void add_text(GPtrArray *files, const char *path, const char *text)
{
    g_autoptr(GBytes) bytes = text_to_bytes(g_strdup(text));
    g_ptr_array_add(files, staged_file_new(path, S_IFREG | 0600, 0, bytes));
}

/* What the outbox does with a plan, as far as these tests need it: `after` takes only ids. */
static void submit_plan(const Plan *plan, GPtrArray *files, json_t *out)
{
    for (guint i = 0; i < plan->files->len; i++) {
        const StagedFile *file = plan->files->pdata[i];
        g_ptr_array_add(files, staged_file_new(file->path, file->mode, file->mtime, file->data));
    }
    if (plan->script)
        add_text(files, STAGE_SCRIPT, plan->script);
    g_autoptr(GString) secrets = g_string_new(NULL);
    for (GStrv name = plan->secrets; *name; name++) {
        g_autofree char *value = g_shell_quote(g_getenv(*name));
        g_string_append_printf(secrets, "export %s=%s\n", *name, value);
        g_unsetenv(*name);
    }
    if (secrets->len)
        add_text(files, STAGE_SECRETS, secrets->str);
    g_autoptr(GString) dependency = g_string_new(plan->dependency);
    for (guint i = 0; i < plan->after->len; i++)
        g_string_append_printf(dependency, "%safterok:%s", dependency->len ? "," : "",
                               ((After *)plan->after->pdata[i])->name);

    Link *link = link_new(&(LinkOptions){.kind = LINK_LOCAL, .timeout_ms = 60000}, ignore_change, NULL);
    while (link_info(link)->state == LINK_CONNECTING)
        g_main_context_iteration(NULL, true);
    add_text(files, STAGE_LOGIN, link_info(link)->login_sums);
    SubmitOrder submission = {
        .stage = plan->staging_dir,
        .files = files,
        .prepare = plan->prepare,
        .directory = plan->workdir,
        .args = (const char *const *)plan->args,
        .dependency = dependency->len ? dependency->str : NULL,
        .test_only = plan->dry_run,
        .return_script = !plan->script,
    };
    slurm_submit(link, &submission, take_reply, out);
    while (!json_object_get(out, "reply"))
        g_main_context_iteration(NULL, true);
    link_free(link);
}

static int compile(const char *path, char **error)
{
    g_auto(GStrv) environment = g_get_environ();
    g_autoptr(Config) config = config_load(config_path ? config_path : "/dev/null", error);
    g_autoptr(Server) server =
        config ? config_server(config, config_path ? server_name : "local", NULL, environment, NULL, error)
               : NULL;
    g_autoptr(GBytes) text = NULL;
    if (!server || read_file(path, 0, &text, NULL) < 0)
        return 1;
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free);
    for (GStrv name = beside; name && *name; name++) {
        g_autoptr(GBytes) content = NULL;
        if (read_file(*name, 0, &content, NULL) < 0)
            return 1;
        g_ptr_array_add(files, staged_file_new(*name, S_IFREG | 0644, 0, content));
    }

    g_autofree char *random = g_strdup_printf("%08x", g_random_int());
    SpecInput input = {
        .text = text,
        .server = server,
        .directory = "job",
        .token = token ? token : random,
        .cluster_home = g_get_home_dir(),
        .cluster_user = g_get_user_name(),
        .slurm_version = version,
        .local_home = g_get_home_dir(),
        .environment = environment,
        .files = files,
        .only_tasks = only_tasks,
        .read_file = read_file,
    };
    g_autoptr(Plan) plan = spec_compile(&input, error);
    if (!plan)
        return 1;
    g_autoptr(json_t) out = fields_store(plan_type.fields, plan);
    json_object_del(out, "files");
    if (submit)
        submit_plan(plan, files, out);
    json_dumpf(out, stdout, JSON_INDENT(1));
    return 0;
}

int main(int argc, char **argv)
{
    g_autoptr(GOptionContext) context = g_option_context_new("SPEC");
    g_option_context_add_main_entries(context, options, NULL);
    if (!g_option_context_parse(context, &argc, &argv, NULL) || (!words && !schema))
        return 2;
    if (schema) {
        g_autofree char *text = spec_schema();
        fputs(text, stdout);
        return 0;
    }
    g_autofree char *error = NULL;
    int status = compile(words[0], &error);
    if (status != 0)
        fprintf(stderr, "%s\n", error ? error : "a file cannot be read");
    return status;
}
