#include "tests/unit/save/fixture.h"

#include "fs/tree/notify.h"
#include "fs/tree/tree.h"

#include <glib/gstdio.h>

typedef struct {
    pid_t family;
    ExitSeen seen;
    void *data;
    guint source;
} ExitWatch;

Tree *tree;
bool exits_are_seen;
static MountOptions options = {.mountpoint = "/mnt", .state_dir = "/state", .timeout_ms = 60000};
static CacheHooks plain_hooks;
static GList *watches;
/* As the kernel does, this holds the nodes that were found, so that an open file is found again. */
static GHashTable *known;

/* `ctl` and `shell` name these, which would bring in the product's link beside the scripted one. */
void link_reconnect(Link *link)
{
    g_assert_not_reached();
}

char *link_connect_words(Link *link)
{
    g_assert_not_reached();
}

GStrv link_login_command(Link *link)
{
    g_assert_not_reached();
}

char *link_environment(Link *link)
{
    g_assert_not_reached();
}

static gboolean never(void *data)
{
    return G_SOURCE_CONTINUE;
}

static void watch_free(void *watch)
{
    watches = g_list_remove(watches, watch);
    g_free(watch);
}

static guint watch_exit(const Caller *caller, ExitSeen seen, void *data)
{
    if (!exits_are_seen || caller->family < 0)
        return 0;
    ExitWatch *watch = g_new(ExitWatch, 1);
    *watch = (ExitWatch){caller->family, seen, data};
    watch->source = g_timeout_add_full(G_PRIORITY_DEFAULT, G_MAXINT, never, watch, watch_free);
    watches = g_list_prepend(watches, watch);
    return watch->source;
}

void report_exit(pid_t family, bool killed)
{
    for (GList *link = watches; link;) {
        ExitWatch watch = *(ExitWatch *)link->data;
        link = link->next;
        if (watch.family != family)
            continue;
        g_source_remove(watch.source);
        watch.seen(killed, watch.data);
        link = watches;
    }
}

static Server *server_new(void)
{
    g_autofree char *path = NULL, *error = NULL;
    g_close(g_file_open_tmp(NULL, &path, NULL), NULL);
    cr_assert(g_file_set_contents(path, "servers: {here: {stage_dir: /staging}}", -1, NULL));
    g_autoptr(Config) config = config_load(path, &error);
    Server *server = config ? config_server(config, "here", NULL, NULL, NULL, &error) : NULL;
    cr_assert(server, "%s", error);
    g_unlink(path);
    return server;
}

void tree_begin(void)
{
    if (!options.server)
        options.server = server_new();
    known = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)node_unref, NULL);
    tree = tree_new(&options, NULL);
    tree->watch_exit = watch_exit;
    exits_are_seen = true;
    plain_hooks = cache->hooks;
    cache->hooks = notify_hooks(tree);
    tree_open(tree, cache);
}

void tree_end(void)
{
    tree_unmounted(tree);
    pass_seconds(1);
    g_hash_table_unref(known);
    tree_free(tree);
    cache->hooks = plain_hooks;
}

void saving_begin(void)
{
    mounted_begin();
    tree_begin();
}

void saving_end(void)
{
    tree_end();
    mounted_end();
}

Caller caller_new(CallerKind kind, pid_t pid)
{
    return (Caller){CALLER_INSPECTED, kind, pid, pid, pid, "test"};
}

/* Whether the call, which has just returned `result`, is to be made again. */
static bool is_retried(Request *request, const Caller *caller, int result)
{
    Wait wait = request->wait;
    request->wait = (Wait){0};
    if (result != NOT_YET) {
        request_clear_progress(request);
        return false;
    }
    if (wait.for_caller) {
        request->caller = *caller;
        return true;
    }
    guint64 version = cache->version;
    for (test_settle(); cache->version == version && !(wait.retry_at && clock_now() >= wait.retry_at);) {
        cr_assert(clock_now() - request->since < options.timeout_ms * 1000L, "nothing woke a parked request");
        pass_seconds(0.02);
    }
    return true;
}

/* The result of `operation`, which uses `request`. */
#define CALL(operation)                                             \
    ({                                                              \
        Request *request = &(Request){caller->thread, clock_now()}; \
        int result;                                                 \
        do                                                          \
            result = (operation);                                   \
        while (is_retried(request, caller, result));                \
        result;                                                     \
    })

static void remember(Node *node)
{
    if (node && g_hash_table_contains(known, node))
        node_unref(node);
    else if (node)
        g_hash_table_add(known, node);
}

/* Borrowed, or NULL. */
static Node *look_up(const Caller *caller, Node *folder, const char *name)
{
    Node *node = NULL;
    if (folder && CALL(folder->type->lookup(request, folder, name, &node)) == 0)
        remember(node);
    return node;
}

/* The folder that `path` lies in, and the name there. */
static Node *find_folder(const Caller *caller, const char *path, const char **name)
{
    Node *folder = look_up(caller, tree->root, "jobs");
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        g_autofree char *part = g_strndup(path, slash - path);
        folder = look_up(caller, folder, part);
    }
    *name = path;
    return folder;
}

