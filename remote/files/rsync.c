#include "remote/files/rsync.h"

#include "remote/base/text.h"
#include "remote/base/words.h"

#include <errno.h>
#include <glib-unix.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

extern const char rsync_shell_sh[];

enum {
    MAX_ERRORS = 16384,
    SHOWN_LINES = 3,
    /* rsync is silent while it sums a large file, so it gets longer than the link. */
    TIMEOUT_FACTOR = 4,
    EXIT_VANISHED = 24,
    EXIT_TIMEOUT = 30,
};

/* Ends the login shell's noise on stdout. On stderr it says that ssh itself failed. */
#define MARK "slurmfs-rsync-mark"

typedef struct {
    int fd;
    guint source;
} Pipe;

/* Counted: the child's exit and an unanswered ping each hold it. */
struct Rsync {
    Link *link;
    RsyncOrder order; /* only its callbacks stay valid */
    GStrv argv, environment;
    GPid pid;
    Pipe out, err;
    GString *errors;
    guint timer, percent, number;
    bool over, pinging;
};

static void rsync_clear(void *data)
{
    Rsync *rsync = data;
    g_string_free(rsync->errors, TRUE);
    g_strfreev(rsync->argv);
    g_strfreev(rsync->environment);
}

static void rsync_unref(void *data)
{
    g_rc_box_release_full(data, rsync_clear);
}

static void pipe_close(Pipe *pipe)
{
    g_clear_handle_id(&pipe->source, g_source_remove);
    if (pipe->fd >= 0)
        close(pipe->fd);
    pipe->fd = -1;
}

static void rsync_stop(Rsync *rsync)
{
    rsync->over = true;
    if (rsync->pid && kill(-rsync->pid, SIGTERM) < 0)
        kill(rsync->pid, SIGTERM);
    pipe_close(&rsync->out);
    pipe_close(&rsync->err);
    g_clear_handle_id(&rsync->timer, g_source_remove);
}

static void rsync_end(Rsync *rsync, int error, const char *message)
{
    rsync_stop(rsync);
    rsync->order.done(error, message, rsync->order.data);
}

/* Returns what read() did. */
static ssize_t pipe_read(Rsync *rsync, const Pipe *pipe)
{
    char buffer[4096];
    ssize_t count = read(pipe->fd, buffer, sizeof buffer);
    if (count > 0 && pipe == &rsync->err && rsync->errors->len < MAX_ERRORS)
        g_string_append_len(rsync->errors, buffer, count);
    for (ssize_t i = 0; pipe == &rsync->out && i < count; i++) {
        if (buffer[i] == '%')
            rsync->percent = MIN(rsync->number, 100);
        rsync->number = g_ascii_isdigit(buffer[i]) ? rsync->number % 1000 * 10 + (buffer[i] - '0') : 0;
    }
    return count;
}

static gboolean pipe_ready(int fd, GIOCondition condition, void *data)
{
    Rsync *rsync = data;
    Pipe *pipe = fd == rsync->out.fd ? &rsync->out : &rsync->err;
    ssize_t count = pipe_read(rsync, pipe);
    if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR)))
        return G_SOURCE_CONTINUE;
    pipe->source = 0;
    return G_SOURCE_REMOVE;
}

static void pipe_watch(Rsync *rsync, Pipe *pipe)
{
    g_unix_set_fd_nonblocking(pipe->fd, TRUE, NULL);
    pipe->source = g_unix_fd_add(pipe->fd, G_IO_IN | G_IO_HUP | G_IO_ERR, pipe_ready, rsync);
}

/* The first lines name the cause. What came before the remote mark is the login shell's. */
static char *explain(const char *errors, const char *summary)
{
    const char *own = strstr(errors, MARK "-up\n");
    g_auto(GStrv) lines = g_strsplit_set(own ? own : errors, "\r\n", 0);
    GString *text = g_string_new(summary);
    guint shown = 0;
    for (char **line = lines; *line && shown < SHOWN_LINES; line++) {
        if (!**line || strstr(*line, MARK) || (shown && g_str_has_prefix(*line, "rsync error:")))
            continue;
        g_autofree char *printable = text_printable(*line);
        g_string_append_printf(text, "%s%s", shown++ ? "; " : ": ", printable);
    }
    return g_string_free(text, FALSE);
}

static void rsync_spawn(Rsync *rsync);

/* An rsync 3.1 that was built with the system's zlib refuses --compress, and names it in its error. */
static bool drop_refused_compression(Rsync *rsync)
{
    for (char **word = rsync->argv; *word && strstr(rsync->errors->str, "compress"); word++) {
        if (g_str_equal(*word, "--compress")) {
            text_set(word, "--no-compress");
            return true;
        }
    }
    return false;
}

static void rsync_exited(GPid pid, int status, void *data)
{
    Rsync *rsync = data;
    /* Its group outlives it only if ssh hangs. */
    kill(-pid, SIGTERM);
    rsync->pid = 0;
    if (rsync->over)
        return;
    while (rsync->errors->len < MAX_ERRORS && pipe_read(rsync, &rsync->err) > 0)
        continue;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (code == 0 || (code == EXIT_VANISHED && !rsync->order.sending)) {
        rsync_end(rsync, 0, NULL);
        return;
    }
    if (drop_refused_compression(rsync)) {
        rsync_stop(rsync);
        rsync_spawn(rsync);
        return;
    }
    char *mark = strstr(rsync->errors->str, MARK "\n");
    if (mark && !strstr(rsync->errors->str, MARK "-up\n")) {
        *mark = '\0';
        g_autofree char *cause = link_explain_failure(rsync->link, rsync->errors->str);
        rsync_end(rsync, -EHOSTUNREACH, cause);
        return;
    }
    bool lost = code == EXIT_TIMEOUT || mark;
    g_autofree char *message = explain(rsync->errors->str, lost ? "rsync lost the cluster" : "rsync failed");
    rsync_end(rsync, lost ? -EHOSTUNREACH : -EIO, message);
}

