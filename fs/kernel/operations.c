/* Each request of the kernel, as a call on a node and an answer. */
#include "fs/kernel/session.h"

#include "remote/base/work.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const double lasting_seconds = 3600, steady_seconds = 0.05;
static const gint64 repeat_within = 5 * G_TIME_SPAN_SECOND;

static int answer_ok(Operation *op)
{
    fuse_reply_err(op->fuse, 0);
    return 0;
}

/* Whether this thread was just told ESTALE about this path. The note is used up. */
static bool is_repeat(GArray *repeats, const Operation *op)
{
    bool found = false;
    for (guint left = repeats->len; left > 0; left--) {
        const Repeat *repeat = &g_array_index(repeats, Repeat, left - 1);
        bool expired = op->request.since - repeat->at > repeat_within;
        bool match = !expired && repeat->pid == op->request.pid && repeat->ino == op->node->ino;
        found |= match;
        if (match || expired)
            g_array_remove_index_fast(repeats, left - 1);
    }
    return found;
}

static int answer_stale(GArray *repeats, const Operation *op)
{
    Repeat repeat = {op->request.pid, op->node->ino, clock_now()};
    g_array_append_val(repeats, repeat);
    return -ESTALE;
}

static bool is_stale(Node *node)
{
    return node->type->is_stale && node->type->is_stale(node);
}

static int describe(Request *request, Node *node, struct stat *out, double *seconds)
{
    static uid_t owner = (uid_t)-1;
    static gid_t group;
    Attributes attributes = {0};

    int error = node->type->stat(request, node, &attributes);
    if (error)
        return error;
    if (owner == (uid_t)-1) {
        owner = getuid();
        group = getgid();
    }
    /* One link for a folder too, which tells find that its subfolders are not counted. */
    *out = (struct stat){
        .st_ino = node->ino,
        .st_mode = attributes.mode,
        .st_nlink = 1,
        .st_uid = owner,
        .st_gid = group,
        .st_size = (off_t)attributes.size,
        .st_blocks = (blkcnt_t)((attributes.size + 511) / 512),
        .st_mtim = {attributes.mtime, attributes.revision % 1000000000},
    };
    out->st_atim = out->st_ctim = out->st_mtim;
    *seconds = attributes.lasting ? lasting_seconds : attributes.steady ? steady_seconds : 0;
    return 0;
}

/* The kernel remembers the node from here on. */
static int describe_entry(Operation *op, Node *node, struct fuse_entry_param *entry)
{
    Request hasty = {.pid = op->request.pid, .since = op->request.since, .hasty = true};
    *entry = (struct fuse_entry_param){
        .ino = session_id(op->kernel, node),
        .entry_timeout = node->fleeting ? 0 : lasting_seconds,
    };
    int error = describe(&hasty, node, &entry->attr, &entry->attr_timeout);
    if (!error)
        session_remember(op->kernel, node);
    return error == NOT_YET ? -EHOSTUNREACH : error;
}

static int answer_entry(Operation *op, Node *node)
{
    struct fuse_entry_param entry;
    int error = describe_entry(op, node, &entry);
    if (!error && fuse_reply_entry(op->fuse, &entry) != 0)
        session_forget(op->kernel, node, 1);
    return error;
}

static int look_up(Request *request, Node *folder, const char *name, Node **out)
{
    if (strlen(name) > NAME_MAX)
        return -ENAMETOOLONG;
    if (!folder->type->lookup)
        return -ENOTDIR;
    return is_stale(folder) ? -ESTALE : folder->type->lookup(request, folder, name, out);
}

int run_lookup(Operation *op)
{
    g_autoptr(Node) node = NULL;
    int error = op->request.hasty ? echo_lookup(op->kernel->options.echo, op->node, op->name, &node) : 0;
    if (!error && !node)
        error = look_up(&op->request, op->node, op->name, &node);
    return error ? error : answer_entry(op, node);
}

static int answer_attributes(Operation *op, bool stale)
{
    struct stat attributes;
    double seconds = 0;
    int error = describe(&op->request, op->node, &attributes, &seconds);
    if (!error)
        fuse_reply_attr(op->fuse, &attributes, stale ? 0 : seconds);
    return error;
}

/* fstat() is not repeated after ESTALE, so a node that is open keeps answering for itself. */
int run_getattr(Operation *op)
{
    Node *node = op->node;
    bool stale = !node->fleeting && is_stale(node);
    if (stale && !node->handles && !is_repeat(op->kernel->stale_stats, op))
        return answer_stale(op->kernel->stale_stats, op);
    return answer_attributes(op, stale);
}

