/*
 * `environment`: a Python environment that is built once for each content of its files. Those travel with the
 * job, so that the build needs nothing of the project and can hold none of its code.
 */
#include "fs/config/typing.h"
#include "fs/spec/build.h"
#include "remote/files/local.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define STAGE_RECIPE STAGE_PRIVATE "/environment"

extern const char build_environment_sh[], prepare_environment_sh[];

enum {
    MOST_FILES = 32,
    MOST_BYTES = 16 << 20,
};

typedef struct {
    Build *build;
    GChecksum *sum;
    GHashTable *taken; /* paths */
    GString *own;      /* the project's folders for PYTHONPATH, as words of sh */
} Recipe;

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

/* The first group that `pattern` catches, or NULL. */
static char *find_group(const char *pattern, const char *text)
{
    g_auto(GStrv) parts = g_regex_split_simple(pattern, text, G_REGEX_RAW, 0);
    return g_strv_length(parts) > 1 ? g_strdup(parts[1]) : NULL;
}

static void add_to_sum(Recipe *recipe, const char *text)
{
    g_checksum_update(recipe->sum, (const guchar *)text, (gssize)strlen(text) + 1);
}

/* `relative` starts at the folder of `file`. NULL if it leaves the project. */
static char *beside(const char *file, const char *relative)
{
    g_autofree char *folder = g_path_get_dirname(file), *base = g_build_filename("/project", folder, NULL);
    g_autofree char *path = g_canonicalize_filename(relative, base);
    return path_is_within(path, "/project") ? g_strdup(path + MIN(strlen(path), strlen("/project/"))) : NULL;
}

static void add_own_folder(Recipe *recipe, const char *file, const char *relative)
{
    g_autofree char *folder = beside(file, relative);
    if (folder)
        build_append_quoted(g_string_append_c(recipe->own, ' '), *folder ? folder : ".");
}

static bool take_file(Recipe *recipe, const char *path, bool required);

/* Lines for pip, also under `pip:` in a conda file. Those that install a folder of the project are left out.
 */
static bool take_lines(Recipe *recipe, const char *path, const char *text, GString *kept)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (GStrv line = lines; *line; line++) {
        g_autofree char *other =
            find_group("^\\s*(?:- +)?(?:-[rc]|--requirement|--constraint)[ =]*([^\\s:]+)(?:\\s|$)", *line);
        g_autofree char *own = find_group(
            "^\\s*(?:- +)?[\"']?(?:(?:-e|--editable)[ =]*)?(?:file:)?(\\.[\\w./-]*)(?<!\\.whl|\\.gz)(?:[\\[\\s\"']|$)",
            *line);
        g_autofree char *included = other ? beside(path, other) : NULL;
        if (included && !take_file(recipe, included, true))
            return false;
        if (own) {
            add_own_folder(recipe, path, own);
            build_warn(
                recipe->build,
                "`%s` in %s is not installed, nor what it depends on: the job imports it from its own copy",
                g_strstrip(*line), path);
        } else {
            g_string_append_printf(kept, "%s\n", *line);
        }
    }
    return true;
}

static bool take_file(Recipe *recipe, const char *path, bool required)
{
    Build *build = recipe->build;
    const DocNode *node = build->spec->environment.file;
    g_autofree char *local = g_build_filename(build->plan->sync->from, path, NULL);
    g_autoptr(GBytes) content = NULL;

    if (!g_hash_table_add(recipe->taken, g_strdup(path)))
        return true;
    int error = g_hash_table_size(recipe->taken) > MOST_FILES
                    ? -EMFILE
                    : build->input->read_file(local, MOST_BYTES, &content, build->input->data);
    g_autofree char *text = error ? NULL : typing_decode(content);
    if (!text)
        return (error == -ENOENT && !required) ||
               doc_fail(node, build->error,
                        "cannot read %s: %s; `environment` names a text file in the synced project", local,
                        error ? g_strerror(-error) : "it is not text");
    g_autoptr(GString) kept = g_string_new(NULL);
    if (matches("(\\.lock|\\.toml|-version)$", path))
        g_string_assign(kept, text);
    else if (!take_lines(recipe, path, text, kept))
        return false;
    g_autofree char *staged = g_build_filename(STAGE_RECIPE, path, NULL);
    build_add_file(build, staged, 0600, kept->str);
    add_to_sum(recipe, path);
    add_to_sum(recipe, kept->str);
    return true;
}

