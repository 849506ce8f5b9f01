/*
 * The batch script. It reads from top to bottom as what the job does. The line that sources STAGE_RUNTIME
 * hides the rest: there the batch shell becomes the wrapper, and runs this same file again as the program.
 */
#include "fs/spec/build.h"
#include "fs/spec/directives.h"
#include "fs/spec/units.h"
#include "remote/base/words.h"

#include <string.h>

extern const char job_login_sh[], job_wrapper_sh[], job_requeue_sh[], job_secrets_sh[], job_steps_sh[],
    job_container_sh[], job_existing_sh[], job_signals_sh[], job_task_sh[], job_errors_sh[], login_sums_sh[],
    job_shells_sh[], job_environment_sh[], job_pack_sh[], job_rules_sh[], job_gpus_sh[], prepare_script_sh[];

#define IN_STAGE(path) "\"$SLURMFS_JOB_DIR/" path "\""
#define STAGE_PYTHONPATH STAGE_PRIVATE "/pythonpath" /* from prepare-editable.sh */

static void append_line(GString *out, const char *start, const char *word, const char *end)
{
    g_string_append(out, start);
    build_append_quoted(out, word);
    g_string_append_printf(out, "%s\n", end);
}

static bool has_rules(const Spec *spec)
{
    return spec->stall || doc_count(spec->stop_on) > 0;
}

/*
 * An existing script that needs no wrapper replaces the batch shell, and so behaves exactly as under sbatch.
 */
static bool needs_wrapper(const Spec *spec)
{
    return spec->command || spec->retry || spec->checkpoint.given || spec->pack.given || has_rules(spec) ||
           doc_count(spec->secrets) > 0;
}

/* A script by itself has what the login exported, as under sbatch. These keys may need its functions too. */
static bool needs_profile(const Spec *spec)
{
    return spec->command || doc_count(spec->modules) > 0 || doc_count(spec->setup) > 0;
}

static bool sets_variables(const Spec *spec)
{
    return needs_profile(spec) || doc_count(spec->default_env) > 0 || doc_count(spec->env) > 0 ||
           doc_count(spec->secrets) > 0 || spec->sweep || spec->environment.given;
}

/* Whether the batch script itself holds the text of `command`. */
static bool has_own_text(const Build *build)
{
    return !build->source && !build->launch_is_program;
}

static bool names_errors(const Build *build)
{
    return has_own_text(build) || doc_count(build->spec->setup) > 0;
}

static void stage_task(Build *build)
{
    g_autofree char *ranks = g_strdup_printf("slurmfs_ranks=%d\n", build->ranks_per_node);
    g_autofree char *text = g_strconcat(job_signals_sh, build->spec->distributed.given ? ranks : "",
                                        build->checkpoint ? build->checkpoint : "",
                                        build->plan->samples_gpus ? job_gpus_sh : "", job_task_sh, NULL);
    build_add_file(build, STAGE_TASK, 0600, text);
    build_add_file(build, STAGE_ERRORS, 0600, job_errors_sh);
}

static void stage_runtime(Build *build)
{
    const Spec *spec = build->spec;
    const struct {
        const char *text;
        bool needed;
    } parts[] = {
        {job_requeue_sh, spec->retry || spec->checkpoint.given},
        {job_secrets_sh, doc_count(spec->secrets) > 0},
        {job_container_sh, spec->container.given},
        {job_steps_sh, spec->container.given || spec->distributed.given || spec->srun},
        {job_environment_sh, spec->environment.given},
        {job_pack_sh, build->plan->pack > 0},
        {job_rules_sh, has_rules(spec)},
        {job_gpus_sh, build->plan->samples_gpus},
        {job_existing_sh, build->source != NULL},
        {job_errors_sh, names_errors(build)},
        {job_shells_sh, sets_variables(spec) || spec->idle},
        {job_signals_sh, needs_wrapper(spec)},
        {job_wrapper_sh, needs_wrapper(spec)},
        {login_sums_sh, needs_profile(spec)},
        {job_login_sh, needs_profile(spec)},
    };
    g_autoptr(GString) runtime = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        if (parts[i].needed)
            g_string_append(runtime, parts[i].text);
    build_add_file(build, STAGE_RUNTIME, 0600, runtime->str);
    if (build->has_tasks)
        stage_task(build);
}

