#include "fs/kernel/echo.h"

#include "fs/kernel/watches.h"
#include "remote/base/work.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_QUEUED = 50000,
    PAUSE_MS = 100,
    REST_PER_SEARCH = 10, /* as a multiple of the time that it took */
};

/* A burst of the user's own calls comes first. */
static const gint64 quiet_first = 100 * G_TIME_SPAN_MILLISECOND, longest_delay = G_TIME_SPAN_SECOND;

typedef struct {
    EchoKind kind;
    guint32 mode;
    guint64 folder_ino, ino;
    gint64 queued_at;
    char path[PATH_MAX];
} Message;

typedef struct {
    EchoKind kind;
    guint32 mode;
    Node *folder;
    char *name;
    gint64 queued_at;
} Note;

typedef struct {
    Node node;
    guint32 mode;
} Ghost;

struct Echo {
    pid_t helper;
    char *password; /* a name that exists only in this mount, and only for this helper */
    int socket;
    guint source, timer;
    GQueue notes;
    Note *current;
    gint64 busy_at;
    bool stopped;
};

static int repeat(const Message *message)
{
    const char *path = message->path;
    /* It fails, as a folder cannot be linked, but not before the kernel has asked for the name afresh. */
    if (message->kind == ECHO_UNUSED)
        return link(".", path);
    if (message->kind == ECHO_MODIFIED)
        return utimensat(AT_FDCWD, path, (struct timespec[]){{0, UTIME_OMIT}, {0, UTIME_NOW}},
                         AT_SYMLINK_NOFOLLOW);
    if (message->kind == ECHO_DELETED)
        return S_ISDIR(message->mode) ? rmdir(path) : unlink(path);
    if (S_ISDIR(message->mode))
        return mkdir(path, 0700);
    return S_ISLNK(message->mode) ? symlink(".", path) : mknod(path, S_IFREG | 0600, 0);
}

static bool is_wanted(const Message *message, const char *mountpoint)
{
    static Watches *watches;
    static gint64 found_at, rested_at;

    if (!watches || message->queued_at >= found_at) {
        g_usleep(CLAMP(rested_at - clock_now(), 0, longest_delay));
        found_at = clock_now();
        watches_free(watches);
        watches = watches_find();
        rested_at = found_at + REST_PER_SEARCH * (clock_now() - found_at);
    }
    /* getcwd() fails in a folder whose name the kernel has dropped. */
    if (message->kind == ECHO_UNUSED) {
        g_autofree char *path = g_canonicalize_filename(message->path, mountpoint);
        return !watches_occupy(watches, path);
    }
    return watches_have(watches, message->folder_ino) || watches_have(watches, message->ino);
}

/*
 * After an unmount the same path leads to the user's own disk, or to another mount, for which the helper's
 * rmdir would be a cancellation. From inside, a relative path cannot lead out, whenever that happens.
 */
static bool enter(const char *mountpoint, const char *password)
{
    struct stat found;
    return chdir(mountpoint) == 0 && lstat(password, &found) == 0;
}

static G_NORETURN void serve(int socket, const char *mountpoint, const char *password)
{
    Message message;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "slurmfs-echo");
    setsid();
    dup2(socket, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    while (recv(STDIN_FILENO, &message, sizeof message, 0) > 0) {
        char done =
            (char)(is_wanted(&message, mountpoint) && enter(mountpoint, password) && repeat(&message) == 0);
        if (chdir("/") != 0 || send(STDIN_FILENO, &done, 1, MSG_NOSIGNAL) != 1)
            break;
    }
    _exit(0);
}

static void note_free(void *data)
{
    Note *note = data;
    if (!note)
        return;
    node_unref(note->folder);
    g_free(note->name);
    g_free(note);
}

static void advance(Echo *echo);

static gboolean on_pause_over(void *data)
{
    Echo *echo = data;
    echo->timer = 0;
    advance(echo);
    return G_SOURCE_REMOVE;
}

