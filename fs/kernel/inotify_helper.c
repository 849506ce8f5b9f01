#include "fs/kernel/inotify_helper.h"

#include "fs/kernel/caller_linux.h"
#include "fs/kernel/inotify_scan.h"
#include "remote/base/clock.h"
#include "remote/base/descriptors.h"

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

/*
 * A change waits until the user's own calls have paused for `quiet_first`, but no longer than
 * `longest_delay`.
 */
static const gint64 quiet_first = 100 * G_TIME_SPAN_MILLISECOND, longest_delay = G_TIME_SPAN_SECOND;

/* What the helper process is sent. It answers each with one byte. */
typedef struct {
    NotifyKind kind;
    guint32 mode;
    guint64 folder_ino, ino;
    gint64 queued_at;
    char path[PATH_MAX];
} Message;

/* A change that waits to be sent. */
typedef struct {
    NotifyKind kind;
    guint32 mode;
    Node *folder;
    char *name;
    gint64 queued_at;
} Note;

struct InotifyHelper {
    pid_t pid;
    char *proof; /* a name that exists only in this mount, and only for this helper */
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
    /*
     * link() fails, since "." is a folder. But first the kernel looks `path` up, is told ENOENT, and drops
     * it.
     */
    if (message->kind == NOTIFY_UNUSED)
        return link(".", path);
    if (message->kind == NOTIFY_MODIFIED)
        return utimensat(AT_FDCWD, path, (struct timespec[]){{0, UTIME_OMIT}, {0, UTIME_NOW}},
                         AT_SYMLINK_NOFOLLOW);
    if (message->kind == NOTIFY_DELETED)
        return S_ISDIR(message->mode) ? rmdir(path) : unlink(path);
    if (S_ISDIR(message->mode))
        return mkdir(path, 0700);
    return S_ISLNK(message->mode) ? symlink(".", path) : mknod(path, S_IFREG | 0600, 0);
}

/* In the helper process. A scan of /proc is costly, so one serves all changes that were queued before it. */
static bool is_wanted(const Message *message, const char *mountpoint)
{
    static InotifyScan *scan;
    static gint64 found_at, rested_at;

    if (!scan || message->queued_at >= found_at) {
        g_usleep(CLAMP(rested_at - clock_now(), 0, longest_delay));
        found_at = clock_now();
        inotify_scan_free(scan);
        scan = inotify_scan_new();
        rested_at = found_at + REST_PER_SEARCH * (clock_now() - found_at);
    }
    /* getcwd() fails in a folder whose name the kernel has dropped. */
    if (message->kind == NOTIFY_UNUSED) {
        g_autofree char *path = g_canonicalize_filename(message->path, mountpoint);
        return !inotify_scan_is_occupied(scan, path);
    }
    return inotify_scan_is_watched(scan, message->ino) ||
           (message->kind != NOTIFY_IS_WATCHED && inotify_scan_is_watched(scan, message->folder_ino));
}

/*
 * After an unmount the same path leads to the user's own disk, or to another mount, for which the helper's
 * rmdir would be a cancellation. From inside, a relative path cannot lead out, whenever that happens.
 */
static bool enter(const char *mountpoint, const char *proof)
{
    struct stat found;
    return chdir(mountpoint) == 0 && lstat(proof, &found) == 0;
}

