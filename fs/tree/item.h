/*
 * What the files of fs/tree share.
 *
 *     tree.c       news from the cache, passed on to the kernel
 *     item.c       nodes, and directories that are made from a table
 *     generated.c  files and links whose content is rendered
 *     root.c       the tables of the root and of cluster/
 *     jobs.c       jobs/ and a job's tasks/
 *     indexes.c    history/, by-id/ and by-state/
 *     job.c        the table of a job's directory
 *     logs.c       stdout, stderr and the view of the working directory
 *     streams.c    events and wait
 *     ctl.c        the verbs
 *     desk.c       the user's own names in a job's directory
 *     writing.c    writing to them
 *     clone.c      writing to a generated name
 *     local.c      compiling a spec
 *     save.c       from a written spec to the outbox
 */
#pragma once

#include "cache/outbox/outbox.h"
#include "fs/hook.h"
#include "fs/kernel/process.h"
#include "fs/tree/tree.h"
#include "remote/base/readahead.h"

typedef struct Item Item;

/* Writable on paper, or `rm -r` would ask about each file. A write is refused at the open. */
enum {
    FILE_MODE = S_IFREG | 0644,
    PROGRAM_MODE = S_IFREG | 0755,
};

/* One name of a directory that is made from a table. */
typedef struct Member {
    const char *name;
    const NodeType *type;
    guint32 mode;
    /* Or NULL, for always. It gets the directory. */
    bool (*exists)(const Item *folder);
    /* Or NULL. Waits, as an operation does, for what an open needs. */
    int (*prepare)(Request *request, Item *item);
    /* The content of a generated file, or a link's target, from what is known. */
    char *(*render)(const Item *item);
    const struct Member *members; /* of a directory; the last has no name */
    int variant;                  /* which one, where members share their functions */
    bool unlisted;
    bool costly; /* rendered again only if something has happened */
} Member;

struct Item {
    Node node;
    Tree *tree;
    const Member *member; /* or NULL */
    Job *job;             /* or NULL */
    int task;
    bool follows; /* the directory in jobs/: it passes to the job's successor */
    pid_t maker;  /* the thread that made that directory */
    int removals; /* how many rmdir calls of it are under way */
    gint64 mtime;
    gint64 bound_at; /* when it got its job, or the kernel was last asked to let go of it */
    guint64 shown;   /* of a listed directory: members_shown(), as its watchers know it */

    GBytes *content; /* of a generated file */
    guint64 version; /* the cache's, when that was last found to hold */
    gint64 checked_at;

    char *remote_path; /* in the view of the working directory */
    guint64 size;
    Log *log;
    int followers; /* its handles that read */
    guint32 revision;

    guint32 mode; /* of what a clone makes in place of a generated name */

    GByteArray *buffer; /* the content, while it is open for writing */
    int writers;
    GSList *open_writings;
};

/* What a thread did last, which tells the next call what it is part of. */
typedef struct {
    pid_t pid;
    gint64 job_key, at;
    char name[NAME_MAX + 1];
    guint32 mode;
} Trace;

enum {
    TRACES = 32
};

struct Tree {
    const MountOptions *options;
    Cache *cache;
    Kernel *kernel;
    Echo *echo;
    Hook *hook;
    Item *root;
    gint64 mounted_at, jobs_changed_at;
    GHashTable *by_job;  /* Job -> set of its Items */
    GHashTable *edits;   /* Job -> Edit */
    GSList *buffered;    /* the Items that are open for writing */
    GHashTable *stirred; /* the jobs whose watchers are yet to be told of a change */
    guint stir_source, sweep_source;
    Trace read[TRACES];   /* the generated file that it opened */
    Trace hidden[TRACES]; /* the name that it removed, and must not find although it stays */
    Trace probed[TRACES]; /* the generated name that it looked up in a draft */
    Trace made[TRACES];   /* the draft that it made as a copier */
    Trace sunk[TRACES];   /* the generated name that it made in a clone */
    Walk log_walk;
};

/* A request's state. */
typedef struct {
    Inspection *inspection;
    char *who;
    Ticket *ticket;
    guint64 flush;
    guint step;  /* how many lines of a ctl write are done */
    bool begun;  /* the operation has done what it must do only once */
    void *extra; /* released with `extra_free` */
    GDestroyNotify extra_free;
} Call;

static inline Item *item_of(Node *node)
{
    return (Item *)node;
}

/* tree.c: tells watchers that a draft has taken its name, or is about to give it up. */
void tree_echo_draft(Tree *tree, EchoKind kind, const Job *job);

