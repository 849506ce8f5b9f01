/*
 * The spec is a tree of JSON objects, whose leaves are strings of YAML. Each key at its top becomes one line,
 * so that the line of an error tells where the key came from. The mount alone judges keys and values.
 */
#include "fs/command/run_spec.h"

#include "fs/command/say.h"
#include "fs/config/settings.h"
#include "remote/base/object.h"
#include "remote/base/text.h"
#include "remote/files/local.h"

#include <string.h>

#define INTERACTIVE_IDLE "10m"
#define SOURCE_MARK "# From the file with the SHA-1 "

typedef struct {
    RunSpec *result;
    json_t *tree;
    json_t *origins; /* by key */
    char *cwd, *program;
    const char *again;
    char *source; /* the last line of the text, which names the spec file that it was made of; or NULL */
} Maker;

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
}

/* With `may_be_plain`, a word such as `false` keeps its meaning in YAML. */
static char *scalar(const char *text, bool may_be_plain)
{
    g_autoptr(json_t) string = text_json(text);
    return may_be_plain && matches("^\\w[\\w.]*$", text) ? g_strdup(text)
                                                         : json_dumps(string, JSON_ENCODE_ANY);
}

static json_t *leaf(char *taken)
{
    json_t *string = json_string(taken);
    g_free(taken);
    return string;
}

static void append_value(GString *out, const json_t *value)
{
    const char *separator = "";
    if (json_is_string(value)) {
        g_string_append(out, json_string_value(value));
        return;
    }
    g_string_append_c(out, json_is_array(value) ? '[' : '{');
    for (size_t i = 0; i < json_array_size(value); i++, separator = ", ")
        append_value(g_string_append(out, separator), json_array_get(value, i));
    for (void *each = json_object_iter((json_t *)value); each;
         each = json_object_iter_next((json_t *)value, each)) {
        g_autofree char *key = scalar(json_object_iter_key(each), true);
        g_string_append_printf(out, "%s%s: ", separator, key);
        append_value(out, json_object_iter_value(each));
        separator = ", ";
    }
    g_string_append_c(out, json_is_array(value) ? ']' : '}');
}

/* The key of `map` that is spelled like `name`, or else `name`. */
static const char *spelling(json_t *map, const char *name)
{
    for (void *each = json_object_iter(map); each; each = json_object_iter_next(map, each))
        if (doc_same_key(json_object_iter_key(each), name))
            return json_object_iter_key(each);
    return name;
}

static json_t *get(json_t *map, const char *name)
{
    return json_object_get(map, spelling(map, name));
}

static bool is_local_path(const char *way, const char *text)
{
    bool names_file = matches("(?i)^(sync(\\.from)?|script|secrets[-_]file|fetch\\.to|sweep)$", way);
    return names_file && *text && !matches("(?i)^([/~]|cluster:|(false|null)$)", text);
}

/* `way` is the keys above it, with dots. A relative path on this machine starts at `base`, unless that is
 * NULL. */
static json_t *text_value(const char *text, bool may_be_plain, const char *way, const char *base)
{
    g_autofree char *path = base && is_local_path(way, text) ? g_canonicalize_filename(text, base) : NULL;
    return leaf(scalar(path ? path : text, may_be_plain));
}

static json_t *from_node(const DocNode *node, const char *way, const char *base)
{
    if (node->kind != DOC_MAP && node->kind != DOC_LIST)
        return doc_is_empty(node) ? json_string("null") : text_value(node->text, node->plain, way, base);
    json_t *value = node->kind == DOC_MAP ? json_object() : json_array();
    for (guint i = 0; i < doc_count(node); i++) {
        if (node->kind == DOC_LIST) {
            json_array_append_new(value, from_node(doc_item(node, i), "", NULL));
            continue;
        }
        g_autofree char *below = g_strconcat(way, *way ? "." : "", doc_key(node, i)->text, NULL);
        json_object_set_new(value, doc_key(node, i)->text, from_node(doc_value(node, i), below, base));
    }
    return value;
}

/* What the mount would say of the file's form, which is lost once it is written anew. */
static bool check_form(const DocNode *node, char **error)
{
    bool valid = node->kind != DOC_MAP || doc_expect_map(node, "the spec", "command: hostname", error);
    for (guint i = 0; valid && node->items && i < node->items->len; i++)
        valid = check_form(node->items->pdata[i], error);
    return valid;
}

