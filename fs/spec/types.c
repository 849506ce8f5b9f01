#include "fs/spec/types.h"

#include "fs/config/typing.h"
#include "fs/spec/points.h"
#include "fs/spec/units.h"

#include <string.h>

#define SCALAR "{'type': ['string', 'number', 'boolean']}"
#define ONE_OR_MORE "{'type': ['string', 'number', 'array'], 'items': " SCALAR "}"
#define TEXT_OR_NUMBER "{'type': ['string', 'number']}"

enum {
    MAX_ARGUMENT = 100000, /* Linux passes no single argument or variable over 128 KiB */
};

static char *accepted(bool valid)
{
    return valid ? g_strdup("") : NULL;
}

static char *refuse(const DocNode *node, const char *key, const char *expected, char **error)
{
    return doc_fail_null(node, error, "`%s` cannot be `%.60s`; write %s", key, node->text, expected);
}

static bool expect_short(const DocNode *node, const char *key, char **error)
{
    return strlen(node->text) <= MAX_ARGUMENT ||
           doc_fail(node, error, "a value of `%s` is over 100 kB; put it in a file beside the spec", key);
}

static bool expect_line(const DocNode *node, const char *key, char **error)
{
    return doc_expect_line(node, key, error) && expect_short(node, key, error);
}

static bool expect_value(const DocNode *node, const char *key, char **error)
{
    return doc_expect_text(node, key, error) && expect_short(node, key, error);
}

/* One value, or a list of them. */
static bool expect_each(const DocNode *list, const char *key,
                        bool (*expect)(const DocNode *, const char *, char **), char **error)
{
    if (list->kind == DOC_MAP)
        return doc_fail(list, error, "`%s` takes a value or a list such as [a, b], not keys", key);
    for (guint i = 0; i < doc_count(list); i++)
        if (!expect(doc_item(list, i), key, error))
            return false;
    return true;
}

char *type_read(const ValueType *type, const DocNode *node, const char *key, char **error)
{
    if (type->each && !expect_each(node, key, type->each, error))
        return NULL;
    if (type->each || type->read)
        return type->read ? type->read(node, key, error) : g_strdup("");
    if (!expect_line(node, key, error))
        return NULL;

    gint64 count = units_count(node->text);
    char *value = NULL;
    if (type->most)
        value = count >= type->least && count <= type->most ? g_strdup_printf("%d", (int)count) : NULL;
    else if (!type->pattern ||
             (strlen(node->text) <= 200 &&
              g_regex_match_simple(type->pattern, node->text, G_REGEX_CASELESS | G_REGEX_RAW, 0)))
        value = type->convert ? type->convert(node) : g_strdup(node->text);
    return value ? value : refuse(node, key, type->expected, error);
}

const ValueType type_line = {SCALAR};

const ValueType type_lines = {ONE_OR_MORE, expect_line};

/* A list, or text with commas, as one comma-separated word. */
static char *read_words(const DocNode *node, const char *key, char **error)
{
    if (doc_count(node) == 0)
        return doc_fail_null(node, error, "`%s` is an empty list; fill it in or remove it", key);
    GString *joined = g_string_new(NULL);
    for (guint i = 0; i < doc_count(node); i++) {
        g_string_append(joined, i ? "," : "");
        for (const char *at = doc_item(node, i)->text; *at; at++)
            if (*at != ' ' || joined->len == 0 || joined->str[joined->len - 1] != ',')
                g_string_append_c(joined, *at);
    }
    return g_string_free(joined, FALSE);
}
const ValueType type_words = {ONE_OR_MORE, expect_line, read_words};

static char *convert_flag(const DocNode *line)
{
    return doc_flag(line) < 0 ? NULL : g_strdup(doc_flag(line) ? "true" : "false");
}
const ValueType type_flag = {"{'enum': [true, false, 'yes', 'no', 'on', 'off']}", .expected = "true or false",
                             .convert = convert_flag};

