#include "remote/link/trust.h"

#include "remote/link/child.h"

#include <string.h>

struct Trust {
    const Target *target;
    GHashTable *types, *known, *revoked; /* sets; keys are in base64 */
    bool has_authority;
};

void trust_free(Trust *trust)
{
    if (!trust)
        return;
    g_hash_table_unref(trust->types);
    g_hash_table_unref(trust->known);
    g_hash_table_unref(trust->revoked);
    g_free(trust);
}

/* [@MARKER] HOSTS TYPE KEY [COMMENT] */
static void take_line(Trust *trust, char *line)
{
    char *rest = NULL, *words[4] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        words[i] = strtok_r(i ? NULL : line, " \t\r", &rest);

    if (!words[2] || words[0][0] == '#')
        return;
    if (words[0][0] != '@') {
        g_hash_table_add(trust->types, g_strdup(words[1]));
        g_hash_table_add(trust->known, g_strdup(words[2]));
    } else if (words[3] && g_str_equal(words[0], "@revoked")) {
        g_hash_table_add(trust->revoked, g_strdup(words[3]));
    } else {
        trust->has_authority = true;
    }
}

/* Returns whether the file's verdict is known. */
static bool search_file(Trust *trust, const char *name, const char *written)
{
    g_autofree char *path = target_path(written);
    if (!path)
        return g_str_equal(written, "none");
    /* With a space it may be two files, the second with a relative name. */
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return !strchr(path, ' ');

    g_autofree char *out = NULL, *err = NULL;
    int status = child_run((const char *[]){"ssh-keygen", "-F", name, "-f", path, NULL},
                           trust->target->timeout_ms, &out, &err);
    g_auto(GStrv) lines = g_strsplit(out, "\n", -1);
    for (char **line = lines; *line; line++)
        take_line(trust, *line);
    return status == 0 || status == 1;
}

static char *recorded_name(const Target *target)
{
    const char *host = target_get(target, "hostname"), *port = target_get(target, "port");
    if (*target_get(target, "hostkeyalias"))
        return g_strdup(target_get(target, "hostkeyalias"));
    return g_str_equal(port, "22") ? g_strdup(host) : g_strdup_printf("[%s]:%s", host, port);
}

Trust *trust_load(const Target *target, Failure **failure)
{
    g_autoptr(Trust) trust = g_new(Trust, 1);
    *trust = (Trust){
        .target = target,
        .types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .revoked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    g_autofree char *name = recorded_name(target);
    g_autofree char *all = g_strconcat(target_get(target, "userknownhostsfile"), "\n",
                                       target_get(target, "globalknownhostsfile"), NULL);
    /* ssh -G joins the names with spaces, and does not quote those that hold one. */
    g_auto(GStrv) files = g_regex_split_simple("\n| (?=[/~%$])", all, G_REGEX_RAW, 0);

    for (char **file = files; *file; file++) {
        if (**file && !search_file(trust, name, *file)) {
            *failure = failure_new(FAILURE_LIBSSH2, target->host, "only OpenSSH can search %s", *file);
            return NULL;
        }
    }
    if (trust->has_authority)
        *failure = failure_new(FAILURE_LIBSSH2, target->host, "libssh2 cannot check a host certificate");
    else if (g_hash_table_size(trust->known) == 0)
        *failure = failure_new(FAILURE_KEY_UNKNOWN, target->host, "its host key is not known");
    else
        return g_steal_pointer(&trust);
    return NULL;
}

char *trust_algorithms(const Trust *trust)
{
    g_auto(GStrv) allowed = g_strsplit(target_get(trust->target, "hostkeyalgorithms"), ",", -1);
    GString *list = g_string_new(NULL);

    for (char **name = allowed; *name; name++) {
        bool rsa = g_str_equal(*name, "rsa-sha2-256") || g_str_equal(*name, "rsa-sha2-512");
        if (g_hash_table_contains(trust->types, rsa ? "ssh-rsa" : *name))
            g_string_append_printf(list, "%s%s", list->len ? "," : "", *name);
    }
    return g_string_free(list, FALSE);
}

Failure *trust_check(const Trust *trust, const void *key, size_t length)
{
    const char *host = trust->target->host;
    g_autofree char *coded = g_base64_encode(key, length);

    if (g_hash_table_contains(trust->revoked, coded))
        return failure_new(FAILURE_KEY_REVOKED, host, FAILURE_REVOKED_WORDS);
    if (g_hash_table_contains(trust->known, coded))
        return NULL;
    if (!target_uses(trust->target, "stricthostkeychecking"))
        return failure_new(FAILURE_LIBSSH2, host,
                           "its host key has changed, which only OpenSSH can overlook");
    return failure_new(FAILURE_KEY_CHANGED, host, FAILURE_CHANGED_WORDS);
}
