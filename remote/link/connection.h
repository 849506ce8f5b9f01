/* One attempt to reach one host, and the lanes that come of it. It chooses what carries them. */
#pragma once

#include "remote/link/master.h"
#include "remote/link/request.h"

typedef struct Connection Connection;

typedef struct {
    const LinkOptions *options; /* these three outlive the connection */
    Master *master;
    LinkInfo *totals;
    const char *host;
    Prompt prompt;
    const char *avoid_libssh2; /* why it failed where OpenSSH did not, or NULL; outlives the connection too */
    /* Called from the loop; either may free the connection. */
    void (*up)(GBytes *facts, void *data); /* the output of facts.sh */
    void (*lost)(const Failure *failure, void *data);
    void *data;
} ConnectionOrder;

Connection *connection_new(const ConnectionOrder *order);

/* Fails what is in flight, for the reason `why`. */
void connection_free(Connection *connection, const char *why);

/* Only after `up`. */
void connection_send(Connection *connection, Request *request);
void connection_ping(Connection *connection);

/* As in LinkInfo. */
const char *connection_kind(Connection *connection);
const char *connection_why(Connection *connection);

/* Whether OpenSSH took over from libssh2, for a reason that will hold next time too. */
bool connection_fell_back(Connection *connection);

/* As ssh2_door(). */
const char *connection_door(Connection *connection);
/* ssh with the options that reach this host without asking anything. The host is the last word. */
GStrv connection_ssh_command(Connection *connection);
