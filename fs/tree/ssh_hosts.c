#include "fs/tree/ssh_hosts.h"

#include "remote/base/text.h"

#include <string.h>
#include <unistd.h>

extern const char ssh_proxy_sh[];

static bool is_plain(const char *word)
{
    return word && g_regex_match_simple("^[\\w@][\\w@.-]*\\z", word, G_REGEX_RAW, 0);
}

static void define(GString *out, const char *name, const char *value)
{
    g_string_append_printf(out, "%s=", name);
    text_append_quoted(out, value);
    g_string_append_c(out, '\n');
}

void ssh_hosts_write(const MountOptions *options, const char *user)
{
    const char *name = options->server->name;
    g_autofree char *folder = g_build_filename(options->state_dir, "ssh", NULL);
    if (!is_plain(name) || !is_plain(user) || strpbrk(folder, "\"'\\\n$%") ||
        g_mkdir_with_parents(folder, 0700) < 0)
        return;

    g_autoptr(GString) proxy = g_string_new(NULL);
    define(proxy, "mount", options->mountpoint);
    define(proxy, "cluster", name);
    define(proxy, "folder", folder);
    g_string_append(proxy, ssh_proxy_sh);
    /* The `exec` leaves alone a real host whose name happens to end the same way. */
    g_autofree char *config =
        g_strdup_printf("# Written by slurmfs while %s is mounted.\n"
                        "Match originalhost *.%s exec \"/bin/sh '%s/proxy' has '%%n'\"\n"
                        "  ProxyCommand /bin/sh '%s/proxy' connect '%%n'\n"
                        "  User %s\n"
                        "  IdentityFile \"%s/user\"\n"
                        "  IdentitiesOnly yes\n"
                        "  PreferredAuthentications publickey\n"
                        "  HostKeyAlias slurmfs-job\n"
                        "  UserKnownHostsFile \"%s/known_hosts\"\n"
                        "  StrictHostKeyChecking yes\n"
                        "  UpdateHostKeys no\n"
                        "  ControlPath none\n",
                        name, name, folder, folder, user, folder, folder);
    g_autofree char *proxy_path = g_build_filename(folder, "proxy", NULL);
    g_autofree char *config_path = g_build_filename(options->state_dir, SSH_HOSTS_NAME, NULL);
    if (g_file_set_contents_full(proxy_path, proxy->str, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL))
        g_file_set_contents_full(config_path, config, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

void ssh_hosts_remove(const MountOptions *options)
{
    g_autofree char *path = g_build_filename(options->state_dir, SSH_HOSTS_NAME, NULL);
    unlink(path);
}
