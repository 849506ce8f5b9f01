/* Carrying a project to the cluster and its results back, over the existing login. */
#pragma once

#include "remote/link/link.h"

typedef struct {
    char *from;        /* on this machine, absolute */
    char *remote_path; /* absolute */
    char *stage_dir;   /* absolute */
    char *copy;        /* STAGE_COPY in a folder of `stage_dir`: the job's own copy. NULL to only sync. */
    GStrv exclude;     /* patterns as in .gitignore; never NULL */
    GStrv link;        /* paths under `remote_path` to symlink into the copy, and not to send; never NULL */
    guint64 max_size;
    bool in_place; /* a newer file on the cluster is kept */
    /*
     * If the saver has gone on and may be editing, the g_get_real_time() of the save: a later change fails
     * the sync. Else 0.
     */
    gint64 saved_at;
} SyncOrder;

/* In a job's staging folder. copy.sh has these names too. */
#define STAGE_COPY "project"

typedef struct {
    const char *to;             /* on this machine, absolute; nothing is written outside it */
    const char *workdir;        /* absolute */
    const char *const *paths;   /* relative to `workdir`, globs allowed; they keep that path under `to` */
    const char *out;            /* absolute or NULL: a folder that becomes `to`/out, if it holds anything */
    const char *const *logs;    /* absolute files that go straight into `to`; missing ones are no error */
    const char *const *exclude; /* or NULL: patterns as in .gitignore, for the paths under `to` */
    /*
     * Or NULL: names and contents in turn, of files that describe the run. They go into `to`, but never over
     * a result or a file of the user's.
     */
    const char *const *descriptions;
    bool second_look; /* it brings nothing that an earlier fetch brought and the user has removed */
    unsigned delay_ms;
} FetchOrder;

typedef struct {
    int error;           /* 0; -EHOSTUNREACH if the link failed, so that trying again may help; else -EIO */
    const char *message; /* the cause and the remedy; on success a summary */
    const char *commit;  /* of a synced git tree; else NULL */
    bool dirty;
    const char *digest; /* of a sync, as project_digest() gives it */
    bool complete;      /* a fetch left nothing out, for `exclude` or for a newer file here */
    bool brought;       /* a fetch wrote a file */
} TransferReply;

typedef struct {
    void (*progress)(const char *text, void *data); /* or NULL; about once a second: "41% of 1.2 GiB" */
    void (*done)(const TransferReply *reply, void *data);
    void *data;
    /*
     * Or NULL. A sync has taken the local tree, so that later edits cannot reach this job. Not if that fails.
     */
    void (*captured)(void *data);
    /*
     * Or NULL. What should be the last request of a sync for a copy has left, so a submission may follow it
     * (SubmitOrder's `follows_sync`). `expected` has no message.
     */
    void (*leaving)(const TransferReply *expected, void *data);
} TransferCallbacks;

typedef struct Projects Projects;

/* Paths of this machine that overlap `mountpoint` are refused. What has been sent is noted in `cache_dir`. */
Projects *projects_new(Link *link, const char *mountpoint, const char *cache_dir, unsigned timeout_ms);
/* Ends running transfers; their `done` gets -EHOSTUNREACH. */
void projects_free(Projects *projects);

/* Orders are copied. `done` is called once, never from inside these calls. Equal files are sent once. */
void projects_sync(Projects *projects, const SyncOrder *order, TransferCallbacks watch);
void projects_fetch(Projects *projects, const FetchOrder *order, TransferCallbacks watch);

/* Equal for trees that a sync would send alike. It blocks. NULL, with `error`, if the tree cannot be read. */
char *project_digest(const SyncOrder *order, const char *mountpoint, const char *cache_dir, char **error);
