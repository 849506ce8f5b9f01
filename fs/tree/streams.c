#include "fs/tree/item.h"

#include "cache/poller/poller.h"
#include "fs/tree/save.h"

#include <fcntl.h>

static int open_watching(Request *request, Handle *handle)
{
    Item *item = item_of(handle->node);
    int error = clone_open(request, handle);
    if (error || (handle->flags & O_ACCMODE) != O_RDONLY)
        return error;

    if (item->job)
        error = job_prepare(request, item);
    else
        error = unless_late(request, poller_need_all(item->tree->cache, request->since));
    if (error)
        return error;
    handle->direct = true;
    watch_begin(item->tree->cache, item->job);
    return 0;
}

static void release_watching(Handle *handle)
{
    Item *item = item_of(handle->node);
    watch_end(item->tree->cache, item->job);
    g_free(handle->data);
}

/* A directory's events go on when it is saved again, so that `tail -f` does. */
static const GString *events_of(const Item *item)
{
    if (!item->job)
        return item->tree->cache->events;
    return item_of(item->node.parent)->follows ? job_latest(item->job)->events : item->job->events;
}

static int events_stat(Request *request, Node *node, Attributes *out)
{
    Item *item = item_of(node);
    out->mode = FILE_MODE;
    out->size = events_of(item)->len;
    out->mtime = item->job ? item->job->changed : item->tree->cache->last_event_at;
    return 0;
}

static int events_read(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    const GString *events = events_of(item_of(handle->node));
    *out = slice(events->str, events->len, offset, size);
    return 0;
}

const NodeType events_type = {
    .stat = events_stat,
    .is_stale = item_is_stale,
    .change = clone_change,
    .open = open_watching,
    .handle = {.read = events_read, .release = release_watching},
};

int empty_stat(Request *request, Node *node, Attributes *out)
{
    Item *item = item_of(node);
    out->mode = FILE_MODE;
    out->mtime = item->job ? item->job->changed : item->tree->mounted_at;
    return 0;
}

/* A draft has nothing to wait for, so it answers at once. */
static int wait_read(Request *request, Handle *handle, guint64 offset, size_t size, GBytes **out)
{
    Item *item = item_of(handle->node);
    const Job *job = item->job;

    if (!handle->data) {
        request->asleep = true;
        if (save_is_under_way(item->tree, job) && job_is_draft(job))
            return NOT_YET;
        if (!job_is_draft(job) && !job_has_ended(job, item->task))
            return NOT_YET;
        if (outbox_is_fetching(item->tree->cache, job) && item->task == NO_TASK)
            return NOT_YET;
        bool withdrawn = job->place == PLACE_NOWHERE && job->plan;
        handle->data = g_strconcat(withdrawn ? "CANCELLED" : job_status(job, item->task), "\n", NULL);
    }
    *out = slice(handle->data, strlen(handle->data), offset, size);
    return 0;
}

static int wait_open(Request *request, Handle *handle)
{
    Item *item = item_of(handle->node);
    bool reading = (handle->flags & O_ACCMODE) == O_RDONLY;

    /* However long a save takes, the job that it replaces is not the one to wait for. */
    if (reading && save_await(request, item->tree, item->job, AWAIT_SAVE) == NOT_YET) {
        request->patient = true;
        return NOT_YET;
    }
    return open_watching(request, handle);
}

const NodeType wait_type = {
    .stat = empty_stat,
    .is_stale = item_is_stale,
    .open = wait_open,
    .handle = {.read = wait_read, .release = release_watching},
};
