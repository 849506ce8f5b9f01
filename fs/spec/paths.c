/* Where the job runs and logs, and what must be there first. */
#include "fs/spec/build.h"
#include "remote/base/text.h"

#include <string.h>

static bool plan_workdir(Build *build)
{
    Plan *plan = build->plan;
    const char *home = build->input->cluster_home;
    const SbatchOption *own = sbatch_options_find(build->spec->options, "chdir");
    bool own_sync = plan->sync && !spec_is_default(build->spec, build->spec->sync.given);
    if (own && own->weak && (own_sync || build->cluster_path))
        sbatch_options_remove(build->spec->options, "chdir");

    g_autofree char *folder = NULL;
    if (build->cluster_path)
        folder = g_path_get_dirname(build->cluster_path);
    else if (plan->sync)
        folder = g_strdup(plan->sync->copy ? plan->sync->copy : plan->sync->remote_path);

    const SbatchOption *option = build_option(build, "chdir");
    if (option && option->value) {
        /* A script's own relative path starts where it would have run; the spec's, at home. */
        const char *base = option->node == build->source ? plan->staging_dir : home;
        plan->workdir = build_path(option->value, home, folder ? folder : base);
        build_require(build, "-d", "the working directory", plan->workdir, option->node);
    } else {
        plan->workdir = g_strdup(folder ? folder : plan->staging_dir);
    }
    if (strpbrk(plan->workdir, "\n\r"))
        return doc_fail(doc_root(build->spec->document), build->error,
                        "the working directory %s holds a line break; rename it", plan->workdir);
    /* sbatch is run in the working directory, so a script on the cluster needs none and keeps its own. */
    if (option || !build->cluster_path)
        build_set_option(build, "chdir", plan->workdir);
    return true;
}

static char *escape_pattern(const char *path)
{
    GString *pattern = g_string_new(path);
    text_replace(pattern, "%", "%%");
    return g_string_free(pattern, FALSE);
}

/* The folder of a log as far as it is known before the job exists. *unknown gets the pattern it stops at. */
static char *log_folder(const Build *build, const char *pattern, char *unknown)
{
    GString *folder = g_string_new(NULL);
    const char *end = strrchr(pattern, '/');
    for (const char *at = pattern; at < end && !*unknown; at++) {
        if (*at != '%') {
            g_string_append_c(folder, *at);
            continue;
        }
        at += 1 + strspn(at + 1, G_CSET_DIGITS);
        const char *known = *at == '%' ? "%" : *at == 'u' ? build->input->cluster_user : NULL;
        if (*at == 'x')
            known = build->plan->name;
        if (known) {
            g_string_append(folder, known);
        } else {
            *unknown = *at;
            g_string_truncate(folder, (size_t)(strrchr(folder->str, '/') - folder->str));
        }
    }
    return g_string_free(folder, FALSE);
}

static bool prepare_log_folder(Build *build, const char *pattern, const DocNode *node)
{
    char unknown = '\0';
    g_autofree char *folder = log_folder(build, pattern, &unknown);
    const char *version = build->input->slurm_version;
    if (unknown && version && strverscmp(version, "23.02") < 0) {
        if (strchr("jJA", unknown))
            return doc_fail(node, build->error,
                            "Slurm %s does not make the folder of %s, and its name is not "
                            "known beforehand; move %%%c into the file's name",
                            version, pattern, unknown);
        build_warn(build,
                   "Slurm %s does not make the folders of %s; a task fails without a log unless its "
                   "folder exists",
                   version, pattern);
    }
    if (strchr(pattern, '$'))
        build_warn(build, "variables are not expanded in %s; Slurm has %%u for the user and %%j for the id",
                   pattern);
    if (*folder && !g_str_equal(folder, build->plan->staging_dir))
        build_prepare(build, prepare_checks_sh, "log_folder", node, folder, NULL);
    return true;
}

