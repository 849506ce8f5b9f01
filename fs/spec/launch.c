/* How the command is started: as it stands, or under srun, on each node and in a container. */
#include "fs/spec/build.h"
#include "fs/spec/image.h"
#include "fs/spec/points.h"
#include "remote/base/words.h"

#include <string.h>

#define NEXT_LINE " \\\n "

extern const char prepare_container_sh[], import_image_sh[];

static void append_word(GString *line, const char *word)
{
    g_string_append_c(line, ' ');
    build_append_quoted(line, word);
}

static void append_option(GString *line, const char *option, const char *value)
{
    g_string_append_printf(line, NEXT_LINE " %s=", option);
    build_append_quoted(line, value);
}

static void append_words(GString *line, char *const *words)
{
    for (; *words; words++)
        append_word(line, *words);
}

/* What the job sets, and the image's own variables must not override. */
static GStrv variable_names(const Build *build)
{
    const Spec *spec = build->spec;
    g_autoptr(Words) names = words_new();
    words_add_many(names, "SLURMFS_JOB_DIR", "SLURMFS_OUT", "PYTHONUNBUFFERED", NULL);
    if (spec->sync.given)
        words_add(names, "SLURMFS_COMMIT");
    if (spec->distributed.given)
        words_add_many(names, "NNODES", "WORLD_SIZE", "NUM_GPU_PER_NODE", "MASTER_ADDR", "MASTER_PORT", NULL);
    for (guint i = 0; i < build->plan->sweep->len; i++) {
        g_autofree char *variable = points_variable(((const SweepAxis *)build->plan->sweep->pdata[i])->name);
        words_add_many(names, variable, i ? NULL : "SLURMFS_ARGS", NULL);
    }
    for (guint i = 0; i < build->plan->after->len; i++) {
        g_autofree char *variable = build_after_variable(build->plan->after->pdata[i]);
        words_add(names, variable);
    }
    GStrv lists[] = {doc_names(spec->default_env), doc_names(spec->env), build_texts(spec->secrets)};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        words_add_all(names, (const char **)lists[i]);
        g_strfreev(lists[i]);
    }
    return words_end(names);
}

typedef struct {
    GString *list;
    GHashTable *targets;
} Mounts;

/* The first mount of a target holds. */
static bool mounts_add(Build *build, Mounts *mounts, const DocNode *node, const char *source,
                       const char *target, const char *flags)
{
    if (strpbrk(source, ",:") || strchr(target, ',') || *target != '/' || (flags && strpbrk(flags, ",:")))
        return doc_fail(node, build->error,
                        "%s cannot be mounted at %s; write SOURCE[:TARGET[:FLAGS]] with an "
                        "absolute target, and no comma or colon in a path",
                        source, target);
    if (g_hash_table_add(mounts->targets, g_strdup(target)))
        g_string_append_printf(mounts->list, "%s%s:%s%s%s", mounts->list->len ? "," : "", source, target,
                               flags ? ":" : "", flags ? flags : "");
    return true;
}

/* The spec's mounts; then the job's own folders, so that paths mean the same inside as outside. */
static char *container_mounts(Build *build)
{
    const Plan *plan = build->plan;
    const DocNode *listed = build->spec->container.mounts;
    g_autoptr(GString) list = g_string_new(NULL);
    g_autoptr(GHashTable) targets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Mounts mounts = {list, targets};
    for (guint i = 0; i < doc_count(listed); i++) {
        const DocNode *node = doc_item(listed, i);
        g_auto(GStrv) parts = g_strsplit(node->text, ":", 3);
        g_autofree char *source = build_path(parts[0], build->input->cluster_home, plan->workdir);
        if (!mounts_add(build, &mounts, node, source, parts[1] ? parts[1] : source,
                        parts[1] ? parts[2] : NULL))
            return NULL;
        build_prepare(build, prepare_container_sh, "expect_mount", node, source, NULL);
    }
    bool linked = plan->sync && plan->sync->link[0];
    const char *own[] = {plan->staging_dir, plan->workdir,
                         linked ? plan->sync->remote_path : plan->staging_dir};
    for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
        if (!g_str_equal(own[i], "/") &&
            !mounts_add(build, &mounts, build->spec->container.given, own[i], own[i], NULL))
            return NULL;
    return g_strdup(list->str);
}

