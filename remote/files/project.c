#include "remote/files/transfer.h"

#include "remote/base/text.h"
#include "remote/base/work.h"
#include "remote/files/local.h"

#include <errno.h>

enum {
    /* Reading a large tree takes longer than a round trip. */
    WORK_TIMEOUT_FACTOR = 8,
    MIN_WORK_TIMEOUT_MS = 60000,
};

static void transfer_clear(void *data)
{
    Transfer *transfer = data;
    transfer->clear(transfer);
    g_bytes_unref(transfer->answer);
    g_free(transfer->failure);
    g_free(transfer->mountpoint);
    g_free(transfer->cache_dir);
}

static void transfer_unref(void *data)
{
    g_rc_box_release_full(data, transfer_clear);
}

static gboolean projects_advance(void *data)
{
    Projects *projects = data;
    projects->advancing = 0;
    for (int kind = 0; kind < TRANSFER_KINDS; kind++)
        if (projects->advance[kind])
            projects->advance[kind](projects);
    return G_SOURCE_REMOVE;
}

void projects_advance_soon(Projects *projects)
{
    if (!projects->advancing)
        projects->advancing = g_idle_add_full(G_PRIORITY_DEFAULT, projects_advance, projects, NULL);
}

void *transfer_new(Projects *projects, TransferKind kind, size_t size, GDestroyNotify clear,
                   TransferCallbacks watch)
{
    Transfer *transfer = g_rc_box_alloc0(size);
    *transfer = (Transfer){.projects = projects,
                           .kind = kind,
                           .watch = watch,
                           .clear = clear,
                           .mountpoint = g_strdup(projects->mountpoint),
                           .cache_dir = g_strdup(projects->cache_dir)};
    g_queue_push_tail(&projects->transfers[kind], transfer);
    projects_advance_soon(projects);
    return transfer;
}

void transfer_end(Transfer *transfer, const TransferReply *reply)
{
    Projects *projects = g_steal_pointer(&transfer->projects);
    g_queue_remove(&projects->transfers[transfer->kind], transfer);
    g_clear_pointer(&transfer->rsync, rsync_free);
    projects_advance_soon(projects);
    transfer->watch.done(reply, transfer->watch.data);
    transfer_unref(transfer);
}

void transfer_fail(Transfer *transfer, int error, const char *message)
{
    g_autofree char *whole =
        g_strconcat(transfer->kind == TRANSFER_SYNC ? "sync: " : "fetch: ", message, NULL);
    transfer_end(transfer, &(TransferReply){.error = error, .message = whole});
}

static void work_run(void *data)
{
    Transfer *transfer = data;
    char *failure = transfer->work(transfer);
    g_free(transfer->failure);
    transfer->failure = failure;
}

static void work_done(void *data, bool late)
{
    Transfer *transfer = data;
    if (!transfer->projects)
        return;
    if (late)
        transfer_fail(transfer, -EIO,
                      "the folder on this computer does not answer; check the disk that it is on");
    else if (transfer->failure)
        transfer_fail(transfer, -EIO, transfer->failure);
    else
        transfer->next(transfer);
}

void transfer_work(Transfer *transfer, char *(*work)(Transfer *transfer), Step next)
{
    transfer->work = work;
    transfer->next = next;
    work_start(work_run, work_done, transfer_unref, g_rc_box_acquire(transfer),
               MAX(transfer->projects->timeout_ms * WORK_TIMEOUT_FACTOR, MIN_WORK_TIMEOUT_MS));
}

static void take_answer(Transfer *transfer, const LinkReply *reply)
{
    if (reply->error == -EMSGSIZE) {
        transfer_fail(transfer, -EIO, "there are too many files; pack them into an archive");
    } else if (reply->error || reply->status) {
        g_autofree char *trimmed = g_strstrip(g_strdup(reply->err));
        g_autofree char *reason = text_printable_lines(*trimmed ? trimmed : "it failed on the cluster");
        transfer_fail(transfer, reply->error ? -EHOSTUNREACH : -EIO, reason);
    } else {
        g_bytes_unref(transfer->answer);
        transfer->answer = g_bytes_ref(reply->out);
        transfer->next(transfer);
    }
}

static void answered(const LinkReply *reply, void *data)
{
    Transfer *transfer = data;
    if (transfer->projects)
        take_answer(transfer, reply);
    transfer_unref(transfer);
}

void transfer_ask(Transfer *transfer, LinkRequest request, Step next)
{
    transfer->next = next;
    request.lane = LANE_FILES;
    request.priority = PRIORITY_BULK;
    request.slow = true;
    link_request(transfer->projects->link, &request, answered, g_rc_box_acquire(transfer));
}

static void rsync_progressed(guint percent, void *data)
{
    Transfer *transfer = data;
    g_autofree char *size = size_in_words(transfer->size);
    g_autofree char *text = g_strdup_printf("%u%% of %s", percent, size);
    if (transfer->watch.progress)
        transfer->watch.progress(text, transfer->watch.data);
    if (transfer->progressed)
        transfer->progressed(transfer, text);
}

static void rsync_ended(int error, const char *message, void *data)
{
    Transfer *transfer = data;
    if (error == -EHOSTUNREACH) {
        transfer_fail(transfer, error, message);
        return;
    }
    text_set(&transfer->failure, message);
    g_clear_pointer(&transfer->rsync, rsync_free);
    transfer->next(transfer);
}

void transfer_rsync(Transfer *transfer, RsyncOrder order, Step next)
{
    transfer->next = next;
    order.timeout_ms = transfer->projects->timeout_ms;
    order.progress = rsync_progressed;
    order.done = rsync_ended;
    order.data = transfer;
    transfer->rsync = rsync_start(transfer->projects->link, &order);
}

Projects *projects_new(Link *link, const char *mountpoint, const char *cache_dir, unsigned timeout_ms)
{
    Projects *projects = g_new(Projects, 1);
    *projects = (Projects){.link = link,
                           .mountpoint = mountpoint ? g_canonicalize_filename(mountpoint, NULL) : NULL,
                           .cache_dir = g_strdup(cache_dir),
                           .timeout_ms = timeout_ms};
    return projects;
}

void projects_free(Projects *projects)
{
    if (!projects)
        return;
    for (int kind = 0; kind < TRANSFER_KINDS; kind++)
        while (projects->transfers[kind].length)
            transfer_fail(g_queue_peek_head(&projects->transfers[kind]), -EHOSTUNREACH,
                          "the mount is closing");
    g_clear_handle_id(&projects->advancing, g_source_remove);
    g_free(projects->cache_dir);
    g_free(projects->mountpoint);
    g_free(projects);
}
