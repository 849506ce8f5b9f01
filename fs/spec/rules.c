/* What keys mean for one another. */
#include "fs/spec/image.h"
#include "fs/spec/keys.h"
#include "fs/spec/units.h"

#include <regex.h>
#include <string.h>

enum {
    MOST_PACKED = 10000,
    MOST_PATTERN_BYTES = 200,
};

bool spec_is_default(const Spec *spec, const DocNode *node)
{
    return node->file != doc_root(spec->document)->file;
}
/* Drops whichever of two keys is only a default. Returns whether both still stand. */
static bool clash(const Spec *spec, const DocNode **one, const DocNode **other)
{
    if (!*one || !*other)
        return false;
    if (spec_is_default(spec, *one) == spec_is_default(spec, *other))
        return true;
    *(spec_is_default(spec, *one) ? one : other) = NULL;
    return false;
}

/* The same for a key and an option of sbatch. Returns the option if both still stand. */
static const SbatchOption *clash_option(Spec *spec, const DocNode **key, const char *name)
{
    const SbatchOption *option = sbatch_options_find(spec->options, name);
    const DocNode *node = option ? option->node : NULL;
    if (clash(spec, key, &node))
        return option;
    if (option && !node)
        sbatch_options_remove(spec->options, name);
    return NULL;
}

static bool gives_way(const SbatchOption *option, const SbatchOption *later)
{
    const char *family = sbatch_option_family(option);
    return g_str_equal(option->name, later->name) ||
           (option->weak && !later->weak && family && g_strcmp0(family, sbatch_option_family(later)) == 0);
}

/* Afterwards no name occurs twice. */
static bool rule_options(Spec *spec, char **error)
{
    GPtrArray *options = spec->options;
    for (guint i = options->len; i-- > 0;) {
        guint later = i + 1;
        while (later < options->len && !gives_way(options->pdata[i], options->pdata[later]))
            later++;
        if (later < options->len)
            g_ptr_array_remove_index(options, i);
    }
    static const char *const valued[] = {"array", "chdir", "dependency", "error", "job-name", "output", NULL};
    for (const char *const *name = valued; *name; name++) {
        const SbatchOption *option = sbatch_options_find(options, *name);
        if (option && (!option->value || !*option->value))
            return doc_fail(option->node, error, "--%s has no value; write --%s=VALUE", *name, *name);
    }
    const SbatchOption *per_cpu = sbatch_options_find(options, "mem-per-cpu");
    if (per_cpu && sbatch_options_find(options, "mem"))
        return doc_fail(per_cpu->node, error, "`mem` and `mem_per_cpu` exclude each other; keep one of them");
    return true;
}

static bool rule_program(Spec *spec, char **error)
{
    if (clash(spec, &spec->script, &spec->command))
        return doc_fail(spec->script, error, "`script` and `command` exclude each other; keep one of them");
    if (clash(spec, &spec->script, &spec->task))
        return doc_fail(spec->script, error, "`script` and `task` exclude each other; keep one of them");
    /* An allocation for shells. */
    static const DocNode nothing = {.kind = DOC_TEXT, .text = "exec sleep 2147483647"};
    if (!spec->command && !spec->script && !spec->task && spec->idle && !spec_is_default(spec, spec->idle))
        spec->command = &nothing;
    if (!spec->command && !spec->script && !spec->task)
        return doc_fail(doc_root(spec->document), error,
                        "there is nothing to run; add a line such as `command: python train.py`, or `script` "
                        "or `task`");
    if (spec->args && !spec->script && !spec->task && !spec_is_default(spec, spec->args))
        return doc_fail(spec->args, error,
                        "`args` is for `script` or `task`; write the arguments into `command`");
    return true;
}

static bool rule_launch(Spec *spec, char **error)
{
    const struct {
        const char *key;
        const DocNode **node;
    } launchers[] = {
        {"container", &spec->container.given},
        {"distributed", &spec->distributed.given},
        {"srun", &spec->srun},
    };
    for (size_t i = 0; !spec->command && i < G_N_ELEMENTS(launchers); i++) {
        const DocNode *node = g_steal_pointer(launchers[i].node);
        if (node && !spec_is_default(spec, node))
            return doc_fail(node, error,
                            "`%s` applies to `command`, and a batch script starts its own steps; "
                            "write `command`, or call srun in the script",
                            launchers[i].key);
    }
    return true;
}

