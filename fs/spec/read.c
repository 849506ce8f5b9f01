/* Text -> Spec, by the table of keys. */
#include "fs/config/settings.h"
#include "fs/config/typing.h"
#include "fs/spec/keys.h"
#include "fs/spec/spec.h"
#include "remote/base/words.h"

#include <string.h>

#define SPEC_FILE "spec.yaml"

/* What sbatch and other tools call a key, where that is too far off to be found as a typing error. */
static const struct {
    const char *typed, *meant;
} synonyms[] = {
    {"job_name", "name"},       {"chdir", "workdir"},     {"cwd", "workdir"},
    {"cpus", "cpus_per_task"},  {"cpu", "cpus_per_task"}, {"cores", "cpus_per_task"},
    {"memory", "mem"},          {"walltime", "time"},     {"time_limit", "time"},
    {"queue", "partition"},     {"cmd", "command"},       {"run", "command"},
    {"variables", "env"},       {"image", "container"},   {"depends_on", "after"},
    {"stdout", "output"},       {"stderr", "error"},      {"retries", "retry"},
    {"working_dir", "workdir"}, {"num_nodes", "nodes"},   {"conda", "environment"},
    {"venv", "environment"},
};

static bool fail_unknown(const SpecKey *keys, const char *parent, const DocNode *name, char **error)
{
    g_autoptr(Words) builder = words_new();
    for (const SpecKey *key = keys; key->name; key++)
        words_add(builder, key->name);
    g_auto(GStrv) names = words_end(builder);
    const char *typed = name->text + strspn(name->text, "-");
    const char *nearest = typing_nearest(typed, (const char *const *)names);
    for (size_t i = 0; !parent && i < G_N_ELEMENTS(synonyms); i++)
        if (doc_same_key(synonyms[i].typed, typed))
            nearest = synonyms[i].meant;

    const char *mistake = typing_explain_line(name->text);
    if (mistake)
        return doc_fail(name, error, "%s", mistake);
    if (parent && spec_key_find(spec_keys, typed))
        return doc_fail(name, error, "`%s` is not a key of `%s`; move it to the start of the line", typed,
                        parent);
    if (nearest)
        return doc_fail(name, error, "unknown key `%.60s`; did you mean `%s`?%s", name->text, nearest,
                        !parent && strpbrk(typed, "-_") ? " (Other sbatch options go in the `sbatch` list.)"
                                                        : "");
    if (!parent)
        return doc_fail(name, error,
                        "unknown key `%.60s`; remove it, or if it is an option of sbatch, write "
                        "`sbatch: [--%.60s=VALUE]`",
                        name->text, typed);
    g_autofree char *all = g_strjoinv(", ", names);
    return doc_fail(name, error, "unknown key `%.60s` in `%s`; its keys are %s%s", name->text, parent, all,
                    g_str_equal(parent, "environment") ? ". Variables go under `env`" : "");
}

static bool could_hold(const SpecKey *key, const char *name)
{
    return key->members ? spec_key_find(key->members, name) != NULL
                        : key->type == &type_env || key->type == &type_sweep;
}

static bool check_keys(const SpecKey *keys, const char *parent, const DocNode *map, char **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < doc_count(map); i++) {
        const DocNode *name = doc_key(map, i);
        const SpecKey *key = spec_key_find(keys, name->text);
        const SpecKey *above = i > 0 && doc_is_empty(doc_value(map, i - 1))
                                   ? spec_key_find(keys, doc_key(map, i - 1)->text)
                                   : NULL;
        if (!key && above && could_hold(above, name->text))
            return doc_fail(name, error,
                            "unknown key `%.60s`; if it belongs to `%s`, indent it by two spaces", name->text,
                            above->name);
        if (!key)
            return fail_unknown(keys, parent, name, error);
        const DocNode *earlier = g_hash_table_lookup(seen, key);
        if (earlier)
            return doc_fail(name, error, "`%s` is repeated (first on line %d); keep one of them", key->name,
                            earlier->line);
        g_hash_table_insert(seen, (void *)key, (void *)name);
    }
    return true;
}

