/* `set KEY=VALUE` on a job's ctl. */
#include "fs/spec/keys.h"
#include "fs/spec/spec.h"
#include "fs/spec/units.h"

#include <string.h>

/* scontrol takes any abbreviation of its keys. */
static bool picks_jobs(const char *name)
{
    static const char *const selectors[] = {"JobId", "StepId", "UserId", "UID"};
    for (size_t i = 0; i < G_N_ELEMENTS(selectors); i++)
        if (g_ascii_strncasecmp(name, selectors[i], MIN(strlen(name), strlen(selectors[i]))) == 0)
            return true;
    return false;
}

static char *convert(const SpecKey *key, const char *text, char **error)
{
    if (!*text && (key->type == &type_line || key->type == &type_words))
        return g_strdup("");
    int signs = key->type == &type_time && (*text == '+' || *text == '-');
    const DocNode node = {.text = (char *)text + signs};
    /* Unlike `parallel`, scontrol has 0 to lift the limit. */
    const ValueType *type = g_str_equal(key->name, "parallel") ? &type_count : key->type;
    g_autofree char *value = type_read(type, &node, key->name, error);
    if (!value)
        return NULL;
    if (type == &type_memory)
        return g_strdup_printf("%" G_GINT64_FORMAT, units_bytes(value, 1 << 20) >> 20);
    if (type == &type_flag)
        return g_strdup_printf("%d", doc_flag(&node));
    return g_strdup_printf("%.*s%s", signs, text, value);
}

char *spec_update_argument(const char *assignment, char **error)
{
    static const DocNode nowhere = {0};
    *error = NULL;
    size_t length = strspn(assignment, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-");
    const char *equals = assignment + length + (assignment[length] == '+');
    if (!g_ascii_isalpha(*assignment) || *equals != '=')
        return doc_fail_null(&nowhere, error, "`%.60s` is not KEY=VALUE; write for example `set time=2h`",
                             assignment);
    if (assignment[length - 1] == '-')
        length--;
    g_autofree char *name = g_strndup(assignment, length);
    const SpecKey *key = spec_key_find(spec_keys, name);
    if (!key && picks_jobs(name))
        return doc_fail_null(&nowhere, error, "`%s` would pick another job; write to that job's own ctl",
                             name);
    /* WorkDir is scontrol's own as well as a spec key. */
    if (!key || (!key->update && g_str_equal(name, "WorkDir")))
        return g_strdup(assignment);
    if (!key->update)
        return doc_fail_null(&nowhere, error,
                             "`%s` cannot be changed once a job is submitted; cancel it and save the spec "
                             "again",
                             key->name);
    /* time+=1h is time=+1h. */
    g_autofree char *typed =
        g_strdup_printf("%.*s%s", (int)(equals - assignment - length), assignment + length, equals + 1);
    if (equals != assignment + length && key->type != &type_time)
        return g_strdup(assignment);
    g_autofree char *value = convert(key, typed, error);
    return value ? g_strconcat(key->update, "=", value, NULL) : NULL;
}
