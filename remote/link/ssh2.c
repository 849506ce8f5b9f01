#include "remote/link/ssh2.h"

#include "remote/link/channel.h"
#include "remote/link/master.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    LOGIN_PATIENCE = 3, /* timeouts, for a resolver or an agent that never answers */
    FAREWELL_MS = 500,
};

/* Counted: the loop, the thread and a report on its way each hold it. */
struct Ssh2 {
    Target *target;
    GAsyncQueue *orders;  /* of Channel, for the thread */
    GAsyncQueue *goodbye; /* the thread's last act */
    int bell, cancel;     /* eventfds: an order waits; the loop has let go */
    int door;             /* where guests connect, or -1 */
    Failure *failure;     /* the thread's until it reports */
    /* The loop's: */
    char *door_path;
    GThread *thread;
    Ssh2Done done; /* NULL once called, or no longer wanted */
    void *data;
    guint timer;
};

static void ssh2_clear(void *data)
{
    Ssh2 *ssh2 = data;
    target_unref(ssh2->target);
    g_async_queue_unref(ssh2->orders);
    g_async_queue_unref(ssh2->goodbye);
    failure_free(ssh2->failure);
    close(ssh2->bell);
    close(ssh2->cancel);
    if (ssh2->door >= 0)
        close(ssh2->door);
}

static void ssh2_unref(void *ssh2)
{
    g_atomic_rc_box_release_full(ssh2, ssh2_clear);
}

/* Returns false once the loop has let go. */
static bool await_work(Ssh2 *ssh2, Session *session, GPtrArray *channels, bool busy)
{
    struct pollfd own[] = {{ssh2->cancel, POLLIN}, {ssh2->bell, POLLIN}, {ssh2->door, POLLIN}};
    g_autoptr(GArray) fds =
        g_array_append_vals(g_array_new(FALSE, FALSE, sizeof *own), own, G_N_ELEMENTS(own));
    bool listening = false;

    for (guint i = 0; i < channels->len; i++)
        listening |= channel_await(channels->pdata[i], fds);
    struct pollfd server = {session->socket,
                            (short)((listening ? POLLIN : 0) | (session->unsent->len ? POLLOUT : 0))};
    if (server.events)
        g_array_append_val(fds, server);
    poll((struct pollfd *)fds->data, fds->len, busy ? 0 : -1);
    memcpy(own, fds->data, sizeof own);

    eventfd_t rings;
    if (own[1].revents)
        eventfd_read(ssh2->bell, &rings);
    int guest = own[2].revents ? accept4(ssh2->door, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (guest >= 0)
        g_ptr_array_add(channels, channel_new_guest(guest));
    return !own[0].revents;
}

static void pump(Ssh2 *ssh2, Session *session)
{
    g_autoptr(GPtrArray) channels = g_ptr_array_new_with_free_func(channel_free);
    Channel *opener = NULL;

    for (bool busy = true; await_work(ssh2, session, channels, busy);) {
        for (Channel *order; (order = g_async_queue_try_pop(ssh2->orders));)
            g_ptr_array_add(channels, order);
        /* Reading for one channel takes in the others' data too, which poll() then no longer shows. */
        guint64 received = session->received;
        busy = false;
        for (guint i = 0; i < channels->len; i++) {
            busy |= channel_step(channels->pdata[i], session, &opener);
            if (channel_is_over(channels->pdata[i]))
                g_ptr_array_remove_index(channels, i--);
        }
        guint unsent = session->unsent->len;
        session_flush(session);
        busy |= session->received != received || session->unsent->len != unsent;
        if (!busy && (session->broken || session->dismissed))
            return;
    }
}

static void report(Ssh2 *ssh2, Failure *failure)
{
    Ssh2Done done = ssh2->done;

    ssh2->done = NULL;
    g_clear_handle_id(&ssh2->timer, g_source_remove);
    if (done)
        done(failure, ssh2->data);
    else
        failure_free(failure);
}

static gboolean on_login_over(void *data)
{
    Ssh2 *ssh2 = data;
    report(ssh2, g_steal_pointer(&ssh2->failure));
    return G_SOURCE_REMOVE;
}

static gboolean on_login_late(void *data)
{
    Ssh2 *ssh2 = data;
    ssh2->timer = 0;
    report(ssh2, failure_new(FAILURE_NETWORK, ssh2->target->host, "the login did not finish in time"));
    return G_SOURCE_REMOVE;
}

static void *run(void *data)
{
    Ssh2 *ssh2 = data;
    Session *session = session_open(ssh2->target, ssh2->cancel, &ssh2->failure);

    g_idle_add_full(G_PRIORITY_DEFAULT, on_login_over, g_atomic_rc_box_acquire(ssh2), ssh2_unref);
    if (session)
        pump(ssh2, session);
    session_free(session);
    g_async_queue_push(ssh2->goodbye, ssh2);
    ssh2_unref(ssh2);
    return NULL;
}

/* Only the user can reach the folder. Without a door, rsync and `shell` log in by themselves. */
static void open_door(Ssh2 *ssh2)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_autofree char *path = master_socket_path_new();

    ssh2->door = path ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
    if (ssh2->door < 0)
        return;
    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    if (bind(ssh2->door, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(ssh2->door, SOMAXCONN) == 0) {
        ssh2->door_path = g_steal_pointer(&path);
    } else {
        close(ssh2->door);
        ssh2->door = -1;
    }
}

Ssh2 *ssh2_new(Target *target, Ssh2Done done, void *data)
{
    Ssh2 *ssh2 = g_atomic_rc_box_new(Ssh2);
    *ssh2 = (Ssh2){
        .target = target_ref(target),
        .orders = g_async_queue_new_full(channel_free),
        .goodbye = g_async_queue_new(),
        .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .done = done,
        .data = data,
    };
    open_door(ssh2);
    bool able = ssh2->bell >= 0 && ssh2->cancel >= 0;
    ssh2->timer = g_timeout_add(able ? LOGIN_PATIENCE * target->timeout_ms : 0, on_login_late, ssh2);
    if (able)
        ssh2->thread = g_thread_new("libssh2", run, g_atomic_rc_box_acquire(ssh2));
    return ssh2;
}

void ssh2_free(Ssh2 *ssh2)
{
    if (!ssh2)
        return;
    ssh2->done = NULL;
    g_clear_handle_id(&ssh2->timer, g_source_remove);
    eventfd_write(ssh2->cancel, 1);
    if (ssh2->door_path)
        unlink(ssh2->door_path);
    g_free(ssh2->door_path);
    /* The process may exit next, and OpenSSL's exit handler must not run beside the thread. That leaves at
     * once, unless a resolver or a dead disk holds it. */
    if (ssh2->thread && g_async_queue_timeout_pop(ssh2->goodbye, FAREWELL_MS * 1000))
        g_thread_join(ssh2->thread);
    else if (ssh2->thread)
        g_thread_unref(ssh2->thread);
    ssh2_unref(ssh2);
}

void ssh2_open(Ssh2 *ssh2, const char *command, WireEnds ends)
{
    g_async_queue_push(ssh2->orders, channel_new(command, ends));
    eventfd_write(ssh2->bell, 1);
}

const char *ssh2_door(Ssh2 *ssh2)
{
    return ssh2->door_path;
}
