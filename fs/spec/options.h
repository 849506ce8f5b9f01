/* sbatch options as data, whether they come from spec keys, the `sbatch` list or a script's #SBATCH lines. */
#pragma once

#include "fs/config/document.h"

typedef struct {
    char *name;          /* the long one, without dashes */
    char *value;         /* NULL for a flag */
    const DocNode *node; /* what a message about it points at */
    bool weak;           /* a default, which an existing script's own lines override */
    bool off;            /* a flag that is not to be given, as by `hold: false` */
} SbatchOption;

/* An array of SbatchOption. As with sbatch, the last of a name holds. */
GPtrArray *sbatch_options_new(void);
SbatchOption *sbatch_options_add(GPtrArray *options, const char *name, const char *value,
                                 const DocNode *node);
SbatchOption *sbatch_options_find(const GPtrArray *options, const char *name);
void sbatch_options_remove(GPtrArray *options, const char *name);

/* Adds what the words of a command line say. Returns the first word that is no option, or NULL. */
const char *sbatch_options_parse(GPtrArray *options, char *const *words, const DocNode *node);

/* "--name=value". */
char *sbatch_option_argument(const SbatchOption *option);

/* Its #SBATCH line; nothing if it is `off`. */
void sbatch_option_append_line(const SbatchOption *option, GString *out);

/*
 * Extended regular expressions over #SBATCH lines, or NULL. A family is the ways to ask for one thing, such
 * as memory: a default gives way to any of its family. Rivals are what a script must lose for `option` to
 * hold, because sbatch would refuse or add up the two.
 */
const char *sbatch_option_family(const SbatchOption *option);
const char *sbatch_option_rivals(const SbatchOption *option);

/* The words of a list of options, whose items may be "--a=b c", "-p gpu" or "--a --b". */
GStrv option_words(const DocNode *list);
