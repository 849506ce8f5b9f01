/* `secrets` and `secrets_file`. */
#include "fs/config/typing.h"
#include "fs/spec/build.h"

#include <string.h>

/* The value of the last line for `name`, as in a .env file: with or without `export` and quotes. Or NULL. */
static char *find_value(const char *text, const char *name)
{
    g_autofree char *pattern = g_strdup_printf(
        "^[ \\t]*(?:export[ \\t]+)?%s[ \\t]*=[ \\t]*(?|\"([^\"]*)\"|'([^']*)'|(.*?))(?:[ \\t]+#.*)?[ \\t\\r]*$",
        name);
    g_autoptr(GRegex) line = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    char *value = NULL;

    for (g_regex_match(line, text, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_free(value);
        value = g_match_info_fetch(match, 1);
    }
    return value;
}

static char *read_file(Build *build, const DocNode *node)
{
    const SpecInput *input = build->input;
    g_autofree char *path = build_path(node->text, input->local_home, "/");
    g_autoptr(GBytes) content = NULL;
    int error = input->read_file(path, SPEC_MAX_SIZE, &content, input->data);
    char *text = error ? NULL : typing_decode(content);

    if (!text)
        doc_fail(node, build->error, "cannot read %s: %s", path,
                 error ? g_strerror(-error) : "it is not text");
    return text;
}

bool build_secrets(Build *build)
{
    const Spec *spec = build->spec;
    Plan *plan = build->plan;
    g_autofree char *text =
        spec->secrets && spec->secrets_file ? read_file(build, spec->secrets_file) : g_strdup("");

    g_strfreev(plan->secrets);
    plan->secrets = build_texts(spec->secrets);
    for (guint i = 0; text && plan->secrets[i]; i++) {
        const char *name = plan->secrets[i], *exported = g_environ_getenv(build->input->environment, name);
        g_autofree char *value = find_value(text, name);
        if (value && *value)
            plan->secrets_from_file = true;
        else if (!exported || !*exported)
            return doc_fail(
                doc_item(spec->secrets, i), build->error,
                spec->secrets_file
                    ? "the secret %s is neither in `secrets_file` nor set in the mount's environment"
                    : "the secret %s is not set in the mount's environment; export it and mount "
                      "again, or name a `secrets_file`",
                name);
        plan->secret_values =
            g_environ_setenv(plan->secret_values, name, value && *value ? value : exported, TRUE);
    }
    return text != NULL;
}
