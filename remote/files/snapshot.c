#include "remote/files/snapshot.h"

#include "remote/base/text.h"
#include "remote/files/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_HELD_FILE = 4 << 20,
    MAX_HELD = 32 << 20,
    LARGEST_SHOWN = 5,
};

#define DEFAULT_MAX_SIZE (G_GUINT64_CONSTANT(2) << 30)

/* A file or folder at the top of the project. */
typedef struct {
    const SnapshotItem *top, *largest;
    guint64 size;
} Share;

static void item_free(void *data)
{
    SnapshotItem *item = data;
    g_bytes_unref(item->content);
    g_free(item->path);
    g_free(item);
}

static void snapshot_clear(void *data)
{
    Snapshot *snapshot = data;
    g_hash_table_unref(snapshot->by_path);
    g_ptr_array_unref(snapshot->items);
    g_free(snapshot->root);
    g_free(snapshot->digest);
    g_free(snapshot->commit);
}

Snapshot *snapshot_ref(Snapshot *snapshot)
{
    return g_atomic_rc_box_acquire(snapshot);
}

void snapshot_unref(Snapshot *snapshot)
{
    if (snapshot)
        g_atomic_rc_box_release_full(snapshot, snapshot_clear);
}

static guint64 item_size(const SnapshotItem *item)
{
    return S_ISREG(item->status.st_mode) ? item->status.st_size : 0;
}

static bool stays_on_disk(const SnapshotItem *item)
{
    return !S_ISDIR(item->status.st_mode) && !item->content;
}

static int largest_first(const void *a, const void *b)
{
    const Share *left = a, *right = b;
    return (left->size < right->size) - (left->size > right->size);
}

static void append_sized(GString *text, const char *before, const SnapshotItem *item, guint64 size)
{
    g_autofree char *name = text_printable(item->path);
    g_autofree char *amount = size_in_words(size);
    g_string_append_printf(text, "%s%s%s %s", before, name, S_ISDIR(item->status.st_mode) ? "/" : "", amount);
}

static char *complain_of_size(const Snapshot *snapshot, guint64 max)
{
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(Share));
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        if (!strchr(item->path, '/'))
            g_array_append_vals(shares, &(Share){item, item, 0}, 1);
        Share *share = &g_array_index(shares, Share, shares->len - 1);
        share->size += item_size(item);
        if (item_size(item) > item_size(share->largest))
            share->largest = item;
    }
    g_array_sort(shares, largest_first);

    g_autofree char *size = size_in_words(snapshot->size);
    g_autofree char *limit = size_in_words(max);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "the project holds %s, more than its max_size of %s. Largest", size, limit);
    for (guint i = 0; i < MIN(shares->len, LARGEST_SHOWN); i++) {
        const Share *share = &g_array_index(shares, Share, i);
        append_sized(text, i ? "; " : ": ", share->top, share->size);
        if (share->largest != share->top)
            append_sized(text, ", with ", share->largest, item_size(share->largest));
    }
    g_string_append(text, ". Leave some out with `exclude` or .gitignore, or raise `max_size`");
    return g_string_free(text, FALSE);
}

void snapshot_stamp(const struct stat *status, char stamp[STAMP_SIZE])
{
    g_snprintf(stamp, STAMP_SIZE, "%jx.%jx.%jx.%lx.%jx.%lx", (uintmax_t)status->st_ino,
               (uintmax_t)status->st_size, (uintmax_t)status->st_mtime,
               (unsigned long)status->st_mtim.tv_nsec, (uintmax_t)status->st_ctime,
               (unsigned long)status->st_ctim.tv_nsec);
}

static void set_sum(SnapshotItem *item, const void *bytes, size_t size)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    guint32 mode = item->status.st_mode;
    g_checksum_update(sum, (const guchar *)&mode, sizeof mode);
    g_checksum_update(sum, bytes, (gssize)size);
    g_strlcpy(item->sum, g_checksum_get_string(sum), sizeof item->sum);
}

static char *item_read(SnapshotItem *item, const char *root, const Snapshot *earlier, bool hold)
{
    g_autofree char *path = g_build_filename(root, item->path, NULL);
    g_autoptr(GBytes) content = NULL;
    if (S_ISLNK(item->status.st_mode)) {
        char *target = g_file_read_link(path, NULL);
        content = target ? text_to_bytes(target) : NULL;
    } else {
        content = local_read(AT_FDCWD, path, 2 * MAX_HELD_FILE);
    }
    if (!content)
        return text_message("cannot read %s: %s", path, g_strerror(errno));
    set_sum(item, g_bytes_get_data(content, NULL), g_bytes_get_size(content));
    const SnapshotItem *old = earlier ? g_hash_table_lookup(earlier->by_path, item->path) : NULL;
    if (old && old->content && g_str_equal(old->sum, item->sum))
        item->content = g_bytes_ref(old->content);
    else if (hold)
        item->content = g_steal_pointer(&content);
    return NULL;
}

static int smallest_first(const void *a, const void *b)
{
    guint64 left = item_size(*(SnapshotItem *const *)a), right = item_size(*(SnapshotItem *const *)b);
    return (left > right) - (left < right);
}

static char *compute_digest(const Snapshot *snapshot)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        g_checksum_update(digest, (const guchar *)item->sum, (gssize)strlen(item->sum) + 1);
        g_checksum_update(digest, (const guchar *)item->path, (gssize)strlen(item->path) + 1);
    }
    return g_strdup(g_checksum_get_string(digest));
}

