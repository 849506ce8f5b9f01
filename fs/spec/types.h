/* The kinds of value that spec keys take. */
#pragma once

#include "fs/config/document.h"

/*
 * A type has `each`, `read` or both; or else it takes one line of text, which the fields after them narrow.
 */
typedef struct {
    const char *schema; /* JSON Schema, with ' for " */
    /* Checks one value, or each of a list. */
    bool (*each)(const DocNode *node, const char *key, char **error);
    /* Checks the whole, after `each`, and returns as type_read() does. */
    char *(*read)(const DocNode *node, const char *key, char **error);

    const char *expected;                  /* what to write, for a line that is refused */
    const char *pattern;                   /* that it must match, in either letter case */
    int least, most;                       /* if `most` is set, it is a whole number */
    char *(*convert)(const DocNode *line); /* NULL refuses it */
} ValueType;

/* Checks the value of `key`. Returns it as sbatch takes it ("" if it is not for sbatch), or NULL. */
char *type_read(const ValueType *type, const DocNode *node, const char *key, char **error);

/* For sbatch. A flag reads as "true" or "false". */
extern const ValueType type_line, type_words, type_flag, type_count, type_positive, type_nodes, type_gpus,
    type_memory, type_time, type_signal, type_array, type_exclusive, type_log;

/* For slurmfs itself. */
extern const ValueType type_command, type_arguments, type_shell, type_lines, type_inner_paths, type_options,
    type_env, type_names, type_sweep, type_size, type_before, type_signal_name, type_port, type_runtime,
    type_arch, type_interval, type_idle, type_builder;
