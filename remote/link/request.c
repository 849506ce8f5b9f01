#include "remote/link/request.h"

#include "remote/base/work.h"

enum {
    DEFAULT_OUTPUT = 64 * 1024 * 1024,
};

Request *request_new(const LinkRequest *asked, unsigned default_timeout_ms,
                     void (*finished)(Request *request, void *owner), void *owner)
{
    Request *request = g_new(Request, 1);
    *request = (Request){.asked = *asked, .asked_at = clock_now(), .finished = finished, .owner = owner};
    request->asked.script = g_strdup(asked->script);
    request->asked.args = (const char *const *)g_strdupv((char **)asked->args);
    request->asked.payload = asked->payload ? g_bytes_ref(asked->payload) : NULL;
    request->asked.timeout_ms = asked->timeout_ms ? asked->timeout_ms : default_timeout_ms;
    request->asked.max_output = asked->max_output ? MIN(asked->max_output, G_MAXSSIZE / 2) : DEFAULT_OUTPUT;
    return request;
}

void request_free(Request *request)
{
    if (!request)
        return;
    g_free((char *)request->asked.script);
    g_strfreev((char **)request->asked.args);
    g_bytes_unref(request->asked.payload);
    g_bytes_unref(request->reply.out);
    g_free((char *)request->reply.err);
    g_free(request);
}

void request_succeed(Request *request, int status, GBytes *out, char *err)
{
    request->reply = (LinkReply){.status = status, .out = out, .err = err};
    request->finished(request, request->owner);
}

void request_fail(Request *request, int error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *words = g_strdup_vprintf(format, args);
    va_end(args);
    request->reply =
        (LinkReply){.error = error, .status = -1, .out = g_bytes_new_static("", 0), .err = words};
    request->finished(request, request->owner);
}
