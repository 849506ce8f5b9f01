/* One compilation: the steps that turn a checked spec into a plan, and what they hand each other. */
#pragma once

#include "fs/config/settings.h"
#include "fs/spec/keys.h"
#include "fs/spec/spec.h"
#include "remote/base/words.h"
#include "remote/slurm/submit.h"

/* In a staging directory. */
#define STAGE_COPY_SCRIPT STAGE_PRIVATE "/copy.sh" /* fills STAGE_COPY */
#define STAGE_RUNTIME STAGE_PRIVATE "/run.sh"      /* what the batch script sources */
#define STAGE_OWN_SCRIPT STAGE_PRIVATE "/script"   /* the user's existing script */
#define STAGE_TASK STAGE_PRIVATE "/task.sh"        /* the first process of each task under srun */
#define STAGE_ERRORS STAGE_PRIVATE "/errors.sh"    /* what a task's shell sources */

typedef struct {
    const SpecInput *input;
    Spec *spec; /* NULL when only a sync order is made */
    Plan *plan;
    char **error;
    Words *warnings;
    char *stage_dir; /* absolute */

    Document *project_file;  /* the synced folder's, or NULL */
    ProjectSettings project; /* what that says */

    /* An existing script or template. */
    const DocNode *source; /* the key that names it; NULL for a plain `command` */
    char *text;            /* NULL if it lies on the cluster, */
    char *cluster_path;    /* which is here */
    char *text_sum;        /* of `text` as it was read, unless it lies beside the spec */
    GPtrArray *directives; /* of SbatchOption: its #SBATCH lines; of a heterogeneous job, the first part's */

    char *sheet_sum; /* if the points come from a sheet */

    GString *prepare;                    /* calls of the functions in prepare-checks.sh and its kin */
    GPtrArray *libraries;                /* the embedded shell that they need */
    GString *before_setup, *after_setup; /* lines of the batch script that ready `launch` */
    char *launch;                        /* the command as shell text */
    bool launch_is_program;              /* it is one program with arguments, so it can replace the shell */
    bool has_tasks;                      /* `launch` starts STAGE_TASK */
    int ranks_per_node;                  /* of `distributed`, if the spec has ntasks_per_node; else 0 */
    GString *activation;                 /* the line that enters `environment`, or nothing */
    char *checkpoint;                    /* the line that tells the wrapper, or NULL */
} Build;

/* The steps, in their order. Each returns false with *build->error. */
bool build_secrets(Build *build);
bool build_project(Build *build);
bool build_source(Build *build);
bool build_sweep(Build *build);
bool build_request(Build *build);
bool build_paths(Build *build);
bool build_environment(Build *build);
bool build_launch(Build *build);
bool build_script(Build *build);

/* The order that syncs `folder`, with no copy. It reads the project's own file into `build`. */
SyncOrder *build_sync_order(Build *build, const DocNode *folder);

/* Takes out of `*tasks`, which is as for --array or NULL, those that an earlier run has done. */
bool build_choose_tasks(Build *build, char **tasks);
/* The lines that set the variables of the task's point. */
void build_append_sweep(Build *build, GString *script);
/* After that, the variables of the task's own point. */
void build_append_point(Build *build, GString *script);
/* An item of `args`: as it is, unless it names a value of the point. */
void build_append_argument(const Build *build, GString *out, const char *word);
/* The variable that holds the $SLURMFS_OUT of a job that this one is after. */
char *build_after_variable(const After *after);

/* Puts `launch` into the template. */
bool build_fill_command(Build *build);

/* The option that holds: the spec's, else the script's, else the default. NULL for none, or if it is off. */
const SbatchOption *build_option(const Build *build, const char *name);
const char *build_option_value(const Build *build, const char *name);

/* Makes it the spec's own, replacing any other. `value` may be the old one. */
void build_set_option(Build *build, const char *name, const char *value);
/* Adds it below the script's own lines, unless the spec or the defaults have it. */
void build_default_option(Build *build, const char *name, const char *value);

/* `path` made absolute: ~ is `home`, and a relative one starts at `base`. */
char *build_path(const char *path, const char *home, const char *base);

/* Appends a call to `prepare`: `function` of `library`, then "FILE:LINE:COLUMN" of `node`, then the words. */
void build_prepare(Build *build, const char *library, const char *function, const DocNode *node,
                   ...) G_GNUC_NULL_TERMINATED;

void build_warn(Build *build, const char *format, ...) G_GNUC_PRINTF(2, 3);
void build_add_file(Build *build, const char *path, guint32 permissions, const char *text);

/* The file beside the spec at this relative path, or NULL. */
const StagedFile *build_find_file(const Build *build, const char *path);

/* One word of the batch script. sbatch refuses a DOS line end anywhere, so none is left even in quotes. */
void build_append_quoted(GString *out, const char *word);

/* The lines that load these. */
void build_append_modules(const DocNode *modules, GString *out);

/* The texts of a list; none for NULL. */
GStrv build_texts(const DocNode *list);

/* Has `prepare` check that `path` is there. In a dry run nothing is synced, so such a path is let pass. */
void build_require(Build *build, const char *test, const char *what, const char *path, const DocNode *node);

extern const char prepare_checks_sh[];
