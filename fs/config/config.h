/* ~/.cluster.yaml and the SLURM_* variables: which cluster is meant, and what is set for it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Config Config;

/* Immutable once made, so any thread may read it. */
typedef struct {
    char *name;        /* the server's name, or the words that named the host; "local" for this computer */
    GStrv hosts;       /* for LinkOptions; empty for `local` */
    char *identity;    /* SSH_KEY_PATH, or NULL */
    char *stage_dir;   /* on the cluster; may start with ~ */
    char *remote_path; /* on the cluster; may hold ~ and {project}; never NULL */
    char *on_change;   /* or NULL */
    GStrv options;     /* KEY=VALUE for each of `option_names` under the server; yes/no as true/false */
    char *partition;   /* the default partition, or NULL */
    char *account;     /* the default account, or NULL */
    struct ServerSpec *spec; /* defaults and tasks: read by fs/spec alone */
} Server;

/* A missing file is an empty configuration. `error` is as doc_parse() words it. */
Config *config_load(const char *path, char **error);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

GStrv config_server_names(const Config *config);

/*
 * The server that `name` means. For NULL: the `server` of the project around `cwd`, else `default`, else the
 * SLURM_* variables of `environment`. The result does not depend on `config` staying.
 */
Server *config_server(const Config *config, const char *name, const char *cwd, GStrv environment,
                      const char *const *option_names, char **error);
void server_free(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_free)