static char *convert_exclusive(const DocNode *line)
{
    static const char *const scopes[] = {"user", "mcs", "topo", NULL};
    return g_strv_contains(scopes, line->text) ? g_strdup(line->text) : convert_flag(line);
}
const ValueType type_exclusive = {"{'enum': [true, false, 'yes', 'no', 'user', 'mcs', 'topo']}",
                                  .expected = "true or false", .convert = convert_exclusive};

const ValueType type_count = {"{'type': 'integer', 'minimum': 0}", .expected = "a whole number, such as 3",
                              .most = G_MAXINT32};

const ValueType type_positive = {"{'type': 'integer', 'minimum': 1}", .expected = "a whole number from 1 up",
                                 .least = 1, .most = G_MAXINT32};

const ValueType type_port = {"{'type': 'integer', 'minimum': 1, 'maximum': 65535}",
                             .expected = "a port from 1 to 65535", .least = 1, .most = 65535};

const ValueType type_nodes = {TEXT_OR_NUMBER, .expected = "a number from 1 up, or a range such as 2-4",
                              .pattern = "^0*[1-9]\\d*k?([-,:]\\d+k?)*$"};

const ValueType type_gpus = {TEXT_OR_NUMBER, .expected = "a number, or a type and a number such as a100:2",
                             .pattern = "^([\\w.+-]+:)?\\d+(,([\\w.+-]+:)?\\d+)*$"};

static char *convert_signal(const DocNode *line)
{
    return g_ascii_strup(line->text, -1);
}
const ValueType type_signal = {TEXT_OR_NUMBER, .expected = "[B:]SIGNAL[@SECONDS], such as B:USR1@60",
                               .pattern = "^([RB]{1,2}:)?[A-Z0-9]+(@\\d+)?$", .convert = convert_signal};

static char *convert_signal_name(const DocNode *line)
{
    return g_strdup(units_signal(line->text));
}
const ValueType type_signal_name = {TEXT_OR_NUMBER, .expected = "USR1, USR2, TERM, INT, HUP or the like",
                                    .convert = convert_signal_name};

const ValueType type_runtime = {"{'enum': ['pyxis', 'apptainer']}", .expected = "pyxis or apptainer",
                                .pattern = "^(pyxis|apptainer)$"};

const ValueType type_arch = {"{'enum': ['x86_64', 'aarch64', 'ppc64le']}",
                             .expected = "x86_64, aarch64 or ppc64le",
                             .pattern = "^(?-i)(x86_64|aarch64|ppc64le)$"};

static char *convert_memory(const DocNode *line)
{
    gint64 bytes = units_bytes(line->text, 1 << 20);
    if (bytes <= 0)
        return bytes ? NULL : g_strdup("0");
    gint64 megabytes = (bytes + (1 << 20) - 1) >> 20;
    bool whole = megabytes % 1024 == 0;
    return g_strdup_printf("%" G_GINT64_FORMAT "%c", whole ? megabytes / 1024 : megabytes, whole ? 'G' : 'M');
}
const ValueType type_memory = {TEXT_OR_NUMBER, .expected = "a size such as 16G or 500M",
                               .convert = convert_memory};

static char *convert_size(const DocNode *line)
{
    return accepted(units_bytes(line->text, 0) > 0);
}
const ValueType type_size = {"{'type': 'string'}", .expected = "a size with a unit, such as 5G",
                             .convert = convert_size};

static char *convert_time(const DocNode *line)
{
    if (g_ascii_strcasecmp(line->text, "unlimited") == 0 || g_ascii_strcasecmp(line->text, "infinite") == 0)
        return g_strdup("UNLIMITED");
    gint64 seconds = units_seconds(line->text, 60);
    return seconds < 0 || seconds > G_MAXINT32 ? NULL : units_format_seconds(seconds);
}
const ValueType type_time = {TEXT_OR_NUMBER, .expected = "a duration such as 2h, 90m, 1d12h or 12:00:00",
                             .convert = convert_time};

static char *convert_before(const DocNode *line)
{
    gint64 seconds = units_seconds(line->text, 1);
    return accepted(seconds > 0 && seconds <= 65535);
}
const ValueType type_before = {TEXT_OR_NUMBER, .expected = "from 1s to 18h, such as 5m",
                               .convert = convert_before};

