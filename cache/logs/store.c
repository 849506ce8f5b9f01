#include "cache/logs/store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <zlib.h>

enum {
    MAX_BLOB = 1 << 20,
    MAX_BACKLOG = 32 << 20,
    DISK_PAGE = 4096,
    STUCK_AFTER_MS = 2000, /* a disk that takes longer over a read is no longer waited for */
};

typedef struct {
    GList link;
    char *name;
    guint64 cost;
    gint64 used;
} Entry;

typedef struct Task Task;

/* Counted, since a stuck thread may outlive store_free(). */
struct Store {
    /* The loop's. */
    guint64 limit, total, backlog;
    GHashTable *entries;
    GQueue order;   /* of Entry, last used first */
    GQueue readers; /* of Task */
    guint watchdog;
    bool scanned, stuck, closed;
    /* The thread's. */
    char *folder;
    int fd;
    /* Shared. */
    GAsyncQueue *tasks, *ended;
};

struct Task {
    Store *store;
    void (*run)(Task *task); /* on the thread; NULL ends it */
    void (*finish)(Task *task);
    char *name;
    GBytes *blob;
    bool failed;
    GPtrArray *found;
    void (*done)(GBytes *blob, void *data);
    void *data;
};

static Entry *entry_new(const char *name, guint64 size, gint64 used)
{
    Entry *entry = g_new(Entry, 1);
    *entry = (Entry){{.data = entry}, g_strdup(name), (size / DISK_PAGE + 1) * DISK_PAGE, used};
    return entry;
}

static void entry_free(void *data)
{
    Entry *entry = data;
    g_free(entry->name);
    g_free(entry);
}

static void store_clear(void *data)
{
    Store *store = data;
    g_hash_table_unref(store->entries);
    g_async_queue_unref(store->tasks);
    g_async_queue_unref(store->ended);
    g_free(store->folder);
}

static void task_free(void *data)
{
    Task *task = data;
    g_atomic_rc_box_release_full(task->store, store_clear);
    g_clear_pointer(&task->found, g_ptr_array_unref);
    g_bytes_unref(task->blob);
    g_free(task->name);
    g_free(task);
}

static Task *task_start(Store *store, Task fields)
{
    Task *task = g_memdup(&fields, sizeof fields);
    task->store = g_atomic_rc_box_acquire(store);
    g_async_queue_push(store->tasks, task);
    return task;
}

static gboolean task_finished(void *data)
{
    Task *task = data;
    task->store->stuck = false;
    if (!task->store->closed && task->finish)
        task->finish(task);
    return G_SOURCE_REMOVE;
}

static void *store_serve(void *data)
{
    Store *store = data;
    Task *task;
    while ((task = g_async_queue_pop(store->tasks))->run) {
        task->run(task);
        g_idle_add_full(G_PRIORITY_DEFAULT, task_finished, task, task_free);
    }
    if (store->fd >= 0)
        close(store->fd);
    g_async_queue_push(store->ended, store);
    task_free(task);
    return NULL;
}

static guint32 checksum(const char *name, const void *bytes, size_t size)
{
    return crc32_z(crc32_z(0, (const Bytef *)name, strlen(name)), bytes, size);
}

static void run_remove(Task *task)
{
    unlinkat(task->store->fd, task->name, 0);
}

static void forget(Store *store, const char *name)
{
    Entry *entry = g_hash_table_lookup(store->entries, name);
    if (!entry)
        return;
    store->total -= entry->cost;
    g_queue_unlink(&store->order, &entry->link);
    g_hash_table_remove(store->entries, name);
}

static void trim(Store *store)
{
    while (store->total > store->limit) {
        const Entry *oldest = g_queue_peek_tail(&store->order);
        task_start(store, (Task){.run = run_remove, .name = g_strdup(oldest->name)});
        forget(store, oldest->name);
    }
}

static void remember(Store *store, Entry *entry, void (*push)(GQueue *queue, GList *link))
{
    g_hash_table_insert(store->entries, entry->name, entry);
    push(&store->order, &entry->link);
    store->total += entry->cost;
}

static int newest_first(const void *a, const void *b)
{
    const Entry *left = *(Entry *const *)a, *right = *(Entry *const *)b;
    return (left->used < right->used) - (left->used > right->used);
}

static void run_scan(Task *task)
{
    Store *store = task->store;
    task->found = g_ptr_array_new_with_free_func(entry_free);
    g_mkdir_with_parents(store->folder, 0700);
    store->fd = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    task->failed = store->fd < 0 || fstat(store->fd, &status) < 0 || status.st_uid != geteuid() ||
                   fchmod(store->fd, 0700) < 0;
    g_autoptr(GDir) folder = task->failed ? NULL : g_dir_open(store->folder, 0, NULL);
    if (!folder) {
        if (store->fd >= 0)
            close(store->fd);
        store->fd = -1;
        return;
    }
    for (const char *name; (name = g_dir_read_name(folder));)
        if (!name[strspn(name, "0123456789abcdef-")] && fstatat(store->fd, name, &status, 0) == 0) {
            gint64 used = status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / 1000;
            g_ptr_array_add(task->found, entry_new(name, status.st_size, used));
        }
    g_ptr_array_sort(task->found, newest_first);
}