static void add_option(Spec *spec, const SpecKey *key, const char *value, const DocNode *node)
{
    bool flag = (key->type == &type_flag || key->type == &type_exclusive) && doc_flag(node) >= 0;
    bool off = flag && !doc_flag(node);
    if (off && g_str_equal(key->option, "requeue"))
        sbatch_options_add(spec->options, "no-requeue", NULL, node);
    else
        sbatch_options_add(spec->options, key->option, flag ? NULL : value, node)->off = off;
}

static bool read_value(Spec *spec, const SpecKey *key, const DocNode *node, char **error);

static bool read_map(Spec *spec, const SpecKey *keys, const char *parent, const DocNode *map, char **error)
{
    bool valid = check_keys(keys, parent, map, error);
    for (guint i = 0; valid && i < doc_count(map); i++)
        valid = read_value(spec, spec_key_find(keys, doc_key(map, i)->text), doc_value(map, i), error);
    return valid;
}

static bool read_members(Spec *spec, const SpecKey *key, const DocNode *node, char **error)
{
    /* `after: 1` and `after: n` name jobs. */
    int flag = key->switchable || (node->plain && doc_same_key(node->text, "false")) ? doc_flag(node) : -1;
    if (flag == 0)
        return true;
    G_STRUCT_MEMBER(const DocNode *, spec, key->offset) = node;
    if (node->kind == DOC_MAP)
        return read_map(spec, key->members, key->name, node, error);
    if (flag == 1)
        return true;
    if (!key->type)
        return doc_fail(node, error, "`%s` takes true, false, or keys such as {%s: ...}", key->name,
                        key->members->name);
    SpecKey short_form = {key->name, key->type, .offset = key->members->offset};
    return read_value(spec, &short_form, node, error);
}

static bool read_value(Spec *spec, const SpecKey *key, const DocNode *node, char **error)
{
    if (doc_is_empty(node))
        return true;
    if (key->members)
        return read_members(spec, key, node, error);
    g_autofree char *value = type_read(key->type, node, key->name, error);
    if (value && key->option)
        add_option(spec, key, value, node);
    else if (value)
        G_STRUCT_MEMBER(const DocNode *, spec, key->offset) = node;
    return value != NULL;
}

static const struct {
    const char *option, *why;
} refused_options[] = {
    {"wrap", "write `command` instead"},
    {"test-only", "write `dry_run: true` instead"},
    {"wait", "read the job's `wait` file instead"},
    {"clusters", "the job would not show in this mount; mount that cluster with `-o cluster=NAME` instead"},
    {"quiet", "it hides the job's id"},
    {"help", "it submits nothing"},
    {"usage", "it submits nothing"},
    {"version", "it submits nothing"},
};

static bool read_sbatch_list(Spec *spec, const DocNode *list, char **error)
{
    g_auto(GStrv) words = option_words(list);
    g_autoptr(GPtrArray) listed = sbatch_options_new();
    const char *stray = sbatch_options_parse(listed, words, list);
    if (stray)
        return doc_fail(list, error,
                        "`%.60s` in `sbatch` is not an option; write --name=value, in quotes if it "
                        "holds a comma",
                        stray);
    if (listed->len > 256)
        return doc_fail(list, error, "`sbatch` has over 256 options; keep those that matter");
    for (size_t i = 0; i < G_N_ELEMENTS(refused_options); i++)
        if (sbatch_options_find(listed, refused_options[i].option))
            return doc_fail(list, error, "--%s cannot be used: %s", refused_options[i].option,
                            refused_options[i].why);
    for (guint i = 0; i < listed->len; i++) {
        const SbatchOption *option = listed->pdata[i];
        const SbatchOption *earlier = sbatch_options_find(spec->options, option->name);
        if (earlier && !earlier->weak && earlier->node != list)
            return doc_fail(list, error, "--%s is also set on line %d; keep one of them", option->name,
                            earlier->node->line);
        sbatch_options_add(spec->options, option->name, option->value, list);
    }
    return true;
}

