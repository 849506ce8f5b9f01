/* The near end of `shell -L`. fs/tree/tunnel.sh is the far end, and describes what they say to each other. */
#include "fs/command/say.h"
#include "fs/command/verbs.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib-unix.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

enum {
    CHUNK = 64 * 1024,
    MOST_BUFFERED = 8 << 20, /* in one direction: beyond this its source is not read */
    MOST_CLIENTS = 200,
    /* The far end cannot pass on a half close, so a client that has sent all is closed after this silence. */
    LINGER_SECONDS = 5,
    STOP_SECONDS = 5,
};

typedef struct Forward Forward;

typedef struct {
    Forward *forward;
    guint id;
    int fd;
    GByteArray *unsent;
    guint reader, writer, linger;
    bool sent_all, received_all;
} Client;

struct Forward {
    GMainLoop *loop;
    const char *far_name;
    guint16 port;
    GPid child;
    int listener, to_far, from_far;
    guint acceptor, writer, reader, killer;
    GByteArray *unsent;
    GString *line;
    GHashTable *clients; /* id -> Client */
    guint last_id;
    bool ready, stopping, refused;
};

static void update_watches(Forward *forward);

static bool would_block(ssize_t result)
{
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

/* Returns false if nobody reads any more. */
static bool flush(int fd, GByteArray *unsent)
{
    ssize_t written = write(fd, unsent->data, unsent->len);

    if (written > 0)
        g_byte_array_remove_range(unsent, 0, (guint)written);
    return written >= 0 || would_block(written);
}

static void tell_far(Client *client, const char *verb, const void *bytes, size_t length)
{
    g_autofree char *header = g_strdup_printf("%s %u %zu\n", verb, client->id, length);

    g_byte_array_append(client->forward->unsent, (const guint8 *)header, strlen(header));
    if (length)
        g_byte_array_append(client->forward->unsent, bytes, length);
}

static void client_free(void *data)
{
    Client *client = data;

    g_clear_handle_id(&client->reader, g_source_remove);
    g_clear_handle_id(&client->writer, g_source_remove);
    g_clear_handle_id(&client->linger, g_source_remove);
    close(client->fd);
    g_byte_array_unref(client->unsent);
    g_free(client);
}

static void client_close(Client *client)
{
    tell_far(client, "close", NULL, 0);
    g_hash_table_remove(client->forward->clients, GUINT_TO_POINTER(client->id));
}

static gboolean client_lingered(void *data)
{
    Client *client = data;
    Forward *forward = client->forward;

    if (!client->unsent->len && !forward->unsent->len)
        client_close(client);
    update_watches(forward);
    return G_SOURCE_CONTINUE;
}

static void client_linger(Client *client)
{
    g_clear_handle_id(&client->linger, g_source_remove);
    if (client->sent_all)
        client->linger = g_timeout_add_seconds(LINGER_SECONDS, client_lingered, client);
}

static gboolean client_readable(int fd, GIOCondition condition, void *data)
{
    Client *client = data;
    Forward *forward = client->forward;
    char bytes[CHUNK];
    ssize_t length = read(fd, bytes, sizeof bytes);

    if (length > 0) {
        tell_far(client, "data", bytes, (size_t)length);
    } else if (length == 0) {
        client->sent_all = true;
        client_linger(client);
    } else if (!would_block(length)) {
        client_close(client);
    }
    update_watches(forward);
    return G_SOURCE_CONTINUE;
}

static gboolean client_writable(int fd, GIOCondition condition, void *data)
{
    Client *client = data;
    Forward *forward = client->forward;

    if (!flush(fd, client->unsent) || (client->received_all && !client->unsent->len))
        client_close(client);
    update_watches(forward);
    return G_SOURCE_CONTINUE;
}

static gboolean accept_client(int listener, GIOCondition condition, void *data)
{
    Forward *forward = data;
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return G_SOURCE_CONTINUE;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    Client *client = g_new0(Client, 1);
    *client = (Client){.forward = forward, .id = ++forward->last_id, .fd = fd, .unsent = g_byte_array_new()};
    g_hash_table_insert(forward->clients, GUINT_TO_POINTER(client->id), client);
    tell_far(client, "open", NULL, 0);
    update_watches(forward);
    return G_SOURCE_CONTINUE;
}

static void take_line(Forward *forward, const char *line)
{
    if (!forward->ready) { /* what comes first is the login shell's */
        forward->ready = g_str_equal(line, "slurmfs-tunnel");
        if (forward->ready)
            say("http://127.0.0.1:%u/ leads to %s; Ctrl-C ends that", forward->port, forward->far_name);
        return;
    }
    g_auto(GStrv) words = g_strsplit(line, " ", 3);
    guint id = words[0] && words[1] ? (guint)g_ascii_strtoull(words[1], NULL, 10) : 0;
    Client *client = g_hash_table_lookup(forward->clients, GUINT_TO_POINTER(id));
    if (!id || !client)
        return;

    bool refused = g_str_equal(words[0], "refused");
    if (refused && !forward->refused)
        complain("nothing listens on %s; start the server, or check its port", forward->far_name);
    forward->refused = refused;
    if (words[2]) {
        gsize length = 0;
        g_autofree guchar *bytes = g_base64_decode(words[2], &length);
        g_byte_array_append(client->unsent, bytes, length);
        client_linger(client);
    } else {
        client->received_all = true;
        if (!client->unsent->len)
            client_close(client);
    }
}

static gboolean far_readable(int fd, GIOCondition condition, void *data)
{
    Forward *forward = data;
    char bytes[CHUNK];
    ssize_t length = read(fd, bytes, sizeof bytes);

    if (length <= 0 && !would_block(length)) {
        close(fd);
        forward->from_far = -1;
    }
    for (ssize_t i = 0; i < length; i++) {
        if (bytes[i] == '\n') {
            take_line(forward, forward->line->str);
            g_string_truncate(forward->line, 0);
        } else if (forward->line->len < CHUNK) {
            g_string_append_c(forward->line, bytes[i]);
        }
    }
    update_watches(forward);
    return G_SOURCE_CONTINUE;
}

static gboolean far_writable(int fd, GIOCondition condition, void *data)
{
    Forward *forward = data;

    if (!flush(fd, forward->unsent))
        g_byte_array_set_size(forward->unsent, 0);
    update_watches(forward);
    return G_SOURCE_CONTINUE;
}

static void watch(guint *source, bool wanted, int fd, GIOCondition condition, GUnixFDSourceFunc run,
                  void *data)
{
    if (!wanted || fd < 0)
        g_clear_handle_id(source, g_source_remove);
    else if (!*source)
        *source = g_unix_fd_add(fd, condition, run, data);
}

/* The only place that adds or removes a watch, so every callback ends with it. */
static void update_watches(Forward *forward)
{
    GHashTableIter clients;
    size_t buffered = 0;

    g_hash_table_iter_init(&clients, forward->clients);
    for (void *value = NULL; g_hash_table_iter_next(&clients, NULL, &value);) {
        Client *client = value;
        bool reading = !client->sent_all && forward->unsent->len < MOST_BUFFERED;
        watch(&client->reader, reading, client->fd, G_IO_IN, client_readable, client);
        watch(&client->writer, client->unsent->len, client->fd, G_IO_OUT, client_writable, client);
        buffered += client->unsent->len;
    }
    bool accepting =
        forward->ready && !forward->stopping && g_hash_table_size(forward->clients) < MOST_CLIENTS;
    watch(&forward->acceptor, accepting, forward->listener, G_IO_IN, accept_client, forward);
    watch(&forward->reader, buffered < MOST_BUFFERED, forward->from_far, G_IO_IN, far_readable, forward);
    watch(&forward->writer, forward->unsent->len, forward->to_far, G_IO_OUT, far_writable, forward);
}

static gboolean kill_child(void *data)
{
    const Forward *forward = data;

    kill(-forward->child, SIGTERM);
    return G_SOURCE_CONTINUE;
}

/* The end of its input ends the far end, and with it the job step. */
static gboolean stop(void *data)
{
    Forward *forward = data;
    int to_far = forward->to_far;

    if (forward->stopping)
        return kill_child(forward);
    forward->stopping = true;
    forward->to_far = -1;
    forward->killer = g_timeout_add_seconds(STOP_SECONDS, kill_child, forward);
    g_hash_table_remove_all(forward->clients);
    update_watches(forward);
    close(to_far);
    return G_SOURCE_CONTINUE;
}

static void child_ended(GPid pid, int status, void *data)
{
    const Forward *forward = data;
    g_main_loop_quit(forward->loop);
}

static bool listen_on_loopback(Forward *forward, const char *port)
{
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(port, 10, 0, G_MAXUINT16, &number, NULL))
        return complain("%s is not a port", port);

    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((guint16)number), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = forward->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0)
        return complain("cannot listen on port %s of this computer: %s; choose another with -L LOCAL:PORT",
                        port, g_strerror(errno));
    forward->port = ntohs(address.sin_port);
    return true;
}

