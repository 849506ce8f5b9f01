#include "remote/link/frame.h"

#include <string.h>

enum {
    MARK_MOST = 80,      /* bytes of a mark after its nonce */
    DIGITS_MOST = 14,    /* so that a clock fits in microseconds */
    LONG_COMMAND = 2048, /* from here on, a fork costs the cluster less than reading byte by byte */
};

struct FrameReader {
    char *nonce;
    GString *buffer;
    size_t start;   /* of the frame being read */
    size_t scanned; /* no mark starts between `start` and here */
    bool overflowed;
};

static const char *const kinds[] = {
    [FRAME_HELLO] = "hello", [FRAME_LOGIN] = "login", [FRAME_READY] = "ready",     [FRAME_OUT] = "out",
    [FRAME_END] = "end",     [FRAME_LATE] = "late",   [FRAME_EXPIRED] = "expired", [FRAME_ASIDE] = "aside",
    [FRAME_BEAT] = "beat",   [FRAME_PIECE] = "piece", [FRAME_LINE] = "line",       [FRAME_TAKEN] = "taken",
    [FRAME_WHOLE] = "whole",
};

FrameReader *frame_reader_new(const char *nonce)
{
    FrameReader *reader = g_new0(FrameReader, 1);
    reader->nonce = g_strconcat(nonce, " ", NULL);
    reader->buffer = g_string_new(NULL);
    return reader;
}

void frame_reader_free(FrameReader *reader)
{
    if (!reader)
        return;
    g_free(reader->nonce);
    g_string_free(reader->buffer, TRUE);
    g_free(reader);
}

void frame_reader_feed(FrameReader *reader, const void *data, size_t length)
{
    g_string_append_len(reader->buffer, data, (gssize)length);
}

static bool take_number(const char **at, guint64 *number)
{
    size_t digits = strspn(*at, G_CSET_DIGITS);
    if (digits == 0 || digits > DIGITS_MOST || (*at)[digits] != ' ')
        return false;
    *number = g_ascii_strtoull(*at, NULL, 10);
    *at += digits + 1;
    return true;
}

/* `at` follows a nonce, and a newline comes soon after it. */
static bool parse_mark(const char *at, Frame *frame)
{
    for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++) {
        size_t length = strlen(kinds[kind]);
        if (strncmp(at, kinds[kind], length) != 0 || at[length] != ' ')
            continue;
        at += length + 1;
        guint64 clock = 0;
        if (!take_number(&at, &frame->id) || !take_number(&at, &frame->number) || !take_number(&at, &clock))
            return false;
        frame->kind = (FrameKind)kind;
        frame->clock = (gint64)clock * 10000;
        return at[0] == '.' && at[1] == '\n';
    }
    return false;
}

/* Drops what was taken, and a body that is over the limit. */
static void compact(FrameReader *reader, size_t limit)
{
    if (reader->overflowed || reader->scanned - reader->start > limit) {
        reader->overflowed = true;
        reader->start = reader->scanned;
    }
    if (reader->start == 0)
        return;
    GString *old = reader->buffer;
    reader->buffer = g_string_new_len(old->str + reader->start, (gssize)(old->len - reader->start));
    g_string_free(old, TRUE);
    reader->scanned -= reader->start;
    reader->start = 0;
}

bool frame_reader_next(FrameReader *reader, size_t limit, Frame *frame)
{
    const char *text = reader->buffer->str;
    size_t size = reader->buffer->len, nonce = strlen(reader->nonce);

    for (;;) {
        const char *mark = memmem(text + reader->scanned, size - reader->scanned, reader->nonce, nonce);
        if (!mark) {
            reader->scanned = MAX(reader->scanned, size - MIN(size, nonce - 1));
            break;
        }
        reader->scanned = (size_t)(mark - text);
        size_t left = size - reader->scanned - nonce;
        const char *end = memchr(mark + nonce, '\n', MIN(left, MARK_MOST));
        if (!end && left < MARK_MOST)
            break;
        if (!end || !parse_mark(mark + nonce, frame)) {
            reader->scanned++;
            continue;
        }
        frame->overflowed = reader->overflowed || reader->scanned - reader->start > limit;
        frame->body = text + reader->start;
        frame->length = frame->overflowed ? 0 : reader->scanned - reader->start;
        reader->start = reader->scanned = (size_t)(end + 1 - text);
        reader->overflowed = false;
        return true;
    }
    compact(reader, limit);
    return false;
}

char *frame_reader_rest(FrameReader *reader, size_t most)
{
    size_t length = MIN(most, reader->buffer->len - reader->start);
    return g_strndup(reader->buffer->str + reader->buffer->len - length, length);
}

void frame_append_word(GString *line, const char *word)
{
    g_string_append_c(line, '\'');
    for (const char *at = word; *at; at++) {
        if (*at == '\'')
            g_string_append(line, "'\\''");
        else if (*at == '\n')
            g_string_append(line, "'\"$_nl\"'");
        else
            g_string_append_c(line, *at);
    }
    g_string_append_c(line, '\'');
}

GBytes *frame_command(const char *nonce, const char *command)
{
    /* The first newline ends what is left of a payload. The braces make a cut command a syntax error. */
    size_t length = strlen(command);
    char *text = length < LONG_COMMAND
                     ? g_strdup_printf("\n%s %s\n", nonce, command)
                     : g_strdup_printf("\n%s link_long %zu\n{ %s;}", nonce, length + strlen("{ ;}"), command);
    return g_bytes_new_take(text, strlen(text));
}
