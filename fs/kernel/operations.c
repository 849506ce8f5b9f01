#include "fs/kernel/operations.h"

#include "fs/kernel/diversion.h"
#include "fs/node/member.h"
#include "remote/base/clock.h"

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
        bool match = !expired && repeat->thread == op->request.thread && repeat->ino == op->node->ino;
        found |= match;
        if (match || expired)
            g_array_remove_index_fast(repeats, left - 1);
    }
    return found;
}

static int answer_stale(GArray *repeats, const Operation *op)
{
    guint64 ino = op->name ? node_child_ino(op->node, op->name, false) : op->node->ino;
    Repeat repeat = {op->request.thread, ino, clock_now()};
    g_array_append_val(repeats, repeat);
    return -ESTALE;
}

static int describe(Request *request, Node *node, struct stat *out, double *seconds)
{
    static uid_t owner = (uid_t)-1;
    static gid_t group;
    Attributes attributes;

    int error = node_stat(request, node, &attributes);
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
        .st_nlink = MAX(attributes.links, 1),
        .st_uid = owner,
        .st_gid = group,
        .st_size = (off_t)attributes.size,
        .st_blocks = node->type->waits_in_read ? 0 : (blkcnt_t)((attributes.size + 511) / 512),
        .st_mtim = {attributes.mtime, attributes.revision % 1000000000},
    };
    out->st_atim = out->st_ctim = out->st_mtim;
    *seconds = attributes.lasting ? lasting_seconds : attributes.steady ? steady_seconds : 0;
    return 0;
}

/* The kernel remembers the node from here on. */
static int describe_entry(Operation *op, Node *node, struct fuse_entry_param *entry)
{
    Request cached = {.thread = op->request.thread, .since = op->request.since, .cached_only = true};
    *entry = (struct fuse_entry_param){
        .ino = kernel_id(op->kernel, node),
        .entry_timeout = node->fleeting ? 0 : lasting_seconds,
    };
    int error = describe(&cached, node, &entry->attr, &entry->attr_timeout);
    if (!error)
        kernel_remember(op->kernel, node);
    return error == NOT_YET ? -EHOSTUNREACH : error;
}

static int answer_entry(Operation *op, Node *node)
{
    struct fuse_entry_param entry;
    int error = describe_entry(op, node, &entry);
    if (!error && fuse_reply_entry(op->fuse, &entry) != 0)
        kernel_forget(op->kernel, node, 1);
    return error;
}

static int look_up(Request *request, Node *folder, const char *name, Node **out)
{
    if (strlen(name) > NAME_MAX)
        return -ENAMETOOLONG;
    if (!folder->type->lookup)
        return -ENOTDIR;
    return node_is_stale(folder) ? -ESTALE : folder->type->lookup(request, folder, name, out);
}

int run_lookup(Operation *op)
{
    g_autoptr(Node) node = diversion_link(op);
    int error = op->request.cached_only
                    ? inotify_helper_lookup(op->kernel->options.helper, op->node, op->name, &node)
                    : 0;
    if (!error && !node)
        error = look_up(&op->request, op->node, op->name, &node);
    /* If this is part of an open, it uses up the kernel's one repeat. */
    if (error == -ESTALE && !op->request.cached_only) {
        error = member_prepare_successor(&op->request, op->node, op->name);
        return error == NOT_YET ? error : error ? -ESTALE : answer_stale(op->kernel->stale_opens, op);
    }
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
    bool stale = !node->fleeting && node_is_stale(node);
    if (stale && !node->handles && !is_repeat(op->kernel->stale_stats, op))
        return answer_stale(op->kernel->stale_stats, op);
    return answer_attributes(op, stale);
}

int run_access(Operation *op)
{
    if (!op->node->fleeting && node_is_stale(op->node) && !is_repeat(op->kernel->stale_stats, op))
        return answer_stale(op->kernel->stale_stats, op);

    Request cached = {.thread = op->request.thread, .since = op->request.since, .cached_only = true};
    Attributes attributes;
    if ((op->mode & X_OK) && node_stat(&cached, op->node, &attributes) == 0 && !(attributes.mode & S_IXUSR))
        return -EACCES;
    return answer_ok(op);
}

