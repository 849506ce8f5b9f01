#include "remote/link/keys.h"

#include "remote/link/child.h"

#include <string.h>

typedef struct {
    char *path;                           /* or NULL */
    struct libssh2_agent_publickey *held; /* or NULL; the agent's */
} Key;

struct Keys {
    const Target *target;
    LIBSSH2_SESSION *session;
    LIBSSH2_AGENT *agent;
    GPtrArray *held; /* the agent's keys that are not yet in `usable` */
    GArray *usable;  /* of Key */
    const char *obstacle;
    bool has_certificate;
};

void keys_free(Keys *keys)
{
    if (!keys)
        return;
    for (guint i = 0; i < keys->usable->len; i++)
        g_free(g_array_index(keys->usable, Key, i).path);
    g_array_unref(keys->usable);
    g_ptr_array_unref(keys->held);
    if (keys->agent)
        libssh2_agent_free(keys->agent);
    g_free(keys);
}

static void add_key(Keys *keys, const char *type, const char *path, struct libssh2_agent_publickey *held)
{
    bool rsa = g_str_equal(type, "ssh-rsa");

    if (strstr(type, "-cert-"))
        keys->has_certificate = true;
    else if (rsa && !libssh2_version(0x010b00))
        keys->obstacle = "libssh2 before 1.11 cannot use an RSA key";
    else if (!rsa && !g_str_equal(type, "ssh-ed25519") && !g_str_has_prefix(type, "ecdsa-sha2-"))
        keys->obstacle = "libssh2 cannot use a key of this type, such as a security key";
    else if (target_allows(keys->target, "pubkeyacceptedalgorithms", rsa ? "rsa-sha2-512" : type))
        g_array_append_vals(keys->usable, &(Key){g_strdup(path), held}, 1);
}

/* A key's wire form starts with the length of its type's name, in four bytes. */
static void add_held(Keys *keys, struct libssh2_agent_publickey *held)
{
    size_t length = held->blob_len > 4 ? MIN(held->blob[3], held->blob_len - 4) : 0;
    g_autofree char *type = length ? g_strndup((const char *)held->blob + 4, length) : g_strdup("");
    add_key(keys, type, NULL, held);
}

static char *agent_socket(const Target *target)
{
    const char *named = target_get(target, "identityagent");
    if (!*named || g_str_equal(named, "SSH_AUTH_SOCK"))
        named = "$SSH_AUTH_SOCK";
    return named[0] == '$' ? g_strdup(g_getenv(named + 1)) : target_path(named);
}

static void ask_agent(Keys *keys)
{
    g_autofree char *socket = agent_socket(keys->target);
    if (!socket || !(keys->agent = libssh2_agent_init(keys->session)))
        return;
    libssh2_agent_set_identity_path(keys->agent, socket);
    if (libssh2_agent_connect(keys->agent) != 0 || libssh2_agent_list_identities(keys->agent) != 0)
        return;
    for (struct libssh2_agent_publickey *held = NULL;
         libssh2_agent_get_identity(keys->agent, &held, held) == 0;)
        g_ptr_array_add(keys->held, held);
}

/* Whether the agent holds the key whose "TYPE KEY" starts `text`, which is then usable through it. */
static bool take_from_agent(Keys *keys, const char *text)
{
    g_auto(GStrv) words = g_strsplit_set(text, " \r\n", 3);

    for (guint i = 0; words[0] && words[1] && i < keys->held->len; i++) {
        struct libssh2_agent_publickey *held = keys->held->pdata[i];
        g_autofree char *coded = g_base64_encode(held->blob, held->blob_len);
        if (g_str_equal(coded, words[1])) {
            add_held(keys, g_ptr_array_remove_index(keys->held, i));
            return true;
        }
    }
    return false;
}

static void add_file(Keys *keys, const char *written)
{
    g_autofree char *path = target_path(written);
    if (!path) {
        keys->obstacle = "only OpenSSH can expand the name of the key file";
        return;
    }
    g_autofree char *certificate = g_strconcat(path, "-cert.pub", NULL);
    g_autofree char *public_path = g_strconcat(path, g_str_has_suffix(path, ".pub") ? "" : ".pub", NULL);
    g_autofree char *public = NULL, *out = NULL, *err = NULL;

    keys->has_certificate |= g_file_test(certificate, G_FILE_TEST_EXISTS);
    if (g_file_get_contents(public_path, &public, NULL, NULL) && take_from_agent(keys, public))
        return;
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return;
    /* It refuses what ssh would not use unasked: a key with a passphrase, or one that others can read. */
    if (child_run((const char *[]){"ssh-keygen", "-y", "-P", "", "-f", path, NULL}, keys->target->timeout_ms,
                  &out, &err) != 0) {
        keys->obstacle = "the key has a passphrase and is not in the agent, or its file is unusable";
    } else if (!take_from_agent(keys, out)) {
        out[strcspn(out, " ")] = '\0';
        add_key(keys, out, path, NULL);
    }
}

Keys *keys_load(const Target *target, LIBSSH2_SESSION *session, Failure **failure)
{
    g_autoptr(Keys) keys = g_new(Keys, 1);
    *keys = (Keys){
        .target = target,
        .session = session,
        .held = g_ptr_array_new(),
        .usable = g_array_new(FALSE, FALSE, sizeof(Key)),
    };
    g_auto(GStrv) files = g_strsplit(target_get(target, "identityfile"), "\n", -1);

    ask_agent(keys);
    for (char **file = files; *file; file++)
        if (!g_str_equal(*file, "none"))
            add_file(keys, *file);
    for (guint i = 0; !target_uses(target, "identitiesonly") && i < keys->held->len; i++)
        add_held(keys, keys->held->pdata[i]);

    if (keys->has_certificate)
        keys->obstacle = "libssh2 cannot use a certificate";
    if (keys->usable->len && (!keys->has_certificate || target->kind == LINK_LIBSSH2))
        return g_steal_pointer(&keys);
    *failure =
        failure_new(FAILURE_LIBSSH2, target->host, "%s",
                    keys->obstacle ? keys->obstacle : "there is no key, and libssh2 asks for no password");
    return NULL;
}

int keys_offer(Keys *keys)
{
    const char *user = target_get(keys->target, "user");
    int result = LIBSSH2_ERROR_AUTHENTICATION_FAILED;

    for (guint i = 0; i < keys->usable->len; i++) {
        const Key *key = &g_array_index(keys->usable, Key, i);
        result = key->held ? libssh2_agent_userauth(keys->agent, user, key->held)
                           : libssh2_userauth_publickey_fromfile(keys->session, user, NULL, key->path, "");
        /* A key that the server knew and that was not enough means a second factor: no other will do. */
        if (result != LIBSSH2_ERROR_AUTHENTICATION_FAILED && result != LIBSSH2_ERROR_FILE)
            break;
    }
    return result;
}

const char *keys_obstacle(const Keys *keys)
{
    return keys->obstacle;
}