static const char *kind_of(const Spec *spec, const char *file)
{
    if (spec->environment.build)
        return "own";
    if (matches("(^|/)uv\\.lock$", file))
        return "uv";
    return matches("(?i)\\.ya?ml$", file) ? "conda" : matches("(?i)\\.(txt|in)$", file) ? "pip" : NULL;
}

static char *build_script_for(const Spec *spec, const char *kind, const char *file)
{
    GString *script = g_string_new("#!/bin/bash -l\nkind=");
    build_append_quoted(script, kind);
    build_append_quoted(g_string_append(script, " file="), file);
    g_string_append(script, "\nload_modules() {\n:\n");
    build_append_modules(spec->modules, script);
    g_string_append(script, "}\nbuild_own() {\n:\n");
    for (guint i = 0; i < doc_count(spec->environment.build); i++)
        g_string_append_printf(script, "%s\n", doc_item(spec->environment.build, i)->text);
    g_string_append(script, "}\n");
    return g_string_free(script, FALSE);
}

static const char *option_or_empty(const Build *build, const char *name)
{
    return build_option_value(build, name) ? build_option_value(build, name) : "";
}

static void order_build(Build *build, const char *folder, const char *options)
{
    const Spec *spec = build->spec;
    bool on_login = spec->environment.on && doc_same_key(spec->environment.on->text, "login");
    bool alone = build->plan->after->len == 0 && !build->plan->dependency;

    build_prepare(build, prepare_environment_sh, "need_environment", spec->environment.file, folder,
                  on_login ? "login" : "job", option_or_empty(build, "account"),
                  option_or_empty(build, "partition"), option_or_empty(build, "qos"), alone ? "alone" : "",
                  options, NULL);
    build->plan->environment = g_strdup(folder);
}

bool build_environment(Build *build)
{
    const Spec *spec = build->spec;
    if (!spec->environment.given)
        return true;
    g_autofree char *file = path_below(spec->environment.file->text);
    const char *kind = file ? kind_of(spec, file) : NULL;
    if (!kind)
        return doc_fail(
            spec->environment.file, build->error,
            "`environment` names a uv.lock, a requirements.txt or an environment.yml by its path in the "
            "project; for another kind of file, add `build` with the lines that build it");

    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) own = g_string_new(NULL);
    Recipe recipe = {build, sum, taken, own};
    g_autofree char *project = beside(file, "pyproject.toml"), *version = beside(file, ".python-version");
    bool is_uv = g_str_equal(kind, "uv");
    if (is_uv)
        add_own_folder(&recipe, file, ".");
    if (!take_file(&recipe, file, true) || (is_uv && !take_file(&recipe, project, true)) ||
        !take_file(&recipe, version, false))
        return false;

    g_autofree char *head = build_script_for(spec, kind, file),
                    *script = g_strconcat(head, build_environment_sh, NULL);
    g_auto(GStrv) words = option_words(spec->environment.sbatch);
    g_autofree char *options = g_strjoinv("\n", words);
    add_to_sum(&recipe, head);
    add_to_sum(&recipe, options);
    g_autofree char *folder =
        g_strdup_printf("%s/environments/%s.%.16s", build->stage_dir, kind, g_checksum_get_string(sum));
    build_add_file(build, STAGE_PRIVATE "/build.sh", 0700, script);
    order_build(build, folder, options);

    g_string_append(build->activation, "slurmfs_activate ");
    build_append_quoted(build->activation, folder);
    build_append_quoted(g_string_append_c(build->activation, ' '),
                        build->plan->sync->copy ? build->plan->sync->copy : build->plan->sync->remote_path);
    g_string_append_printf(build->activation, "%s\n", own->str);
    return true;
}