static _Noreturn void serve(int socket, const MountOptions *options, const char *proof)
{
    const char *mountpoint = options->mountpoint;
    Message message;

    prctl(PR_SET_NAME, "slurmfs-notify");
    setsid();
    dup2(socket, STDIN_FILENO);
    descriptors_close_from(STDOUT_FILENO);
    while (recv(STDIN_FILENO, &message, sizeof message, 0) > 0) {
        char done =
            (char)(is_wanted(&message, mountpoint) && (message.kind == NOTIFY_IS_WATCHED ||
                                                       (enter(mountpoint, proof) && repeat(&message) == 0)));
        if (chdir("/") != 0 || send(STDIN_FILENO, &done, 1, MSG_NOSIGNAL) != 1)
            break;
    }
    /* The daemon has died, since it would have killed this process at an orderly end. */
    callers_reopen_all(options->fifo_dir);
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

static void advance(InotifyHelper *helper);

static gboolean on_pause_over(void *data)
{
    InotifyHelper *helper = data;
    helper->timer = 0;
    advance(helper);
    return G_SOURCE_REMOVE;
}

static void advance(InotifyHelper *helper)
{
    while (!helper->current && !helper->timer && helper->notes.length) {
        Note *note = g_queue_peek_head(&helper->notes);
        gint64 now = clock_now();
        if (now - MAX(helper->busy_at, note->queued_at) < quiet_first &&
            now - note->queued_at < longest_delay) {
            helper->timer = g_timeout_add(PAUSE_MS, on_pause_over, helper);
            return;
        }
        g_queue_pop_head(&helper->notes);
        g_autofree char *folder = node_path(note->folder, NULL);
        const Node *child = node_child(note->folder, note->name);
        Message message = {note->kind, note->mode, note->folder->ino, (child ? child : note->folder)->ino,
                           note->queued_at};
        int length = g_snprintf(message.path, sizeof message.path, "./%s/%s", folder, note->name);
        if (node_is_attached(note->folder, NULL) && length < PATH_MAX &&
            send(helper->socket, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
            helper->current = note;
        else
            note_free(note);
    }
}

static gboolean on_answer(int fd, GIOCondition condition, void *data)
{
    InotifyHelper *helper = data;
    char done;
    bool alive = recv(fd, &done, 1, MSG_DONTWAIT) == 1;

    const Note *note = helper->current;
    Node *asked =
        alive && note && note->kind == NOTIFY_IS_WATCHED ? node_child(note->folder, note->name) : NULL;
    if (asked)
        asked->is_watched = done;
    g_clear_pointer(&helper->current, note_free);
    if (!alive) {
        /* The helper has died. Its id may pass to a user's process, whose calls must count as real. */
        waitpid(helper->pid, NULL, 0);
        helper->pid = 0;
        helper->source = 0;
        return G_SOURCE_REMOVE;
    }
    advance(helper);
    return G_SOURCE_CONTINUE;
}

void inotify_helper_send(InotifyHelper *helper, NotifyKind kind, Node *folder, const char *name, guint32 mode)
{
    if (!helper || !folder || helper->pid <= 0 || helper->stopped || helper->notes.length >= MAX_QUEUED)
        return;
    Note *note = g_new(Note, 1);
    *note = (Note){kind, mode, node_ref(folder), g_strdup(name), clock_now()};
    g_queue_push_tail(&helper->notes, note);
    advance(helper);
}

void inotify_helper_stop(InotifyHelper *helper)
{
    helper->stopped = true;
    g_queue_clear_full(&helper->notes, note_free);
}

bool inotify_helper_note_request(InotifyHelper *helper, pid_t pid)
{
    if (pid > 0 && pid == helper->pid)
        return true;
    if (helper->notes.length)
        helper->busy_at = clock_now();
    return false;
}

int inotify_helper_lookup(InotifyHelper *helper, Node *folder, const char *name, Node **out)
{
    static const NodeType stand_in_type;
    const Note *note = helper->current;
    bool is_proof = !folder->parent && g_str_equal(name, helper->proof);
    bool is_changed = note && note->kind != NOTIFY_MODIFIED && note->kind != NOTIFY_IS_WATCHED &&
                      note->folder == folder && g_str_equal(note->name, name);

    if (!is_proof && !is_changed)
        return 0;
    if (is_changed && note->kind != NOTIFY_DELETED)
        return -ENOENT;
    *out = node_new_root(folder->tree, &stand_in_type);
    (*out)->mode = (is_changed ? note->mode : S_IFREG) | 0700;
    (*out)->ino = 2;
    (*out)->fleeting = true;
    return 0;
}

InotifyHelper *inotify_helper_new(const MountOptions *options)
{
    InotifyHelper *helper = g_new0(InotifyHelper, 1);
    int pair[2];

    helper->socket = -1;
    helper->proof = g_uuid_string_random();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return helper;
    helper->pid = fork();
    if (helper->pid == 0)
        serve(pair[1], options, helper->proof);
    close(pair[1]);
    helper->socket = pair[0];
    if (helper->pid > 0)
        helper->source = g_unix_fd_add(helper->socket, G_IO_IN | G_IO_HUP, on_answer, helper);
    return helper;
}

void inotify_helper_free(InotifyHelper *helper)
{
    g_clear_handle_id(&helper->source, g_source_remove);
    g_clear_handle_id(&helper->timer, g_source_remove);
    if (helper->pid > 0 && kill(helper->pid, SIGKILL) == 0)
        waitpid(helper->pid, NULL, 0);
    if (helper->socket >= 0)
        close(helper->socket);
    inotify_helper_stop(helper);
    g_free(helper->proof);
    note_free(helper->current);
    g_free(helper);
}