static void note_source(Maker *maker, const char *path, GBytes *content)
{
    g_autofree char *sum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA1, content);
    g_autofree char *whole = g_canonicalize_filename(path, maker->cwd), *printable = text_printable(whole);
    maker->source = g_strdup_printf(SOURCE_MARK "%s: %s\n", sum, printable);
}

/* A job's own `run` takes the job's own spec, so an edit to that file would go unnoticed. */
static void check_source(Maker *maker, const char *text)
{
    g_auto(GStrv) parts = g_regex_split_simple("(?m)^(" SOURCE_MARK "(\\w+): (.*)\\n)", text, G_REGEX_RAW, 0);
    g_autofree char *content = NULL;

    if (g_strv_length(parts) < 4)
        return;
    maker->source = g_strdup(parts[1]);
    g_autofree char *sum = g_file_get_contents(parts[3], &content, NULL, NULL)
                               ? g_compute_checksum_for_string(G_CHECKSUM_SHA1, content, -1)
                               : NULL;
    if (sum && !g_str_equal(sum, parts[2]))
        complain(
            "warning: %s has changed, and this runs the job's own spec.yaml; for the new one, use: run %s",
            parts[3], parts[3]);
}

static bool read_spec_file(Maker *maker, const char *path, const char *base)
{
    g_autoptr(GError) failure = NULL;
    g_autofree char *error = NULL;
    char *content = NULL;
    gsize size = 0;

    if (!g_file_get_contents(path, &content, &size, &failure))
        return complain("%s", failure->message);
    g_autoptr(GBytes) bytes = g_bytes_new_take(content, size);
    if (matches("(?m)^#SBATCH", content))
        return complain(
            "%s holds #SBATCH lines, so it is a batch script, but is named like a spec; rename it, for example to job.sh",
            path);
    g_autoptr(Document) document = doc_parse(path, bytes, &error);
    if (!document || !check_form(doc_root(document), &error))
        return complain("%s", error);
    if (maker->again)
        check_source(maker, content);
    else
        note_source(maker, path, bytes);
    const DocNode *root = doc_root(document);
    json_decref(maker->tree);
    maker->tree = from_node(root, "", base);
    for (guint i = 0; i < doc_count(root); i++)
        json_object_set_new(maker->origins, doc_key(root, i)->text,
                            leaf(text_message("%s:%d", path, doc_key(root, i)->line)));
    return true;
}

/* Takes `value`. `fetch.to=x` beside `fetch: results` turns that short form into the long one. */
static void set(Maker *maker, const char *way, json_t *value, const char *origin)
{
    static const char *const short_forms[][2] = {
        {"sync", "from"},        {"fetch", "paths"}, {"container", "image"},
        {"environment", "file"}, {"after", "ok"},
    };
    g_auto(GStrv) keys = g_strsplit(way, ".", 2);
    g_autofree char *top = g_strdup(spelling(maker->tree, keys[0]));
    json_t *old = json_object_get(maker->tree, top);
    const char *first = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(short_forms); i++)
        first = doc_same_key(short_forms[i][0], top) ? short_forms[i][1] : first;
    bool is_flag = json_is_string(value) && matches("(?i)^(true|false|null)$", json_string_value(value));
    const char *inner = keys[1]                                                     ? keys[1]
                        : json_is_object(old) && !json_is_object(value) && !is_flag ? first
                                                                                    : NULL;
    json_object_set_new(maker->origins, top, leaf(text_printable(origin)));
    if (!inner) {
        json_object_set_new(maker->tree, top, value);
        return;
    }
    json_t *map = json_is_object(old) ? json_incref(old) : json_object();
    if (first && old && map != old &&
        !(json_is_string(old) && matches("(?i)^(true|false|null)$", json_string_value(old))))
        json_object_set(map, first, old);
    json_object_set_new(map, first ? spelling(map, inner) : inner, value);
    json_object_set_new(maker->tree, top, map);
}

