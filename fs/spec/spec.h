/* spec.yaml -> checked spec -> plan. It touches nothing but through `read_file`, and runs on any thread. */
#pragma once

#include "cache/jobs/plan.h"
#include "fs/config/config.h"

enum {
    SPEC_MAX_SIZE = 1 << 20
};

/* A task of the array that ran in this directory before. */
typedef struct {
    int task;
    char *point; /* from plan_point() */
    char *out;   /* its $SLURMFS_OUT; NULL if it never ran */
    bool completed;
} EarlierTask;

typedef struct {
    GBytes *text;
    const Server *server;
    const char *directory; /* the job directory's name */
    const char *token;     /* unique to this submission, [a-z0-9-]: it ends the staging directory's name */
    const char *cluster_home, *cluster_user, *slurm_version;
    const char *local_home;
    GStrv environment;      /* the mount's, to see that each secret is set */
    GPtrArray *files;       /* of StagedFile: what lies beside the spec */
    const char *only_tasks; /* for `resubmit failed`: replaces the array's task numbers; or NULL */
    GPtrArray *earlier;     /* of EarlierTask, for `only_tasks` and `reuse`; or NULL */
    /* Reads a file of this machine, up to `max` bytes. Returns 0 or a negative errno. */
    int (*read_file)(const char *path, size_t max, GBytes **content, void *data);
    void *data;
} SpecInput;

/* The plan; or NULL, with `error` as "spec.yaml:LINE:COLUMN: what is wrong and what to write". */
Plan *spec_compile(const SpecInput *input, char **error);

/*
 * What can be told from `text` and `server` alone, at once and without reading a file: for the answer to
 * close(). Returns the spec's `after` (of After); or NULL, with the `error` that spec_compile() would give.
 */
GPtrArray *spec_check(GBytes *text, const Server *server, char **error);

/* Whether it is valid and has `sync`, its own or the server's. */
bool spec_syncs(GBytes *text, const Server *server);

/* Whether the server's `defaults` are valid spec keys; if not, every spec is rejected with this `error`. */
bool spec_check_defaults(const Server *server, char **error);

/* The absolute `stage_dir`. */
char *spec_stage_dir(const Server *server, const char *cluster_home);

/* The order for `sync DIR` on the mount's ctl. It uses only `server`, the homes and `read_file`. */
SyncOrder *spec_sync_order(const SpecInput *input, const char *folder, char **error);

/*
 * scontrol's KEY=VALUE for `set KEY=VALUE`: a spec key in a spec's notation (time=2h), else one of
 * scontrol's own, unchanged. Keys that would pick another job are refused.
 */
char *spec_update_argument(const char *assignment, char **error);

/* The JSON Schema of spec.yaml, from the parser's own table. */
char *spec_schema(void);
/* Each key with a line on what it does, from the same table. */
char *spec_reference(void);
