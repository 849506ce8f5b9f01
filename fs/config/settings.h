/* The parts of the configuration that only fs/spec reads. */
#pragma once

#include "fs/config/config.h"
#include "fs/config/document.h"

#define PROJECT_FILE ".cluster.yaml"

/* What a server may set and a project's own file may overlay. Checked; NULL where nothing is said. */
typedef struct {
    const DocNode *remote_path;
    const DocNode *tasks; /* a map of names to file names */
    const DocNode *custom_check;
} ProjectSettings;

struct ServerSpec {
    Document *document;      /* keeps the nodes; NULL without a file */
    const DocNode *defaults; /* a map, or NULL */
    ProjectSettings settings;
    char *slurm_dir; /* absolute, or starts with ~ */
};

/* Replaces those of `settings` that `map` has. */
bool project_settings_read(const DocNode *map, ProjectSettings *settings, char **error);

/* The `server` of a project's file. NULL if it has none, or with *error. */
const DocNode *project_settings_server(const Document *document, char **error);
