#include "remote/link/connection.h"

#include "remote/base/text.h"
#include "remote/base/words.h"
#include "remote/base/work.h"
#include "remote/link/child.h"
#include "remote/link/shell.h"
#include "remote/link/ssh2.h"

#include <string.h>

extern const char facts_sh[], login_sums_sh[];

typedef enum {
    CARRIER_NONE,
    CARRIER_LOCAL,
    CARRIER_LIBSSH2,
    CARRIER_USERS_MASTER,
    CARRIER_OWN_MASTER,
} Carrier;

/* It may outlive the connection. */
typedef struct {
    Connection *connection; /* NULL once that is gone */
    Target *target;
    Failure *failure;
} Lookup;

typedef struct {
    Shell *shell;
    Child *child;
    bool greeted, ready;
    bool refused; /* never the first lane, which then serves for this one too */
} Strand;

struct Connection {
    ConnectionOrder order;
    Target *target;
    Lookup *lookup;
    Carrier carrier;
    char *why;
    bool fell_back;
    Ssh2 *ssh2;
    Strand lanes[LANE_COUNT];
    char *login;   /* from SHELL_LOGGED_IN */
    GBytes *facts; /* once they are in */
    bool up;
    Failure *failure;
    guint review; /* the source that acts on news, outside the call that brought it */
};

static gboolean on_review(void *data);

static void review_soon(Connection *connection)
{
    if (!connection->review)
        connection->review = g_idle_add_full(G_PRIORITY_DEFAULT, on_review, connection, NULL);
}

static void fail(Connection *connection, Failure *failure)
{
    if (connection->failure)
        failure_free(failure);
    else
        connection->failure = failure;
    review_soon(connection);
}

static void strand_close(Strand *strand, const char *why)
{
    shell_free(g_steal_pointer(&strand->shell), why);
    g_clear_pointer(&strand->child, child_free);
}

static void close_lanes(Connection *connection, const char *why)
{
    for (size_t i = 0; i < G_N_ELEMENTS(connection->lanes); i++) {
        strand_close(&connection->lanes[i], why);
        connection->lanes[i] = (Strand){0};
    }
    g_clear_pointer(&connection->ssh2, ssh2_free);
    g_clear_pointer(&connection->login, g_free);
    g_clear_pointer(&connection->facts, g_bytes_unref);
}

static const char *socket_in_use(Connection *connection)
{
    if (connection->carrier == CARRIER_USERS_MASTER)
        return target_get(connection->target, "controlpath");
    return connection->carrier == CARRIER_OWN_MASTER ? master_socket(connection->order.master) : NULL;
}

static void on_facts(Request *request, void *data)
{
    Connection *connection = data;
    if (request->reply.error)
        fail(connection, failure_new(FAILURE_SHELL, connection->target->host, "%s", request->reply.err));
    else
        connection->facts = g_bytes_ref(request->reply.out);
    request_free(request);
    review_soon(connection);
}

static void ask_facts(Connection *connection)
{
    const LinkOptions *options = connection->order.options;
    unsigned seconds = options->timeout_ms / 1000 + 1;
    g_autofree char *limit = g_strdup_printf("%u", seconds);
    const char *args[] = {limit, options->cluster ? options->cluster : "",
                          options->last_cluster ? options->last_cluster : "", NULL};
    g_autofree char *script = g_strconcat(login_sums_sh, facts_sh, NULL);
    LinkRequest facts = {.script = script, .args = args, .max_output = 1024 * 1024};
    shell_send(connection->lanes[0].shell, request_new(&facts, 4000 * seconds, on_facts, connection));
}

static Failure *explain(Connection *connection, const Strand *strand, ShellEvent event, const char *output)
{
    const char *host = connection->target->host;

    if (event == SHELL_SILENT)
        return failure_new(FAILURE_NETWORK, host, "no answer for %g s",
                           connection->order.options->timeout_ms / 1000.0);
    if (event == SHELL_MUTED)
        return failure_new(FAILURE_SHELL, host, "a startup file of the shell redirects its error output");
    /* A job's or a profile's words must not pass for a refused login. */
    if (strand->ready)
        return failure_new(FAILURE_NETWORK, host, "the connection or its shell was closed");
    g_autofree char *all = g_strconcat(master_output(connection->order.master), "\n", output, NULL);
    return failure_from_output(host, all, FAILURE_SHELL, "the login gave no shell");
}

static void open_lane(Connection *connection, Strand *strand);

