#include "tests/unit/lib/clock.h"

#include "remote/base/work.h"

typedef struct {
    GSource source;
    gint64 due_at, period;
} Timer;

typedef struct {
    void (*run)(void *data);
    void (*done)(void *data, bool late);
    GDestroyNotify destroy;
    void *data;
} Work;

static const gint64 epoch_at_zero = 1790000000;
static gint64 now = G_TIME_SPAN_DAY, slept;
static GList *timers;

gint64 clock_awake(void)
{
    return ++now;
}

gint64 clock_now(void)
{
    return clock_awake() + slept;
}

void test_suspend(gint64 microseconds)
{
    slept += microseconds;
}

gint64 clock_epoch(void)
{
    return epoch_at_zero + (now + slept) / G_USEC_PER_SEC;
}

static gboolean timer_is_due(GSource *source)
{
    return ((Timer *)source)->due_at <= now;
}

static gboolean timer_dispatch(GSource *source, GSourceFunc due, void *data)
{
    ((Timer *)source)->due_at = now + ((Timer *)source)->period;
    return due(data);
}

static void timer_finalize(GSource *source)
{
    timers = g_list_remove(timers, source);
}

static gboolean timer_prepare(GSource *source, int *timeout)
{
    *timeout = -1;
    return timer_is_due(source);
}

guint clock_timer(guint ms, GSourceFunc due, void *data)
{
    static GSourceFuncs functions = {timer_prepare, timer_is_due, timer_dispatch, timer_finalize};
    Timer *timer = (Timer *)g_source_new(&functions, sizeof *timer);

    timer->period = ms * G_TIME_SPAN_MILLISECOND;
    timer->due_at = now + timer->period;
    timers = g_list_prepend(timers, timer);
    g_source_set_callback(&timer->source, due, data, NULL);
    guint id = g_source_attach(&timer->source, NULL);
    g_source_unref(&timer->source);
    return id;
}

void test_settle(void)
{
    for (int turns = 0; g_main_context_iteration(NULL, FALSE); turns++)
        if (turns > 10000)
            g_error("the loop spins: something is made due again and again while no time passes");
}

void test_pass(gint64 microseconds)
{
    gint64 end = now + microseconds;
    for (test_settle(); now < end; test_settle()) {
        gint64 next = end;
        for (GList *timer = timers; timer; timer = timer->next)
            next = MIN(next, ((Timer *)timer->data)->due_at);
        now = MAX(now, next);
    }
}

static gboolean work_end(void *data)
{
    g_autofree Work *work = data;
    work->done(work->data, false);
    if (work->destroy)
        work->destroy(work->data);
    return G_SOURCE_REMOVE;
}

static gboolean work_run(void *data)
{
    Work *work = data;
    work->run(work->data);
    g_idle_add_full(G_PRIORITY_DEFAULT, work_end, work, NULL);
    return G_SOURCE_REMOVE;
}

void work_start(void (*run)(void *data), void (*done)(void *data, bool late), GDestroyNotify destroy,
                void *data, unsigned timeout_ms)
{
    Work *work = g_new(Work, 1);
    *work = (Work){run, done, destroy, data};
    g_idle_add_full(G_PRIORITY_DEFAULT, work_run, work, NULL);
}