static bool rule_distributed(Spec *spec, char **error)
{
    const SbatchOption *nodes = sbatch_options_find(spec->options, "nodes");
    const SbatchOption *each = sbatch_options_find(spec->options, "ntasks-per-node");
    if (each && each->weak && g_strcmp0(each->value, "1") != 0)
        each = clash_option(spec, &spec->distributed.given, "ntasks-per-node");
    if (each && spec->distributed.given && !each->weak && g_strcmp0(each->value, "1") != 0 &&
        spec_is_default(spec, spec->distributed.given))
        spec->distributed.given = NULL;
    if (each && spec->distributed.given && units_count(each->value ? each->value : "") < 1)
        return doc_fail(each->node, error, "--ntasks-per-node has no number; write `ntasks_per_node: 4`");

    const SbatchOption *all = sbatch_options_find(spec->options, "ntasks");
    gint64 count = units_count(nodes && nodes->value ? nodes->value : "1") *
                   (each && each->value ? units_count(each->value) : 1);
    if (all && units_count(all->value ? all->value : "") != count &&
        clash_option(spec, &spec->distributed.given, "ntasks"))
        return doc_fail(
            all->node, error,
            "`distributed` runs `ntasks_per_node` tasks on each node, by default one; remove this line and set `nodes`");
    return true;
}

static bool rule_environment(Spec *spec, char **error)
{
    const DocNode *given = spec->environment.given;
    if (given && (!spec->sync.given || spec->container.given) && spec_is_default(spec, given))
        given = spec->environment.given = NULL;
    if (given && !spec->environment.file)
        return doc_fail(given, error, "`environment` names no file; add `file: requirements.txt`");
    if (given && !spec->sync.given)
        return doc_fail(given, error,
                        "`environment` names a file in the project; add `sync` with the project's folder");
    if (clash(spec, &spec->environment.given, &spec->container.given))
        return doc_fail(
            given, error,
            "`environment` and `container` exclude each other; install the packages in the image");
    return true;
}

static bool rule_array(Spec *spec, char **error)
{
    if (clash_option(spec, &spec->sweep, "array"))
        return doc_fail(spec->sweep, error, "`sweep` makes the array itself; remove `array`, or `sweep`");
    const SbatchOption *array = sbatch_options_find(spec->options, "array");
    if (!spec->parallel || spec_is_default(spec, spec->parallel))
        return true;
    if (array && !array->weak && strchr(array->value, '%'))
        return doc_fail(spec->parallel, error, "`array` has its own limit after the %%; keep one of them");
    if (!array && !spec->sweep && !spec->script && !spec->task)
        return doc_fail(spec->parallel, error,
                        "`parallel` limits the tasks of an array; add `array` or `sweep`");
    return true;
}

static bool rule_pack(Spec *spec, char **error)
{
    const DocNode **rivals[] = {
        &spec->checkpoint.given, &spec->retry, &spec->distributed.given, &spec->idle, &spec->stall,
        &spec->stop_on};
    for (size_t i = 0; i < G_N_ELEMENTS(rivals); i++)
        if (clash(spec, &spec->pack.given, rivals[i]))
            return doc_fail(
                spec->pack.given, error,
                "`checkpoint`, `retry`, `distributed`, `idle`, `stall` and `stop_on` need a job of their own for each "
                "point; remove them, or `pack`");
    if (spec->pack.given && (!spec->pack.points || units_count(spec->pack.points->text) > MOST_PACKED))
        return doc_fail(spec->pack.given, error,
                        "`pack` takes up to %d points; write `pack: 100`, or `pack: {points: 100, cpus: 1}`",
                        MOST_PACKED);
    return true;
}

static bool rule_stop_on(Spec *spec, char **error)
{
    for (guint i = 0; i < doc_count(spec->stop_on); i++) {
        const DocNode *node = doc_item(spec->stop_on, i);
        regex_t regex;
        /* Patterns that other tools take, and that would never match here, or take for ever to. */
        if (strlen(node->text) > MOST_PATTERN_BYTES || strstr(node->text, "\\d") ||
            strstr(node->text, "(?") || g_regex_match_simple("\\{[0-9,]{3}", node->text, G_REGEX_RAW, 0) ||
            regcomp(&regex, node->text, REG_EXTENDED | REG_NOSUB) != 0)
            return doc_fail(
                node, error,
                "`stop_on` takes a short pattern as for grep -E; write [0-9] for \\d, and \\( or \\[ for a bracket");
        bool matches_all = regexec(&regex, "", 0, NULL, 0) == 0;
        regfree(&regex);
        if (matches_all)
            return doc_fail(node, error,
                            "this pattern matches an empty line, and so would end the job at once");
    }
    return true;
}