static const char *value_or_empty(const Build *build, const char *option)
{
    const char *value = build_option_value(build, option);
    return value ? value : "";
}

/* Returns the file that a CPU job will have imported `reference` to. */
static char *cache_image(Build *build, const char *reference)
{
    const Spec *spec = build->spec;
    const DocNode *cache = spec->container.cache;
    const char *home = build->input->cluster_home;
    g_autofree char *folder = cache && doc_flag(cache) < 0
                                  ? build_path(cache->text, home, home)
                                  : g_build_filename(build->stage_dir, "images", NULL);
    g_autofree char *name = image_cache_name(reference);
    char *file = g_build_filename(folder, name, NULL);
    g_autofree char *script = g_strconcat("#!/bin/sh\n", import_image_sh, NULL);
    bool alone = build->plan->after->len == 0 && !build->plan->dependency;
    g_auto(GStrv) words = option_words(spec->container.import);
    g_autofree char *options = g_strjoinv("\n", words);
    build_add_file(build, STAGE_PRIVATE "/import.sh", 0600, script);
    build_prepare(build, prepare_container_sh, "import_image", spec->container.image, reference, file,
                  doc_flag(spec->container.refresh) == 1 ? "refresh" : "", value_or_empty(build, "account"),
                  value_or_empty(build, "partition"), value_or_empty(build, "qos"), alone ? "alone" : "",
                  spec->container.arch ? spec->container.arch->text : "", options, NULL);
    text_set(&build->plan->image, file);
    return file;
}

static char *container_image(Build *build)
{
    const Spec *spec = build->spec;
    g_autofree char *reference = image_reference(spec, build->error);
    if (image_is_file(reference)) {
        char *path = build_path(reference, build->input->cluster_home, build->plan->workdir);
        build_require(build, "-e", "the image", path, spec->container.image);
        return path;
    }
    if (image_uses_apptainer(spec))
        return g_steal_pointer(&reference);
    if (doc_flag(spec->container.cache) == 0)
        return g_strdup(reference + strlen("docker://"));
    return cache_image(build, reference);
}

static const char *container_workdir(const Build *build)
{
    const DocNode *workdir = build->spec->container.workdir;
    return workdir ? workdir->text : build->plan->workdir;
}

static void append_pyxis(Build *build, GString *line, const char *mounts)
{
    const Spec *spec = build->spec;
    build_prepare(build, prepare_container_sh, "require_pyxis", spec->container.given, NULL);
    g_autofree char *image = container_image(build);
    g_auto(GStrv) names = variable_names(build);
    g_autofree char *variables = g_strjoinv(",", names);
    if (build->plan->image) {
        g_string_append(build->after_setup, "slurmfs_choose_image");
        append_word(build->after_setup, image);
        g_string_append_c(build->after_setup, '\n');
        g_string_append(line, NEXT_LINE " --container-image=\"$slurmfs_image\"");
    } else {
        append_option(line, "--container-image", image);
    }
    append_option(line, "--container-mounts", mounts);
    append_option(line, "--container-workdir", container_workdir(build));
    g_string_append_printf(build->after_setup, "slurmfs_into_pyxis %s\n", variables);
    g_string_append(line, " ${slurmfs_pyxis_env:+\"$slurmfs_pyxis_env\"}");
    if (spec->container.writable)
        append_word(line,
                    doc_flag(spec->container.writable) ? "--container-writable" : "--container-readonly");
    if (spec->container.mount_home)
        append_word(line, doc_flag(spec->container.mount_home) ? "--container-mount-home"
                                                               : "--no-container-mount-home");
}