static Node *find(const Caller *caller, const char *path)
{
    const char *name = NULL;
    Node *folder = find_folder(caller, path, &name);
    return look_up(caller, folder, name);
}

static int make(const Caller *caller, const char *path, guint32 mode, Node **out)
{
    const char *name = NULL;
    Node *folder = find_folder(caller, path, &name);
    if (!folder || look_up(caller, folder, name))
        return folder ? -EEXIST : -ENOENT;
    int error = CALL(folder->type->make(request, folder, name, mode, S_ISLNK(mode) ? "target" : NULL, out));
    remember(error ? NULL : *out);
    return error;
}

int call_mkdir(const Caller *caller, const char *path)
{
    return make(caller, path, S_IFDIR | 0700, &(Node *){NULL});
}

int call_symlink(const Caller *caller, const char *path)
{
    return make(caller, path, S_IFLNK | 0777, &(Node *){NULL});
}

int call_remove(const Caller *caller, const char *path, bool is_folder)
{
    Node *node = find(caller, path);
    int error =
        node ? CALL(node->parent->type->remove(request, node->parent, node->name, is_folder)) : -ENOENT;
    if (!error)
        node_detach(node);
    return error;
}

int call_rename(const Caller *caller, const char *from, const char *to, bool replace)
{
    const char *name = NULL, *to_name = NULL;
    Node *folder = find_folder(caller, from, &name), *to_folder = find_folder(caller, to, &to_name);
    if (!look_up(caller, folder, name))
        return -ENOENT;
    if (!replace && look_up(caller, to_folder, to_name))
        return -EEXIST;
    return CALL(folder->type->rename(request, folder, name, to_folder, to_name, replace));
}

int call_chmod(const Caller *caller, const char *path, guint32 mode)
{
    Node *node = find(caller, path);
    return node ? CALL(node->type->change(request, node, &(Change){mode, -1, -1})) : -ENOENT;
}

int call_open(const Caller *caller, const char *path, const char *flags, Handle **out)
{
    Node *node = find(caller, path);
    bool creates = !node && strchr(flags, 'c');
    int error = creates              ? make(caller, path, S_IFREG | 0644, &node)
                : !node              ? -ENOENT
                : strchr(flags, 'e') ? -EEXIST
                                     : 0;
    if (error)
        return error;

    Handle handle = {node, strchr(flags, 'w'), strchr(flags, 't'), &node->type->handle};
    error = CALL((request->estale_retry = creates, node->type->open(request, &handle)));
    if (!error) {
        node_ref(node)->handles++;
        *out = g_memdup(&handle, sizeof handle);
    }
    return error;
}

int call_write(const Caller *caller, Handle *handle, const char *text)
{
    g_autoptr(GBytes) data = g_bytes_new(text, strlen(text));
    guint64 end = handle->node->buffer ? handle->node->buffer->len : 0;
    return CALL(handle->type->write(request, handle, end, data));
}

int call_truncate(const Caller *caller, Handle *handle, gint64 size)
{
    return CALL(handle->node->type->change(request, handle->node, &(Change){-1, size, -1}));
}

int call_fsync(const Caller *caller, Handle *handle)
{
    return CALL(handle->type->fsync(request, handle));
}

int call_flush(const Caller *caller, Handle *handle)
{
    return handle->type->flush ? CALL(handle->type->flush(request, handle)) : 0;
}

void call_release(Handle *handle)
{
    if (handle->type->release)
        handle->type->release(handle);
    handle->node->handles--;
    node_unref(handle->node);
    g_free(handle);
}

int write_file(const Caller *caller, const char *path, const char *text)
{
    Handle *handle = NULL;
    int error = call_open(caller, path, "wct", &handle);
    if (error)
        return error;
    error = call_write(caller, handle, text);
    int closed = call_flush(caller, handle);
    call_release(handle);
    return error ? error : closed;
}

static const char *keep(GBytes *content)
{
    static char *text;
    g_free(text);
    return text = g_strchomp(text_from_bytes(content));
}

const char *read_file(const char *dir, const char *name)
{
    const Caller reader = caller_new(CALLER_OTHER, 9);
    g_autofree char *path = g_build_filename(dir, name, NULL);
    Handle *handle = NULL;
    int error;

    while ((error = call_open(&reader, path, "", &handle)) == -ESTALE)
        ;
    if (error)
        return NULL;
    const char *text = keep(handle->node->content);
    call_release(handle);
    return text;
}

const char *stored(const char *dir, const char *name)
{
    const StagedFile *file = job_files_find(job_in(dir), name);
    return file ? keep(file->data) : NULL;
}

bool has_event(const char *dir, const char *text)
{
    return strstr(job_in(dir)->events->str, text);
}

void end_job(const char *dir)
{
    read_file(dir, "id");
    cr_assert_eq(act_on(dir, NO_TASK, ACTION_CANCEL), 0);
    for (int tries = 0; job_is_live(job_in(dir)); tries++) {
        cr_assert_lt(tries, 60, "%s does not end", dir);
        pass_seconds(1);
        read_status(dir);
    }
}
