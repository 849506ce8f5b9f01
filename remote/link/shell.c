#include "remote/link/shell.h"

#include "remote/link/login.h"
#include "remote/link/pipeline.h"

#include <string.h>

extern const char login_sh[], serve_sh[];

enum {
    LOGIN_MOST = 4 * 1024 * 1024,
    NOISE_MOST = 1024 * 1024,
    LAST_WORDS = 2048,
    TICK_MS = 250,
    PINGS_WHILE_SLOW = 8, /* in each timeout */
    LOGIN_PATIENCE = 4,   /* timeouts that a profile may take: conda and modules are slow on a busy cluster */
    OVERSLEPT_MS = 1000,  /* a timer this late means that this process was stopped */
};

typedef enum {
    STATE_GREETING,
    STATE_LOGIN,
    STATE_STARTING,
    STATE_SERVING,
    STATE_OVER,
} State;

struct Shell {
    Wire *wire;
    char *nonce;
    FrameReader *main, *side;
    Pipeline *pipeline;
    State state;
    bool local, side_ready;
    unsigned timeout_ms;
    LinkInfo *totals;
    ShellWatch watch;
    void *data;
    /* On the monotonic clock, which stands still while the machine sleeps. */
    gint64 heard;
    gint64 quiet_since; /* the later of `heard` and when an answer became due */
    gint64 timer_due;
    guint timer;
};

static void end(Shell *shell, ShellEvent event)
{
    if (shell->state == STATE_OVER)
        return;
    g_autofree char *out = frame_reader_rest(shell->main, shell->state == STATE_GREETING ? LAST_WORDS : 0);
    g_autofree char *err = frame_reader_rest(shell->side, LAST_WORDS);
    g_autofree char *words = g_strconcat(out, "\n", err, NULL);
    shell->state = STATE_OVER;
    g_clear_handle_id(&shell->timer, g_source_remove);
    shell->watch(shell, event, words, shell->data);
}

static bool owes_answer(Shell *shell)
{
    return shell->state != STATE_SERVING || !pipeline_is_idle(shell->pipeline) ||
           pipeline_has_slow(shell->pipeline);
}

static gboolean on_timer(void *data);

static void arm(Shell *shell, gint64 due)
{
    g_clear_handle_id(&shell->timer, g_source_remove);
    shell->timer_due = due;
    shell->timer = g_timeout_add((guint)(MAX(due - g_get_monotonic_time(), 0) / 1000 + 1), on_timer, shell);
}

/* One lazy timer serves for silence and for pings: traffic only moves the times that it looks at. */
static gboolean on_timer(void *data)
{
    Shell *shell = data;
    gint64 now = g_get_monotonic_time(), timeout = shell->timeout_ms * (gint64)1000;
    gint64 patience = shell->state == STATE_LOGIN ? (LOGIN_PATIENCE + 1) * timeout : timeout;

    shell->timer = 0;
    if (now - shell->timer_due > OVERSLEPT_MS * 1000)
        shell->quiet_since = now;
    if (shell->state == STATE_SERVING)
        pipeline_sweep(shell->pipeline, shell->heard, timeout);
    if (owes_answer(shell) && now - shell->quiet_since >= patience) {
        end(shell, shell->state == STATE_STARTING && shell->pipeline ? SHELL_MUTED : SHELL_SILENT);
        return G_SOURCE_REMOVE;
    }

    bool slow = shell->state == STATE_SERVING && pipeline_has_slow(shell->pipeline);
    /* An idle lane looks after its slow requests only when it is pinged. */
    if (slow || now - shell->heard >= timeout)
        shell_ping(shell);
    gint64 due = owes_answer(shell) ? shell->quiet_since + patience : shell->heard + timeout;
    arm(shell, MIN(due, now + (slow ? timeout / PINGS_WHILE_SLOW : timeout)));
    return G_SOURCE_REMOVE;
}

static void take_main(Shell *shell, const Frame *frame)
{
    if (shell->state == STATE_SERVING) {
        pipeline_take(shell->pipeline, frame);
    } else if (shell->state == STATE_GREETING && frame->kind == FRAME_HELLO) {
        frame_reader_free(shell->main);
        shell->main = frame_reader_new(shell->nonce);
        shell->state = STATE_STARTING;
        shell->watch(shell, SHELL_GREETED, "", shell->data);
    } else if (shell->state == STATE_LOGIN && frame->kind == FRAME_LOGIN) {
        g_autofree char *login =
            login_parse(frame->body, frame->length, shell->local ? g_getenv("PATH") : NULL);
        shell->state = STATE_STARTING;
        shell->watch(shell, SHELL_LOGGED_IN, login, shell->data);
    } else if (shell->state == STATE_STARTING && frame->kind == FRAME_READY && !shell->pipeline) {
        shell->pipeline = pipeline_new(shell->wire, shell->nonce, frame->clock, shell->totals);
    }
}

