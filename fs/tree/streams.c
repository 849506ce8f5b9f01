#include "fs/tree/streams.h"

#include "cache/poller/poller.h"
#include "fs/node/member.h"
#include "fs/save/await.h"
#include "fs/save/copy_detect.h"
#include "fs/save/save.h"

static int open_watching(Request *request, Handle *handle)
{
    Node *node = handle->node;
    int error = copy_open(request, handle);
    if (error || handle->writes)
        return error;

    if (node->job)
        error = job_prepare(request, node);
    else
        error = unless_timed_out(request, poller_need_all(node->tree->cache, request->since));
    if (error)
        return error;
    handle->direct = true;
    poller_add_waiter(node->tree->cache, node->job);
    return 0;
}

static void release_watching(Handle *handle)
{
    Node *node = handle->node;
    poller_remove_waiter(node->tree->cache, node->job);
    g_free(handle->data);
}

/* A directory's events go on when it is saved again, so that `tail -f` does. */
static const GString *events_of(const Node *node)
{
    if (!node->job)
        return node->tree->cache->events;
    return node->parent->in_jobs ? job_latest(node->job)->events : node->job->events;
}

static int events_stat(Request *request, Node *node, Attributes *out)
{
    out->size = events_of(node)->len;
    out->mtime = node->job ? node->job->changed : node->tree->cache->last_event_at;
    return 0;
}

static int events_read(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    const GString *events = events_of(handle->node);
    *out = slice(events->str, events->len, offset, size);
    return 0;
}

const NodeType events_type = {
    .stat = events_stat,
    .is_stale = member_is_stale,
    .change = copy_change,
    .open = open_watching,
    .handle = {.read = events_read, .release = release_watching},
};

/* A draft has nothing to wait for, so it answers at once. */
static int wait_read(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    Node *node = handle->node;
    const Job *job = node->job;

    if (!handle->data) {
        request->wait.endless = true;
        if (save_state(node->tree, job) != SAVE_IDLE && job_is_draft(job))
            return NOT_YET;
        if (!job_is_draft(job) && !job_has_ended(job, node->task))
            return NOT_YET;
        if (outbox_is_fetching(node->tree->cache, job) && node->task == NO_TASK)
            return NOT_YET;
        bool withdrawn = job->place == PLACE_NOWHERE && job->plan;
        handle->data = g_strconcat(withdrawn ? "CANCELLED" : job_status(job, node->task), "\n", NULL);
    }
    *out = slice(handle->data, strlen(handle->data), offset, size);
    return 0;
}

static int wait_open(Request *request, Handle *handle)
{
    Node *node = handle->node;

    /* However long a save takes, the job that it replaces is not the one to wait for. */
    if (!handle->writes && save_await(request, node->tree, node->job, AWAIT_SAVE) == NOT_YET) {
        request->wait.no_deadline = true;
        return NOT_YET;
    }
    return open_watching(request, handle);
}

/* A page, as in /sys. With no size at all, splice() would end at once, and `cat wait && next` go on early. */
static int wait_stat(Request *request, Node *node, Attributes *out)
{
    out->size = 4096;
    return 0;
}

const NodeType wait_type = {
    .stat = wait_stat,
    .waits_in_read = true,
    .is_stale = member_is_stale,
    .open = wait_open,
    .handle = {.read = wait_read, .release = release_watching},
};