static void append_apptainer(Build *build, GString *line, const char *mounts)
{
    const Spec *spec = build->spec;
    build_prepare(build, prepare_container_sh, "require_apptainer", spec->container.given,
                  spec->modules || spec->setup || doc_lookup(spec->env, "PATH") ? "warn" : "refuse", NULL);
    g_autofree char *image = container_image(build);
    g_auto(GStrv) names = variable_names(build);
    g_string_append(build->after_setup, "slurmfs_into_apptainer");
    append_words(build->after_setup, names);

    /* `shell --container` runs these words too. */
    GString *words = build->after_setup;
    g_string_append(words, "\nslurmfs_container=(\"${slurmfs_apptainer[@]}\" ${CUDA_VISIBLE_DEVICES:+--nv}");
    if (doc_flag(spec->container.writable) == 1)
        append_word(words, "--writable-tmpfs");
    if (doc_flag(spec->container.mount_home) == 0)
        append_word(words, "--no-home");
    if (doc_flag(spec->container.refresh) == 1)
        append_word(words, "--disable-cache");
    append_option(words, "--bind", mounts);
    append_option(words, "--pwd", container_workdir(build));
    g_string_append(words, NEXT_LINE);
    append_word(words, image);
    g_string_append(words, ")\n");
    g_string_append(line, NEXT_LINE " \"${slurmfs_container[@]}\"");
}

/* A plain list is the task itself, so it also works in an image without a shell, or with --multi-prog. */
static void append_command(Build *build, GString *line)
{
    const Spec *spec = build->spec;
    bool is_list = spec->command->kind == DOC_LIST;
    const char *nodes = build_option_value(build, "nodes");
    bool samples_other_nodes = build->plan->samples_gpus && nodes && !g_str_equal(nodes, "1") &&
                               !spec->container.given && !strstr(line->str, "--multi-prog");
    build->has_tasks = !is_list || samples_other_nodes || spec->distributed.given || spec->checkpoint.given;
    /* An image may lack bash. Elsewhere sh may be dash, which drops exported functions such as `module`. */
    if (build->has_tasks)
        g_string_append_printf(line, NEXT_LINE " %s \"$SLURMFS_JOB_DIR/" STAGE_TASK "\" %s",
                               spec->container.given ? "/bin/sh" : "bash -p", is_list ? "--" : "-c");
    g_string_append(line, NEXT_LINE);
    g_auto(GStrv) words = build_texts(spec->command);
    append_words(line, words);
}

static char *srun_line(Build *build)
{
    const Spec *spec = build->spec;
    g_autoptr(GString) line = g_string_new(NULL);
    bool apptainer = spec->container.given && image_uses_apptainer(spec);
    /* Slurm 22.05 does not hand a job's --cpus-per-task down to its steps. */
    g_string_append(line,
                    "srun --export=ALL ${SLURM_CPUS_PER_TASK:+--cpus-per-task=\"$SLURM_CPUS_PER_TASK\"}");
    if (spec->distributed.given)
        g_string_append_printf(line,
                               NEXT_LINE
                               " --nodes=\"$NNODES\" --ntasks=\"$((NNODES * %d))\" --ntasks-per-node=%d "
                               "--kill-on-bad-exit=1",
                               MAX(build->ranks_per_node, 1), MAX(build->ranks_per_node, 1));
    g_autofree char *mounts = spec->container.given ? container_mounts(build) : NULL;
    if (spec->container.given && !mounts)
        return NULL;
    if (mounts && !apptainer)
        append_pyxis(build, line, mounts);
    g_auto(GStrv) own = option_words(spec->srun);
    append_words(line, own);
    if (apptainer)
        append_apptainer(build, line, mounts);
    append_command(build, line);
    return g_strdup(line->str);
}

bool build_launch(Build *build)
{
    const Spec *spec = build->spec;
    const DocNode *command = spec->command;
    if (!command)
        return true;
    if (spec->container.given || spec->distributed.given || spec->srun) {
        if (command->kind == DOC_TEXT && strlen(command->text) > 100000)
            return doc_fail(command, build->error,
                            "under srun a command is limited to 100 kB; put it in a file");
        build->launch = srun_line(build);
        build->launch_is_program = true;
    } else if (command->kind == DOC_LIST) {
        g_autoptr(GString) line = g_string_new(NULL);
        g_auto(GStrv) words = build_texts(command);
        append_words(line, words);
        build->launch = g_strdup(line->str + 1);
        build->launch_is_program = true;
    } else {
        build->launch = g_strchomp(g_strdup(command->text));
    }
    return build->launch != NULL;
}
