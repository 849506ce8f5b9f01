/* What `diagnosis` knows: one table, in which the first rule whose conditions all hold is the answer. */
#pragma once

#include "remote/slurm/record.h"

typedef enum {
    WHEN_ALWAYS,
    WHEN_NO_GPU_ASKED,
    WHEN_SIGNALLED,
    WHEN_NO_TRACEBACK,
    WHEN_NO_LOG,
    WHEN_LOCAL_LOG,     /* no log, and its path is on the node's own disk */
    WHEN_NO_STAGED_LOG, /* no log, although the staging folder that should hold it is there */
} When;

/* A condition that is left out holds. */
typedef struct {
    const char *state;  /* these three are regular expressions */
    const char *reason; /* for a rejected job, its error */
    const char *log;    /* the lines that it matches are the evidence */
    int exit_code;
    int signal; /* also as the shell's 128 + N */
    When when;
    bool needs_context; /* the evidence is the whole end of the log, where the cause comes before those lines
                         */
    const char *finding, *remedy;
} Rule;

/* `log` is the printable end of the logs, NULL if there is none. NULL if no rule fits. */
const Rule *rules_match(const Record *record, const char *log, When log_state);

/* Borrowed; `^` and `$` match at each line. */
const GRegex *rules_regex(const char *pattern);
