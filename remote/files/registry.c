/* Writes a registry's login into Enroot's credentials on the cluster, through registry.sh. */
#include "remote/files/registry.h"

#include "remote/base/text.h"

#include <errno.h>
#include <string.h>

extern const char registry_sh[];

/* Registries that check the password on another host than the one in an image's name. */
static const char *const families[][4] = {
    {"nvcr.io", "authn.nvidia.com", NULL},
    {"docker.io", "registry-1.docker.io", "auth.docker.io", NULL},
};

typedef struct {
    void (*done)(int error, const char *message, void *data);
    void *data;
    const char *refusal;
    char *hosts;
} Login;

static void finish(Login *login, int error, const char *message)
{
    login->done(error, message, login->data);
    g_free(login->hosts);
    g_free(login);
}

static gboolean refuse(void *data)
{
    Login *login = data;
    finish(login, -EINVAL, login->refusal);
    return G_SOURCE_REMOVE;
}

static void answered(const LinkReply *reply, void *data)
{
    Login *login = data;
    g_autofree char *cause = g_strchomp(g_strdup(reply->err));
    g_autofree char *file = text_from_bytes(reply->error ? NULL : reply->out);
    g_autofree char *message = NULL;
    int error = reply->error ? -EHOSTUNREACH : reply->status ? -EIO : 0;

    if (!error)
        message = text_message("wrote the login for %s to %s", login->hosts, file);
    else if (reply->error == -ETIMEDOUT)
        message =
            text_message("the login for %s may not have been written (%s); try again", login->hosts, cause);
    else
        message = text_message("cannot write the login for %s%s%s: %s", login->hosts, *file ? " to " : "",
                               file, cause);
    finish(login, error, message);
}

/* netrc has no quoting that every curl reads. */
static bool is_token(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at == ' ' || g_ascii_iscntrl(*at))
            return false;
    }
    return *text && *text != '"';
}

static const char *refusal_of(const char *host, const char *user, const char *password)
{
    if (!g_regex_match_simple("\\A[a-z0-9][a-z0-9.-]*(:[0-9]+)?\\z", host, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return "the registry is not a host name; write it as in nvcr.io";
    if (!is_token(user))
        return "the user name is empty or holds a space or a control character, which Enroot cannot read";
    if (!is_token(password))
        return "the password is empty, starts with a quote, or holds a space or a control character, which "
               "Enroot cannot read; use an access token";
    if (*password == '$')
        return "the password starts with $, so Enroot would run it as shell code; use an access token";
    return NULL;
}

void registry_login(Link *link, const char *host, const char *user, const char *password,
                    void (*done)(int error, const char *message, void *data), void *data)
{
    Login *login = g_new0(Login, 1);

    *login = (Login){.done = done, .data = data, .refusal = refusal_of(host, user, password)};
    if (login->refusal) {
        g_idle_add(refuse, login);
        return;
    }

    /* netrc knows no ports. */
    g_autofree char *machine = g_ascii_strdown(host, (gssize)strcspn(host, ":"));
    const char *const alone[] = {machine, NULL};
    const char *const *hosts = alone;
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        if (g_strv_contains(families[i], machine))
            hosts = families[i];
    }

    GString *lines = g_string_new(NULL);
    for (const char *const *at = hosts; *at; at++)
        g_string_append_printf(lines, "machine %s login %s password %s\n", *at, user, password);
    g_autoptr(GBytes) payload = g_string_free_to_bytes(lines);
    login->hosts = g_strjoinv(" and ", (char **)hosts);
    LinkRequest request = {
        .lane = LANE_FILES, .script = registry_sh, .args = hosts, .payload = payload, .changes = true};
    link_request(link, &request, answered, login);
}