static char *convert_interval(const DocNode *node)
{
    gint64 seconds = units_seconds(node->text, 60);
    return accepted(seconds >= 5 && seconds <= 30 * 24 * 3600L);
}
const ValueType type_interval = {TEXT_OR_NUMBER, .expected = "from 5s to 30d, such as 10m",
                                 .convert = convert_interval};

static char *convert_idle(const DocNode *line)
{
    gint64 seconds = units_seconds(line->text, 60);
    return accepted(seconds > 0 && seconds <= G_MAXINT32);
}
const ValueType type_idle = {TEXT_OR_NUMBER, .expected = "a duration such as 30m or 2h",
                             .convert = convert_idle};

/* N, N-M or N-M:STEP. */
static bool is_range(char *text)
{
    char *step = strchr(text, ':'), *last = strchr(text, '-');
    if (step)
        *step++ = '\0';
    if (last)
        *last++ = '\0';
    gint64 first = units_count(text);
    return first >= 0 && (!last || units_count(last) >= first) && (!step || (last && units_count(step) > 0));
}

static char *read_array(const DocNode *node, const char *key, char **error)
{
    g_autofree char *text = read_words(node, key, error);
    if (!text)
        return NULL;
    g_auto(GStrv) halves = g_strsplit(text, "%", 2);
    g_auto(GStrv) ranges = g_strsplit(halves[0], ",", -1);
    bool valid = ranges[0] && (!halves[1] || units_count(halves[1]) >= 0);
    for (GStrv range = ranges; valid && *range; range++)
        valid = is_range(*range);
    if (valid)
        return g_steal_pointer(&text);
    return doc_fail_null(node, error,
                         "`%s` cannot be `%.60s`; write task numbers such as 0-9, 1,3,5, 0-20:2 or 0-99%%4",
                         key, text);
}
const ValueType type_array = {ONE_OR_MORE, expect_line, read_array};

static char *convert_log(const DocNode *line)
{
    return g_str_has_suffix(line->text, "/") || g_str_equal(line->text, "~") ? NULL : g_strdup(line->text);
}
const ValueType type_log = {"{'type': 'string'}", .expected = "a file, not a folder, such as logs/%j.out",
                            .convert = convert_log};

static bool expect_inner_path(const DocNode *node, const char *key, char **error)
{
    if (!expect_line(node, key, error))
        return false;
    g_auto(GStrv) parts = g_strsplit(node->text, "/", -1);
    if (*node->text != '/' && *node->text != '~' && !g_strv_contains((const char *const *)parts, ".."))
        return true;
    return refuse(node, key, "a relative path without `..`", error) != NULL;
}
const ValueType type_inner_paths = {ONE_OR_MORE, expect_inner_path};

static char *read_options(const DocNode *node, const char *key, char **error)
{
    if (doc_count(node) > 256)
        return doc_fail_null(node, error, "`%s` has over 256 options; keep those that matter", key);
    if (doc_count(node) > 0 && *doc_item(node, 0)->text != '-')
        return refuse(doc_item(node, 0), key, "options with their dashes, such as [--nice=10]", error);
    return g_strdup("");
}
const ValueType type_options = {ONE_OR_MORE, expect_line, read_options};

/* Finds what YAML or a word processor did to shell text that would still run, but wrongly. */
static bool expect_shell(const DocNode *node, const char *key, char **error)
{
    if (!doc_expect_text(node, key, error))
        return false;
    if (node->folded && strstr(node->text, "\\ "))
        return doc_fail(node, error,
                        "YAML joins these lines, which breaks the \\ at their ends; write `%s: |` "
                        "and the lines indented below it",
                        key);
    char quote = '\0';
    for (const char *at = node->text; *at; at++) {
        bool starts_word = at == node->text || g_ascii_isspace(at[-1]) || at[-1] == '=';
        size_t dash = typing_dash(at);
        if (*at == '\\' && quote != '\'' && at[1])
            at++;
        else if (quote)
            quote = *at == quote ? '\0' : quote;
        else if (*at == '"' || *at == '\'')
            quote = *at;
        else if (at[0] == '<' && at[1] == '<')
            return true; /* a here-document may hold any prose */
        else if (*at == '#' && starts_word)
            at += strcspn(at, "\n") - 1;
        else if (typing_space(at) || (starts_word && (typing_quote(at) || (dash && at[dash] > ' '))))
            return doc_fail(node, error, "in `%s`, %s", key, typing_explain_start(at));
    }
    if (quote && node->commented)
        return doc_fail(node, error,
                        "YAML ends this value at the #, even inside its quotes; write `%s: |` and "
                        "the text indented on the next line",
                        key);
    return true;
}
const ValueType type_shell = {ONE_OR_MORE, expect_shell};

