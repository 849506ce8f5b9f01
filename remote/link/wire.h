/* The byte streams to and from one remote shell, whatever carries them. Nothing here blocks. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Two sockets: a shell's input and output, and its stderr. */
typedef struct {
    int main, side;
} WireEnds;

/* Makes the connected ends for a wire and for its carrier. Returns 0 or a negative errno. */
int wire_pair(WireEnds *near, WireEnds *far);
void wire_ends_close(WireEnds *ends);

/* None of these may free the wire. */
typedef struct {
    void (*received)(bool side, const char *bytes, size_t length, void *data);
    void (*drained)(void *data); /* the other end took bytes that had to wait */
    void (*closed)(void *data);
    void *data;
} WireWatch;

typedef struct Wire Wire;

/* Takes `ends`. */
Wire *wire_new(WireEnds ends, WireWatch watch);
void wire_free(Wire *wire);

/* Queues `bytes` and writes what it can. A `tag` other than 0 is for the two calls below. */
void wire_send(Wire *wire, GBytes *bytes, guint64 tag);

/* Whether some of the bytes sent with `tag` have not left this machine. */
bool wire_holds(Wire *wire, guint64 tag);

/* Drops the rest of what is being written, if it was sent with `tag`. */
void wire_skip(Wire *wire, guint64 tag);
