/* The last lines, or the last tagged lines, of many files on the cluster, picked out there by one request. */
#pragma once

#include "remote/link/link.h"

typedef struct {
    const char *tag; /* fixed text that a line must hold; NULL for every line, as a terminal would leave it */
    guint lines;     /* for each file at most this many lines, */
    guint bytes;     /* together about this long, */
    guint line_bytes; /* each cut to this length, */
    gint64 window;    /* out of this many bytes at its end */
    guint seconds;    /* the files that are not reached in this time are skipped */
    guint required;   /* this many of the first paths are never skipped */
} ExcerptOrder;

typedef struct {
    bool skipped;  /* too large or too late for this request: `text` says nothing */
    bool cut;      /* earlier lines were left out or not searched */
    gint64 mtime;  /* seconds since 1970; 0 if skipped */
    GString *text; /* whole lines, without NUL */
} Excerpt;

/*
 * `excerpts` maps a path to its Excerpt, and lacks what is no readable regular file. It is borrowed, and NULL
 * with an error: one of LinkReply's, or -EIO.
 */
typedef void (*ExcerptDone)(int error, GHashTable *excerpts, void *data);

/* `paths` is of absolute paths. */
void excerpt_read(Link *link, const ExcerptOrder *order, GPtrArray *paths, ExcerptDone done, void *data);

/* The cluster's answer as ExcerptDone gets it; NULL if it is not whole. Pure. */
GHashTable *excerpt_parse(const char *text, size_t length);

/* The last line of a status file that is a JSON object, with NaN and Infinity as null; else NULL. Pure. */
char *excerpt_last_record(const char *text);