static void take_side(Shell *shell, const Frame *frame)
{
    if (shell->state == STATE_SERVING)
        pipeline_take_side(shell->pipeline, frame);
    else if (frame->kind == FRAME_READY)
        shell->side_ready = true;
}

static size_t main_limit(Shell *shell)
{
    return shell->state == STATE_SERVING ? pipeline_limit(shell->pipeline) : LOGIN_MOST;
}

static void on_received(bool side, const char *bytes, size_t length, void *data)
{
    Shell *shell = data;
    Frame frame;

    if (shell->state == STATE_OVER)
        return;
    shell->totals->bytes_received += length;
    frame_reader_feed(side ? shell->side : shell->main, bytes, length);
    /* Chatter from a profile is no sign that the lane works. */
    bool alive = !side && shell->state == STATE_SERVING;
    while (side ? frame_reader_next(shell->side, NOISE_MOST, &frame)
                : frame_reader_next(shell->main, main_limit(shell), &frame)) {
        alive = true;
        (side ? take_side : take_main)(shell, &frame);
    }
    if (alive)
        shell->heard = shell->quiet_since = g_get_monotonic_time();

    if (shell->state == STATE_STARTING && shell->pipeline && shell->side_ready) {
        shell->state = STATE_SERVING;
        shell->watch(shell, SHELL_READY, "", shell->data);
    } else if (alive && shell->state == STATE_SERVING && pipeline_is_uploading(shell->pipeline)) {
        shell->watch(shell, SHELL_BUSY, "", shell->data);
    }
}

static void on_drained(void *data)
{
    shell_excuse(data);
}

static void on_closed(void *data)
{
    end(data, SHELL_CLOSED);
}

Shell *shell_new(WireEnds ends, unsigned timeout_ms, LinkInfo *totals, ShellWatch watch, void *data)
{
    Shell *shell = g_new(Shell, 1);
    gint64 now = g_get_monotonic_time();
    *shell = (Shell){
        .wire = wire_new(ends, (WireWatch){on_received, on_drained, on_closed, shell}),
        .nonce = g_uuid_string_random(),
        .main = frame_reader_new(SHELL_GREETING),
        .timeout_ms = timeout_ms,
        .totals = totals,
        .watch = watch,
        .data = data,
        .heard = now,
        .quiet_since = now,
    };
    shell->side = frame_reader_new(shell->nonce);
    arm(shell, now + timeout_ms * (gint64)1000);
    return shell;
}

void shell_free(Shell *shell, const char *why)
{
    if (!shell)
        return;
    g_clear_handle_id(&shell->timer, g_source_remove);
    pipeline_free(shell->pipeline, why);
    wire_free(shell->wire);
    frame_reader_free(shell->main);
    frame_reader_free(shell->side);
    g_free(shell->nonce);
    g_free(shell);
}

static void send_text(Shell *shell, GString *text)
{
    shell->totals->bytes_sent += text->len;
    g_autoptr(GBytes) bytes = g_string_free_to_bytes(text);
    wire_send(shell->wire, bytes, 0);
}

void shell_ask_login(Shell *shell, bool local)
{
    GString *line = g_string_new(FRAME_PRELUDE);
    g_string_append_printf(line, "set -- %s %u; eval ", shell->nonce,
                           MAX(shell->timeout_ms * LOGIN_PATIENCE / 1000, 1));
    frame_append_word(line, login_sh);
    g_string_append_c(line, '\n');
    shell->local = local;
    shell->state = STATE_LOGIN;
    send_text(shell, line);
}

void shell_serve(Shell *shell, const char *login)
{
    GString *lines = g_string_new(FRAME_PRELUDE "_path=$PATH; ");
    g_string_append_printf(lines, "%s exec \"$@\" -c '" SHELL_LOOP "' slurmfs \"$_path\"\n", login);
    g_string_append_printf(lines, "%s set -- %s 0.%03u \"$1\"; eval ", FRAME_PRELUDE, shell->nonce,
                           CLAMP(shell->timeout_ms / 4, 10, TICK_MS));
    frame_append_word(lines, serve_sh);
    g_string_append(lines, "; exit\n");
    send_text(shell, lines);
}

void shell_send(Shell *shell, Request *request)
{
    if (!owes_answer(shell))
        shell_excuse(shell);
    pipeline_send(shell->pipeline, request);
    gint64 next_ping = g_get_monotonic_time() + shell->timeout_ms * (gint64)1000 / PINGS_WHILE_SLOW;
    if (shell->timer && pipeline_has_slow(shell->pipeline) && next_ping < shell->timer_due)
        arm(shell, next_ping);
}

void shell_ping(Shell *shell)
{
    if (shell->state != STATE_SERVING || !pipeline_is_idle(shell->pipeline))
        return;
    if (!owes_answer(shell))
        shell_excuse(shell);
    pipeline_ping(shell->pipeline);
}

void shell_excuse(Shell *shell)
{
    shell->quiet_since = g_get_monotonic_time();
}
