#include "remote/link/target.h"

#include "remote/base/words.h"
#include "remote/link/child.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

enum {
    STATUS_TIMED_OUT = 124,
    STATUS_NOT_FOUND = 127,
};

Target *target_new(const LinkOptions *options, const char *host)
{
    Target *target = g_atomic_rc_box_new(Target);
    *target = (Target){
        .host = g_strdup(host),
        .ssh_config = g_strdup(options->ssh_config),
        .identity = g_strdup(options->identity),
        .timeout_ms = options->timeout_ms,
        .kind = options->kind,
        .settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    return target;
}

Target *target_ref(Target *target)
{
    return g_atomic_rc_box_acquire(target);
}

static void target_clear(void *data)
{
    Target *target = data;
    g_free(target->host);
    g_free(target->ssh_config);
    g_free(target->identity);
    g_hash_table_unref(target->settings);
}

void target_unref(Target *target)
{
    if (target)
        g_atomic_rc_box_release_full(target, target_clear);
}

const char *target_get(const Target *target, const char *keyword)
{
    const char *value = g_hash_table_lookup(target->settings, keyword);
    return value ? value : "";
}

bool target_uses(const Target *target, const char *keyword)
{
    static const char *const off[] = {"", "no", "false", "none", NULL};
    return !g_strv_contains(off, target_get(target, keyword));
}

bool target_allows(const Target *target, const char *keyword, const char *name)
{
    g_auto(GStrv) names = g_strsplit(target_get(target, keyword), ",", -1);
    return !names[0] || g_strv_contains((const char *const *)names, name);
}

char *target_path(const char *written)
{
    struct passwd entry, *found = NULL;
    char buffer[4096];

    if (strpbrk(written, "%$"))
        return NULL;
    if (written[0] == '/')
        return g_strdup(written);
    /* ssh takes the home folder from the account, not from $HOME. */
    if (!g_str_has_prefix(written, "~/") || getpwuid_r(getuid(), &entry, buffer, sizeof buffer, &found) ||
        !found)
        return NULL;
    return g_build_filename(found->pw_dir, written + 2, NULL);
}

Words *target_command(const Target *target)
{
    Words *builder = words_new();
    words_add(builder, "ssh");
    if (target->ssh_config)
        words_add_many(builder, "-F", target->ssh_config, NULL);
    if (target->identity)
        words_add_many(builder, "-i", target->identity, NULL);
    return builder;
}

GStrv target_command_end(const Target *target, Words *builder, const char *command)
{
    /* Such a host is never connected to, but its command line can be asked for. */
    if (target->host[0] == '-')
        words_add(builder, "--");
    words_add_many(builder, target->host, command, NULL);
    GStrv argv = words_end(builder);
    words_free(builder);
    return argv;
}

static bool is_host_name(const char *host)
{
    const char *at = strrchr(host, '@'), *name = at ? at + 1 : host;

    for (const char *each = host; *each; each++)
        if ((guchar)*each <= ' ' || strchr("'`\"$;&<>|(){}\x7f", *each))
            return false;
    return *name && *name != '-' && *host != '-';
}

static int ask(const Target *target, const char *option, char **out, char **err)
{
    Words *builder = target_command(target);
    words_add_many(builder, "-T", option, NULL);
    g_auto(GStrv) argv = target_command_end(target, builder, NULL);
    return child_run((const char *const *)argv, target->timeout_ms, out, err);
}

static void take_settings(Target *target, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (char **line = lines; *line; line++) {
        const char *space = strchr(*line, ' ');
        if (!space)
            continue;
        char *keyword = g_ascii_strdown(*line, space - *line);
        const char *earlier = g_hash_table_lookup(target->settings, keyword);
        g_hash_table_insert(target->settings, keyword,
                            earlier ? g_strconcat(earlier, "\n", space + 1, NULL) : g_strdup(space + 1));
    }
}

Failure *target_resolve(Target *target)
{
    if (!is_host_name(target->host))
        return failure_new(
            FAILURE_SETUP, target->host,
            "not a host name: it is empty, starts with a dash, or holds a space or shell syntax");

    g_autofree char *out = NULL, *err = NULL;
    int status = ask(target, "-G", &out, &err);
    if (status == STATUS_NOT_FOUND)
        return failure_new(FAILURE_SETUP, target->host,
                           "there is no ssh on PATH: install the OpenSSH client");
    if (status == STATUS_TIMED_OUT || status < 0)
        return failure_from_output(target->host, err, FAILURE_NETWORK, "`ssh -G` did not finish");
    if (status != 0)
        return failure_from_output(target->host, err, FAILURE_SETUP, "ssh cannot use its configuration");
    take_settings(target, out);

    if (target_uses(target, "controlpath")) {
        g_autofree char *check_out = NULL, *check_err = NULL;
        target->has_master = ask(target, "-Ocheck", &check_out, &check_err) == 0;
    }
    return NULL;
}