static bool rule_requeue(Spec *spec, char **error)
{
    if (spec->retry && units_count(spec->retry->text) == 0)
        spec->retry = NULL;
    const SbatchOption *option = clash_option(spec, &spec->retry, "no-requeue");
    if (!option)
        option = clash_option(spec, &spec->checkpoint.given, "no-requeue");
    if (option)
        return doc_fail(option->node, error,
                        "`retry` and `checkpoint` requeue the job; remove `requeue: false`");
    option = clash_option(spec, &spec->checkpoint.given, "signal");
    return !option || doc_fail(option->node, error,
                               "Slurm sends one signal, and `checkpoint` uses it; write "
                               "`checkpoint: {signal: USR1, before: 60}` instead");
}

static bool is_local_path(const char *path)
{
    return *path == '/' || g_str_equal(path, "~") || g_str_has_prefix(path, "~/");
}

static bool rule_project(Spec *spec, char **error)
{
    if (spec->sync.given && !spec->sync.from)
        return doc_fail(spec->sync.given, error, "`sync` names no folder; add `from: ~/code/project`");
    if (spec->sync.given && !is_local_path(spec->sync.from->text))
        return doc_fail(
            spec->sync.from, error,
            "`%.60s` is a relative path; give the project's folder on this computer, starting with / or ~/",
            spec->sync.from->text);
    if (spec->secrets_file && !is_local_path(spec->secrets_file->text))
        return doc_fail(spec->secrets_file, error,
                        "write the path of `secrets_file` on this computer, starting with / or ~/");
    if (spec->secrets_file && !spec->secrets && !spec_is_default(spec, spec->secrets_file))
        return doc_fail(spec->secrets_file, error,
                        "name the variables to take from that file, as in `secrets: [HF_TOKEN]`");
    if (!spec->fetch.given || spec->sync.given || (spec->fetch.to && is_local_path(spec->fetch.to->text)))
        return true;
    const DocNode *fetch = g_steal_pointer(&spec->fetch.given);
    return spec_is_default(spec, fetch) ||
           doc_fail(
               spec->fetch.to ? spec->fetch.to : fetch, error,
               "without `sync`, `fetch` needs a path that starts with / or ~/; write `fetch: {%sto: ~/results}`",
               spec->fetch.paths ? "paths: [...], " : "");
}

static bool rule_container(Spec *spec, char **error)
{
    if (!spec->container.given)
        return true;
    if (!spec->container.image)
        return doc_fail(spec->container.given, error,
                        "`container` names no image; add `image: ubuntu:24.04`");
    g_autofree char *image = image_reference(spec, error);
    return image != NULL;
}

/* A variable that two keys set would silently lose one of its values. */
static bool rule_variables(Spec *spec, char **error)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < doc_count(spec->secrets); i++)
        g_hash_table_add(names, doc_item(spec->secrets, i)->text);
    const DocNode *maps[] = {spec->sweep && spec->sweep->kind == DOC_MAP ? spec->sweep : NULL, spec->env};
    for (size_t m = 0; m < G_N_ELEMENTS(maps); m++) {
        for (guint i = 0; i < doc_count(maps[m]); i++) {
            const DocNode *name = doc_key(maps[m], i);
            if (!g_hash_table_add(names, name->text))
                return doc_fail(name, error, "%.60s is set by two of `env`, `sweep` and `secrets`; keep one",
                                name->text);
        }
    }
    return true;
}

bool spec_apply_rules(Spec *spec, char **error)
{
    static bool (*const rules[])(Spec *, char **) = {
        rule_options, rule_program, rule_launch,  rule_distributed, rule_array,     rule_requeue,
        rule_pack,    rule_stop_on, rule_project, rule_environment, rule_container, rule_variables,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (!rules[i](spec, error))
            return false;
    return true;
}
