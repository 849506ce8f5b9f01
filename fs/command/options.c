#include "fs/command/options.h"

#include "fs/command/say.h"
#include "remote/link/cluster.h"

#include <math.h>
#include <string.h>

enum {
    DAY_SECONDS = 24 * 60 * 60,
    LONGEST_NAME = 200,
};

char *options_absolute_path(const char *path)
{
    bool at_home = path[0] == '~' && (!path[1] || path[1] == '/');
    g_autofree char *whole = at_home ? g_strconcat(g_get_home_dir(), path + 1, NULL) : g_strdup(path);
    return g_canonicalize_filename(whole, NULL);
}

/* Returns what follows the number, or NULL. Unlike strtod it takes no sign, exponent, hex or "inf". */
static const char *read_number(const char *text, double *number)
{
    size_t length = strspn(text, G_CSET_DIGITS ".");
    g_autofree char *digits = g_strndup(text, length);
    char *end = NULL;

    *number = g_ascii_strtod(digits, &end);
    return length && !*end ? text + length : NULL;
}

static bool read_milliseconds(const char *text, double least, unsigned *milliseconds)
{
    double seconds = 0;
    const char *unit = read_number(text, &seconds);

    if (!unit || (*unit && !g_str_equal(unit, "s")) || seconds < least || seconds > DAY_SECONDS)
        return false;
    *milliseconds = (unsigned)lround(seconds * 1000);
    return true;
}

static bool read_switch(const char *text, bool *on)
{
    static const char *const yes[] = {"yes", "true", "on", "1", NULL};
    static const char *const no[] = {"no", "false", "off", "0", NULL};
    g_autofree char *word = g_ascii_strdown(text, -1);

    *on = g_strv_contains(yes, word);
    return *on || g_strv_contains(no, word);
}

static bool read_path(const char *text, char **path)
{
    g_free(*path);
    *path = options_absolute_path(text);
    return *text;
}

static bool set_poll(MountOptions *options, const char *value)
{
    return read_milliseconds(value, 0.01, &options->poll_ms);
}

static bool set_poll_floor(MountOptions *options, const char *value)
{
    return read_milliseconds(value, 0, &options->poll_floor_ms);
}

static bool set_timeout(MountOptions *options, const char *value)
{
    return read_milliseconds(value, 0.1, &options->timeout_ms);
}

static bool set_max_sbatch(MountOptions *options, const char *value)
{
    guint64 count = 0;
    bool valid = g_ascii_string_to_unsigned(value, 10, 1, 4, &count, NULL);
    options->max_sbatch = (unsigned)count;
    return valid;
}

static bool set_keep(MountOptions *options, const char *value)
{
    double days = 0;
    const char *unit = read_number(value, &days);

    if (!unit || (*unit && !g_str_equal(unit, "d")) || days > 3650)
        return false;
    options->keep_seconds = llround(days * DAY_SECONDS);
    return true;
}

static bool set_link(MountOptions *options, const char *value)
{
    static const char *const names[] = {
        [LINK_AUTO] = "auto", [LINK_LIBSSH2] = "libssh2", [LINK_OPENSSH] = "openssh"};

    for (size_t kind = 0; kind < G_N_ELEMENTS(names); kind++) {
        if (g_strcmp0(names[kind], value) == 0) {
            options->link = (LinkKind)kind;
            return true;
        }
    }
    return false;
}

static bool set_cache_size(MountOptions *options, const char *value)
{
    static const char prefixes[] = "KMGT";
    double size = 0;
    const char *unit = read_number(value, &size);

    if (!unit || !g_regex_match_simple("^ ?([KMGT](iB)?|[KMGT]?B)?$", unit, G_REGEX_CASELESS, 0))
        return false;
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, g_ascii_toupper(*unit)) : NULL;
    if (prefix)
        size = ldexp(size, 10 * (int)(prefix - prefixes + 1));
    if (size < 1 << 20 || size > ldexp(1, 60))
        return false;
    options->cache_size = (guint64)size;
    return true;
}

static bool set_state(MountOptions *options, const char *value)
{
    return read_path(value, &options->state_dir);
}

static bool set_ssh_config(MountOptions *options, const char *value)
{
    return read_path(value, &options->ssh_config);
}