/* Ctrl-C is for this process alone, which then ends the far end in order. */
static void own_session(void *data)
{
    setsid();
}

static bool start_far_end(Forward *forward, char **argv)
{
    g_autoptr(GError) error = NULL;

    if (!g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
                                  own_session, NULL, &forward->child, &forward->to_far, &forward->from_far,
                                  NULL, &error))
        return complain("%s", error->message);
    g_unix_set_fd_nonblocking(forward->to_far, TRUE, NULL);
    g_unix_set_fd_nonblocking(forward->from_far, TRUE, NULL);
    return true;
}

int verb_forward(const Arguments *arguments)
{
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
    g_autoptr(GByteArray) unsent = g_byte_array_new();
    g_autoptr(GString) line = g_string_new(NULL);
    g_autoptr(GHashTable) clients = g_hash_table_new_full(NULL, NULL, NULL, client_free);
    Forward forward = {.loop = loop,
                       .far_name = arguments->words->pdata[1],
                       .unsent = unsent,
                       .line = line,
                       .clients = clients};

    g_ptr_array_add(arguments->words, NULL);
    if (!listen_on_loopback(&forward, arguments->words->pdata[0]) ||
        !start_far_end(&forward, (char **)arguments->words->pdata + 2))
        return EXIT_FAILURE;
    g_unix_signal_add(SIGINT, stop, &forward);
    g_unix_signal_add(SIGTERM, stop, &forward);
    g_unix_signal_add(SIGHUP, stop, &forward);
    g_child_watch_add(forward.child, child_ended, &forward);
    update_watches(&forward);
    g_main_loop_run(loop);

    if (forward.stopping)
        return EXIT_SUCCESS;
    complain("%s %s; see whether the job runs and the mount is connected",
             forward.ready ? "lost the way to" : "cannot reach", forward.far_name);
    return EXIT_FAILURE;
}
