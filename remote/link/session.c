#include "remote/link/session.h"

#include "remote/link/keys.h"
#include "remote/link/trust.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#if LIBSSH2_VERSION_NUM >= 0x010b01
#define SET_CALLBACK(ssh, which, function) \
    libssh2_session_callback_set2(ssh, which, (libssh2_cb_generic *)(function))
#else
#define SET_CALLBACK(ssh, which, function) libssh2_session_callback_set(ssh, which, (void *)(function))
#endif

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

/* Settings that only OpenSSH honours. With link=libssh2, those that are mere comforts are ignored. */
static const struct {
    const char *keyword, *name;
    bool comfort;
} beyond[] = {
    {"proxyjump", "ProxyJump"},
    {"proxycommand", "ProxyCommand"},
    {"certificatefile", "CertificateFile"},
    {"pkcs11provider", "PKCS11Provider"},
    {"revokedhostkeys", "RevokedHostKeys"},
    {"knownhostscommand", "KnownHostsCommand"},
    {"verifyhostkeydns", "VerifyHostKeyDNS"},
    {"checkhostip", "CheckHostIP"},
    {"bindaddress", "BindAddress"},
    {"bindinterface", "BindInterface"},
    {"controlpath", "ControlPath", true},
    {"forwardagent", "ForwardAgent", true},
    {"gssapidelegatecredentials", "GSSAPIDelegateCredentials", true},
    {"compression", "Compression", true},
    {"setenv", "SetEnv", true},
};

static Failure *check_settings(const Target *target)
{
    for (size_t i = 0; i < G_N_ELEMENTS(beyond); i++)
        if (target_uses(target, beyond[i].keyword) && !(beyond[i].comfort && target->kind == LINK_LIBSSH2))
            return failure_new(FAILURE_LIBSSH2, target->host, "libssh2 cannot honour %s", beyond[i].name);
    if (g_ascii_strtoull(target_get(target, "requiredrsasize"), NULL, 10) > 1024)
        return failure_new(FAILURE_LIBSSH2, target->host, "libssh2 cannot honour RequiredRSASize");
    if (!target_uses(target, "pubkeyauthentication") ||
        !target_allows(target, "preferredauthentications", "publickey"))
        return failure_new(FAILURE_LIBSSH2, target->host, "the ssh configuration rules out keys");
    return NULL;
}

/* Returns 0 or an errno. */
static int await(Session *session, int fd, short events, unsigned timeout_ms)
{
    struct pollfd fds[] = {{fd, events}, {session->cancel, POLLIN}};
    int ready;
    while ((ready = poll(fds, G_N_ELEMENTS(fds), (int)timeout_ms)) < 0 && errno == EINTR)
        continue;
    if (fds[1].revents)
        return ECANCELED;
    return ready > 0 ? 0 : ETIMEDOUT;
}

void session_flush(Session *session)
{
    if (session->unsent->len == 0)
        return;
    ssize_t count = send(session->socket, session->unsent->data, session->unsent->len, MSG_NOSIGNAL);
    if (count > 0)
        g_byte_array_remove_range(session->unsent, 0, (guint)count);
    else if (errno != EAGAIN && errno != EINTR)
        session->broken = true;
}

/* libssh2 talks to the agent through the same two callbacks, on a socket that blocks. */
static ssize_t agent_result(ssize_t count)
{
    return count > 0 ? count : -ECONNRESET;
}

static ssize_t on_send(libssh2_socket_t fd, const void *bytes, size_t length, int flags, void **abstract)
{
    Session *session = *abstract;
    if (fd != session->socket)
        return agent_result(send(fd, bytes, length, MSG_NOSIGNAL));
    g_byte_array_append(session->unsent, bytes, (guint)length);
    return (ssize_t)length;
}

/* During the login the waiting is done here, where it can be cancelled, and not inside libssh2. */
static ssize_t on_receive(libssh2_socket_t fd, void *bytes, size_t length, int flags, void **abstract)
{
    Session *session = *abstract;

    if (fd != session->socket)
        return agent_result(await(session, fd, POLLIN, session->timeout_ms) ? -1
                                                                            : recv(fd, bytes, length, 0));
    while (!session->broken) {
        ssize_t count = recv(fd, bytes, length, 0);
        if (count > 0) {
            session->received += (guint64)count;
            return count;
        }
        if (count == 0 || (errno != EAGAIN && errno != EINTR))
            break;
        if (session->logged_in)
            return -EAGAIN;
        session_flush(session);
        if (await(session, fd, session->unsent->len ? POLLIN | POLLOUT : POLLIN, session->timeout_ms) != 0)
            break;
    }
    session->broken = true;
    return -ECONNRESET;
}