static void append_variables(Build *build, const DocNode *env, GString *out)
{
    for (guint i = 0; i < doc_count(env); i++) {
        const char *name = doc_key(env, i)->text, *value = doc_value(env, i)->text;
        g_string_append_printf(out, "export %s=", name);
        append_line(out, "", value, "");
        if (g_str_has_suffix(name, "PATH") && (strchr(value, '$') || *value == '~'))
            build_warn(build,
                       "values in `env` stay text, so $ and ~ in %s are not expanded; write an `export` "
                       "line in `setup` instead",
                       name);
    }
}

static void append_after(const Plan *plan, GString *out)
{
    for (guint i = 0; i < plan->after->len; i++) {
        g_autofree char *variable = build_after_variable(plan->after->pdata[i]);
        if (((After *)plan->after->pdata[i])->kind == AFTER_EACH)
            g_string_append_printf(
                out,
                "export %s=" IN_STAGE(STAGE_PRIVATE "/$slurmfs_piece/after.%u/$SLURM_ARRAY_TASK_ID") "\n",
                variable, i);
        else
            g_string_append_printf(out, "export %s=" IN_STAGE(STAGE_AFTER "%u") "\n", variable, i);
    }
}

static void warn_if_folded(Build *build, const char *key, const DocNode *node)
{
    if (node && node->folded)
        build_warn(build, "YAML joined the lines of `%s` into one; to run them one by one write `%s: |`", key,
                   key);
}

static void append_existing(const Build *build, GString *out)
{
    const Spec *spec = build->spec;
    g_string_append(out, "slurmfs_exec \"$SLURMFS_JOB_DIR/" STAGE_OWN_SCRIPT "\"");
    for (guint i = 0; i < doc_count(spec->args); i++) {
        g_string_append_c(out, ' ');
        build_append_argument(build, out, doc_item(spec->args, i)->text);
    }
    g_string_append_c(out, '\n');
}

static void append_for_shells(Build *build, GString *out)
{
    const DocNode *idle = build->spec->idle;
    build->plan->keeps_variables = sets_variables(build->spec);
    if (build->plan->keeps_variables)
        g_string_append_printf(out, "slurmfs_keep_variables %s\n", build->source ? "script" : "command");
    if (idle) {
        int seconds = (int)units_seconds(idle->text, 60);
        build->plan->attach_period = CLAMP(seconds / 20, 1, 30);
        g_string_append_printf(out, "slurmfs_detach slurmfs_await_idle %d %d\n", seconds,
                               build->plan->attach_period);
    }
}

static void append_task_variables(Build *build, GString *out)
{
    append_after(build->plan, out);
    build_append_point(build, out);
}

/* The rest of the script is then the body of a loop: see job-pack.sh. */
static void begin_packed_tasks(Build *build, GString *out)
{
    const DocNode *cpus = build->spec->pack.cpus;
    g_string_append(out, "unset SLURM_ARRAY_TASK_ID\nSLURMFS_OUT=${SLURMFS_OUT%/*}\n");
    append_for_shells(build, out);
    build_append_quoted(g_string_append(out, "slurmfs_begin_tasks "),
                        build->plan->highlight ? build->plan->highlight : DEFAULT_HIGHLIGHT);
    if (cpus)
        g_string_append_printf(out, " %d", (int)units_count(cpus->text));
    g_string_append(out, "\nwhile slurmfs_next_task; do { ( slurmfs_enter_task\n");
    append_task_variables(build, out);
}

