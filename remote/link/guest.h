/*
 * What stands in for ssh on the libssh2 link, so that rsync and `shell` use the mount's own login. It is this
 * program, run as `--guest SOCKET -t|-T COMMAND SSH...`. It asks the mount's thread (ssh2.c) for a channel,
 * and runs the words SSH... instead if the server has no session to spare.
 */
#pragma once

#include <stdbool.h>
#include <sys/ioctl.h>

#define GUEST_FLAG "--guest"

/* The first packet on the socket. The command follows, and it carries the two descriptors of a WireEnds. */
typedef struct {
    bool terminal;
    char term[64];
    struct winsize size; /* each later packet is a new one */
} GuestOrder;

enum {
    GUEST_MOST = 160 * 1024, /* bytes of that packet */
};

/* The mount's first packet is one of these bytes, and its last is the command's exit status. */
enum {
    GUEST_STARTED,
    GUEST_REFUSED,
};

/* For main(): if the command line is a guest's, this runs it and exits. */
void guest_run_if_asked(int argc, char **argv);
