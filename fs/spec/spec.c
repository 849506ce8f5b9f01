#include "fs/spec/spec.h"

#include "fs/spec/build.h"
#include "remote/base/words.h"

#include <string.h>
#include <sys/stat.h>

static void build_clear(Build *build)
{
    spec_free(build->spec);
    plan_free(build->plan);
    g_clear_pointer(&build->warnings, words_free);
    g_free(build->stage_dir);
    doc_unref(build->project_file);
    g_free(build->text);
    g_free(build->text_sum);
    g_free(build->sheet_sum);
    g_free(build->cluster_path);
    g_free(build->launch);
    g_free(build->checkpoint);
    g_clear_pointer(&build->directives, g_ptr_array_unref);
    g_clear_pointer(&build->libraries, g_ptr_array_unref);
    GString *strings[] = {build->prepare, build->before_setup, build->after_setup, build->activation};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        if (strings[i])
            g_string_free(strings[i], TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Build, build_clear)

static void list_after(const Spec *spec, GPtrArray *list)
{
    const DocNode *kinds[] = {
        [AFTER_OK] = spec->after.ok,     [AFTER_FAILED] = spec->after.failed,
        [AFTER_ANY] = spec->after.any,   [AFTER_STARTED] = spec->after.started,
        [AFTER_EACH] = spec->after.each,
    };
    for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++) {
        for (guint i = 0; i < doc_count(kinds[kind]); i++) {
            const DocNode *node = doc_item(kinds[kind], i);
            /* A shell's completion gives jobs/NAME/. */
            const char *name = node->text + (g_str_has_prefix(node->text, "jobs/") ? strlen("jobs/") : 0);
            After *after = g_new0(After, 1);
            *after = (After){(AfterKind)kind, g_strndup(name, strlen(name) - g_str_has_suffix(name, "/")),
                             node->line, node->column};
            g_ptr_array_add(list, after);
        }
    }
}

static bool build_stage(Build *build)
{
    const SpecInput *input = build->input;
    const DocNode *root = doc_root(build->spec->document);
    build->stage_dir = spec_stage_dir(input->server, input->cluster_home);
    if (strpbrk(build->stage_dir, "\\\n\r"))
        return doc_fail(root, build->error,
                        "Slurm cannot log to %s, which holds a backslash or line break; set "
                        "another `stage_dir` in ~/.cluster.yaml",
                        build->stage_dir);
    g_autofree char *name = g_strndup(input->directory, 40);
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-", '_');
    if (*name == '.' || *name == '-')
        *name = '_';
    g_autofree char *unique = g_strconcat(name, "-", input->token, NULL);
    build->plan->staging_dir = g_build_filename(build->stage_dir, unique, NULL);

    if (build_find_file(build, STAGE_PRIVATE))
        return doc_fail(root, build->error,
                        "`" STAGE_PRIVATE "` beside the spec is a name that slurmfs uses on "
                        "the cluster; rename or remove it");
    const StagedFile *out = build_find_file(build, STAGE_OUT);
    return !out || S_ISDIR(out->mode) ||
           doc_fail(root, build->error,
                    "`" STAGE_OUT "` beside the spec is in the way of the folder $SLURMFS_OUT; "
                    "rename or remove it");
}

static bool build_settings(Build *build)
{
    const Spec *spec = build->spec;
    Plan *plan = build->plan;
    list_after(spec, plan->after);
    plan->dry_run = doc_flag(spec->dry_run) == 1;
    plan->waits_for_room = doc_flag(spec->wait_for_room) == 1;
    plan->protect = doc_flag(spec->protect) == 1;
    plan->highlight = spec->highlight ? g_strdup(spec->highlight->text) : NULL;
    return build_secrets(build);
}

static void add_node(GChecksum *sum, const DocNode *node)
{
    const char *text = node->text ? node->text : "";
    g_checksum_update(sum, (const guchar *)text, (gssize)strlen(text) + 1);
    for (guint i = 0; node->items && i < node->items->len; i++)
        add_node(sum, node->items->pdata[i]);
    g_checksum_update(sum, (const guchar *)"\n", 1);
}

