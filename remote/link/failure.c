#include "remote/link/failure.h"

#include "remote/base/text.h"

#include <string.h>

#define RESUME "write `reconnect` to the mount's ctl, or mount again"

/* HOST stands for the host. */
static const char *const remedies[] = {
    [FAILURE_NETWORK] = "check the network or VPN, and that `ssh HOST` works",
    [FAILURE_NAME] = "check the spelling of the host, your ssh configuration, and the network or VPN",
    [FAILURE_SHELL] = "check that `ssh HOST /bin/sh -c true` works, and what your shell's startup files do",
    [FAILURE_SLURM] =
        "check `cluster` and SLURM_CLUSTERS against `sacctmgr show clusters`, and that `sinfo` works there",
    [FAILURE_OTHER_CLUSTER] =
        "give each cluster a server of its own in ~/.cluster.yaml, or another -o state=FOLDER",
    [FAILURE_LOGIN] = "check the user name and key with `ssh HOST`; then mount again, or resume a mount with "
                      "`slurmfs --login MOUNTPOINT`",
    [FAILURE_KEY_UNKNOWN] =
        "run `ssh HOST` once, and accept the key if its fingerprint is the one that the site "
        "publishes; then " RESUME,
    [FAILURE_KEY_CHANGED] = "ask the site whether the key was replaced; only if so, remove the old one as "
                            "`ssh HOST` explains and accept the new one; then " RESUME,
    [FAILURE_KEY_REVOKED] = "do not log in; ask the site for its current host key",
    [FAILURE_SETUP] = "fix the host name or the ssh configuration until `ssh HOST` works; then " RESUME,
    [FAILURE_LIBSSH2] = "mount with -o link=auto or -o link=openssh",
};

/* The first row found anywhere in the output decides. Without `words`, the line that holds it is quoted. */
static const struct {
    const char *sign;
    FailureKind kind;
    const char *words;
} signs[] = {
    {"REVOKED HOST KEY", FAILURE_KEY_REVOKED, FAILURE_REVOKED_WORDS},
    {"revoked by file", FAILURE_KEY_REVOKED, FAILURE_REVOKED_WORDS},
    {"IDENTIFICATION HAS CHANGED", FAILURE_KEY_CHANGED, FAILURE_CHANGED_WORDS},
    {"Host key verification failed", FAILURE_KEY_UNKNOWN, "its host key is not known or was not accepted"},
    {"Permission denied (", FAILURE_LOGIN, NULL},
    {"Too many authentication failures", FAILURE_LOGIN, NULL},
    {"Permission denied, please try again", FAILURE_LOGIN, "the password was refused"},
    {"Authentication failed", FAILURE_LOGIN, NULL},
    {"account has expired", FAILURE_LOGIN, NULL},
    {"password has expired", FAILURE_LOGIN, NULL},
    {"account is currently not available", FAILURE_LOGIN, NULL},
    {"Unable to negotiate", FAILURE_SETUP, NULL},
    {"Bad configuration option", FAILURE_SETUP, NULL},
    {"Bad owner or permissions", FAILURE_SETUP, NULL},
    {"Could not resolve hostname", FAILURE_NAME, NULL},
    {"connect to host", FAILURE_NETWORK, NULL},
    {"open failed", FAILURE_NETWORK, NULL},
    {"timed out", FAILURE_NETWORK, NULL},
    {"not responding", FAILURE_NETWORK, NULL},
    {"closed by remote host", FAILURE_NETWORK, NULL},
};

Failure *failure_new(FailureKind kind, const char *host, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *words = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *line = g_strdup_printf("%s: %.400s", host, words);
    g_autofree char *shown = text_printable(host);
    g_autofree char *quoted = text_quote(shown);
    g_autofree char *command = g_strconcat(host[0] == '-' ? "ssh -- " : "ssh ", quoted, NULL);
    GString *remedy = g_string_new(remedies[kind]);
    text_replace(remedy, "ssh HOST", command);

    Failure *failure = g_new(Failure, 1);
    *failure = (Failure){kind, text_printable(line), g_string_free(remedy, FALSE)};
    return failure;
}

/* ssh says these when all is well, or after the cause. */
static bool is_chatter(const char *line)
{
    static const char *const starts[] = {
        "Authenticated ",       "Transferred: ",     "Bytes per second",
        "Warning: Permanently", "Disconnected from", "OpenSSH_",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
        if (g_str_has_prefix(line, starts[i]))
            return true;
    return !*line;
}

bool failure_line_is_instruction(const char *line)
{
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (strstr(line, signs[i].sign))
            return strstr(line, "try again");
    return !is_chatter(line);
}

Failure *failure_from_output(const char *host, const char *output, FailureKind kind, const char *otherwise)
{
    g_auto(GStrv) lines = g_strsplit_set(output, "\r\n", -1);
    const char *last = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++) {
        for (char **line = lines; *line; line++) {
            if (!strstr(*line, signs[i].sign))
                continue;
            const char *words = g_str_has_prefix(*line, "ssh: ") ? *line + strlen("ssh: ") : *line;
            if (signs[i].words)
                words = signs[i].words;
            return failure_new(signs[i].kind, host, "%s%s",
                               signs[i].kind == FAILURE_LOGIN ? "the login was refused: " : "", words);
        }
    }
    for (char **line = lines; *line; line++)
        if (!is_chatter(g_strstrip(*line)))
            last = *line;
    return last ? failure_new(kind, host, "%s: %s", otherwise, last)
                : failure_new(kind, host, "%s", otherwise);
}

void failure_free(Failure *failure)
{
    if (!failure)
        return;
    g_free(failure->error);
    g_free(failure->remedy);
    g_free(failure);
}

bool failure_is_final(const Failure *failure)
{
    return failure->kind >= FAILURE_LOGIN;
}