static bool take_assignment(Maker *maker, const char *word)
{
    g_autofree char *way = g_strndup(word, strcspn(word, "="));
    const char *value = word + strlen(way) + 1;
    g_autofree char *error = NULL;

    if (doc_same_key(way, "name")) {
        text_set(&maker->result->name, value);
        maker->result->named = true;
    } else if ((*value == '[' || *value == '{') && !matches("(?i)^(command|setup|env\\..*)$", way)) {
        g_autoptr(GBytes) text = text_to_bytes(g_strconcat("value: ", value, NULL));
        g_autoptr(Document) document = doc_parse(way, text, &error);
        if (!document || !check_form(doc_root(document), &error))
            return complain("%s", error);
        set(maker, way, from_node(doc_value(doc_root(document), 0), way, maker->cwd), word);
    } else {
        set(maker, way,
            *value || strchr(way, '.') ? text_value(value, true, way, maker->cwd) : json_string("null"),
            word);
    }
    return true;
}

static bool take_file(Maker *maker, const char *word)
{
    g_autofree char *path = g_canonicalize_filename(word, maker->cwd), *folder = g_path_get_dirname(path);

    if (maker->program || maker->again)
        return complain("`%s` is no KEY=VALUE; a command or a script's arguments go after --", word);
    maker->program = g_strdup(word);
    if (matches("(?i)\\.(ya?ml|json)$", word))
        return read_spec_file(maker, word, folder);
    if (!g_str_has_prefix(word, "cluster:") && !g_file_test(path, G_FILE_TEST_EXISTS))
        return complain("there is no file %s; a command goes after --, as in: run -- %s", path, word);
    set(maker, "script", text_value(word, false, "script", maker->cwd), word);
    return true;
}

static void take_command(Maker *maker, char **words)
{
    json_t *list = json_array();
    for (char **word = words; *word; word++)
        json_array_append_new(list, leaf(scalar(*word, false)));
    set(maker, get(maker->tree, "script") ? "args" : "command", list, "the command");
    /* `python train.py` is named after the file. */
    for (char **word = words; *word && !maker->program; word++)
        if (matches("^\\w[\\w/.-]*\\.[A-Za-z]{1,3}$", *word))
            maker->program = g_strdup(*word);
    if (!maker->program)
        maker->program = g_strdup(*words);
}

/* The nearest folder from `cwd` up that has a project's file. The one in the home folder is the
 * configuration. */
