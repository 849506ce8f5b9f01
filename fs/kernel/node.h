/*
 * What the kernel's side of the mount asks of the tree, without libfuse.
 *
 * Every operation returns 0, a negative errno, or NOT_YET (cache/ready.h). After NOT_YET the request is put
 * aside, holding no thread, and the same call is made again whenever there is news: so an operation must do
 * its work only once it will not return NOT_YET again, or note in the request what it has begun.
 *
 * A node is counted. The kernel holds one reference for as long as it remembers the node, each open handle
 * and waiting request holds one, and a child holds its parent. A parent knows its current children without
 * holding them.
 */
#pragma once

#include "cache/ready.h"

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

typedef struct Node Node;
typedef struct Handle Handle;

typedef struct {
    pid_t pid;    /* the calling thread */
    gint64 since; /* the clock_now() of its arrival */
    bool hasty;   /* nobody waits for this answer: give what is known and start nothing */
    bool late;    /* `timeout` has passed, and NOT_YET now means EHOSTUNREACH */
    bool again;   /* this is the kernel's one repeat of an open that was answered ESTALE */
    /* For the operation to set, each time, beside NOT_YET. */
    bool patient; /* the wait is not for a silent cluster, so `timeout` does not end it */
    bool asleep;  /* nor does time matter to it at all: only news does */
    /* The operation's own, kept between its calls. */
    void *state;
    GDestroyNotify state_free;
} Request;

typedef struct {
    guint32 mode;
    guint64 size;
    gint64 mtime;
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
    int (*flush)(Request *request, Handle *handle); /* without it, close() does not ask */
    int (*fsync)(Request *request, Handle *handle);
    void (*release)(Handle *handle);
} HandleType;

struct Handle {
    Node *node;
    int flags;              /* of open() */
    const HandleType *type; /* the node's, unless open() sets another */
    bool direct;            /* no page cache, and no regard for the size */
    bool immutable;         /* cached pages stay good */
    void *data;
};

typedef struct Roster Roster;
/* `mode` needs only the type. */
void roster_add(Roster *roster, const char *name, guint32 mode, bool users_own);
/* Puts what has been added in the order in which a shell would walk it. */
void roster_sort(Roster *roster);

/* Nodes that an operation returns are new references. A missing operation fails with the usual errno. */
typedef struct {
    int (*stat)(Request *request, Node *node, Attributes *out);
    /* Whether its name now means something else, or nothing. The kernel is then made to look it up again. */
    bool (*is_stale)(Node *node);
    int (*change)(Request *request, Node *node, const Change *change);
    int (*readlink)(Request *request, Node *node, char **target);
    int (*open)(Request *request, Handle *handle);
    HandleType handle;

    int (*lookup)(Request *request, Node *folder, const char *name, Node **out);
    int (*list)(Request *request, Node *folder, Roster *roster);
    bool list_attributes; /* looking a child up is cheap, so a listing brings the attributes too */
    int (*make)(Request *request, Node *folder, const char *name, guint32 mode, const char *target,
                Node **out);
    int (*remove)(Request *request, Node *folder, const char *name, bool is_folder);
    int (*rename)(Request *request, Node *folder, const char *name, Node *to_folder, const char *to_name,
                  bool replace);
} NodeType;

struct Node {
    const NodeType *type;
    Node *parent;
    char *name;
    GHashTable *children; /* name -> Node, or NULL */
    guint64 ino;          /* st_ino: the same for every node that stands at a path in turn */
    guint64 lookups;      /* the kernel's count */
    guint references, handles;
    bool fleeting; /* the kernel asks for its name each time */
    gint64 listed_at;
    void (*destroy)(Node *node);
};

/*
 * A zeroed object of `size` bytes that starts with a Node and is now `parent`'s child of that name. The
 * user's own files get the higher inode numbers, so that cp, which goes by them, meets those last.
 */
void *node_new(size_t size, const NodeType *type, Node *parent, const char *name, bool users_own);
Node *node_ref(Node *node);
void node_unref(Node *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_unref)

/* Borrowed, or NULL. */
Node *node_child(const Node *parent, const char *name);
/* Whether its path still leads to it. */
bool node_is_attached(const Node *node);
void node_detach(Node *node);
void node_move(Node *node, Node *parent, const char *name);
/* From `ancestor`, or with NULL from the root; without a leading slash. */
char *node_path(const Node *node, const Node *ancestor);

/* For fs/kernel. */
typedef struct {
    char *name;
    guint32 mode;
    guint64 ino;
} Listed;

struct Roster {
    guint64 folder_ino;
    GArray *entries; /* of Listed */
};

Roster *roster_new(const Node *folder);
void roster_free(Roster *roster);