static void on_disconnect(LIBSSH2_SESSION *ssh, int reason, const char *message, int message_length,
                          const char *language, int language_length, void **abstract)
{
    Session *session = *abstract;
    session->dismissed = true;
}

/* Returns 0 or an errno. */
static int connect_to(Session *session, const struct addrinfo *address, unsigned timeout_ms)
{
    int error = 0, on = 1;
    socklen_t size = sizeof error;

    if (session->socket >= 0)
        close(session->socket);
    session->socket = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (session->socket < 0)
        return errno;
    setsockopt(session->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    /* Otherwise megabytes of a transfer could wait in the kernel, ahead of a cancel. */
    setsockopt(session->socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){128 * 1024}, sizeof(int));
    if (connect(session->socket, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)
        return errno;
    if ((error = await(session, session->socket, POLLOUT, timeout_ms)) == 0)
        getsockopt(session->socket, SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
}

static Failure *dial(Session *session, const Target *target)
{
    const char *name = target_get(target, "hostname"), *port = target_get(target, "port");
    const char *family = target_get(target, "addressfamily");
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *addresses = NULL;

    if (!g_str_equal(family, "any"))
        hints.ai_family = g_str_equal(family, "inet6") ? AF_INET6 : AF_INET;
    int error = getaddrinfo(name, port, &hints, &addresses);
    if (error)
        return failure_new(FAILURE_NAME, target->host, "Could not resolve hostname %s: %s", name,
                           gai_strerror(error));
    /* An address that swallows packets, as broken IPv6 does, must leave time for the next. */
    for (const struct addrinfo *each = addresses; each; each = each->ai_next)
        if ((error = connect_to(session, each, target->timeout_ms / (each->ai_next ? 3 : 1))) == 0)
            break;
    freeaddrinfo(addresses);
    return error ? failure_new(FAILURE_NETWORK, target->host, "connect to host %s port %s: %s", name, port,
                               g_strerror(error))
                 : NULL;
}

/* Returns whether libssh2 has one of `names` that the user's ssh allows. It mangles a list with unknown ones.
 */
static bool prefer(Session *session, const Target *target, const char *keyword, int method, const char *names)
{
    g_auto(GStrv) wanted = g_strsplit(names, ",", -1);
    g_autoptr(GString) list = g_string_new(NULL);
    const char **known = NULL;
    int count = libssh2_session_supported_algs(session->ssh, method, &known);

    for (char **name = wanted; *name; name++)
        for (int i = 0; i < count; i++)
            if (g_str_equal(known[i], *name) && target_allows(target, keyword, *name))
                g_string_append_printf(list, "%s%s", list->len ? "," : "", *name);
    if (count > 0)
        libssh2_free(session->ssh, (void *)known);
    return list->len && libssh2_session_method_pref(session->ssh, method, list->str) == 0;
}

static Failure *choose_algorithms(Session *session, const Target *target, const Trust *trust)
{
    /* The fastest first. */
    static const char ciphers[] = "aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr,aes256-ctr";
    static const char macs[] =
        "hmac-sha2-256,hmac-sha2-512,hmac-sha2-256-etm@openssh.com,hmac-sha2-512-etm@openssh.com";
    g_autofree char *host_keys = trust_algorithms(trust);

    if (!prefer(session, target, "hostkeyalgorithms", LIBSSH2_METHOD_HOSTKEY, host_keys))
        return failure_new(FAILURE_LIBSSH2, target->host,
                           "libssh2 %s cannot check a host key of the known type", libssh2_version(0));
    if (!prefer(session, target, "ciphers", LIBSSH2_METHOD_CRYPT_CS, ciphers) ||
        !prefer(session, target, "ciphers", LIBSSH2_METHOD_CRYPT_SC, ciphers) ||
        !prefer(session, target, "macs", LIBSSH2_METHOD_MAC_CS, macs) ||
        !prefer(session, target, "macs", LIBSSH2_METHOD_MAC_SC, macs))
        return failure_new(FAILURE_LIBSSH2, target->host,
                           "libssh2 %s has none of the allowed ciphers and MACs", libssh2_version(0));
    return NULL;
}

/* libssh2's error codes do not tell a refusal from a network that failed halfway. */
static Failure *network_failure(const Session *session, const Target *target)
{
    if (!session->broken || session->dismissed)
        return NULL;
    return failure_new(FAILURE_NETWORK, target->host, "the server fell silent or hung up during the login");
}

static Failure *shake_hands(Session *session, const Target *target, const Trust *trust)
{
    if (libssh2_session_handshake(session->ssh, session->socket) != 0) {
        /* A server that shares no algorithm says so in its first packet, which is read before it hangs up. */
        Failure *failure = network_failure(session, target);
        return failure ? failure
                       : failure_new(FAILURE_LIBSSH2, target->host,
                                     "libssh2 %s could not agree on algorithms with the server",
                                     libssh2_version(0));
    }
    const char *exchange = libssh2_session_methods(session->ssh, LIBSSH2_METHOD_KEX);
    if (!exchange || !target_allows(target, "kexalgorithms", exchange))
        return failure_new(FAILURE_LIBSSH2, target->host, "libssh2 cannot honour KexAlgorithms");
    size_t length = 0;
    const char *key = libssh2_session_hostkey(session->ssh, &length, NULL);
    return trust_check(trust, key, key ? length : 0);
}

static Failure *authenticate(Session *session, const Target *target, Keys *keys)
{
    const char *user = target_get(target, "user");
    const char *methods = libssh2_userauth_list(session->ssh, user, (unsigned)strlen(user));

    if (methods && !strstr(methods, "publickey"))
        return failure_new(FAILURE_LIBSSH2, target->host, "the server asks for %s, and libssh2 has only keys",
                           methods);
    int result = methods ? keys_offer(keys) : 0;
    if (libssh2_userauth_authenticated(session->ssh))
        return NULL;
    Failure *failure = network_failure(session, target);
    if (failure)
        return failure;
    if (result == LIBSSH2_ERROR_PUBLICKEY_UNVERIFIED && !session->dismissed)
        return failure_new(FAILURE_LIBSSH2, target->host,
                           "the server wants more than the key that libssh2 has");
    const char *obstacle = keys_obstacle(keys);
    return failure_new(FAILURE_LOGIN, target->host, "the login was refused: no key was accepted for %s%s%s",
                       user, obstacle ? "; " : "", obstacle ? obstacle : "");
}

static Failure *log_in(Session *session, const Target *target)
{
    Failure *failure = check_settings(target);
    g_autoptr(Trust) trust = failure ? NULL : trust_load(target, &failure);
    g_autoptr(Keys) keys = failure ? NULL : keys_load(target, session->ssh, &failure);

    if (!failure)
        failure = choose_algorithms(session, target, trust);
    if (!failure)
        failure = dial(session, target);
    if (!failure)
        failure = shake_hands(session, target, trust);
    return failure ? failure : authenticate(session, target, keys);
}

static void *initialise(void *unused)
{
    libssh2_init(0);
    return NULL;
}

Session *session_open(const Target *target, int cancel, Failure **failure)
{
    static GOnce once = G_ONCE_INIT;
    g_once(&once, initialise, NULL);

    g_autoptr(Session) session = g_new(Session, 1);
    *session = (Session){
        .socket = -1,
        .unsent = g_byte_array_new(),
        .cancel = cancel,
        .timeout_ms = target->timeout_ms,
    };
    session->ssh = libssh2_session_init_ex(NULL, NULL, NULL, session);
    if (!session->ssh) {
        *failure = failure_new(FAILURE_LIBSSH2, target->host, "libssh2 could not start");
        return NULL;
    }
    SET_CALLBACK(session->ssh, LIBSSH2_CALLBACK_SEND, on_send);
    SET_CALLBACK(session->ssh, LIBSSH2_CALLBACK_RECV, on_receive);
    SET_CALLBACK(session->ssh, LIBSSH2_CALLBACK_DISCONNECT, on_disconnect);
    libssh2_session_set_timeout(session->ssh, target->timeout_ms);
    if ((*failure = log_in(session, target)))
        return NULL;
    session->logged_in = true;
    libssh2_session_set_blocking(session->ssh, 0);
    return g_steal_pointer(&session);
}

void session_free(Session *session)
{
    if (!session)
        return;
    if (session->logged_in) {
        libssh2_session_disconnect(session->ssh, "closed");
        session_flush(session);
    }
    /* With every read failing, libssh2 waits for no channel to close. */
    session->broken = true;
    if (session->ssh)
        libssh2_session_free(session->ssh);
    if (session->socket >= 0)
        close(session->socket);
    g_byte_array_unref(session->unsent);
    g_free(session);
}
