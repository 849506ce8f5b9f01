/* The last call of each kind that a thread has made, which tells what its next call is part of. */
#pragma once

#include "fs/node/node.h"

typedef enum {
    RECENT_READ,      /* it opened a generated file */
    RECENT_LOOKED_UP, /* it looked up a generated name in a draft */
    RECENT_MET_LINK,  /* it found a link that yields, and has not gone into what that leads to */
    RECENT_REMOVED,   /* it removed a name that stays, and must not find that name again */
    RECENT_LISTED, /* it listed a job or task (`mode`); `name` is members_shown(), less what it has removed */
    RECENT_MADE_DRAFT,   /* it is a copier, and made a draft */
    RECENT_MADE_DISCARD, /* it made a generated name in a clone, whose content is discarded */
    RECENT_KINDS,
} RecentKind;

typedef struct RecentCall {
    pid_t thread; /* set it to 0 to forget the call */
    gint64 job_key, at;
    char name[NAME_MAX + 1];
    guint32 mode;
} RecentCall;

RecentCall *recent_note(Node *in, RecentKind kind, pid_t thread, const char *name);
/* NULL if the thread has made no such call lately. */
RecentCall *recent_last(Tree *tree, RecentKind kind, pid_t thread);
/* The same, and only if it was about that name in the job that `in` belongs to. */
RecentCall *recent_find(Node *in, RecentKind kind, pid_t thread, const char *name);