static bool plan_log(Build *build, const char *name, char **slot)
{
    const SbatchOption *option = build_option(build, name);
    if (!option || !option->value)
        return true;
    g_autofree char *home = escape_pattern(build->input->cluster_home);
    g_autofree char *workdir = escape_pattern(build->plan->workdir);
    g_autofree char *pattern = build_path(option->value, home, workdir);
    if (strchr(pattern, '\\'))
        return option->node == build->source ||
               doc_fail(option->node, build->error,
                        "Slurm drops the backslash in the log path %s; choose a "
                        "path without one",
                        pattern);
    if (!prepare_log_folder(build, pattern, option->node))
        return false;
    if (option->weak && build->cluster_path) {
        text_set(&sbatch_options_find(build->spec->options, name)->value, pattern);
        return true;
    }
    if (build->source && (option->weak || option->node == build->source))
        build_prepare(build, prepare_checks_sh, "prefer_login_log", build->source, name, NULL);
    build_set_option(build, name, pattern);
    *slot = g_steal_pointer(&pattern);
    return true;
}

static bool is_of_one_task(const char *log_pattern)
{
    return !log_pattern || g_regex_match_simple("%[0-9]*[ajJ]", log_pattern, G_REGEX_RAW, 0);
}

static bool plan_logs(Build *build)
{
    Plan *plan = build->plan;
    g_autofree char *stage = escape_pattern(plan->staging_dir);
    g_autofree char *output = g_strconcat(stage, plan->array ? "/slurm-%A_%a.out" : "/slurm-%j.out", NULL);
    g_autofree char *error = g_strconcat(stage, plan->array ? "/slurm-%A_%a.err" : "/slurm-%j.err", NULL);
    if (!build->source && !build_option(build, "output"))
        build_default_option(build, "error", error);
    build_default_option(build, "output", output);
    if (!plan_log(build, "output", &plan->output) || !plan_log(build, "error", &plan->error))
        return false;

    bool error_unknown = !plan->error && (build->cluster_path || build_option(build, "error"));
    if (error_unknown)
        g_clear_pointer(&plan->output, g_free);
    if (!plan->output || g_strcmp0(plan->output, plan->error) == 0)
        g_clear_pointer(&plan->error, g_free);
    return !plan->array || !doc_count(build->spec->stop_on) ||
           (is_of_one_task(plan->output) && is_of_one_task(plan->error)) ||
           doc_fail(
               build->spec->stop_on, build->error,
               "the tasks share a log, so one task's line would end them all; put %%a into the log's name");
}

static bool plan_status_file(Build *build, const DocNode *node)
{
    static const char *const prefixes[] = {"$SLURMFS_OUT/", "${SLURMFS_OUT}/"};
    const char *below = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(node->text, prefixes[i]))
            below = node->text + strlen(prefixes[i]);
    if (strchr(below ? below : node->text, '$'))
        build_warn(build, "variables are not expanded in %s, but for $SLURMFS_OUT/ at its start", node->text);
    build->plan->status_file = below
                                   ? g_strdup(below + strspn(below, "/"))
                                   : build_path(node->text, build->input->cluster_home, build->plan->workdir);
    return *build->plan->status_file ||
           doc_fail(node, build->error, "`status_file` names a folder; write $SLURMFS_OUT/status.jsonl");
}

bool build_paths(Build *build)
{
    const Spec *spec = build->spec;
    const char *home = build->input->cluster_home;
    /* First, so that a missing script is reported as that, and no log folder is made for it. */
    if (build->cluster_path)
        build_require(build, "-f", "the script", build->cluster_path, build->source);
    if (!plan_workdir(build))
        return false;
    for (guint i = 0; i < doc_count(spec->requires); i++) {
        const DocNode *node = doc_item(spec->requires, i);
        g_autofree char *path = build_path(node->text, home, build->plan->workdir);
        build_require(build, "-e", "the required path", path, node);
    }
    return (!spec->status_file || plan_status_file(build, spec->status_file)) && plan_logs(build);
}