/* All that follows the #SBATCH lines. */
static void append_body(Build *build, GString *out)
{
    const Spec *spec = build->spec;
    append_line(out, "\nexport SLURMFS_JOB_DIR=", build->plan->staging_dir, "");
    g_string_append(out, "export SLURMFS_OUT=\"$SLURMFS_JOB_DIR/" STAGE_OUT
                         "${SLURM_ARRAY_TASK_ID:+/$SLURM_ARRAY_TASK_ID}\"\n");
    if (spec->retry)
        g_string_append_printf(out, "slurmfs_retries=%d\n", (int)units_count(spec->retry->text));
    g_string_append(out, build->checkpoint ? build->checkpoint : "");
    if (spec->stall)
        g_string_append_printf(out, "slurmfs_stall=%d\n", (int)units_seconds(spec->stall->text, 60));
    for (guint i = 0; i < doc_count(spec->stop_on); i++)
        append_line(out, i ? "slurmfs_stop_on+=(-e " : "slurmfs_stop_on=(-e ",
                    doc_item(spec->stop_on, i)->text, ")");
    g_string_append(out, needs_wrapper(spec) ? "# Passes on signals and records the end.\n" : "");
    g_string_append(out, needs_profile(spec) ? "# Loads the login profile.\n" : "");
    g_string_append(out, ". \"$SLURMFS_JOB_DIR/" STAGE_RUNTIME "\" || exit\nmkdir -p \"$SLURMFS_OUT\"\n");
    g_string_append(out, build->plan->samples_gpus ? "slurmfs_sample_gpus batch\n" : "");
    const SyncOrder *sync = build->plan->sync;
    if (sync && sync->copy)
        g_string_append(
            out, "# Makes the job's own copy of the project.\n/bin/sh \"$SLURMFS_JOB_DIR/" STAGE_COPY_SCRIPT
                 "\" own \"$SLURMFS_JOB_DIR\" || exit\n");
    if (sync)
        g_string_append(out, "[ ! -s " IN_STAGE(STAGE_COMMIT) " ] || export SLURMFS_COMMIT=$(<" IN_STAGE(
                                 STAGE_COMMIT) ")\n");
    g_string_append(out, "\nset -eo pipefail\n");
    /* Slurm runs a job in /tmp if its node cannot see the working directory. */
    if (build_option(build, "chdir"))
        append_line(out, "cd ", build->plan->workdir, "");

    g_string_append(out, spec->command ? "export PYTHONUNBUFFERED=1\n" : "");
    /*
     * sbatch --export=NONE leaves this for srun, which would then keep the spec's variables from its tasks.
     */
    if (sets_variables(spec))
        g_string_append(out, "unset SLURM_EXPORT_ENV SRUN_EXPORT_ENV\n");
    g_string_append(out, build->before_setup->str);
    append_variables(build, spec->default_env, out);
    append_variables(build, spec->env, out);
    build_append_sweep(build, out);
    if (!build->plan->pack)
        append_task_variables(build, out);
    g_string_append(out, doc_count(spec->secrets) > 0 ? "slurmfs_load_secrets\n" : "");
    build_append_modules(spec->modules, out);
    g_string_append(out, build->activation->str);
    if (sync && sync->copy && *sync->link)
        g_string_append(out, "if [ -s " IN_STAGE(STAGE_PYTHONPATH) " ]; then\n  PYTHONPATH=$(<" IN_STAGE(
                                 STAGE_PYTHONPATH) ")$PYTHONPATH\n"
                                                   "  export PYTHONPATH=${PYTHONPATH%:}\nfi\n");
    if (build->plan->pack)
        begin_packed_tasks(build, out);
    g_string_append(out, names_errors(build) ? "slurmfs_name_errors\n" : "");
    for (guint i = 0; i < doc_count(spec->setup); i++) {
        const DocNode *lines = doc_item(spec->setup, i);
        g_string_append_printf(out, "%s%s", lines->text, g_str_has_suffix(lines->text, "\n") ? "" : "\n");
        warn_if_folded(build, "setup", lines);
    }
    g_string_append(out, build->after_setup->str);
    if (!build->plan->pack)
        append_for_shells(build, out);

    warn_if_folded(build, "command", spec->command);
    if (build->source)
        append_existing(build, out);
    else
        g_string_append_printf(
            out, "%s%s\n", has_own_text(build) ? "slurmfs_first=$((LINENO + 1))\n" : "exec ", build->launch);
    g_string_append(out, build->plan->pack ? ") & slurmfs_report_task; } & done\n" : "");
    g_string_append(out,
                    build->source ? "\n# Never reached: the commands of that script, for reading.\n" : "");
}

