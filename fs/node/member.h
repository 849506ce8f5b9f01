/* Directories whose names come from a table: the root, cluster/, by-state/ and each job's. */
#pragma once

#include "fs/node/node.h"

/*
 * `rm -r` asks about each file that is not writable, so all files claim to be. A write is refused at open().
 */
enum {
    FILE_MODE = S_IFREG | 0644,
    PROGRAM_MODE = S_IFREG | 0755,
};

/* One row of a table. Of rows that share a name, the first that exists counts. */
typedef struct Member {
    const char *name;
    const NodeType *type;
    guint32 mode;
    /* Or NULL, for always. */
    bool (*exists)(const Node *folder);
    /* Or NULL. Waits, as an operation does, for what an open needs. */
    int (*prepare)(Request *request, Node *node);
    /* The content of a generated file, or a link's target, from what is known. */
    char *(*render)(const Node *node);
    const struct Member *members; /* of a directory; the last has no name */
    int variant;                  /* which one, where members share their functions */
    bool unlisted;
    bool waits_long; /* a reader may wait for hours for its one line; see fs/kernel/diversion.h */
    bool costly;     /* rendered again only if something has happened */
    /*
     * In a job's directory, a file of the user's may have this name, and then stands in its place. So that
     * one can arrive, a draft lacks the member. Every name that is added to `job_members` must yield.
     */
    bool yields;
    bool in_drafts; /* it yields, and yet a draft has it */
} Member;

/* Where the links lead whose names tell a job's state. */
#define STATE_LINK_TARGET "diagnosis"

/* The row of that name which exists now, or NULL. */
const Member *members_find(const Node *folder, const char *name);
/* The first row of that name, whether it exists or not. NULL also if the folder has no table. */
const Member *members_find_any(const Node *folder, const char *name);
/* Whether that name is not, or not now, one of the user's own. The job's file names must be loaded. */
bool members_hold(const Node *folder, const char *name);
/* A character for each row: '1' if a listing has it, else '0'. */
char *members_shown(const Node *folder);
guint64 member_ino(const Node *folder, const Member *member);
/* Lists the rows that `shown`, from members_shown(), has. */
void members_list_shown(Node *folder, const char *shown, DirList *list);
int members_list(Request *request, Node *folder, DirList *list);
/* Whether its directory has passed to another job, or no longer has this member. */
bool member_is_stale(Node *node);
/*
 * Waits for what an open of `name` needs, in whichever folder stands at the path of `folder` now. It comes
 * before an ESTALE: the kernel repeats an open only once, so the file that it then finds must be up to date.
 */
int member_prepare_successor(Request *request, Node *folder, const char *name);
