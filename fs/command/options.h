/* The settings of a mount: defaults, then ~/.cluster.yaml, then the command line. Failures are printed. */
#pragma once

#include "fs/mount.h"

/* The command line, apart from its verb. */
typedef struct {
    GPtrArray *words;   /* borrowed from argv */
    GPtrArray *options; /* KEY or KEY=VALUE, in order */
    bool foreground, debug;
} Arguments;

/* Adds the comma-separated options of one -o, if all of them are good. */
bool options_add(Arguments *arguments, const char *list);
bool options_have(const Arguments *arguments, const char *key);

char *options_config_path(void);
Config *options_load_config(void);

/* Everything but the mountpoint. `cluster` may be NULL. */
MountOptions *options_new(const Arguments *arguments, const char *cluster);
void options_free(MountOptions *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MountOptions, options_free)

/* `path` from the root, with a leading ~ replaced. It does not look at the disk. */
char *options_absolute_path(const char *path);
