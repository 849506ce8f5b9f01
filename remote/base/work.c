#include "remote/base/work.h"

typedef struct {
    void (*run)(void *data);
    void (*done)(void *data, bool late);
    GDestroyNotify destroy;
    void *data;
    guint timer;
    bool late;
} Work;

static gboolean work_finished(void *data)
{
    Work *work = data;
    g_clear_handle_id(&work->timer, g_source_remove);
    if (!work->late)
        work->done(work->data, false);
    if (work->destroy)
        work->destroy(work->data);
    g_free(work);
    return G_SOURCE_REMOVE;
}

static gboolean work_expired(void *data)
{
    Work *work = data;
    work->timer = 0;
    work->late = true;
    work->done(work->data, true);
    return G_SOURCE_REMOVE;
}

static void work_run(void *data, void *unused)
{
    Work *work = data;
    work->run(work->data);
    g_idle_add_full(G_PRIORITY_DEFAULT, work_finished, work, NULL);
}

void work_start(void (*run)(void *data), void (*done)(void *data, bool late), GDestroyNotify destroy,
                void *data, unsigned timeout_ms)
{
    /* Unbounded, so that work stuck on a dead path never holds up other work. */
    static GThreadPool *pool;
    if (!pool)
        pool = g_thread_pool_new(work_run, NULL, -1, FALSE, NULL);

    Work *work = g_new(Work, 1);
    *work = (Work){.run = run, .done = done, .destroy = destroy, .data = data};
    if (timeout_ms)
        work->timer = g_timeout_add(timeout_ms, work_expired, work);
    g_thread_pool_push(pool, work, NULL);
}