static char *read_command(const DocNode *node, const char *key, char **error)
{
    if (node->kind != DOC_LIST) {
        if (!expect_shell(node, key, error))
            return NULL;
        return accepted(node->text[strspn(node->text, " \t\n")] ||
                        doc_fail(node, error, "`command` is empty; write what to run"));
    }
    if (doc_count(node) == 0)
        return doc_fail_null(node, error, "`command` is an empty list; write what to run");
    if (!expect_each(node, key, expect_value, error))
        return NULL;
    const DocNode *program = doc_item(node, 0);
    if (!*program->text || *program->text == '-' || program->text[strcspn(program->text, "/ ")] == ' ')
        return refuse(program, key,
                      "a program first, since a list is exact arguments; or `command: |` and "
                      "shell lines indented below it",
                      error);
    return g_strdup("");
}
const ValueType type_command = {"{'type': ['string', 'boolean', 'array'], 'items': " SCALAR "}",
                                .read = read_command};

static char *read_arguments(const DocNode *node, const char *key, char **error)
{
    if (node->kind != DOC_LIST && strpbrk(node->text, " \t\n"))
        return refuse(node, key, "a list such as [a, b], since each item is one exact argument", error);
    return g_strdup("");
}
const ValueType type_arguments = {ONE_OR_MORE, expect_value, read_arguments};

static bool expect_name(const DocNode *node, const char *key, char **error)
{
    if (!expect_line(node, key, error))
        return false;
    const char *name = node->text;
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
    /* What follows a = may be a secret, so it is not repeated. */
    if (name[length] || g_ascii_isdigit(*name))
        return doc_fail(node, error,
                        "`%.*s` in `%s` is not the name of a variable; use letters, digits and _",
                        (int)MIN(strcspn(name, "=") + 1, 60), name, key);
    return !points_is_fixed_variable(name) ||
           doc_fail(node, error, "bash does not let `%s` be set; choose another name", name);
}
const ValueType type_names = {ONE_OR_MORE, expect_name};

static char *read_env(const DocNode *node, const char *key, char **error)
{
    bool valid = doc_expect_map(node, key, "{OMP_NUM_THREADS: 4}", error);
    for (guint i = 0; valid && i < doc_count(node); i++)
        valid = expect_name(doc_key(node, i), key, error) &&
                expect_value(doc_value(node, i), doc_key(node, i)->text, error);
    return accepted(valid);
}
const ValueType type_env = {
    "{'type': 'object', 'additionalProperties': {'type': ['string', 'number', 'boolean', 'null']}}",
    .read = read_env};

static char *read_sweep(const DocNode *node, const char *key, char **error)
{
    g_auto(Points) points = points_new(error);
    bool names_sheet = node->kind == DOC_TEXT && !strpbrk(node->text, "=[{");
    return accepted(names_sheet ? expect_line(node, key, error) : points_read(&points, node));
}
const ValueType type_sweep = {"{'type': ['object', 'array', 'string'], 'items': {'type': 'object'}, "
                              "'additionalProperties': {'anyOf': [" ONE_OR_MORE
                              ", {'type': 'object', 'required': ['range']}]}}",
                              .read = read_sweep};
const ValueType type_builder = {"{'enum': ['job', 'login']}", .expected = "job or login",
                                .pattern = "^(job|login)$"};