/* A key of the spec replaces the default, even if it is empty. `env` and `sbatch` add to theirs instead. */
static bool read_defaults(Spec *spec, const Server *server, const DocNode *own, char **error)
{
    const DocNode *defaults = server && server->spec ? server->spec->defaults : NULL;
    if (!check_keys(spec_keys, NULL, defaults, error))
        return false;
    for (guint i = 0; i < doc_count(defaults); i++) {
        const SpecKey *key = spec_key_find(spec_keys, doc_key(defaults, i)->text);
        bool adds = key->type == &type_env || g_str_equal(key->name, "sbatch"), replaced = false;
        for (guint n = 0; n < doc_count(own); n++)
            if (doc_same_key(doc_key(own, n)->text, key->name))
                replaced = !adds || doc_is_empty(doc_value(own, n));
        if (!replaced && !read_value(spec, key, doc_value(defaults, i), error))
            return false;
    }
    spec->default_env = g_steal_pointer(&spec->env);
    if (!read_sbatch_list(spec, g_steal_pointer(&spec->sbatch), error))
        return false;

    /* These two may come from the environment instead. */
    if (server && server->partition && !doc_find(defaults, "partition", error))
        sbatch_options_add(spec->options, "partition", server->partition, own);
    if (server && server->account && !doc_find(defaults, "account", error))
        sbatch_options_add(spec->options, "account", server->account, own);
    for (guint i = 0; i < spec->options->len; i++)
        ((SbatchOption *)spec->options->pdata[i])->weak = true;
    return true;
}

/* #SBATCH lines are comments to YAML, so without this a job would quietly lose what they ask for. */
static bool check_not_a_script(GBytes *bytes, bool parsed, char **error)
{
    g_autofree char *text = g_bytes_get_size(bytes) <= DOC_MAX_SIZE ? typing_decode(bytes) : NULL;
    DocNode place = {.file = SPEC_FILE, .line = 1, .column = 1};
    for (const char *line = text; line; place.line++) {
        if (strncmp(line, "#SBATCH", 7) == 0 || (!parsed && line == text && g_str_has_prefix(line, "#!"))) {
            g_clear_pointer(error, g_free);
            return doc_fail(&place, error,
                            "this is a line of a batch script, not of a spec; save the script "
                            "beside spec.yaml as job.sh, and write `script: job.sh` here");
        }
        line = strchr(line, '\n');
        line = line ? line + 1 : NULL;
    }
    return true;
}

static Spec *spec_new(void)
{
    Spec *spec = g_new0(Spec, 1);
    spec->options = sbatch_options_new();
    return spec;
}

Spec *spec_read(GBytes *text, const Server *server, char **error)
{
    g_autoptr(Spec) spec = spec_new();
    spec->document = doc_parse(SPEC_FILE, text, error);
    if (!check_not_a_script(text, spec->document != NULL, error) || !spec->document)
        return NULL;
    const DocNode *root = doc_root(spec->document);
    bool valid = check_keys(spec_keys, NULL, root, error) && read_defaults(spec, server, root, error) &&
                 read_map(spec, spec_keys, NULL, root, error) &&
                 read_sbatch_list(spec, spec->sbatch, error) && spec_apply_rules(spec, error);
    return valid ? g_steal_pointer(&spec) : NULL;
}

bool spec_check_defaults(const Server *server, char **error)
{
    g_autoptr(Spec) spec = spec_new();
    *error = NULL;
    return read_defaults(spec, server, NULL, error);
}

void spec_free(Spec *spec)
{
    if (!spec)
        return;
    g_ptr_array_unref(spec->options);
    doc_unref(spec->document);
    g_free(spec);
}
