/* Carrying a project to the cluster and its results back, with rsync over the existing login. */
#pragma once

#include "remote/link/link.h"

typedef struct {
    char *from;        /* on this machine, absolute */
    char *remote_path; /* absolute */
    char *copy;        /* absolute: where the job's own copy goes; NULL to only sync */
    GStrv exclude;     /* patterns as in .gitignore; never NULL */
    GStrv link;        /* paths under `remote_path` to symlink into the copy, and not to send; never NULL */
    guint64 max_size;
    bool in_place; /* a newer file on the cluster is kept */
} SyncOrder;

typedef struct {
    const char *to;           /* on this machine, absolute; nothing is written outside it */
    const char *workdir;      /* absolute */
    const char *const *paths; /* relative to `workdir`, globs allowed; they keep that path under `to` */
    const char *out;          /* absolute or NULL: a folder that becomes `to`/out, if it holds anything */
    const char *const *logs;  /* absolute files that go straight into `to`; missing ones are no error */
    const char *const *exclude; /* or NULL: patterns as in .gitignore, for the paths under `to` */
    /*
     * Or NULL: names and contents in turn, of files that describe the run. They go into `to`, but never over a
     * result or a file of the user's.
     */
    const char *const *descriptions;
    bool second_look;         /* it brings nothing that an earlier fetch brought and the user has removed */
    unsigned delay_ms;
} FetchOrder;

typedef struct {
    int error;           /* 0; -EHOSTUNREACH if the link failed, so that trying again may help; else -EIO */
    const char *message; /* the cause and the remedy; on success a summary */
    const char *commit;  /* of a synced git tree; else NULL */
    bool dirty;
    bool brought; /* a fetch wrote a file */
} TransferReply;

typedef struct {
    void (*progress)(const char *text, void *data); /* or NULL; about once a second: "41% of 1.2 GiB" */
    void (*done)(const TransferReply *reply, void *data);
    void *data;
    /*
     * Or NULL. A sync has taken the local tree, so that later edits cannot reach this job. Not if that fails.
     */
    void (*captured)(void *data);
} TransferCallbacks;

typedef struct Projects Projects;

/* Paths of this machine that overlap `mountpoint` are refused. */
Projects *projects_new(Link *link, const char *mountpoint, unsigned timeout_ms);
/* Ends running transfers; their `done` gets -EHOSTUNREACH. */
void projects_free(Projects *projects);

/* Orders are copied. `done` is called once, never from inside these calls. Waiting syncs share a transfer. */
void projects_sync(Projects *projects, const SyncOrder *order, TransferCallbacks watch);
void projects_fetch(Projects *projects, const FetchOrder *order, TransferCallbacks watch);