static void finish_scan(Task *task)
{
    Store *store = task->store;
    store->scanned = true;
    if (task->failed)
        store->limit = 0;
    for (guint i = 0; i < task->found->len; i++) {
        const Entry *entry = task->found->pdata[i];
        if (!g_hash_table_contains(store->entries, entry->name))
            remember(store, entry_new(entry->name, entry->cost - 1, entry->used), g_queue_push_tail_link);
    }
    trim(store);
}

static GBytes *read_checked(int fd, const char *name)
{
    struct stat status;
    guint32 sum;
    if (fstat(fd, &status) < 0 || status.st_size <= (off_t)sizeof sum || status.st_size > MAX_BLOB)
        return NULL;
    size_t size = status.st_size - sizeof sum;
    g_autofree char *bytes = g_malloc(size);
    struct iovec parts[] = {{&sum, sizeof sum}, {bytes, size}};
    if (readv(fd, parts, 2) != status.st_size || sum != checksum(name, bytes, size))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&bytes), size);
}

static void run_get(Task *task)
{
    int fd = openat(task->store->fd, task->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0) {
        task->blob = read_checked(fd, task->name);
        futimens(fd, NULL);
        close(fd);
    }
    if (!task->blob)
        run_remove(task);
}

static void fail_readers(Store *store)
{
    for (Task *task; (task = g_queue_pop_head(&store->readers));)
        task->done(NULL, task->data);
}

static gboolean store_stuck(void *data)
{
    Store *store = data;
    store->watchdog = 0;
    store->stuck = true;
    fail_readers(store);
    return G_SOURCE_REMOVE;
}

static void watch_readers(Store *store)
{
    if (!store->watchdog && store->readers.length)
        store->watchdog = g_timeout_add(STUCK_AFTER_MS, store_stuck, store);
}

static void finish_get(Task *task)
{
    Store *store = task->store;
    if (!task->blob)
        forget(store, task->name);
    if (!g_queue_remove(&store->readers, task))
        return;
    g_clear_handle_id(&store->watchdog, g_source_remove);
    watch_readers(store);
    task->done(task->blob, task->data);
}

static void run_put(Task *task)
{
    size_t size;
    const void *bytes = g_bytes_get_data(task->blob, &size);
    guint32 sum = checksum(task->name, bytes, size);
    struct iovec parts[] = {{&sum, sizeof sum}, {(void *)bytes, size}};
    run_remove(task);
    int fd = openat(task->store->fd, task->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    task->failed = fd < 0 || writev(fd, parts, 2) != (ssize_t)(sizeof sum + size);
    if (fd >= 0)
        close(fd);
    if (task->failed)
        run_remove(task);
}

static void finish_put(Task *task)
{
    task->store->backlog -= g_bytes_get_size(task->blob);
    if (task->failed)
        forget(task->store, task->name);
}

Store *store_new(const char *folder, guint64 limit)
{
    Store *store = g_atomic_rc_box_new0(Store);
    store->limit = limit;
    store->entries = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, entry_free);
    store->folder = g_strdup(folder);
    store->tasks = g_async_queue_new();
    store->ended = g_async_queue_new();
    task_start(store, (Task){.run = run_scan, .finish = finish_scan});
    g_thread_unref(g_thread_new("log store", store_serve, store));
    return store;
}

void store_free(Store *store)
{
    if (!store)
        return;
    store->closed = true;
    fail_readers(store);
    g_clear_handle_id(&store->watchdog, g_source_remove);
    task_start(store, (Task){0});
    g_async_queue_timeout_pop(store->ended, store->stuck ? 0 : STUCK_AFTER_MS * 1000);
    g_atomic_rc_box_release_full(store, store_clear);
}

bool store_has(Store *store, const char *name)
{
    return !store->stuck && !store->closed &&
           (!store->scanned || g_hash_table_contains(store->entries, name));
}

void store_get(Store *store, const char *name, void (*done)(GBytes *blob, void *data), void *data)
{
    Entry *entry = g_hash_table_lookup(store->entries, name);
    if (entry) {
        g_queue_unlink(&store->order, &entry->link);
        g_queue_push_head_link(&store->order, &entry->link);
    }
    Task get = {.run = run_get, .finish = finish_get, .name = g_strdup(name), .done = done, .data = data};
    g_queue_push_tail(&store->readers, task_start(store, get));
    watch_readers(store);
}

void store_put(Store *store, const char *name, GBytes *blob)
{
    size_t size = g_bytes_get_size(blob);
    if (store->stuck || store->backlog > MAX_BACKLOG || size + DISK_PAGE > store->limit)
        return;
    forget(store, name);
    remember(store, entry_new(name, size + sizeof(guint32), 0), g_queue_push_head_link);
    trim(store);
    store->backlog += size;
    task_start(
        store,
        (Task){.run = run_put, .finish = finish_put, .name = g_strdup(name), .blob = g_bytes_ref(blob)});
}
