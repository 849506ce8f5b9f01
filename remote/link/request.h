/* A request from when it is asked until its reply is delivered. */
#pragma once

#include "remote/link/link.h"

typedef struct Request Request;

struct Request {
    LinkRequest asked; /* owns what it points to; its defaults are filled in */
    gint64 asked_at;   /* on clock_now() */
    LinkReply reply;
    void (*finished)(Request *request, void *owner); /* takes the request over */
    void *owner;
    LinkDone done;
    void *data;
};

Request *request_new(const LinkRequest *asked, unsigned default_timeout_ms,
                     void (*finished)(Request *request, void *owner), void *owner);
void request_free(Request *request);

/* Each ends the request by calling `finished`. `out` and `err` are taken. */
void request_succeed(Request *request, int status, GBytes *out, char *err);
void request_fail(Request *request, int error, const char *format, ...) G_GNUC_PRINTF(3, 4);
