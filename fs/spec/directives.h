/* The head of an existing batch script: the comments before its first command, where sbatch looks. */
#pragma once

#include "fs/spec/options.h"

/* The length of that head. */
size_t directives_length(const char *script);

/* The script with the typographic dashes, quotes and spaces of its #SBATCH lines made plain. */
char *directives_mend(const char *script);

/* Adds the options of the #SBATCH lines; of a heterogeneous job, those of its first component. */
void directives_parse(const char *script, GPtrArray *options, const DocNode *node);

/*
 * Appends the head without its #! line: the weak ones of `options` go before each component's own lines, and
 * what the others cannot stand beside is taken out. prepare-script.sh does the same on the cluster.
 */
void directives_append(const char *script, const GPtrArray *options, GString *out);

/* What is taken out, as one extended regular expression. */
char *directives_rivals(const GPtrArray *options);
