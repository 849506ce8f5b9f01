#include "fs/kernel/requests.h"

#include "fs/kernel/operations.h"
#include "remote/base/clock.h"

#include <sys/statvfs.h>

static Handle *handle_of(const struct fuse_file_info *info)
{
    return GSIZE_TO_POINTER(info->fh);
}

static void on_lookup(fuse_req_t fuse, fuse_ino_t folder, const char *name)
{
    dispatch(fuse, folder, (Operation){.run = run_lookup, .name = name});
}

static void on_forget(fuse_req_t fuse, fuse_ino_t id, uint64_t count)
{
    Kernel *kernel = fuse_req_userdata(fuse);
    kernel_forget(kernel, kernel_node(kernel, id), count);
    fuse_reply_none(fuse);
}

static void on_getattr(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *info)
{
    dispatch(fuse, id, (Operation){.run = run_getattr});
}

static void on_access(fuse_req_t fuse, fuse_ino_t id, int mask)
{
    dispatch(fuse, id, (Operation){.run = run_access, .mode = mask});
}

static void on_setattr(fuse_req_t fuse, fuse_ino_t id, struct stat *wanted, int which,
                       struct fuse_file_info *info)
{
    gint64 mtime = which & FUSE_SET_ATTR_MTIME_NOW ? clock_epoch() : MAX(wanted->st_mtime, 0);
    Change change = {
        .mode = which & FUSE_SET_ATTR_MODE ? (gint64)(wanted->st_mode & 0777) : -1,
        .size = which & FUSE_SET_ATTR_SIZE ? wanted->st_size : -1,
        .mtime = which & (FUSE_SET_ATTR_MTIME | FUSE_SET_ATTR_MTIME_NOW) ? mtime : -1,
    };
    dispatch(fuse, id, (Operation){.run = run_setattr, .change = change});
}

static void on_readlink(fuse_req_t fuse, fuse_ino_t id)
{
    dispatch(fuse, id, (Operation){.run = run_readlink});
}

static void on_mknod(fuse_req_t fuse, fuse_ino_t folder, const char *name, mode_t mode, dev_t device)
{
    dispatch(fuse, folder, (Operation){.run = run_make, .name = name, .mode = mode});
}

static void on_mkdir(fuse_req_t fuse, fuse_ino_t folder, const char *name, mode_t mode)
{
    on_mknod(fuse, folder, name, S_IFDIR | (mode & 0777), 0);
}

static void on_symlink(fuse_req_t fuse, const char *target, fuse_ino_t folder, const char *name)
{
    dispatch(fuse, folder,
             (Operation){.run = run_make, .name = name, .to_name = target, .mode = S_IFLNK | 0777});
}

static void on_link(fuse_req_t fuse, fuse_ino_t id, fuse_ino_t folder, const char *name)
{
    fuse_reply_err(fuse, EPERM);
}

static void on_unlink(fuse_req_t fuse, fuse_ino_t folder, const char *name)
{
    dispatch(fuse, folder, (Operation){.run = run_remove, .name = name});
}

static void on_rmdir(fuse_req_t fuse, fuse_ino_t folder, const char *name)
{
    dispatch(fuse, folder, (Operation){.run = run_remove, .name = name, .mode = S_IFDIR});
}

static void on_rename(fuse_req_t fuse, fuse_ino_t folder, const char *name, fuse_ino_t to_folder,
                      const char *to_name, unsigned flags)
{
    Node *to_node = kernel_node(fuse_req_userdata(fuse), to_folder);
    dispatch(
        fuse, folder,
        (Operation){.run = run_rename, .name = name, .to_node = to_node, .to_name = to_name, .flags = flags});
}

static void on_open(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *info)
{
    dispatch(
        fuse, id,
        (Operation){.run = run_open, .repeated_by = REPEATS_OPEN | REPEATS_ANY_OPEN, .flags = info->flags});
}

static void on_create(fuse_req_t fuse, fuse_ino_t folder, const char *name, mode_t mode,
                      struct fuse_file_info *info)
{
    dispatch(
        fuse, folder,
        (Operation){.run = run_create, .name = name, .mode = S_IFREG | (mode & 0777), .flags = info->flags});
}

static void on_read(fuse_req_t fuse, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *info)
{
    dispatch(fuse, id,
             (Operation){.run = run_read,
                         .repeated_by = info->lock_owner ? REPEATS_READ : 0,
                         .handle = handle_of(info),
                         .offset = offset,
                         .size = size,
                         .for_page_cache = !info->lock_owner});
}

static void on_write(fuse_req_t fuse, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    g_autoptr(GBytes) data = g_bytes_new_static(bytes, size);
    dispatch(fuse, id,
             (Operation){.run = run_write,
                         .repeated_by = REPEATS_WRITE | REPEATS_SHORT_WRITE,
                         .handle = handle_of(info),
                         .offset = offset,
                         .data = data});
}

static void on_flush(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *info)
{
    dispatch(fuse, id, (Operation){.run = run_flush, .handle = handle_of(info), .is_close = true});
}

static void on_fsync(fuse_req_t fuse, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
    dispatch(fuse, id, (Operation){.run = run_fsync, .handle = handle_of(info)});
}

static void on_release(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *info)
{
    Kernel *kernel = fuse_req_userdata(fuse);
    if (handle_of(info)->writes)
        dispatch_drop_interrupted(kernel, handle_of(info));
    g_hash_table_remove(kernel->handles, handle_of(info));
    fuse_reply_err(fuse, 0);
}

static void on_opendir(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *info)
{
    dispatch(fuse, id, (Operation){.run = run_opendir});
}

static void on_readdir(fuse_req_t fuse, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *info)
{
    dispatch(fuse, id,
             (Operation){.run = run_readdir, .handle = handle_of(info), .offset = offset, .size = size});
}

static void on_readdirplus(fuse_req_t fuse, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
    dispatch(fuse, id,
             (Operation){
                 .run = run_readdir, .handle = handle_of(info), .offset = offset, .size = size, .flags = 1});
}

/* File managers refuse to copy to a disk without room, so it shows what one draft may hold. */
static void on_statfs(fuse_req_t fuse, fuse_ino_t id)
{
    const Kernel *kernel = fuse_req_userdata(fuse);
    const fsblkcnt_t blocks = kernel->options.room / 4096;
    struct statvfs space = {
        .f_bsize = 4096,
        .f_frsize = 4096,
        .f_blocks = blocks,
        .f_bfree = blocks,
        .f_bavail = blocks,
        .f_namemax = NAME_MAX,
    };
    fuse_reply_statfs(fuse, &space);
}

/* Extended attributes are left out on purpose: `ls -l` would ask for them once for each entry. */
const struct fuse_lowlevel_ops request_callbacks = {
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .access = on_access,
    .setattr = on_setattr,
    .readlink = on_readlink,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .symlink = on_symlink,
    .link = on_link,
    .unlink = on_unlink,
    .rmdir = on_rmdir,
    .rename = on_rename,
    .open = on_open,
    .create = on_create,
    .read = on_read,
    .write = on_write,
    .flush = on_flush,
    .fsync = on_fsync,
    .release = on_release,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .releasedir = on_release,
    .statfs = on_statfs,
};