int run_access(Operation *op)
{
    if (!op->node->fleeting && is_stale(op->node) && !is_repeat(op->kernel->stale_stats, op))
        return answer_stale(op->kernel->stale_stats, op);

    Request hasty = {.pid = op->request.pid, .since = op->request.since, .hasty = true};
    Attributes attributes = {0};
    if ((op->mode & X_OK) && op->node->type->stat(&hasty, op->node, &attributes) == 0 &&
        !(attributes.mode & S_IXUSR))
        return -EACCES;
    return answer_ok(op);
}

int run_setattr(Operation *op)
{
    const NodeType *type = op->node->type;
    int error = op->request.hasty ? 0
                : type->change    ? type->change(&op->request, op->node, &op->change)
                                  : -EPERM;
    op->request.hasty |= !error;
    return error ? error : answer_attributes(op, true);
}

int run_readlink(Operation *op)
{
    g_autofree char *target = NULL;
    int error =
        op->node->type->readlink ? op->node->type->readlink(&op->request, op->node, &target) : -EINVAL;
    if (!error)
        fuse_reply_readlink(op->fuse, target);
    return error;
}

static int make(Operation *op, Node **out)
{
    Node *folder = op->node;
    if (op->request.hasty)
        return look_up(&op->request, folder, op->name, out);
    if (is_stale(folder))
        return -ESTALE;
    return folder->type->make ? folder->type->make(&op->request, folder, op->name, op->mode, op->to_name, out)
                              : -EPERM;
}

int run_make(Operation *op)
{
    g_autoptr(Node) node = NULL;
    int error = make(op, &node);
    return error ? error : answer_entry(op, node);
}

/* A link that the kernel asks for each time never goes stale, and may outlive its name by a late FORGET. */
static bool may_vanish(Node *node)
{
    return !node || is_stale(node) || (node->fleeting && node->type->readlink);
}

int run_remove(Operation *op)
{
    Node *folder = op->node;
    int error = -EPERM;

    if (op->request.hasty)
        error = may_vanish(node_child(folder, op->name)) ? 0 : -EBUSY;
    else if (folder->type->remove)
        error = folder->type->remove(&op->request, folder, op->name, S_ISDIR(op->mode));
    if (error)
        return error;
    node_detach(node_child(folder, op->name));
    return answer_ok(op);
}

int run_rename(Operation *op)
{
    Node *folder = op->node;
    if (op->flags & ~RENAME_NOREPLACE)
        return -EINVAL;
    int error = folder->type->rename ? folder->type->rename(&op->request, folder, op->name, op->to_node,
                                                            op->to_name, !(op->flags & RENAME_NOREPLACE))
                                     : -EPERM;
    return error ? error : answer_ok(op);
}

static void close_handle(void *data)
{
    Handle *handle = data;
    if (handle->type->release)
        handle->type->release(handle);
    handle->node->handles--;
    node_unref(handle->node);
    g_free(handle);
}

static void close_roster(void *data)
{
    Handle *handle = data;
    roster_free(handle->data);
    close_handle(handle);
}

void operation_release(Kernel *kernel, Handle *handle)
{
    GDestroyNotify close_it = (GDestroyNotify)g_hash_table_lookup(kernel->handles, handle);
    g_hash_table_remove(kernel->handles, handle);
    close_it(handle);
}

static Handle *keep_handle(Operation *op, const Handle *opened, GDestroyNotify close_it,
                           struct fuse_file_info *info)
{
    Handle *handle = g_memdup2(opened, sizeof *opened);
    node_ref(handle->node)->handles++;
    g_hash_table_insert(op->kernel->handles, handle, (void *)close_it);
    *info = (struct fuse_file_info){
        .fh = GPOINTER_TO_SIZE(handle),
        .direct_io = handle->direct,
        .keep_cache = handle->immutable,
        .noflush = !handle->type->flush,
    };
    return handle;
}

static int open_node(Operation *op, Node *node, struct fuse_file_info *info)
{
    Handle handle = {.node = node, .flags = (int)op->flags, .type = &node->type->handle};
    int error = node->type->open ? node->type->open(&op->request, &handle) : -EACCES;
    if (!error)
        op->handle = keep_handle(op, &handle, close_handle, info);
    return error;
}