/* The site's SBATCH_* variables override #SBATCH lines, so what must hold is on the command line too. */
static void append_options(Build *build, GString *out)
{
    g_autoptr(Words) arguments = words_new();
    for (guint i = 0; i < build->spec->options->len; i++) {
        const SbatchOption *option = build->spec->options->pdata[i];
        if (option->off || (option->weak && build->source))
            continue;
        sbatch_option_append_line(option, out);
        g_autofree char *argument = sbatch_option_argument(option);
        if (!g_str_equal(option->name, "dependency"))
            words_add(arguments, argument);
    }
    g_strfreev(build->plan->args);
    build->plan->args = words_end(arguments);
}

static void compose_on_cluster(Build *build, const char *rest)
{
    const Spec *spec = build->spec;
    g_autoptr(GString) defaults = g_string_new(NULL);
    g_autoptr(GString) overridden = g_string_new(" ");
    for (guint i = 0; i < spec->options->len; i++) {
        const SbatchOption *option = spec->options->pdata[i];
        const char *family = sbatch_option_family(option);
        if (!option->weak) {
            g_string_append_printf(overridden, "%s ", option->name);
        } else if (!option->off) {
            g_string_append_printf(defaults, "%s\n", family ? family : "");
            sbatch_option_append_line(option, defaults);
        }
    }
    build_prepare(build, prepare_checks_sh, "note_script_sum", build->source, build->cluster_path, NULL);
    g_autofree char *rivals = directives_rivals(spec->options);
    build_add_file(build, STAGE_PRIVATE "/rest.sh", 0600, rest);
    build_prepare(build, prepare_script_sh, "compose_script", build->source, build->cluster_path,
                  defaults->str, rivals, NULL);
    build_prepare(build, prepare_script_sh, "follow_directives", build->source, overridden->str,
                  build->plan->workdir, build->plan->name, NULL);
    if (build->plan->after->len > 0 && !build->plan->dependency)
        build_prepare(build, prepare_script_sh, "keep_dependency", build->source, NULL);
    bool own_parallel = spec->parallel && !spec_is_default(spec, spec->parallel);
    if (build->plan->array ? !build->plan->splits : own_parallel)
        build_prepare(build, prepare_script_sh, "adjust_array", build->source,
                      build->plan->array ? build->plan->array : "",
                      spec->parallel ? spec->parallel->text : "", NULL);
}

bool build_script(Build *build)
{
    if (build->spec->task && !build_fill_command(build))
        return false;
    g_autoptr(GString) script = g_string_new(build->cluster_path ? "" : "#!/bin/bash\n");
    if (build->text)
        directives_append(build->text, build->spec->options, script);
    append_options(build, script);
    append_body(build, script);
    stage_runtime(build);
    build->plan->has_rules = has_rules(build->spec);
    build->plan->marks = needs_wrapper(build->spec);

    if (build->cluster_path)
        compose_on_cluster(build, script->str);
    if (build->source)
        build_prepare(build, prepare_checks_sh, "warn_of_own_path", build->source, STAGE_OWN_SCRIPT, NULL);
    if (build->cluster_path)
        return true;
    if (build->text) {
        g_string_append(script, build->text + directives_length(build->text));
        build_add_file(build, STAGE_OWN_SCRIPT, 0700, build->text);
    }
    build->plan->script = g_strdup(script->str);
    return true;
}
