#include "remote/link/pipeline.h"

#include "remote/base/gzip.h"
#include "remote/base/work.h"
#include "remote/link/upload.h"

#include <errno.h>
#include <string.h>

enum {
    SCRIPTS_MOST = 64,
    FLIGHTS_MOST = 32,
    STDERR_MOST = 256 * 1024,
    UPLOAD_SIZE = 64 * 1024,
    /* A payload that takes turns is sent in pieces if it is larger. serve.sh has the same number. */
    WHOLE_MOST = 32 * 1024,
    DRIFT = 1000, /* two clocks part by less than one in this many */
};

static const char vanished[] = "the command on the cluster vanished without an answer";

typedef struct {
    guint64 id;
    Request *request; /* NULL for a ping */
    GBytes *out;      /* once it is whole */
    bool overflowed;
    /* Only for a slow request: */
    GByteArray *pieces;
    gint64 heard;
} Flight;

struct Pipeline {
    Wire *wire;
    Upload *upload;
    char *nonce;
    LinkInfo *totals;
    guint64 last_id;
    GQueue waiting;      /* of Request, not sent yet: by priority, then in the order of asking */
    GQueue flights;      /* in the order in which the lane answers */
    GHashTable *slow;    /* id to Flight, from when it is sent: its answer can overtake the lane's */
    GHashTable *scripts; /* text to the number of the remote variable that holds it */
    gint64 offset;       /* the cluster's clock is at least this far ahead of clock_now() */
    gint64 offset_at;
};

static guint64 command_tag(guint64 id)
{
    return id * 2;
}

static guint64 payload_tag(guint64 id)
{
    return id * 2 + 1;
}

Pipeline *pipeline_new(Wire *wire, const char *nonce, gint64 clock, LinkInfo *totals)
{
    Pipeline *pipeline = g_new(Pipeline, 1);
    gint64 now = clock_now();
    *pipeline = (Pipeline){
        .wire = wire,
        .upload = upload_new(wire, &totals->bytes_sent),
        .nonce = g_strdup(nonce),
        .totals = totals,
        .slow = g_hash_table_new(g_int64_hash, g_int64_equal),
        .scripts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .offset = clock - now,
        .offset_at = now,
    };
    return pipeline;
}

static void flight_free(Flight *flight)
{
    g_bytes_unref(flight->out);
    g_clear_pointer(&flight->pieces, g_byte_array_unref);
    g_free(flight);
}

static void flight_lose(Pipeline *pipeline, Flight *flight, const char *why)
{
    if (flight->request && wire_holds(pipeline->wire, command_tag(flight->id)))
        request_fail(flight->request, -EHOSTUNREACH, "%s", why);
    else if (flight->request)
        request_fail(flight->request, -ETIMEDOUT, "%s", why);
    flight_free(flight);
}

/* Ends a request of the lane, or the slow one whose place it holds, that no answer will come for. */
static void lose_first(Pipeline *pipeline, const char *why)
{
    Flight *flight = g_queue_pop_head(&pipeline->flights), *slow = NULL;
    if (g_hash_table_steal_extended(pipeline->slow, &flight->id, NULL, (void **)&slow))
        flight_lose(pipeline, slow, why);
    flight_lose(pipeline, flight, why);
}

void pipeline_free(Pipeline *pipeline, const char *why)
{
    if (!pipeline)
        return;
    while (pipeline->flights.length)
        lose_first(pipeline, why);
    while (pipeline->waiting.length)
        request_fail(g_queue_pop_head(&pipeline->waiting), -EHOSTUNREACH, "%s", why);
    g_autoptr(GList) slow = g_hash_table_get_values(pipeline->slow);
    g_hash_table_unref(pipeline->slow);
    for (GList *each = slow; each; each = each->next)
        flight_lose(pipeline, each->data, why);
    g_hash_table_unref(pipeline->scripts);
    upload_free(pipeline->upload);
    g_free(pipeline->nonce);
    g_free(pipeline);
}

static void send_bytes(Pipeline *pipeline, GBytes *bytes, guint64 tag)
{
    pipeline->totals->bytes_sent += g_bytes_get_size(bytes);
    wire_send(pipeline->wire, bytes, tag);
}

static Flight *send_command(Pipeline *pipeline, const char *command)
{
    Flight *flight = g_new0(Flight, 1);
    flight->id = pipeline->last_id;
    g_queue_push_tail(&pipeline->flights, flight);
    g_autoptr(GBytes) bytes = frame_command(pipeline->nonce, command);
    send_bytes(pipeline, bytes, command_tag(flight->id));
    return flight;
}

/* The number of the remote variable that holds `script`; `command` sets it if it does not yet. */
static guint script_variable(Pipeline *pipeline, const char *script, GString *command)
{
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(pipeline->scripts, script));
    if (number)
        return number;
    if (g_hash_table_size(pipeline->scripts) == SCRIPTS_MOST)
        g_hash_table_remove_all(pipeline->scripts);
    number = g_hash_table_size(pipeline->scripts) + 1;
    g_hash_table_insert(pipeline->scripts, g_strdup(script), GUINT_TO_POINTER(number));
    g_string_append_printf(command, "_script%u=", number);
    frame_append_word(command, script);
    g_string_append(command, "; ");
    return number;
}