/* A change time that is still to come is that of a file server whose clock is ahead, and tells nothing. */
static char *check_unchanged(const char *path, gint64 saved_at)
{
    struct stat status;
    gint64 changed_at = lstat(path, &status) < 0
                            ? saved_at + 1
                            : status.st_ctime * G_USEC_PER_SEC + status.st_ctim.tv_nsec / 1000;
    if (changed_at <= saved_at || changed_at > g_get_real_time())
        return NULL;
    return text_message(
        "%s changed after the save, before it was read; save again, and read the job's `id` before "
        "the next edit, or `exclude` it",
        path);
}

/* A file that has been removed shows only in its folder's time. Files come first, for the better message. */
static char *find_later_change(const Snapshot *snapshot, gint64 saved_at)
{
    char *change = NULL;
    for (guint i = snapshot->items->len; i-- > 0 && !change;) {
        g_autofree char *path =
            g_build_filename(snapshot->root, ((SnapshotItem *)snapshot->items->pdata[i])->path, NULL);
        change = check_unchanged(path, saved_at);
    }
    return change ? change : check_unchanged(snapshot->root, saved_at);
}

char *snapshot_read(Snapshot *snapshot, const SyncOrder *order, const Snapshot *earlier)
{
    g_autoptr(GPtrArray) unread = g_ptr_array_new();
    for (guint i = 0; i < snapshot->items->len; i++) {
        SnapshotItem *item = snapshot->items->pdata[i];
        if (!S_ISDIR(item->status.st_mode) && !*item->sum)
            g_ptr_array_add(unread, item);
    }
    g_ptr_array_sort(unread, smallest_first);

    guint64 held = 0;
    char *error = NULL, stamp[STAMP_SIZE];
    for (guint i = 0; i < unread->len && !error; i++) {
        SnapshotItem *item = unread->pdata[i];
        held += item_size(item);
        if (item_size(item) <= MAX_HELD_FILE) {
            error = item_read(item, snapshot->root, earlier, held <= MAX_HELD);
        } else {
            snapshot_stamp(&item->status, stamp);
            set_sum(item, stamp, strlen(stamp));
        }
    }
    snapshot->digest = compute_digest(snapshot);
    return error || !order->saved_at ? error : find_later_change(snapshot, order->saved_at);
}

char *snapshot_list(const SyncOrder *order, const char *mountpoint, Snapshot **out)
{
    g_autoptr(Snapshot) snapshot = g_atomic_rc_box_new0(Snapshot);
    snapshot->items = g_ptr_array_new_with_free_func(item_free);
    snapshot->by_path = g_hash_table_new(g_str_hash, g_str_equal);
    snapshot->began_at = g_get_real_time();
    char *error = local_resolve(order->from, mountpoint, &snapshot->root);
    if (error || (error = snapshot_walk(snapshot, order)))
        return error;
    for (guint i = 0; i < snapshot->items->len; i++) {
        SnapshotItem *item = snapshot->items->pdata[i];
        g_hash_table_insert(snapshot->by_path, item->path, item);
        snapshot->size += item_size(item);
        snapshot->files += !S_ISDIR(item->status.st_mode);
    }
    guint64 max = order->max_size ? order->max_size : DEFAULT_MAX_SIZE;
    if (snapshot->size > max)
        return complain_of_size(snapshot, max);
    *out = g_steal_pointer(&snapshot);
    return NULL;
}

static int write_item(const SnapshotItem *item, const char *path)
{
    mode_t mode = item->status.st_mode;
    int error;
    if (S_ISDIR(mode)) {
        error = mkdir(path, 0700) < 0 ? -errno : 0;
    } else if (S_ISLNK(mode)) {
        g_autofree char *target = text_from_bytes(item->content);
        error = symlink(target, path) < 0 ? -errno : 0;
    } else {
        error =
            local_write(path, O_EXCL, g_bytes_get_data(item->content, NULL), g_bytes_get_size(item->content));
    }
    const struct timespec times[] = {item->status.st_mtim, item->status.st_mtim};
    if (!error && ((!S_ISLNK(mode) && chmod(path, (mode & 0777) | (S_ISDIR(mode) ? 0700 : 0400)) < 0) ||
                   utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) < 0))
        error = -errno;
    return error;
}

char *snapshot_write(const Snapshot *snapshot, const GPtrArray *items, const char *folder, GString *list)
{
    for (guint i = 0; i < items->len; i++) {
        const SnapshotItem *item = items->pdata[i];
        g_autofree char *path =
            g_strconcat(stays_on_disk(item) ? snapshot->root : folder, "/./", item->path, NULL);
        g_string_append_len(list, path, strlen(path) + 1);
        int error = stays_on_disk(item) ? 0 : write_item(item, path);
        if (error)
            return text_message("cannot write the temporary file %s: %s", path, g_strerror(-error));
    }
    return NULL;
}

char *snapshot_check(const Snapshot *snapshot, const GPtrArray *items)
{
    for (guint i = 0; i < items->len; i++) {
        const SnapshotItem *item = items->pdata[i];
        if (!stays_on_disk(item))
            continue;
        g_autofree char *path = g_build_filename(snapshot->root, item->path, NULL);
        struct stat status = {0};
        char now[STAMP_SIZE], then[STAMP_SIZE];
        lstat(path, &status);
        snapshot_stamp(&status, now);
        snapshot_stamp(&item->status, then);
        if (!g_str_equal(now, then))
            return text_message("%s changed while it was being sent; save again, or `exclude` it", path);
    }
    return NULL;
}