static void on_shell(Shell *shell, ShellEvent event, const char *text, void *data)
{
    Connection *connection = data;
    Strand *first = connection->lanes, *end = first + LANE_COUNT, *strand = first;
    while (strand->shell != shell)
        strand++;

    switch (event) {
    case SHELL_GREETED:
        strand->greeted = true;
        if (strand == first)
            shell_ask_login(shell, connection->carrier == CARRIER_LOCAL);
        else if (connection->login)
            shell_serve(shell, connection->login);
        /* One after the other, so that it is the last that MaxSessions refuses. */
        if (strand + 1 < end)
            open_lane(connection, strand + 1);
        return;
    case SHELL_LOGGED_IN:
        connection->login = g_strdup(text);
        for (Strand *each = first; each < end; each++)
            if (each->greeted && !each->refused)
                shell_serve(each->shell, text);
        return;
    case SHELL_READY:
        strand->ready = true;
        if (strand == first)
            ask_facts(connection);
        break;
    case SHELL_BUSY:
        for (Strand *other = first; other < end; other++)
            if (other != strand && other->shell)
                shell_excuse(other->shell);
        return;
    default:
        if (strand == first || strand->ready) {
            fail(connection, explain(connection, strand, event, text));
            break;
        }
        /* No further lane is opened behind one that was never greeted. */
        for (Strand *each = strand; each < end; each++)
            each->refused |= each == strand || !each->shell;
    }
    review_soon(connection);
}

static GStrv lane_command(Connection *connection)
{
    if (connection->carrier == CARRIER_LOCAL)
        return g_strdupv((char *[]){"/bin/sh", "-c", SHELL_START, NULL});
    Words *builder = master_client_command(connection->target, socket_in_use(connection), true);
    words_add_many(builder, "-T", "-x", "-oClearAllForwardings=yes", NULL);
    return target_command_end(connection->target, builder, SHELL_COMMAND);
}

static void open_lane(Connection *connection, Strand *strand)
{
    const char *host = connection->target->host;
    WireEnds near, far;
    int result = wire_pair(&near, &far);

    if (result < 0) {
        fail(connection, failure_new(FAILURE_NETWORK, host, "cannot open a lane: %s", g_strerror(-result)));
        return;
    }
    strand->shell = shell_new(near, connection->order.options->timeout_ms, connection->order.totals, on_shell,
                              connection);
    if (connection->carrier == CARRIER_LIBSSH2) {
        ssh2_open(connection->ssh2, SHELL_COMMAND, far);
        return;
    }
    /* A local shell finishes the script in hand, as a remote one would. */
    g_auto(GStrv) argv = lane_command(connection);
    g_autoptr(GError) error = NULL;
    strand->child = child_spawn((const char *const *)argv, NULL, far,
                                connection->carrier == CARRIER_LOCAL ? CHILD_FREE : CHILD_DETACHED, &error);
    wire_ends_close(&far);
    if (error)
        fail(connection, failure_new(FAILURE_NETWORK, host, "cannot open a lane: %s", error->message));
}

static void on_logged_in(Failure *failure, void *data)
{
    Connection *connection = data;
    if (failure)
        fail(connection, failure);
    else
        open_lane(connection, &connection->lanes[0]);
}

static void carry(Connection *connection, Carrier carrier, const char *why)
{
    const ConnectionOrder *order = &connection->order;

    connection->carrier = carrier;
    text_set(&connection->why, why);
    if (carrier == CARRIER_LIBSSH2)
        connection->ssh2 = ssh2_new(connection->target, on_logged_in, connection);
    else if (carrier == CARRIER_OWN_MASTER && !master_resume(order->master, connection->target))
        master_start(order->master, connection->target, order->prompt, on_logged_in, connection);
    else
        open_lane(connection, &connection->lanes[0]);
}

static void choose(Connection *connection)
{
    const ConnectionOrder *order = &connection->order;
    LinkKind kind = order->options->kind;

    if (master_resume(order->master, connection->target))
        carry(connection, CARRIER_OWN_MASTER, "the login was answered by hand");
    else if (kind == LINK_LIBSSH2)
        carry(connection, CARRIER_LIBSSH2, "link=libssh2 was asked for");
    else if (connection->target->has_master)
        carry(connection, CARRIER_USERS_MASTER, "your ControlMaster is running");
    else if (kind == LINK_OPENSSH)
        carry(connection, CARRIER_OWN_MASTER, "link=openssh was asked for");
    else if (order->avoid_libssh2)
        carry(connection, CARRIER_OWN_MASTER, order->avoid_libssh2);
    else
        carry(connection, CARRIER_LIBSSH2, "a known host and a plain key");
}