static void send_request(Pipeline *pipeline, Request *request)
{
    const LinkRequest *asked = &request->asked;
    size_t size = asked->payload ? g_bytes_get_size(asked->payload) : 0;
    gint64 asked_at = MAX(request->asked_at + pipeline->offset, 0) / 10000;
    g_autoptr(GString) command = g_string_new(NULL);
    guint variable = script_variable(pipeline, asked->script, command);

    g_string_append_printf(
        command, "link_run %" G_GUINT64_FORMAT " \"$_script%u\" %d %u %d %" G_GINT64_FORMAT " %u %zu %zu",
        ++pipeline->last_id, variable, asked->slow, asked->at_once, asked->changes, asked_at,
        asked->timeout_ms / 10 + 1, asked->max_output, size);
    for (const char *const *arg = asked->args; arg && *arg; arg++) {
        g_string_append_c(command, ' ');
        frame_append_word(command, *arg);
    }
    Flight *flight = send_command(pipeline, command->str);
    if (asked->at_once && size > WHOLE_MOST)
        upload_start(pipeline->upload, flight->id, asked->payload);
    else if (size)
        send_bytes(pipeline, asked->payload, payload_tag(flight->id));
    if (asked->slow || asked->at_once) {
        flight = g_new0(Flight, 1);
        flight->id = pipeline->last_id;
        flight->pieces = g_byte_array_new();
        g_hash_table_insert(pipeline->slow, &flight->id, flight);
    }
    flight->request = request;
}

/* Nothing can overtake what the wire has been given, so it gets no more than keeps the lane busy. */
static void send_waiting(Pipeline *pipeline)
{
    while (pipeline->waiting.length && pipeline->flights.length < FLIGHTS_MOST &&
           !upload_is_sending(pipeline->upload) &&
           !wire_holds(pipeline->wire, payload_tag(pipeline->last_id)))
        send_request(pipeline, g_queue_pop_head(&pipeline->waiting));
}

void pipeline_send(Pipeline *pipeline, Request *request)
{
    GList *before = pipeline->waiting.tail;
    while (before && ((Request *)before->data)->asked.priority > request->asked.priority)
        before = before->prev;
    g_queue_insert_after(&pipeline->waiting, before, request);
    send_waiting(pipeline);
}

void pipeline_ping(Pipeline *pipeline)
{
    g_autofree char *command = g_strdup_printf("link_ping %" G_GUINT64_FORMAT, ++pipeline->last_id);
    send_command(pipeline, command);
}

static size_t flight_limit(const Flight *flight)
{
    return flight && flight->request && !flight->out ? flight->request->asked.max_output : STDERR_MOST;
}

size_t pipeline_limit(Pipeline *pipeline)
{
    return flight_limit(g_queue_peek_head(&pipeline->flights));
}

/* Returns whether the frame ended the flight, which is then for the caller to free. */
static bool flight_take(Flight *flight, const Frame *frame)
{
    Request *request = flight->request;

    if (!request)
        return true;
    if (!flight->out)
        flight->overflowed = frame->overflowed;
    if (frame->kind == FRAME_OUT) {
        g_bytes_unref(flight->out);
        flight->out = frame->length ? g_bytes_new(frame->body, frame->length) : g_bytes_new_static("", 0);
        return false;
    }
    if (frame->kind == FRAME_EXPIRED)
        request_fail(request, -EHOSTUNREACH, "the request reached the cluster too late, and was not run");
    else if (flight->overflowed)
        request_fail(request, -EMSGSIZE, "the cluster's answer is over %zu bytes", request->asked.max_output);
    else if (frame->kind == FRAME_END && flight->out)
        request_succeed(request, (int)MIN(frame->number, 255), g_steal_pointer(&flight->out),
                        g_strndup(frame->body, frame->length));
    else
        request_fail(request, -ETIMEDOUT, "the command on the cluster did not finish within %g s",
                     request->asked.timeout_ms / 1000.0 * (request->asked.at_once ? LINK_TURN_TIMEOUTS : 1));
    return true;
}

/* A reading is older than its arrival, so the one that puts the cluster furthest ahead is best. */
static void learn_clock(Pipeline *pipeline, gint64 clock)
{
    gint64 now = clock_now();
    pipeline->offset = MAX(clock - now, pipeline->offset - (now - pipeline->offset_at) / DRIFT);
    pipeline->offset_at = now;
}

/* Returns whether the frame ended the flight, which is then freed. */
static bool slow_take(Pipeline *pipeline, Flight *flight, const Frame *frame)
{
    if (!flight_take(flight, frame))
        return false;
    g_hash_table_remove(pipeline->slow, &flight->id);
    flight_free(flight);
    return true;
}