int run_setattr(Operation *op)
{
    const NodeType *type = op->node->type;
    int refusal = type->read_only ? -EROFS : -EPERM;
    int error = op->request.cached_only ? 0
                : type->change          ? type->change(&op->request, op->node, &op->change)
                                        : refusal;
    op->request.cached_only |= !error;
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

/* The errno for a change of the folder's names, or 0 if the folder is to be asked. */
static int refuse_change(const Node *folder, bool has_operation)
{
    return folder->type->read_only || folder->tree->options->read_only ? -EROFS : has_operation ? 0 : -EPERM;
}

static int make(Operation *op, Node **out)
{
    Node *folder = op->node;
    if (op->request.cached_only)
        return look_up(&op->request, folder, op->name, out);
    int error = node_is_stale(folder) ? -ESTALE : refuse_change(folder, folder->type->make);
    return error ? error : folder->type->make(&op->request, folder, op->name, op->mode, op->to_name, out);
}

int run_make(Operation *op)
{
    g_autoptr(Node) node = NULL;
    int error = make(op, &node);
    return error ? error : answer_entry(op, node);
}

/*
 * Whether the inotify helper's unlink or rmdir may succeed: only if the name has really gone, and not passed
 * to a new job. A fleeting link never counts as stale, though its node can remain until the kernel's FORGET
 * arrives.
 */
static bool may_vanish(Node *node)
{
    return !node || node_is_stale(node) || (node->fleeting && node->type->readlink);
}

int run_remove(Operation *op)
{
    Node *folder = op->node;
    int error = refuse_change(folder, folder->type->remove);

    if (op->request.cached_only)
        error = may_vanish(node_child(folder, op->name)) ? 0 : -EBUSY;
    else if (!error)
        error = folder->type->remove(&op->request, folder, op->name, S_ISDIR(op->mode));
    if (error)
        return error;
    node_detach(node_child(folder, op->name));
    return answer_ok(op);
}

int run_rename(Operation *op)
{
    Node *folder = op->node;
    int error = op->flags & ~RENAME_NOREPLACE ? -EINVAL : refuse_change(folder, folder->type->rename);
    if (!error)
        error = folder->type->rename(&op->request, folder, op->name, op->to_node, op->to_name, !op->flags);
    return error ? error : answer_ok(op);
}

void handle_release(void *data)
{
    Handle *handle = data;
    if (handle->type->release)
        handle->type->release(handle);
    handle->node->handles--;
    node_unref(handle->node);
    g_free(handle);
}

static Handle *keep_handle(Operation *op, const Handle *opened, struct fuse_file_info *info)
{
    Handle *handle = g_memdup(opened, sizeof *opened);
    node_ref(handle->node)->handles++;
    g_hash_table_add(op->kernel->handles, handle);
    *info = (struct fuse_file_info){
        .fh = GPOINTER_TO_SIZE(handle),
        .direct_io = handle->direct,
        .keep_cache = handle->immutable,
    };
#if FUSE_MINOR_VERSION >= 11
    info->noflush = !handle->type->flush;
#endif
    return handle;
}

static int open_node(Operation *op, Node *node, Handle *handle)
{
    *handle = (Handle){node, (op->flags & O_ACCMODE) != O_RDONLY, op->flags & O_TRUNC, &node->type->handle};
    return node->type->open ? node->type->open(&op->request, handle) : -EACCES;
}

int run_open(Operation *op)
{
    struct fuse_file_info info;
    Handle handle;

    op->request.estale_retry |= is_repeat(op->kernel->stale_opens, op);
    int error = open_node(op, op->node, &handle), diverted = diversion_consider(op, &handle, error);
    if (diverted)
        return diverted;
    if (error)
        return error == -ESTALE ? answer_stale(op->kernel->stale_opens, op) : error;
    op->handle = keep_handle(op, &handle, &info);
    if (fuse_reply_open(op->fuse, &info) != 0)
        g_hash_table_remove(op->kernel->handles, op->handle);
    return 0;
}

/* The tree does all its waiting before it makes the file, and none in opening it. */
int run_create(Operation *op)
{
    struct fuse_file_info info;
    struct fuse_entry_param entry;
    g_autoptr(Node) node = NULL;
    Handle handle;

    int error = make(op, &node);
    op->request.estale_retry = true;
    if (!error)
        error = open_node(op, node, &handle);
    if (error)
        return error == NOT_YET && node ? -EIO : error;
    op->handle = keep_handle(op, &handle, &info);
    if ((error = describe_entry(op, node, &entry))) {
        g_hash_table_remove(op->kernel->handles, op->handle);
    } else if (fuse_reply_create(op->fuse, &entry, &info) != 0) {
        g_hash_table_remove(op->kernel->handles, op->handle);
        kernel_forget(op->kernel, node, 1);
    }
    return error;
}

int run_read(Operation *op)
{
    const HandleType *type = op->handle->type;
    g_autoptr(GBytes) data = NULL;
    gsize size = 0;

    /* splice() ignores `direct`, and would fill up to the size with zeros. Its users fall back on read(). */
    if (op->node->type->waits_in_read && op->for_page_cache)
        return -EINVAL;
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

static void release_list(Handle *handle)
{
    g_ptr_array_unref(handle->data);
}

int run_opendir(Operation *op)
{
    static const HandleType type = {.release = release_list};
    Node *folder = op->node;
    struct fuse_file_info info;

    if (!folder->type->list || node_is_stale(folder))
        return folder->type->list ? -ESTALE : -ENOTDIR;
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func(g_free);
    dir_list_add(list, ".", S_IFDIR, false);
    dir_list_add(list, "..", S_IFDIR, false);
    int error = folder->type->list(&op->request, folder, list);
    if (error)
        return error;

    Handle handle = {.node = folder, .type = &type, .data = g_steal_pointer(&list)};
    folder->listed_at = op->request.since;
    op->handle = keep_handle(op, &handle, &info);
    if (fuse_reply_open(op->fuse, &info) != 0)
        g_hash_table_remove(op->kernel->handles, op->handle);
    return 0;
}

static size_t add_listed(Operation *op, char *buffer, size_t room, const DirEntry *listed, off_t next)
{
    const Node *dotted = next == 2 && op->node->parent ? op->node->parent : op->node;
    guint64 ino = next > 2 ? node_child_ino(op->node, listed->name, listed->users_own) : dotted->ino;
    struct fuse_entry_param entry = {
        .attr = {.st_ino = listed->ino ? listed->ino : ino, .st_mode = listed->mode}};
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
    DirList *entries = op->handle->data;
    g_autofree char *buffer = g_malloc(op->size);
    size_t used = 0;

    op->request.cached_only = true;
    for (guint64 i = op->offset; i < entries->len; i++) {
        size_t needed = add_listed(op, buffer + used, op->size - used, entries->pdata[i], (off_t)i + 1);
        if (needed > op->size - used)
            break;
        used += needed;
    }
    fuse_reply_buf(op->fuse, buffer, used);
    return 0;
}
