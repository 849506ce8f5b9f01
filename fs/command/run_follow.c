/* Any call on the mount may wait for the cluster, so each thing that is watched has a thread. */
#include "fs/command/run_follow.h"

#include "fs/command/say.h"
#include "remote/base/object.h"
#include "remote/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LOG_PAUSE_US = 20 * 1000,
    FIRST_PAUSE_US = 2 * 1000, /* while the first line may come at any moment */
    FIRST_PAUSES = 1000,
    STATE_PAUSE_US = 500 * 1000,
    CHUNK = 128 * 1024,
};

static const char *mount, *folder_in_jobs;
static char *current_folder;
static int interrupted, quiet, ended;
static int has_printed; /* the job, since a state was last told */

char *run_read_file(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    char buffer[4096];
    ssize_t count = -1;

    int fd = TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
    while (fd >= 0 && (count = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof buffer))) > 0)
        g_string_append_len(text, buffer, count);
    int error = errno;
    if (fd >= 0)
        close(fd);
    errno = error;
    return count < 0 ? NULL : g_strndup(text->str, text->len - g_str_has_suffix(text->str, "\n"));
}

json_t *run_read_info(const char *folder)
{
    g_autofree char *text = run_read_file(folder, "info.json");
    return text ? json_loads(text, 0, NULL) : NULL;
}

static int write_all(int fd, const char *bytes, size_t size)
{
    for (ssize_t count; size; bytes += count, size -= (size_t)count)
        if ((count = TEMP_FAILURE_RETRY(write(fd, bytes, size))) < 0)
            return errno;
    return 0;
}

int run_write_file(const char *folder, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    int fd = TEMP_FAILURE_RETRY(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
    if (fd < 0)
        return errno;
    int error = write_all(fd, text, strlen(text));
    return close(fd) < 0 && !error ? errno : error;
}

/* Only the mount's own ctl can cancel what Slurm does not have yet. */
static void *cancel(void *unused)
{
    g_autofree char *name = g_path_get_basename(folder_in_jobs),
                    *line = g_strconcat("cancel ", name, "\n", NULL);
    bool is_one_word =
        !strpbrk(name, " \t\n*?[\\") && !g_str_equal(name, "all") && !g_str_equal(name, "pending");

    int error = run_write_file(g_atomic_pointer_get(&current_folder), "ctl", "cancel\n");
    if (error == EPERM && is_one_word)
        error = run_write_file(mount, "ctl", line);
    if (error)
        complain("the job could not be cancelled (%s); see %s/events", g_strerror(error), folder_in_jobs);
    return NULL;
}

static void *await_interrupts(void *set)
{
    for (int number; sigwait(set, &number) == 0;) {
        if (g_atomic_int_get(&quiet))
            continue;
        if (g_atomic_int_add(&interrupted, 1))
            _exit(128 + SIGINT);
        complain("cancelling; press Ctrl-C again to leave at once");
        g_thread_unref(g_thread_new("cancel", cancel, NULL));
    }
    return NULL;
}

/* The job that builds its environment is one that the user never named. */
static char *describe_dependency(const json_t *info)
{
    const char *colon = object_text(info, "dependency") ? strchr(object_text(info, "dependency"), ':') : NULL;
    g_autofree char *id = colon ? g_strndup(colon + 1, strspn(colon + 1, "0123456789")) : NULL;
    g_autofree char *folder = id && *id ? g_build_filename(mount, "by-id", id, NULL) : NULL;
    g_autoptr(json_t) other = folder ? run_read_info(folder) : NULL;
    return object_text(other, "name")
               ? g_strdup_printf("PENDING: it waits for job %s, %s, whose logs are in %s", id,
                                 object_text(other, "name"), folder)
               : NULL;
}

/* NULL if there is nothing to tell. The end is told by whoever waits for it. */
static char *describe(const json_t *info)
{
    const char *state = object_text(info, "state"), *transfer = object_text(info, "transfer"),
               *phase = object_text(info, "phase");

    if (transfer && (g_str_has_prefix(transfer, "syncing") || g_str_has_prefix(transfer, "fetching")))
        return g_strdup(transfer);
    if (g_strcmp0(state, "SUBMITTING") == 0)
        return object_text(info, "notice")
                   ? g_strconcat("the submission waits: ", object_text(info, "notice"), NULL)
                   : NULL;
    char *awaited =
        g_strcmp0(object_text(info, "reason"), "Dependency") == 0 ? describe_dependency(info) : NULL;
    if (awaited)
        return awaited;
    if (g_strcmp0(phase, "pending") == 0 && object_text(info, "reason"))
        return g_strconcat(state, ": ", object_text(info, "reason"), NULL);
    if (g_strcmp0(state, "RUNNING") == 0 && object_text(info, "nodes"))
        return g_strconcat("RUNNING on ", object_text(info, "nodes"), NULL);
    return g_strcmp0(phase, "paused") == 0 ? g_strdup(state) : NULL;
}

static void *tell_states(void *unused)
{
    g_autofree char *last = NULL;
    for (bool online = true, has_started = false; g_usleep(STATE_PAUSE_US), !g_atomic_int_get(&quiet);) {
        g_autoptr(json_t) info = run_read_info(g_atomic_pointer_get(&current_folder));
        g_autofree char *words = describe(info), *connection = run_read_file(mount, "connection");
        if (g_atomic_int_get(&quiet))
            break;
        if (connection && online != g_str_has_prefix(connection, "state: connected"))
            complain((online = !online) ? "connected again"
                                        : "the cluster is offline; the job goes on, and so will this");
        if (words && g_strcmp0(words, last) != 0) {
            /* squeue may be seconds behind the log, and the start would then be told after what it led to. */
            bool is_start = !has_started && g_str_has_prefix(words, "RUNNING");
            has_started |= is_start;
            if (!g_atomic_int_compare_and_exchange(&has_printed, true, false) || !is_start)
                complain("%s", words);
            text_set(&last, words);
        }
    }
    return NULL;
}

void run_attend(const char *mountpoint, const char *folder)
{
    static sigset_t interrupts;

    mount = g_intern_string(mountpoint);
    folder_in_jobs = g_intern_string(folder);
    run_attend_id(folder);
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupts, NULL);
    g_thread_unref(g_thread_new("interrupts", await_interrupts, &interrupts));
    g_thread_unref(g_thread_new("states", tell_states, NULL));
}