/* item.c */
Item *item_new(Item *parent, const char *name, const NodeType *type, bool users_own);
Item *item_new_root(Tree *tree, const Member *member);
void item_bind(Item *item, Job *job, int task);
/* The directory of the job or task that `item` is in or is. */
Item *item_job_folder(Item *item);
Job *item_job(Item *item);
/* The child of that name, made if it is not there or is of another type or job. */
Node *item_child(Item *parent, const char *name, const NodeType *type, Job *job, int task);
int item_folder_stat(Request *request, Node *node, Attributes *out);
/* For a member: whether its directory has passed to another job, or no longer has this member. */
bool item_is_stale(Node *node);

const Member *members_find(const Member *members, const Item *folder, const char *name);
int members_lookup(Request *request, Node *node, const char *name, Node **out);
/* A bit for each member that a listing has. */
guint64 members_shown(const Item *folder);
int members_list(Request *request, Node *node, Roster *roster);
extern const NodeType table_folder_type;

/* Tries every waiting request again. */
void tree_wake(void *tree);
Call *call_of(Request *request);
/* 0 once `process` is the caller. `node`, or NULL, is the file that it may hold. */
int call_inspect(Request *request, Tree *tree, const Node *node, const Process **process);
/* 0 once `asker` is filled in. */
int call_asker(Request *request, Tree *tree, Asker *asker);
/* A wait that is only for fresher data ends well when the time is up, or when nobody waits. */
int unless_late(const Request *request, int result);

Trace *trace_set(Trace *traces, pid_t pid, const Job *job, const char *name);
/* NULL if the thread left none within `lifetime`. */
Trace *trace_get(Trace *traces, pid_t pid, gint64 lifetime);

/* generated.c */
extern const NodeType generated_type, link_type;
/* A reference to the member's node, with its present content. */
Node *generated_lookup(Item *folder, const Member *member);
GBytes *slice(const void *data, size_t length, guint64 offset, size_t size);

/* root.c, jobs.c, indexes.c, job.c */
extern const Member root_member, job_member;
extern const NodeType jobs_type, tasks_type, history_type, by_id_type, by_state_type, job_type;
Node *job_folder(Item *parent, const char *name, Job *job, int task);
/* 0 once `listed` may be shown. */
int jobs_await_listing(Request *request, Tree *tree, GPtrArray **listed);
/* Its folder in by-state/, or NULL. */
const char *state_folder(const char *status);
bool job_name_is_generated(const char *name);
/* Waits for a save and for fresh data. ESTALE if the item is no longer what its path means. */
int job_prepare(Request *request, Item *item);

/* logs.c, streams.c, ctl.c */
extern const NodeType log_type, remote_folder_type, events_type, wait_type, ctl_type;
int empty_stat(Request *request, Node *node, Attributes *out);

/* desk.c, writing.c, clone.c */
extern const NodeType desk_file_type;
int desk_lookup(Request *request, Node *node, const char *name, Node **out);
int desk_roster(Request *request, Node *node, Roster *roster);
int desk_make(Request *request, Node *node, const char *name, guint32 mode, const char *target, Node **out);
int desk_remove(Request *request, Node *node, const char *name, bool is_folder);
int desk_rename(Request *request, Node *node, const char *name, Node *to_node, const char *to_name,
                bool replace);
int desk_stat(Request *request, Node *node, Attributes *out);
int desk_change(Request *request, Node *node, const Change *change);
/* Its path in the job's directory; NULL if it has been removed. */
char *desk_path(Item *item);
/* 0 once the job's file at `path` may be written; else the errno for an open. */
int desk_await_writable(Request *request, Item *item, const char *path);
bool desk_hides(const Request *request, const Item *folder, const char *name);

int writing_truncate(const Request *request, Item *item, const char *path, guint64 size);
/* The content as it is being written, or as it is stored. */
GBytes *writing_content(Item *item, const char *path);
/* The file, still open, has been renamed to spec.yaml by `process`. */
void writing_became_spec(Item *item, const Process *process);

/* For the open of a generated file: 0 if it is for reading, or `handle` now swallows a clone's copy. */
int clone_open(Request *request, Handle *handle);
/* Whether the caller is a copier that made this draft. It takes the draft for empty, and is shown it so. */
bool clone_is_filling(const Request *request, const Item *folder);
/* The same for one name, to a file manager: it made the draft, and has that file of another job open. */
bool clone_is_bringing(const Request *request, Item *folder, const char *name);
/* For a generated name that the caller is not shown. */
int clone_lookup(Request *request, Item *folder, const char *name, Node **out);
int clone_make(Request *request, Item *folder, const char *name, guint32 mode, Node **out);
/* For a rename onto a generated name. */
int clone_receive(Request *request, Item *folder, const char *name, GBytes *content);
int clone_change(Request *request, Node *node, const Change *change);
char *clone_collision(const char *name);
