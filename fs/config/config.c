#include "fs/config/config.h"

#include "fs/config/settings.h"
#include "remote/base/text.h"
#include "remote/base/words.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct Config {
    char *path;
    Document *document; /* NULL without a file */
    const DocNode *servers, *fallback, *slurm_dir;
    ProjectSettings shared; /* what stands outside `servers` holds for all of them */
};

/* NULL without *error if there is no such file. */
static Document *load_document(const char *path, char **error)
{
    FILE *file = fopen(path, "re");
    if (!file && (errno == ENOENT || errno == ENOTDIR))
        return NULL;
    g_autofree char *data = g_malloc(DOC_MAX_SIZE + 1);
    size_t size = file ? fread(data, 1, DOC_MAX_SIZE + 1, file) : 0;
    int cause = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (cause) {
        const DocNode start = {.file = path, .line = 1, .column = 1};
        return doc_fail_null(&start, error, "cannot read it: %s; make it a readable file, or move it away",
                             g_strerror(cause));
    }
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    return doc_parse(path, bytes, error);
}

/* These return NULL for a missing key, and for a bad value, which sets *error. */
static const DocNode *find_line(const DocNode *map, const char *key, char **error)
{
    const DocNode *node = doc_find(map, key, error);
    return node && doc_expect_line(node, key, error) ? node : NULL;
}

static const DocNode *find_text(const DocNode *map, const char *key, char **error)
{
    const DocNode *node = doc_find(map, key, error);
    return node && doc_expect_text(node, key, error) ? node : NULL;
}

static const DocNode *find_map(const DocNode *map, const char *key, const char *example, char **error)
{
    const DocNode *node = doc_find(map, key, error);
    return node && doc_expect_map(node, key, example, error) ? node : NULL;
}

static char *text_or(const DocNode *node, const char *otherwise)
{
    return g_strdup(node ? node->text : otherwise);
}

static void overlay(const DocNode **slot, const DocNode *node)
{
    if (node)
        *slot = node;
}

bool project_settings_read(const DocNode *map, ProjectSettings *settings, char **error)
{
    overlay(&settings->remote_path, find_line(map, "remote_path", error));
    overlay(&settings->custom_check, find_text(map, "custom_check", error));
    overlay(&settings->tasks, find_map(map, "tasks", "{quick: one_gpu.sh}", error));
    return !*error;
}

const DocNode *project_settings_server(const Document *document, char **error)
{
    return find_line(doc_root(document), "server", error);
}

Config *config_load(const char *path, char **error)
{
    g_autofree char *problem = NULL;
    g_autoptr(Config) config = g_new0(Config, 1);
    config->path = g_canonicalize_filename(path, NULL);
    config->document = load_document(path, &problem);
    if (config->document) {
        const DocNode *root = doc_root(config->document);
        config->servers = find_map(root, "servers", "{mycluster: {host: login.example.org}}", &problem);
        config->fallback = find_line(root, "default", &problem);
        config->slurm_dir = find_line(root, "slurm_dir", &problem);
        project_settings_read(root, &config->shared, &problem);
    }
    if (!problem)
        return g_steal_pointer(&config);
    *error = g_steal_pointer(&problem);
    return NULL;
}

void config_free(Config *config)
{
    if (!config)
        return;
    doc_unref(config->document);
    g_free(config->path);
    g_free(config);
}

GStrv config_server_names(const Config *config)
{
    return doc_names(config->servers);
}

/* Adds each of "[user@]host[,host...]". A user stands for the hosts after it too. */
static bool add_hosts(Words *hosts, const char *words)
{
    g_auto(GStrv) parts = g_strsplit(words, ",", -1);
    g_autofree char *user = g_strdup("");
    for (GStrv part = parts; *part; part++) {
        const char *host = g_strstrip(*part);
        const char *at = strrchr(host, '@');
        const char *machine = at ? at + 1 : host;
        if (!*machine || *machine == '-' || *host == '-' || at == host)
            return false;
        for (const char *c = host; *c; c++)
            if (*c == ' ' || g_ascii_iscntrl(*c))
                return false;
        if (at) {
            g_free(user);
            user = g_strndup(host, (size_t)(machine - host));
        }
        g_autofree char *whole = g_strconcat(user, machine, NULL);
        words_add(hosts, whole);
    }
    return parts[0] != NULL;
}