/* Returns whether another carrier takes over from the one that failed. */
static bool fall_back(Connection *connection, const Failure *failure)
{
    bool beyond_libssh2 = connection->carrier == CARRIER_LIBSSH2 &&
                          connection->order.options->kind == LINK_AUTO &&
                          (failure->kind == FAILURE_LIBSSH2 || failure->kind == FAILURE_LOGIN ||
                           failure->kind == FAILURE_KEY_UNKNOWN);

    if (connection->up || (!beyond_libssh2 && connection->carrier != CARRIER_USERS_MASTER))
        return false;
    close_lanes(connection, failure->error);
    g_clear_pointer(&connection->failure, failure_free);
    connection->fell_back = beyond_libssh2 && failure->kind != FAILURE_KEY_UNKNOWN;
    carry(connection, CARRIER_OWN_MASTER,
          beyond_libssh2 ? strstr(failure->error, ": ") + 2 : "your ControlMaster gave no session");
    return true;
}

static gboolean on_review(void *data)
{
    Connection *connection = data;
    bool settled = true;
    g_autoptr(Failure) failure = g_steal_pointer(&connection->failure);

    connection->review = 0;
    for (Strand *strand = connection->lanes; strand < connection->lanes + LANE_COUNT; strand++) {
        if (strand->refused)
            strand_close(strand, "");
        settled &= strand->ready || strand->refused;
    }
    if (failure) {
        if (!fall_back(connection, failure))
            connection->order.lost(failure, connection->order.data);
    } else if (!connection->up && connection->facts && settled) {
        connection->up = true;
        connection->order.up(connection->facts, connection->order.data);
    }
    return G_SOURCE_REMOVE;
}

static void lookup_run(void *data)
{
    Lookup *lookup = data;
    lookup->failure = target_resolve(lookup->target);
}

static void lookup_done(void *data, bool late)
{
    Lookup *lookup = data;
    Connection *connection = lookup->connection;

    if (!connection)
        return;
    connection->lookup = NULL;
    if (late) {
        fail(connection, failure_new(FAILURE_NETWORK, connection->target->host, "`ssh -G` did not finish"));
        return;
    }
    target_unref(connection->target);
    connection->target = target_ref(lookup->target);
    if (lookup->failure)
        fail(connection, g_steal_pointer(&lookup->failure));
    else
        choose(connection);
}

static void lookup_free(void *data)
{
    Lookup *lookup = data;
    target_unref(lookup->target);
    failure_free(lookup->failure);
    g_free(lookup);
}

Connection *connection_new(const ConnectionOrder *order)
{
    Connection *connection = g_new(Connection, 1);
    *connection = (Connection){.order = *order, .target = target_new(order->options, order->host)};

    if (order->options->kind == LINK_LOCAL) {
        carry(connection, CARRIER_LOCAL, "the cluster is this computer");
        return connection;
    }
    connection->why = g_strdup("ssh's configuration is read first");
    connection->lookup = g_new(Lookup, 1);
    *connection->lookup =
        (Lookup){.connection = connection, .target = target_new(order->options, order->host)};
    work_start(lookup_run, lookup_done, lookup_free, connection->lookup,
               2 * order->options->timeout_ms + 5000);
    return connection;
}

void connection_free(Connection *connection, const char *why)
{
    if (!connection)
        return;
    if (connection->lookup)
        connection->lookup->connection = NULL;
    close_lanes(connection, why);
    master_release(connection->order.master);
    g_clear_handle_id(&connection->review, g_source_remove);
    failure_free(connection->failure);
    target_unref(connection->target);
    g_free(connection->why);
    g_free(connection);
}

void connection_send(Connection *connection, Request *request)
{
    const Strand *strand = &connection->lanes[request->asked.lane];
    shell_send(strand->ready ? strand->shell : connection->lanes[0].shell, request);
}

void connection_ping(Connection *connection)
{
    shell_ping(connection->lanes[0].shell);
}

const char *connection_kind(Connection *connection)
{
    if (connection->carrier == CARRIER_LOCAL)
        return "local";
    return connection->carrier == CARRIER_LIBSSH2 ? "libssh2" : "openssh";
}

const char *connection_why(Connection *connection)
{
    return connection->why;
}

bool connection_fell_back(Connection *connection)
{
    return connection->fell_back;
}

GStrv connection_ssh_command(Connection *connection)
{
    /* Where the server has no session to spare, a key can log in again; a second factor must not be tried. */
    bool by_hand = connection->carrier == CARRIER_OWN_MASTER && master_is_precious(connection->order.master);
    bool full = connection->lanes[LANE_COUNT - 1].refused;
    const char *socket = full ? NULL : socket_in_use(connection);
    Words *builder = master_client_command(connection->target, socket, socket && by_hand);
    return target_command_end(connection->target, builder, NULL);
}

const char *connection_door(Connection *connection)
{
    return connection->ssh2 ? ssh2_door(connection->ssh2) : NULL;
}
