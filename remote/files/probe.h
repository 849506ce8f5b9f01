/* One request that tells how many files on the cluster have changed, and brings their new bytes. */
#pragma once

#include "remote/link/link.h"

enum {
    PROBE_MAX_FILES = 256
};

/* Plain data. All zero is a missing file. */
typedef struct {
    bool exists;   /* what is no regular file exists and is empty */
    bool denied;   /* the user may not read it */
    bool anchored; /* `head` and `seam` are set, so that a later probe can tell growth from a rewrite */
    guint64 size;
    gint64 mtime;
    guint32 head, seam; /* checksums of the first and of the last bytes */
    char stamp[56];     /* inode and exact time */
} FileState;

typedef struct {
    const char *path;
    FileState known;
    size_t tail; /* bring at most about this much of the end, as far as it is new */
    bool resend; /* bring `tail` bytes even if they are not new */
    bool recent; /* it may have changed again within the second that `known` names */
} FileQuery;

typedef enum {
    FILE_CONTINUED, /* as it was, or appended to */
    FILE_TOUCHED,   /* written to, though size, start and end are as they were */
    FILE_REWRITTEN, /* truncated, replaced, removed or closed to the user */
    FILE_UNCLEAR,   /* it could not be read, or shrank while it was; nothing else in the answer holds */
} FileChange;

typedef struct {
    FileChange change;
    FileState state;
    GBytes *tail; /* ends at `state.size`; or NULL */
} FileAnswer;

typedef struct {
    const FileQuery *files;
    size_t count;
    guint64 offset; /* with `length`, a range of the first file; it is read before that file is looked at */
    size_t length;
    Priority priority;
    bool compress;
    bool aside;        /* it may hang, so it must hold up nothing else */
    bool awaits_bytes; /* while the first file is empty or missing, it waits for about two seconds */
} ProbeRequest;

typedef struct {
    int error; /* 0; -EHOSTUNREACH if it was not sent; -ETIMEDOUT; -EIO if the answer was no good */
    const FileAnswer *files;
    size_t count;  /* On a slow filesystem only the first few files are answered, and never none. */
    GBytes *range; /* NULL unless it came whole */
    /* From the answer's last byte being written to its arrival, plus whatever the two clocks differ by. */
    gint64 transit;
} ProbeReply;

/* The request is copied; the reply is borrowed. `done` is called once, as by link_request(). */
void probe_start(Link *link, const ProbeRequest *request, void (*done)(const ProbeReply *reply, void *data),
                 void *data);