static void ping_answered(const LinkReply *reply, void *data)
{
    Rsync *rsync = data;
    rsync->pinging = false;
    if (reply->error && !rsync->over)
        rsync_end(rsync, -EHOSTUNREACH,
                  "the cluster stopped answering during the transfer; see `connection`");
    rsync_unref(rsync);
}

static gboolean rsync_tick(void *data)
{
    Rsync *rsync = data;
    if (!rsync->pinging) {
        rsync->pinging = true;
        link_request(rsync->link, &(LinkRequest){.lane = LANE_FILES, .script = ":"}, ping_answered,
                     g_rc_box_acquire(rsync));
    }
    rsync->order.progress(rsync->percent, rsync->order.data);
    return G_SOURCE_CONTINUE;
}

static gboolean report_unstarted(void *data)
{
    Rsync *rsync = data;
    rsync->timer = 0;
    g_autofree char *message =
        g_strdup_printf("cannot run rsync on this computer; install it (%s)", rsync->errors->str);
    rsync_end(rsync, -EIO, message);
    return G_SOURCE_REMOVE;
}

/* A command that runs `script` in /bin/sh, written so that sh, csh and fish all read it alike. */
static char *for_any_shell(const char *script)
{
    GString *command = g_string_new("exec /bin/sh -c 'eval \"$(printf \"");
    for (const guchar *c = (const guchar *)script; *c; c++)
        g_string_append_printf(command, g_ascii_isalnum(*c) || strchr("/.:=_", *c) ? "%c" : "\\%03o", *c);
    g_string_append(command, "\")\"' sh");
    return g_string_free(command, FALSE);
}

/* The remote folder is entered by `cd`, so that neither rsync nor the login shell has its name to misread. */
static char *shell_program(Link *link, const char *remote)
{
    g_autofree char *environment = link_environment(link);
    g_autofree char *folder = text_quote(remote);
    g_autofree char *script =
        g_strdup_printf("%s\necho " MARK "-up >&2; cd %s || exit; echo; echo " MARK "; exec \"$@\"",
                        environment ? environment : "", folder);
    g_autofree char *start = for_any_shell(script);
    g_autofree char *connect = link_connect_words(link);
    GString *program = g_string_new("mark=" MARK " start=");
    text_append_quoted(program, start);
    g_string_append_printf(program, "\nconnect() { %s; }\n%s", connect, rsync_shell_sh);
    return g_string_free(program, FALSE);
}

static GStrv rsync_command(Link *link, const RsyncOrder *order)
{
    g_autoptr(Words) argv = words_new();
    g_autofree char *timeout =
        g_strdup_printf("--timeout=%u", MAX(order->timeout_ms / 1000, 1) * TIMEOUT_FACTOR);
    g_autofree char *list = g_strconcat("--files-from=", order->list, NULL);
    words_add_many(argv, "rsync", "--rsh=/bin/sh -c 'eval \"$SLURMFS_RSH\"' sh", "--blocking-io",
                   "--info=progress2", "--from0", "--times", list, timeout, NULL);
    if (g_strcmp0(link_info(link)->kind, "local") != 0)
        words_add(argv, "--compress");
    words_add_all(argv, (const char **)order->options);
    words_add_many(argv, order->sending ? order->local : "cluster:.",
                   order->sending ? "cluster:." : order->local, NULL);
    return words_end(argv);
}

/* In a session of its own, ssh cannot ask on a terminal, and one signal stops all. */
static void detach(void *unused)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

static void rsync_spawn(Rsync *rsync)
{
    g_autoptr(GError) error = NULL;

    rsync->over = false;
    g_string_truncate(rsync->errors, 0);
    if (!g_spawn_async_with_pipes("/", rsync->argv, rsync->environment,
                                  G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, detach, NULL, &rsync->pid,
                                  NULL, &rsync->out.fd, &rsync->err.fd, &error)) {
        g_string_assign(rsync->errors, error->message);
        rsync->timer = g_idle_add_full(G_PRIORITY_DEFAULT, report_unstarted, rsync, NULL);
        return;
    }
    pipe_watch(rsync, &rsync->out);
    pipe_watch(rsync, &rsync->err);
    g_child_watch_add_full(G_PRIORITY_DEFAULT, rsync->pid, rsync_exited, g_rc_box_acquire(rsync),
                           rsync_unref);
    rsync->timer = g_timeout_add(1000, rsync_tick, rsync);
}

Rsync *rsync_start(Link *link, const RsyncOrder *order)
{
    Rsync *rsync = g_rc_box_new(Rsync);
    *rsync = (Rsync){.link = link, .order = *order, .out = {-1}, .err = {-1}, .errors = g_string_new(NULL)};
    g_autofree char *program = shell_program(link, order->remote);
    rsync->argv = rsync_command(link, order);
    rsync->environment = g_environ_setenv(g_get_environ(), "SLURMFS_RSH", program, TRUE);
    /*
     * Spares a check of each name received against each name asked for, which takes minutes for a large
     * fetch. A fetch takes only what it asked for out of rsync's folder anyway.
     */
    rsync->environment = g_environ_setenv(rsync->environment, "RSYNC_OLD_ARGS", "1", TRUE);
    rsync_spawn(rsync);
    return rsync;
}

void rsync_free(Rsync *rsync)
{
    if (!rsync)
        return;
    rsync_stop(rsync);
    rsync_unref(rsync);
}