void run_attend_id(const char *folder)
{
    g_atomic_pointer_set(&current_folder, (char *)g_intern_string(folder));
}

void run_stop_attending(void)
{
    g_atomic_int_set(&quiet, true);
}

bool run_was_interrupted(void)
{
    return g_atomic_int_get(&interrupted);
}

typedef struct {
    char *path;
    int to;
    off_t offset;
    bool whole; /* its end has been copied */
} Stream;

/* Returns whether it reached the end. A requeued job may have begun its log anew. */
static bool copy_new(Stream *stream, int fd)
{
    g_autofree char *buffer = g_malloc(CHUNK);
    struct stat status;
    ssize_t count;

    if (fstat(fd, &status) == 0 && status.st_size && status.st_size < stream->offset)
        stream->offset = 0;
    while ((count = TEMP_FAILURE_RETRY(pread(fd, buffer, CHUNK, stream->offset))) > 0) {
        stream->offset += count;
        g_atomic_int_set(&has_printed, true);
        if (write_all(stream->to, buffer, (size_t)count)) {
            complain("its output is no longer read; the job goes on");
            _exit(128 + SIGPIPE);
        }
    }
    return count == 0;
}

/* A script's two logs may be one, and for a script on the cluster that shows only once Slurm has the job. */
static int open_own(const Stream *stream)
{
    return TEMP_FAILURE_RETRY(open(stream->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
}

static void *copy_log(void *data)
{
    Stream *stream = data;
    int fd = -1;

    for (int quick = FIRST_PAUSES; !g_atomic_int_get(&ended); quick -= quick > 0) {
        if (fd >= 0 || (fd = open_own(stream)) >= 0)
            copy_new(stream, fd);
        else if (errno == ELOOP)
            break;
        g_usleep(fd < 0 ? STATE_PAUSE_US : quick && !stream->offset ? FIRST_PAUSE_US : LOG_PAUSE_US);
    }
    if (fd >= 0)
        close(fd);
    /* Only a new open() asks the cluster for what came last. */
    fd = open_own(stream);
    stream->whole = fd < 0 ? errno == ELOOP : copy_new(stream, fd);
    if (fd >= 0)
        close(fd);
    return NULL;
}

char *run_follow(const char *folder, bool with_logs)
{
    Stream streams[] = {
        {g_build_filename(folder, "stdout", NULL), STDOUT_FILENO},
        {g_build_filename(folder, "stderr", NULL), STDERR_FILENO},
    };
    GThread *threads[G_N_ELEMENTS(streams)] = {NULL};

    for (size_t i = 0; with_logs && i < G_N_ELEMENTS(streams); i++)
        threads[i] = g_thread_new("log", copy_log, &streams[i]);
    char *state = run_read_file(folder, "wait");
    g_atomic_int_set(&ended, true);
    for (size_t i = 0; i < G_N_ELEMENTS(streams); i++) {
        if (threads[i])
            g_thread_join(threads[i]);
        if (threads[i] && state && !streams[i].whole)
            complain("the end of %s could not be read", streams[i].path);
        g_free(streams[i].path);
    }
    run_stop_attending();
    return state;
}