static bool set_cluster(MountOptions *options, const char *value)
{
    g_free(options->cluster);
    options->cluster = g_ascii_strdown(value, -1);
    return cluster_is_name(value);
}

static bool set_confirm(MountOptions *options, const char *value)
{
    return read_switch(value, &options->confirm);
}

static bool set_read_only(MountOptions *options, const char *value)
{
    return read_switch(value, &options->read_only);
}

static const struct {
    const char *key;
    bool (*set)(MountOptions *options, const char *value);
    const char *bare; /* the value of the key alone */
    const char *takes;
} table[] = {
    {"poll", set_poll, "", "seconds from 0.01 to 86400, as in poll=5"},
    {"poll_floor", set_poll_floor, "", "seconds from 0 to 86400, as in poll_floor=120"},
    {"timeout", set_timeout, "", "seconds from 0.1 to 86400, as in timeout=15"},
    {"max_sbatch", set_max_sbatch, "", "a number from 1 to 4, as in max_sbatch=1"},
    {"keep", set_keep, "", "days from 0 to 3650, as in keep=7"},
    {"link", set_link, "", "auto, libssh2 or openssh"},
    {"state", set_state, "", "a folder, as in state=~/slurmfs-state"},
    {"cache_size", set_cache_size, "", "a size of 1M or more, as in cache_size=500M"},
    {"ssh_config", set_ssh_config, "", "a file, as in ssh_config=~/.ssh/work"},
    {"cluster", set_cluster, "", "the name of one Slurm cluster, as in cluster=gpu"},
    {"confirm", set_confirm, "yes", "yes, no or no value"},
    {"ro", set_read_only, "yes", "yes, no or no value"},
};

/* What mount(8) passes on from fstab. It adds `rw` unasked, which therefore must not undo a server's `ro`. */
static bool is_generic(const char *key)
{
    return g_regex_match_simple(
        "^(rw|defaults|_netdev|nofail|users|owner|group|comment|a?sync|dirsync|[xX]-.*|"
        "(no)?(auto|user|dev|suid|exec|lazytime|(dir|rel|strict)?atime))$",
        key, 0, 0);
}

static GStrv option_names(void)
{
    GStrv names = g_new0(char *, G_N_ELEMENTS(table) + 1);

    for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
        names[i] = g_strdup(table[i].key);
    return names;
}

static char *key_of(const char *option)
{
    return g_strndup(option, strcspn(option, "="));
}

/* `origin` starts a complaint. */
static bool apply(MountOptions *options, const char *option, const char *origin)
{
    g_autofree char *key = key_of(option);
    const char *equals = strchr(option, '=');

    if (is_generic(key))
        return true;
    g_strdelimit(key, "-", '_');
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
        if (g_str_equal(key, table[i].key))
            return table[i].set(options, equals ? equals + 1 : table[i].bare) ||
                   complain("%s%s: %s takes %s", origin, option, key, table[i].takes);
    }
    if (g_str_equal(key, "allow_other") || g_str_equal(key, "allow_root"))
        return complain("%s%s is refused: whoever enters the mount acts as you on the cluster; leave it out",
                        origin, key);
    g_auto(GStrv) names = option_names();
    g_autofree char *known = g_strjoinv(", ", names);
    return complain("%s%s: there is no such option; there are %s", origin, option, known);
}

bool options_add(Arguments *arguments, const char *list)
{
    g_autoptr(MountOptions) trial = g_new0(MountOptions, 1);
    g_autoptr(GString) option = g_string_new(NULL);

    for (const char *at = list;; at++) {
        if (*at && *at != ',') {
            at += at[0] == '\\' && at[1] == ',';
            g_string_append_c(option, *at);
            continue;
        }
        if (option->len) {
            if (!apply(trial, option->str, "-o "))
                return false;
            g_ptr_array_add(arguments->options, g_strdup(option->str));
            g_string_truncate(option, 0);
        }
        if (!*at)
            return true;
    }
}

bool options_have(const Arguments *arguments, const char *key)
{
    for (guint i = 0; i < arguments->options->len; i++) {
        g_autofree char *given = key_of(arguments->options->pdata[i]);
        if (g_str_equal(given, key))
            return true;
    }
    return false;
}