int run_open(Operation *op)
{
    struct fuse_file_info info;

    op->request.again |= is_repeat(op->kernel->stale_opens, op);
    int error = open_node(op, op->node, &info);
    if (!error && fuse_reply_open(op->fuse, &info) != 0)
        operation_release(op->kernel, op->handle);
    return error == -ESTALE ? answer_stale(op->kernel->stale_opens, op) : error;
}

/* The tree does all its waiting before it makes the file, and none in opening it. */
int run_create(Operation *op)
{
    struct fuse_file_info info;
    struct fuse_entry_param entry;
    g_autoptr(Node) node = NULL;

    int error = make(op, &node);
    op->request.again = true;
    if (!error)
        error = open_node(op, node, &info);
    if (error)
        return error == NOT_YET && node ? -EIO : error;
    if ((error = describe_entry(op, node, &entry))) {
        operation_release(op->kernel, op->handle);
    } else if (fuse_reply_create(op->fuse, &entry, &info) != 0) {
        operation_release(op->kernel, op->handle);
        session_forget(op->kernel, node, 1);
    }
    return error;
}

int run_read(Operation *op)
{
    const HandleType *type = op->handle->type;
    g_autoptr(GBytes) data = NULL;
    gsize size = 0;

    int error = type->read ? type->read(&op->request, op->handle, op->offset, op->size, &data) : 0;
    const char *bytes = data ? g_bytes_get_data(data, &size) : NULL;
    if (!error)
        fuse_reply_buf(op->fuse, bytes, size);
    return error;
}

int run_write(Operation *op)
{
    const HandleType *type = op->handle->type;
    int error = type->write ? type->write(&op->request, op->handle, op->offset, op->data) : -EBADF;
    if (!error)
        fuse_reply_write(op->fuse, g_bytes_get_size(op->data));
    return error;
}

int run_flush(Operation *op)
{
    int error = op->handle->type->flush ? op->handle->type->flush(&op->request, op->handle) : 0;
    return error ? error : answer_ok(op);
}

int run_fsync(Operation *op)
{
    int error = op->handle->type->fsync ? op->handle->type->fsync(&op->request, op->handle) : 0;
    return error ? error : answer_ok(op);
}

int run_opendir(Operation *op)
{
    static const HandleType no_operations;
    Node *folder = op->node;
    struct fuse_file_info info;

    if (!folder->type->list || is_stale(folder))
        return folder->type->list ? -ESTALE : -ENOTDIR;
    Handle handle = {.node = folder, .type = &no_operations, .data = roster_new(folder)};
    int error = folder->type->list(&op->request, folder, handle.data);
    if (error) {
        roster_free(handle.data);
        return error;
    }
    folder->listed_at = op->request.since;
    op->handle = keep_handle(op, &handle, close_roster, &info);
    if (fuse_reply_open(op->fuse, &info) != 0)
        operation_release(op->kernel, op->handle);
    return 0;
}

static size_t add_listed(Operation *op, char *buffer, size_t room, const Listed *listed, off_t next)
{
    struct fuse_entry_param entry = {.attr = {.st_ino = listed->ino, .st_mode = listed->mode}};
    if (!op->flags)
        return fuse_add_direntry(op->fuse, buffer, room, listed->name, &entry.attr, next);

    size_t needed = fuse_add_direntry_plus(op->fuse, NULL, 0, listed->name, NULL, 0);
    g_autoptr(Node) node = NULL;
    struct fuse_entry_param whole;
    if (needed > room)
        return needed;
    if (next > 2 && op->node->type->list_attributes &&
        look_up(&op->request, op->node, listed->name, &node) == 0 && describe_entry(op, node, &whole) == 0)
        entry = whole;
    return fuse_add_direntry_plus(op->fuse, buffer, room, listed->name, &entry, next);
}

int run_readdir(Operation *op)
{
    GArray *entries = ((Roster *)op->handle->data)->entries;
    g_autofree char *buffer = g_malloc(op->size);
    size_t used = 0;

    op->request.hasty = true;
    for (guint64 i = op->offset; i < entries->len; i++) {
        size_t needed =
            add_listed(op, buffer + used, op->size - used, &g_array_index(entries, Listed, i), (off_t)i + 1);
        if (needed > op->size - used)
            break;
        used += needed;
    }
    fuse_reply_buf(op->fuse, buffer, used);
    return 0;
}
