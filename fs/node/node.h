/*
 * The files and folders of the mount, and the operations that fs/kernel asks of them.
 *
 * A node is counted. The kernel holds one reference for as long as it remembers the node, each open handle
 * and parked request holds one, and a child holds its parent. A parent knows its current children without
 * holding them.
 */
#pragma once

#include "cache/cache.h"
#include "fs/config/mount_options.h"
#include "fs/node/request.h"
#include "remote/base/readahead.h"

#include <fcntl.h>
#include <sys/stat.h>

typedef struct Node Node;
typedef struct Handle Handle;

/* What all nodes of a mount share. */
typedef struct {
    const MountOptions *options;
    Cache *cache;
    Node *root;
    GHashTable *by_job; /* see nodes_of_job() */
    gint64 mounted_at, jobs_changed_at;
    bool unmounted;

    /* For fs/save. */
    ExitWatcher watch_exit;
    GHashTable *saves;          /* Job -> Save */
    GSList *buffered;           /* the nodes that are open for writing */
    struct RecentCall *recents; /* see recent.h */

    /* For fs/tree. */
    struct Kernel *kernel; /* NULL while it is not mounted */
    struct InotifyHelper *helper;
    struct Hook *hook;
    GHashTable *unnotified; /* the jobs whose watchers are yet to be told of a change */
    GHashTable *live_logs;  /* see log_events.h */
    guint notify_source, sweep_source, logs_source;
    Walk log_walk;
    int log_walk_task;    /* of its last step */
    bool log_walk_counts; /* that step went from one task to the next by number */
} Tree;

typedef struct {
    guint32 mode;
    guint64 size;
    gint64 mtime;
    guint32 links;    /* 0 for one */
    guint32 revision; /* changes when the content does though size and time do not */
    bool lasting;     /* it holds until kernel_forget_attributes() */
    bool steady;      /* it holds for a moment, so that a run of read() calls need not each ask */
} Attributes;

/* A negative value leaves that attribute alone. */
typedef struct {
    gint64 mode, size, mtime;
} Change;

typedef struct {
    int (*read)(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out);
    int (*write)(Request *request, Handle *handle, guint64 offset, GBytes *data);
    int (*flush)(Request *request, Handle *handle); /* at each close(); without it, close() does not ask */
    int (*fsync)(Request *request, Handle *handle);
    void (*release)(Handle *handle); /* after the last close(), which does not wait for it */
} HandleType;

struct Handle {
    Node *node;
    bool writes, truncates; /* what open() was asked for */
    const HandleType *type; /* the node's, unless open() sets another */
    bool direct;            /* no page cache, and no regard for the size */
    bool immutable;         /* cached pages stay good */
    void *data;
};

typedef struct {
    guint32 mode; /* only the type counts */
    bool users_own;
    guint64 ino; /* 0 for that of its path */
    char name[];
} DirEntry;

/* Of DirEntry. It starts with "." and "..". */
typedef GPtrArray DirList;

/* Nodes that an operation returns are new references. A missing operation fails with the usual errno. */
typedef struct {
    /* Or NULL. It finds in `out` what node_stat() says. */
    int (*stat)(Request *request, Node *node, Attributes *out);
    /* Whether its name now means something else, or nothing. The kernel is then made to look it up again. */
    bool (*is_stale)(Node *node);
    int (*change)(Request *request, Node *node, const Change *change);
    int (*readlink)(Request *request, Node *node, char **target);
    int (*open)(Request *request, Handle *handle);
    HandleType handle;

    int (*lookup)(Request *request, Node *folder, const char *name, Node **out);
    int (*list)(Request *request, Node *folder, DirList *list);
    /* These three are not called on a read-only mount. */
    int (*make)(Request *request, Node *folder, const char *name, guint32 mode, const char *target,
                Node **out);
    int (*remove)(Request *request, Node *folder, const char *name, bool is_folder);
    int (*rename)(Request *request, Node *folder, const char *name, Node *to_folder, const char *to_name,
                  bool replace);

    bool list_attributes; /* looking a child up is cheap, so a listing brings the attributes too */
    bool read_only;       /* every change fails with EROFS */
    /* Its content comes only in a direct read, which may wait. As in /sys, it has an untrue size and no
     * blocks. */
    bool waits_in_read;
    bool is_job;       /* the directory of a job or task */
    bool new_each_run; /* another job in the directory gives it another st_ino, by which `tail -F` tells */
} NodeType;