static char *sum_inputs(const Build *build)
{
    const DocNode *defaults = build->input->server->spec ? build->input->server->spec->defaults : NULL;
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    if (defaults)
        add_node(sum, defaults);
    g_checksum_update(sum, (const guchar *)(build->text_sum ? build->text_sum : ""), -1);
    g_checksum_update(sum, (const guchar *)(build->sheet_sum ? build->sheet_sum : ""), -1);
    return defaults || build->text_sum || build->sheet_sum ? g_strdup(g_checksum_get_string(sum)) : NULL;
}

static char *sum_program(const Build *build)
{
    const Spec *spec = build->spec;
    const DocNode *nodes[] = {spec->command, spec->script, spec->task,    spec->args,
                              spec->setup,   spec->env,    spec->modules, spec->container.image};
    const GPtrArray *files = build->input->files;
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);

    for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++)
        add_node(sum, nodes[i] ? nodes[i] : &(DocNode){0});
    g_checksum_update(sum, (const guchar *)(build->text_sum ? build->text_sum : ""), -1);
    for (guint i = 0; files && i < files->len; i++) {
        const StagedFile *file = files->pdata[i];
        bool is_code = !g_str_equal(file->path, "spec.yaml") &&
                       g_strcmp0(file->path, spec->sweep ? spec->sweep->text : NULL);
        if (is_code && file->data)
            g_checksum_update(sum, g_bytes_get_data(file->data, NULL), (gssize)g_bytes_get_size(file->data));
    }
    return g_strdup(g_checksum_get_string(sum));
}

static bool build_finish(Build *build)
{
    build->plan->inputs = sum_inputs(build);
    build->plan->program = build->plan->array || build->cluster_path ? sum_program(build) : NULL;
    build->plan->cluster_script = g_strdup(build->cluster_path);
    g_strfreev(build->plan->warnings);
    build->plan->warnings = words_end(build->warnings);
    for (guint i = build->libraries->len; i-- > 0;)
        g_string_prepend(build->prepare, build->libraries->pdata[i]);
    build->plan->prepare = build->prepare->len ? g_strdup(build->prepare->str) : NULL;
    return true;
}

Plan *spec_compile(const SpecInput *input, char **error)
{
    static bool (*const steps[])(Build *) = {
        build_stage, build_settings,    build_project, build_source, build_sweep,  build_request,
        build_paths, build_environment, build_launch,  build_script, build_finish,
    };
    char *problem = NULL;
    g_auto(Build) build = {
        .input = input,
        .spec = spec_read(input->text, input->server, &problem),
        .plan = plan_new(),
        .error = &problem,
        .warnings = words_new(),
        .directives = sbatch_options_new(),
        .prepare = g_string_new(NULL),
        .libraries = g_ptr_array_new(),
        .activation = g_string_new(NULL),
        .before_setup = g_string_new(NULL),
        .after_setup = g_string_new(NULL),
    };
    bool valid = build.spec != NULL;
    for (size_t i = 0; valid && i < G_N_ELEMENTS(steps); i++)
        valid = steps[i](&build);
    *error = problem;
    return valid ? g_steal_pointer(&build.plan) : NULL;
}

GPtrArray *spec_check(GBytes *text, const Server *server, char **error)
{
    *error = NULL;
    g_autoptr(Spec) spec = spec_read(text, server, error);
    if (!spec)
        return NULL;
    GPtrArray *after = g_ptr_array_new_with_free_func((GDestroyNotify)after_free);
    list_after(spec, after);
    return after;
}

bool spec_syncs(GBytes *text, const Server *server)
{
    g_autofree char *error = NULL;
    g_autoptr(Spec) spec = spec_read(text, server, &error);
    return spec && spec->sync.given;
}

SyncOrder *spec_sync_order(const SpecInput *input, const char *folder, char **error)
{
    *error = NULL;
    g_auto(Build) build = {.input = input, .error = error};
    const DocNode node = {.text = (char *)folder};
    if (*folder == '/' || g_str_has_prefix(folder, "~/"))
        return build_sync_order(&build, &node);
    return doc_fail_null(
        &node, error, "the mount cannot tell where `%s` is; write the project's path, starting with / or ~/",
        folder);
}