static void advance(Echo *echo)
{
    while (!echo->current && !echo->timer && echo->notes.length) {
        Note *note = g_queue_peek_head(&echo->notes);
        gint64 now = clock_now();
        if (now - MAX(echo->busy_at, note->queued_at) < quiet_first &&
            now - note->queued_at < longest_delay) {
            echo->timer = g_timeout_add(PAUSE_MS, on_pause_over, echo);
            return;
        }
        g_queue_pop_head(&echo->notes);
        g_autofree char *folder = node_path(note->folder, NULL);
        const Node *child = node_child(note->folder, note->name);
        Message message = {note->kind, note->mode, note->folder->ino, (child ? child : note->folder)->ino,
                           note->queued_at};
        int length = g_snprintf(message.path, sizeof message.path, "./%s/%s", folder, note->name);
        if (node_is_attached(note->folder) && length < PATH_MAX &&
            send(echo->socket, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
            echo->current = note;
        else
            note_free(note);
    }
}

static gboolean on_answer(int fd, GIOCondition condition, void *data)
{
    Echo *echo = data;
    char done;
    bool alive = recv(fd, &done, 1, MSG_DONTWAIT) == 1;

    g_clear_pointer(&echo->current, note_free);
    if (!alive) {
        /* Its id may pass to a user's process. */
        waitpid(echo->helper, NULL, 0);
        echo->helper = 0;
        echo->source = 0;
        return G_SOURCE_REMOVE;
    }
    advance(echo);
    return G_SOURCE_CONTINUE;
}

void echo_send(Echo *echo, EchoKind kind, Node *folder, const char *name, guint32 mode)
{
    if (!echo || !folder || echo->helper <= 0 || echo->stopped || echo->notes.length >= MAX_QUEUED)
        return;
    Note *note = g_new(Note, 1);
    *note = (Note){kind, mode, node_ref(folder), g_strdup(name), clock_now()};
    g_queue_push_tail(&echo->notes, note);
    advance(echo);
}

void echo_stop(Echo *echo)
{
    if (!echo)
        return;
    echo->stopped = true;
    g_queue_clear_full(&echo->notes, note_free);
}

bool echo_note_request(Echo *echo, pid_t pid)
{
    if (pid > 0 && pid == echo->helper)
        return true;
    if (echo->notes.length)
        echo->busy_at = clock_now();
    return false;
}

static int ghost_stat(Request *request, Node *node, Attributes *out)
{
    out->mode = ((Ghost *)node)->mode;
    return 0;
}

int echo_lookup(Echo *echo, Node *folder, const char *name, Node **out)
{
    static const NodeType ghost_type = {.stat = ghost_stat};
    const Note *note = echo->current;
    bool is_password = !folder->parent && g_str_equal(name, echo->password);
    bool is_changed =
        note && note->kind != ECHO_MODIFIED && note->folder == folder && g_str_equal(note->name, name);

    if (!is_password && !is_changed)
        return 0;
    if (is_changed && note->kind != ECHO_DELETED)
        return -ENOENT;
    Ghost *ghost = node_new(sizeof *ghost, &ghost_type, NULL, NULL, false);
    ghost->mode = (is_changed ? note->mode : S_IFREG) | 0700;
    ghost->node.ino = 2;
    ghost->node.fleeting = true;
    *out = &ghost->node;
    return 0;
}

Echo *echo_new(const char *mountpoint)
{
    Echo *echo = g_new0(Echo, 1);
    int pair[2];

    echo->socket = -1;
    echo->password = g_uuid_string_random();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return echo;
    echo->helper = fork();
    if (echo->helper == 0)
        serve(pair[1], mountpoint, echo->password);
    close(pair[1]);
    echo->socket = pair[0];
    if (echo->helper > 0)
        echo->source = g_unix_fd_add(echo->socket, G_IO_IN | G_IO_HUP, on_answer, echo);
    return echo;
}

void echo_free(Echo *echo)
{
    if (!echo)
        return;
    g_clear_handle_id(&echo->source, g_source_remove);
    g_clear_handle_id(&echo->timer, g_source_remove);
    if (echo->socket >= 0)
        close(echo->socket);
    if (echo->helper > 0 && kill(echo->helper, SIGKILL) == 0)
        waitpid(echo->helper, NULL, 0);
    echo_stop(echo);
    g_free(echo->password);
    note_free(echo->current);
    g_free(echo);
}
