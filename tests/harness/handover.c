/*
 * Linked into the ThreadSanitizer build only. GLib locks with futexes, which the sanitizer cannot see, so
 * these stand in front of the GLib calls that hand something to another thread. Each tells it of that one
 * hand-over, and hides what GLib itself does under its lock. Nothing else is suppressed.
 */
#include <dlfcn.h>
#include <glib.h>
#include <sanitizer/tsan_interface.h>

void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define UNSEEN(statement)                              \
    do {                                               \
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__); \
        statement;                                     \
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);   \
    } while (0)

static void *received(void *data)
{
    if (data)
        __tsan_acquire(data);
    return data;
}

void g_async_queue_push(GAsyncQueue *queue, gpointer data)
{
    __tsan_release(data);
    UNSEEN(REAL(g_async_queue_push)(queue, data));
}

gpointer g_async_queue_pop(GAsyncQueue *queue)
{
    return received(REAL(g_async_queue_pop)(queue));
}

gpointer g_async_queue_try_pop(GAsyncQueue *queue)
{
    return received(REAL(g_async_queue_try_pop)(queue));
}

gpointer g_async_queue_timeout_pop(GAsyncQueue *queue, guint64 timeout)
{
    return received(REAL(g_async_queue_timeout_pop)(queue, timeout));
}

static void run_pooled(void *data, void *func)
{
    ((GFunc)func)(received(data), NULL);
}

GThreadPool *g_thread_pool_new(GFunc func, gpointer user_data, gint max_threads, gboolean exclusive,
                               GError **error)
{
    GThreadPool *pool;
    g_assert_null(user_data);
    UNSEEN(pool = REAL(g_thread_pool_new)(run_pooled, func, max_threads, exclusive, error));
    return pool;
}

gboolean g_thread_pool_push(GThreadPool *pool, gpointer data, GError **error)
{
    gboolean pushed;
    __tsan_release(data);
    UNSEEN(pushed = REAL(g_thread_pool_push)(pool, data, error));
    return pushed;
}

typedef struct {
    GSourceFunc function;
    void *data;
    GDestroyNotify notify;
} Idle;

static gboolean run_idle(void *data)
{
    const Idle *idle = received(data);
    return idle->function(idle->data);
}

static void free_idle(void *data)
{
    g_autofree Idle *idle = received(data);
    if (idle->notify)
        idle->notify(idle->data);
}

guint g_idle_add_full(gint priority, GSourceFunc function, gpointer data, GDestroyNotify notify)
{
    Idle *idle = g_memdup(&(Idle){function, data, notify}, sizeof(Idle));
    guint id;
    __tsan_release(idle);
    UNSEEN(id = REAL(g_idle_add_full)(priority, run_idle, idle, free_idle));
    return id;
}

static _Thread_local GDestroyNotify clear_box;

static void clear_last(void *box)
{
    clear_box(received(box));
}

void g_atomic_rc_box_release_full(gpointer mem_block, GDestroyNotify clear_func)
{
    __tsan_release(mem_block);
    clear_box = clear_func;
    REAL(g_atomic_rc_box_release_full)(mem_block, clear_last);
}