static char *find_project(const char *cwd)
{
    g_autofree char *home = path_resolve(g_get_home_dir()), *folder = g_strdup(cwd);
    for (char *slash = folder + strlen(folder); slash && slash > folder; slash = strrchr(folder, '/')) {
        *slash = '\0';
        g_autofree char *file = g_build_filename(folder, PROJECT_FILE, NULL), *real = path_resolve(folder);
        if (g_str_equal(real, home))
            return NULL;
        if (g_file_test(file, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&folder);
    }
    return NULL;
}

/* A command that is typed in a subfolder of the project runs in that subfolder of the copy. */
static void add_project(Maker *maker, bool typed_command)
{
    json_t *sync = get(maker->tree, "sync");
    g_autofree char *project =
        !sync || (json_is_object(sync) && !get(sync, "from")) ? find_project(maker->cwd) : NULL;
    if (!project)
        return;
    set(maker, sync ? "sync.from" : "sync", leaf(scalar(project, false)), PROJECT_FILE);
    if (typed_command && !g_str_equal(project, maker->cwd) && !get(maker->tree, "workdir"))
        set(maker, "workdir", leaf(scalar(maker->cwd + strlen(project) + 1, false)), "the current folder");
}

static char *name_after(const char *program)
{
    g_autofree char *base = g_path_get_basename(program ? program : "job");
    base[MIN(strcspn(base, ". "), 40)] = '\0';
    g_strcanon(base, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-", '_');
    return g_strdup(*base && *base != '-' ? base : "job");
}

static void write_text(Maker *maker)
{
    RunSpec *spec = maker->result;
    GString *text = g_string_new(RUN_MARK);
    const char *key;
    json_t *value;

    g_ptr_array_add(spec->origins, NULL);
    json_object_foreach(maker->tree, key, value)
    {
        g_autofree char *name = scalar(key, true);
        g_string_append_printf(text, "%s: ", name);
        append_value(text, value);
        g_string_append_c(text, '\n');
        g_ptr_array_add(spec->origins, g_strdup(object_text(maker->origins, key)));
    }
    spec->text = g_string_free(g_string_append(text, maker->source ? maker->source : ""), FALSE);
}

static bool is_assignment(const char *word)
{
    return matches("^[A-Za-z][\\w.-]*=", word);
}

static bool take_flag(RunSpec *spec, const char *word)
{
    bool *flag = g_str_equal(word, "-d") || g_str_equal(word, "--detach") ? &spec->detach
                 : g_str_equal(word, "-h") || g_str_equal(word, "--help") ? &spec->help
                 : g_str_equal(word, "--replace")                         ? &spec->replace
                                                                          : NULL;
    if (flag)
        *flag = true;
    return flag || complain("run has no flag %s; write a spec's keys as KEY=VALUE, and see run --help", word);
}

static bool is_true(const Maker *maker, const char *key)
{
    const char *text = json_string_value(get(maker->tree, key));
    return text && doc_flag(&(DocNode){.kind = DOC_TEXT, .text = (char *)text, .plain = true}) == 1;
}

static bool take_words(Maker *maker, char **words)
{
    g_autofree char *own = maker->again ? g_build_filename(maker->again, "spec.yaml", NULL) : NULL;
    bool valid = !own || read_spec_file(maker, own, NULL), changed = !own;
    char **end = words;

    for (char **word = words; valid && *word; word++)
        valid = g_utf8_validate(*word, -1, NULL) || complain("%s is not UTF-8, as a spec must be", *word);
    /* The file comes first, so that keys override it wherever they stand. */
    for (; valid && *end && !g_str_equal(*end, "--"); end++)
        valid =
            is_assignment(*end) || (**end == '-' ? take_flag(maker->result, *end) : take_file(maker, *end));
    for (char **word = words; valid && word < end; word++) {
        valid = !is_assignment(*word) || take_assignment(maker, *word);
        changed |= is_assignment(*word);
    }
    if (!valid)
        return false;
    bool has_command = *end && end[1], has_file = maker->program != NULL;
    if (has_command)
        take_command(maker, end + 1);
    if (!own)
        add_project(maker, !has_file);

    RunSpec *spec = maker->result;
    spec->dry_run = is_true(maker, "dry_run");
    spec->reuses = is_true(maker, "reuse");
    spec->interactive = !get(maker->tree, "command") && !get(maker->tree, "script") &&
                        !get(maker->tree, "task") && (get(maker->tree, "idle") || (!has_file && !own));
    if (spec->interactive && !get(maker->tree, "idle"))
        set(maker, "idle", json_string(INTERACTIVE_IDLE), "run");
    if (changed || has_command || spec->reuses)
        write_text(maker);
    return true;
}

RunSpec *run_spec_new(char **words, const char *again)
{
    g_autoptr(RunSpec) spec = g_new0(RunSpec, 1);
    Maker maker = {spec, json_object(), json_object(), g_get_current_dir(), .again = again};

    spec->origins = g_ptr_array_new_with_free_func(g_free);
    bool valid = take_words(&maker, words);
    if (valid && spec->named && (!*spec->name || *spec->name == '.' || strchr(spec->name, '/')))
        valid = complain("name=%s cannot be a directory in jobs/", spec->name);
    if (valid && again && spec->named)
        valid = complain("a job's own run keeps its directory; for another, use: run %s/spec.yaml name=%s",
                         again, spec->name);
    if (!spec->name)
        spec->name =
            again ? g_path_get_basename(again) : name_after(spec->interactive ? "shell" : maker.program);
    spec->named |= again != NULL;
    json_decref(maker.tree);
    json_decref(maker.origins);
    g_free(maker.cwd);
    g_free(maker.program);
    g_free(maker.source);
    return valid ? g_steal_pointer(&spec) : NULL;
}

void run_spec_free(RunSpec *spec)
{
    g_ptr_array_unref(spec->origins);
    g_free(spec->text);
    g_free(spec->name);
    g_free(spec);
}

char *run_spec_explain(const RunSpec *spec, const char *error)
{
    g_auto(GStrv) parts = g_strsplit(error, ":", 4);
    guint64 line = 0;

    if (!spec->text || g_strv_length(parts) != 4 || !g_str_equal(parts[0], "spec.yaml") ||
        !g_ascii_string_to_unsigned(parts[1], 10, 1, spec->origins->len, &line, NULL))
        return g_strdup(error);
    const char *origin = spec->origins->pdata[line - 1];
    return origin ? g_strconcat(origin, ":", parts[3], NULL) : g_strdup(g_strchug(parts[3]));
}