static GStrv read_hosts(const char *name, const DocNode *list, char **error)
{
    static const char remedy[] = "write an ssh alias or [user@]host, and commas between several";
    g_autoptr(Words) hosts = words_new();
    if (list && list->kind == DOC_MAP)
        doc_fail(list, error, "`host` takes no keys; %s", remedy);
    for (guint i = 0; i < doc_count(list) && !*error; i++) {
        const DocNode *host = doc_item(list, i);
        if (doc_expect_line(host, "host", error) && !add_hosts(hosts, host->text))
            doc_fail(host, error, "`%.80s` is not a host; %s", host->text, remedy);
    }
    if (doc_count(list) == 0 && !add_hosts(hosts, name) && !*error)
        *error = text_message("`%s` is neither a configured server nor a host; %s", name, remedy);
    GStrv all = words_end(hosts);
    if (all[0] && !all[1] && g_str_equal(all[0], "local"))
        g_clear_pointer(&all[0], g_free);
    return all;
}

static GStrv read_options(const DocNode *entry, const char *const *names, char **error)
{
    g_autoptr(Words) options = words_new();
    for (; names && *names; names++) {
        const DocNode *node = find_line(entry, *names, error);
        if (!node)
            continue;
        int flag = g_ascii_isdigit(*node->text) ? -1 : doc_flag(node);
        const char *word = flag ? "true" : "false";
        g_autofree char *option = g_strconcat(*names, "=", flag < 0 ? node->text : word, NULL);
        words_add(options, option);
    }
    return words_end(options);
}

static char *template_folder(const Config *config)
{
    const char *folder = config->slurm_dir ? config->slurm_dir->text : "~/.slurm";
    g_autofree char *beside = g_path_get_dirname(config->path);
    return *folder == '~' ? g_strdup(folder) : g_canonicalize_filename(folder, beside);
}

/* A server is always returned, so that the caller has one place to look for *error. */
static Server *server_new(const Config *config, const char *name, const char *const *option_names,
                          char **error)
{
    const DocNode *entry = doc_lookup(config->servers, name);
    if (doc_is_empty(entry) || !doc_expect_map(entry, name, "{host: login.example.org}", error))
        entry = NULL;

    struct ServerSpec *spec = g_new0(struct ServerSpec, 1);
    spec->document = doc_ref(config->document);
    spec->defaults = find_map(entry, "defaults", "{account: mine}", error);
    spec->slurm_dir = template_folder(config);
    spec->settings = config->shared;
    project_settings_read(entry, &spec->settings, error);

    Server *server = g_new0(Server, 1);
    server->spec = spec;
    server->name = g_strdup(name);
    server->hosts = read_hosts(name, doc_find(entry, "host", error), error);
    server->stage_dir = text_or(find_line(entry, "stage_dir", error), "~/.slurmfs");
    g_autofree char *projects = g_build_filename(server->stage_dir, "projects", "{project}", NULL);
    server->remote_path = text_or(spec->settings.remote_path, projects);
    server->on_change = text_or(find_text(entry, "on_change", error), NULL);
    server->options = read_options(entry, option_names, error);
    server->account = text_or(find_line(spec->defaults, "account", error), NULL);

    const DocNode *partitions = doc_find(spec->defaults, "partition", error);
    bool named = partitions && partitions->kind != DOC_MAP && doc_count(partitions) > 0;
    server->partition = text_or(named ? doc_item(partitions, 0) : NULL, NULL);
    return server;
}

static const char *variable(GStrv environment, const char *name)
{
    const char *value = g_environ_getenv(environment, name);
    return value && *value ? value : NULL;
}