struct Node {
    const NodeType *type;
    Tree *tree;
    Node *parent;
    char *name;
    GHashTable *children; /* name -> Node, or NULL */
    guint64 ino;          /* st_ino: the same for each node at a path, unless it is `new_each_run` */
    guint64 lookups;      /* the kernel's count */
    guint references, handles;
    bool fleeting; /* the kernel asks for its name each time */
    guint32 mode;
    guint64 size;
    gint64 mtime, listed_at;

    const struct Member *member; /* its row in its folder's table, or NULL */
    Job *job;                    /* or NULL; for a file of the user's, see node_job() */
    int task;
    GList of_job;    /* its place in nodes_of_job() */
    gint64 bound_at; /* when it got its job, or the kernel was last asked to let go of it */

    /* Of a job's directory. */
    bool in_jobs; /* it is jobs/NAME, and so passes to the job's successor */
    pid_t maker;  /* the thread that made it */
    int removals; /* how many rmdir calls of it are under way */
    char *shown;  /* once it was listed: members_shown(), as its watchers know it */

    /* Of a generated file. */
    GBytes *content;
    guint64 version; /* the cache's, when `content` was last found to hold */
    gint64 checked_at;

    /* Of a log, or a file in the view of the working directory. */
    char *remote_path; /* only in the view */
    Log *log;
    int followers; /* its handles that read */
    guint32 revision;
    bool is_watched; /* with inotify, when that was last looked at */

    /* Of a file of the user's, while it is open for writing. */
    GByteArray *buffer;
    GSList *writings;
};

/*
 * It is now `parent`'s child of that name. The user's own files get the higher inode numbers, so that cp,
 * which goes by them, meets those last.
 */
Node *node_new(Node *parent, const char *name, const NodeType *type, bool users_own);
/* A node without a parent. */
Node *node_new_root(Tree *tree, const NodeType *type);
/* A reference to the child of that name, made if it is not there or is of another type or job. */
Node *node_get(Node *parent, const char *name, const NodeType *type, Job *job, int task);
Node *node_ref(Node *node);
void node_unref(Node *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_unref)

/* Borrowed, or NULL. */
Node *node_child(const Node *parent, const char *name);
guint64 node_child_ino(const Node *parent, const char *name, bool users_own);
/* Whether its path from `ancestor`, or with NULL from the root, still leads to it. */
bool node_is_attached(const Node *node, const Node *ancestor);
void node_detach(Node *node);
void node_move(Node *node, Node *parent, const char *name);
/* From `ancestor`, or with NULL from the root; without a leading slash. */
char *node_path(const Node *node, const Node *ancestor);

void node_bind(Node *node, Job *job, int task);
/* The nodes that are bound to the job. Borrowed. */
GList *nodes_of_job(Tree *tree, const Job *job);
/* The directory of the job or task that `node` is or is in, and its job. */
Node *node_job_folder(Node *node);
Job *node_job(Node *node);

/* The node's own `mode`, `size` and `mtime` (else its job's, else the mount's), as its type amends them. */
int node_stat(Request *request, Node *node, Attributes *out);
bool node_is_stale(Node *node);

/*
 * Passes on the result of a wait for a request that the link ends by itself, should it hang or the cluster
 * fall silent. While the link is up, `timeout` does not end that wait, since a slow answer is not a lost
 * link.
 */
int while_connected(Request *request, const Node *node, int result);

/* Operations that several types share. */
int node_stat_folder(Request *request, Node *node, Attributes *out);
int node_ignore_change(Request *request, Node *node, const Change *change);

/* For a read: that part of `data`, which it borrows. */
GBytes *slice(const void *data, size_t length, guint64 offset, size_t size);

void dir_list_add(DirList *list, const char *name, guint32 mode, bool users_own);
/* Puts the list in the order in which a shell would walk it. */
void dir_list_sort(DirList *list);