void pipeline_take(Pipeline *pipeline, const Frame *frame)
{
    Flight *flight;

    if (frame->clock)
        learn_clock(pipeline, frame->clock);
    /* Replies that were still in the relay are lost with a late request's. */
    while ((flight = g_queue_peek_head(&pipeline->flights)) && flight->id < frame->id)
        lose_first(pipeline, "the cluster's answer was lost");
    if (!flight || flight->id != frame->id)
        return;

    Flight *slow = g_hash_table_lookup(pipeline->slow, &frame->id);
    if (slow && frame->kind == FRAME_ASIDE)
        slow->heard = g_get_monotonic_time();
    else if (slow)
        slow_take(pipeline, slow, frame);
    if (flight_take(flight, frame)) {
        wire_skip(pipeline->wire, payload_tag(flight->id));
        upload_stop(pipeline->upload, flight->id);
        flight_free(g_queue_pop_head(&pipeline->flights));
    }
    send_waiting(pipeline);
}

static void take_line(Pipeline *pipeline, Flight *flight, const Frame *frame)
{
    const char *newline = memrchr(frame->body, '\n', frame->length),
               *start = newline ? newline + 1 : frame->body;
    GString *line = g_string_new_len(start, frame->body + frame->length - start);
    flight->out = g_string_free_to_bytes(g_string_append_c(line, '\n'));
    slow_take(pipeline, flight, &(Frame){.kind = FRAME_END, .number = frame->number, .body = ""});
}

static void slow_lose(Pipeline *pipeline, Flight *flight, const char *why)
{
    g_hash_table_remove(pipeline->slow, &flight->id);
    flight_lose(pipeline, flight, why);
}

static void take_piece(Pipeline *pipeline, Flight *flight, const Frame *frame)
{
    const char *newline = memrchr(frame->body, '\n', frame->length);
    if (!newline) {
        slow_lose(pipeline, flight, "part of the cluster's answer was lost");
        return;
    }
    size_t length = (size_t)(frame->body + frame->length - newline);
    g_autofree guchar *bytes = g_malloc(length + 3);
    int state = 0;
    guint saved = 0;
    g_byte_array_append(flight->pieces, bytes,
                        (guint)g_base64_decode_step(newline, length, bytes, &state, &saved));
}

/* The pieces hold the frames that a request of the lane would have printed. */
static void take_whole(Pipeline *pipeline, Flight *flight, bool packed)
{
    size_t most = flight_limit(flight) + STDERR_MOST;
    g_autoptr(GBytes) sent = g_byte_array_free_to_bytes(g_steal_pointer(&flight->pieces));
    g_autoptr(GBytes) text = packed ? gunzip(sent, most) : g_bytes_ref(sent);
    if (!text || g_bytes_get_size(text) > most) {
        slow_take(pipeline, flight, &(Frame){.kind = FRAME_END, .overflowed = true});
        return;
    }
    g_autoptr(FrameReader) reader = frame_reader_new(pipeline->nonce);
    frame_reader_feed(reader, g_bytes_get_data(text, NULL), g_bytes_get_size(text));
    for (Frame frame; frame_reader_next(reader, flight_limit(flight), &frame);)
        if (slow_take(pipeline, flight, &frame))
            return;
    slow_lose(pipeline, flight, vanished);
}

void pipeline_take_side(Pipeline *pipeline, const Frame *frame)
{
    if (frame->kind == FRAME_TAKEN) {
        upload_piece_taken(pipeline->upload, frame->id);
        send_waiting(pipeline);
    }
    Flight *flight = g_hash_table_lookup(pipeline->slow, &frame->id);
    if (!flight)
        return;
    flight->heard = g_get_monotonic_time();
    if (frame->kind == FRAME_LINE)
        take_line(pipeline, flight, frame);
    else if (frame->kind == FRAME_LATE)
        slow_take(pipeline, flight, frame);
    else if (frame->kind == FRAME_PIECE)
        take_piece(pipeline, flight, frame);
    else if (frame->kind == FRAME_WHOLE)
        take_whole(pipeline, flight, frame->number != 0);
}

void pipeline_sweep(Pipeline *pipeline, gint64 heard, gint64 silence)
{
    g_autoptr(GList) slow = g_hash_table_get_values(pipeline->slow);

    for (GList *each = slow; each; each = each->next) {
        Flight *flight = each->data;
        if (flight->heard && heard - flight->heard > silence)
            slow_lose(pipeline, flight, vanished);
    }
}

bool pipeline_is_idle(Pipeline *pipeline)
{
    return pipeline->flights.length == 0;
}

bool pipeline_has_slow(Pipeline *pipeline)
{
    return g_hash_table_size(pipeline->slow) > 0;
}

bool pipeline_is_uploading(Pipeline *pipeline)
{
    Flight *flight = g_queue_peek_head(&pipeline->flights);
    GBytes *payload = flight && flight->request ? flight->request->asked.payload : NULL;
    return payload && g_bytes_get_size(payload) > UPLOAD_SIZE;
}