char *options_config_path(void)
{
    return options_absolute_path("~/.cluster.yaml");
}

Config *options_load_config(void)
{
    g_autofree char *path = options_config_path();
    g_autofree char *error = NULL;
    Config *config = config_load(path, &error);

    if (!config)
        complain("%s", error);
    return config;
}

static Server *find_server(const char *cluster)
{
    g_autoptr(Config) config = options_load_config();
    if (!config)
        return NULL;

    g_autofree char *cwd = g_get_current_dir();
    g_auto(GStrv) environment = g_get_environ();
    g_auto(GStrv) names = option_names();
    g_autofree char *error = NULL;
    Server *server = config_server(config, cluster, cwd, environment, (const char *const *)names, &error);
    if (!server)
        complain("%s", error);
    return server;
}

/* Different names get different folders: a journal must never be taken for another cluster's. */
static char *folder_for(const char *base, const char *name)
{
    g_autofree char *escaped = g_uri_escape_string(name, "@,", FALSE);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
    bool usable = escaped[0] != '.' && strlen(escaped) <= LONGEST_NAME;
    g_autofree char *path = g_build_filename(base, "slurmfs", usable ? escaped : digest, NULL);

    return options_absolute_path(path);
}

/* The server's name stands for its own `cluster` too, so only another one gets folders of its own. */
static void choose_folders(MountOptions *options, const char *server_cluster)
{
    bool other = g_strcmp0(options->cluster, server_cluster) != 0;
    g_autofree char *name = g_strconcat(options->server->name, other ? "," : NULL, options->cluster, NULL);
    const char *chosen = g_getenv("XDG_STATE_HOME");
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".local/state", NULL);
    g_autofree char *state = folder_for(chosen && *chosen ? chosen : usual, name);
    g_autofree char *cache = folder_for(g_get_user_cache_dir(), name);

    if (!options->state_dir)
        options->state_dir = g_strdup(state);
    options->fifo_dir = g_build_filename(options->state_dir, "waiting", NULL);
    /* The lock on the state folder guards the cache too, so each state folder has a cache of its own. */
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, options->state_dir, -1);
    options->cache_dir = g_str_equal(options->state_dir, state) ? g_steal_pointer(&cache)
                                                                : g_strdup_printf("%s+%.12s", cache, digest);
}

MountOptions *options_new(const Arguments *arguments, const char *cluster)
{
    g_autoptr(MountOptions) options = g_new0(MountOptions, 1);
    *options = (MountOptions){
        .server = find_server(cluster),
        .poll_ms = 5000,
        .poll_floor_ms = 1000,
        .timeout_ms = 15000,
        .max_sbatch = 4,
        .keep_seconds = DAY_SECONDS,
        .cache_size = 1 << 30,
        .debug = arguments->debug,
    };
    Server *server = options->server;
    if (!server)
        return NULL;

    g_autofree char *origin = g_strdup_printf("~/.cluster.yaml, server %s: ", server->name);
    for (GStrv option = server->options; option && *option; option++) {
        if (!apply(options, *option, origin))
            return NULL;
    }
    g_autofree char *server_cluster = g_strdup(options->cluster);
    for (guint i = 0; i < arguments->options->len; i++) {
        if (!apply(options, arguments->options->pdata[i], "-o "))
            return NULL;
    }
    if (!server->hosts || !server->hosts[0])
        options->link = LINK_LOCAL;
    if (server->identity) {
        g_autofree char *given = server->identity;
        server->identity = options_absolute_path(given);
    }
    if (options->ssh_config && !g_file_test(options->ssh_config, G_FILE_TEST_EXISTS)) {
        complain("there is no ssh configuration file %s; check the path", options->ssh_config);
        return NULL;
    }
    choose_folders(options, server_cluster);
    return g_steal_pointer(&options);
}

void options_free(MountOptions *options)
{
    if (!options)
        return;
    server_free(options->server);
    g_free(options->mountpoint);
    g_free(options->ssh_config);
    g_free(options->cluster);
    g_free(options->state_dir);
    g_free(options->fifo_dir);
    g_free(options->cache_dir);
    g_free(options);
}