static Server *server_from_environment(const Config *config, GStrv environment, char **error)
{
    const char *user = variable(environment, "SLURM_USER");
    const char *hosts = variable(environment, "SLURM_HOSTNAME");
    g_autofree char *name =
        user && !strchr(hosts, '@') ? g_strconcat(user, "@", hosts, NULL) : g_strdup(hosts);
    Server *server = server_new(config, name, NULL, error);
    text_set(&server->partition, variable(environment, "SLURM_PARTITION"));
    text_set(&server->account, variable(environment, "SLURM_ACCOUNT"));

    const char *key = variable(environment, "SSH_KEY_PATH");
    const char *home = variable(environment, "HOME");
    if (key && home && g_str_has_prefix(key, "~/"))
        server->identity = g_build_filename(home, key + 2, NULL);
    else if (key)
        server->identity = g_canonicalize_filename(key, NULL);
    return server;
}

/*
 * A name from a file must be a configured server where there are any: a typing error must not become a host
 * name.
 */
static char *configured_name(const Config *config, const DocNode *node, char **error)
{
    if (doc_count(config->servers) == 0 || doc_lookup(config->servers, node->text) ||
        g_str_equal(node->text, "local"))
        return g_strdup(node->text);
    g_auto(GStrv) names = config_server_names(config);
    g_autofree char *all = g_strjoinv(", ", names);
    return doc_fail_null(node, error, "`%.80s` is not a server of %s; add it there, or name one of: %.400s",
                         node->text, config->path, all);
}

/* The `server` of the nearest project file at or above `cwd`. */
static char *project_server_name(const Config *config, const char *cwd, char **error)
{
    g_autofree char *folder = g_canonicalize_filename(cwd, NULL);
    for (char *end = folder + strlen(folder); end; end = strrchr(folder, '/')) {
        *end = '\0';
        g_autofree char *path = g_build_filename("/", folder, PROJECT_FILE, NULL);
        if (g_str_equal(path, config->path))
            continue;
        g_autoptr(Document) document = load_document(path, error);
        if (!document && !*error)
            continue;
        const DocNode *name = document ? project_settings_server(document, error) : NULL;
        return name ? configured_name(config, name, error) : NULL;
    }
    return NULL;
}

static Server *server_unnamed(const Config *config, const char *cwd, GStrv environment,
                              const char *const *option_names, char **error)
{
    g_autofree char *name = cwd ? project_server_name(config, cwd, error) : NULL;
    if (!name && config->fallback)
        name = configured_name(config, config->fallback, error);
    if (*error)
        return NULL;
    if (name)
        return server_new(config, name, option_names, error);
    if (variable(environment, "SLURM_HOSTNAME"))
        return server_from_environment(config, environment, error);
    if (doc_count(config->servers) == 1)
        return server_new(config, doc_key(config->servers, 0)->text, option_names, error);
    *error =
        g_strdup_printf("no cluster is named: give an ssh alias or user@host, or write `default:` in %s, "
                        "or set SLURM_HOSTNAME",
                        config->path);
    return NULL;
}

Server *config_server(const Config *config, const char *name, const char *cwd, GStrv environment,
                      const char *const *option_names, char **error)
{
    char *problem = NULL;
    g_autoptr(Server) server = name ? server_new(config, name, option_names, &problem)
                                    : server_unnamed(config, cwd, environment, option_names, &problem);
    if (!problem)
        return g_steal_pointer(&server);
    *error = problem;
    return NULL;
}

void server_free(Server *server)
{
    if (!server)
        return;
    if (server->spec) {
        doc_unref(server->spec->document);
        g_free(server->spec->slurm_dir);
        g_free(server->spec);
    }
    g_free(server->name);
    g_strfreev(server->hosts);
    g_free(server->identity);
    g_free(server->stage_dir);
    g_free(server->remote_path);
    g_free(server->on_change);
    g_strfreev(server->options);
    g_free(server->partition);
    g_free(server->account);
    g_free(server);
}
