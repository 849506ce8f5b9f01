/*
 * The framing between a lane and serve.sh. Pure: no input, output or clock.
 *
 * What the cluster prints is cut into frames by marks, "NONCE KIND ID NUMBER CLOCK .\n". A frame is a mark
 * and the bytes before it. The nonce is random and appears in no command line, so no output can pass for a
 * mark.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    FRAME_HELLO,   /* sh runs; the body is the login's banner */
    FRAME_LOGIN,   /* the body is the output of login.sh */
    FRAME_READY,   /* serve.sh runs; sent on both streams */
    FRAME_OUT,     /* the body is a script's output */
    FRAME_END,     /* the body is its stderr, the number its status */
    FRAME_LATE,    /* it was abandoned */
    FRAME_EXPIRED, /* it was not started */
    FRAME_ASIDE,   /* it was started beside the lane */
    FRAME_BEAT,    /* on stderr: it still runs */
    FRAME_PIECE,   /* on stderr: the body's last line is base64 of more of a slow request's own frames */
    FRAME_WHOLE,   /* on stderr: there are no more pieces; the number is 1 if gzip has packed them */
    FRAME_LINE,    /* on stderr: the body's last line is all that it printed, and the number its status */
    FRAME_TAKEN,   /* on stderr: one more piece of its payload has been read */
} FrameKind;

typedef struct {
    FrameKind kind;
    guint64 id, number;
    gint64 clock;     /* the cluster's, in microseconds; 0 if not told */
    const char *body; /* valid until the reader is next used */
    size_t length;
    bool overflowed; /* the body was over the limit, and is left empty */
} Frame;

typedef struct FrameReader FrameReader;

FrameReader *frame_reader_new(const char *nonce);
void frame_reader_free(FrameReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FrameReader, frame_reader_free)

void frame_reader_feed(FrameReader *reader, const void *data, size_t length);

/* Takes the next whole frame. Once it returns false, the reader holds little more than `limit` bytes. */
bool frame_reader_next(FrameReader *reader, size_t limit, Frame *frame);

/* The last bytes, at most `most`, that belong to no frame yet. */
char *frame_reader_rest(FrameReader *reader, size_t most);

/* Shell that must have run before a word of frame_append_word() is read. */
#define FRAME_PRELUDE "_nl=$(printf '\\n.'); _nl=${_nl%.}; "

/* Appends `word` as one word of sh that holds no newline. */
void frame_append_word(GString *line, const char *word);

/* The bytes that make serve.sh evaluate `command`, which is one line, either whole or not at all. */
GBytes *frame_command(const char *nonce, const char *command);
