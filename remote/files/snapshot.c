#include "remote/files/snapshot.h"

#include "remote/base/text.h"
#include "remote/files/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

extern const char git_state_sh[];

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
    g_free(item->sum);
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

static bool item_is_large(const SnapshotItem *item)
{
    return S_ISREG(item->status.st_mode) && !item->content;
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

static char *item_hold(SnapshotItem *item, const char *root, const Snapshot *earlier)
{
    g_autofree char *path = g_build_filename(root, item->path, NULL);
    if (S_ISLNK(item->status.st_mode)) {
        char *target = g_file_read_link(path, NULL);
        item->content = target ? text_to_bytes(target) : NULL;
    } else {
        item->content = local_read(AT_FDCWD, path, 2 * MAX_HELD_FILE);
    }
    if (!item->content)
        return text_message("cannot read %s: %s", path, g_strerror(errno));
    const SnapshotItem *old = earlier ? g_hash_table_lookup(earlier->by_path, item->path) : NULL;
    if (old && old->content && g_bytes_equal(old->content, item->content)) {
        g_bytes_unref(item->content);
        item->content = g_bytes_ref(old->content);
        item->sum = g_strdup(old->sum);
    } else {
        item->sum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, item->content);
    }
    return NULL;
}

static int smallest_first(const void *a, const void *b)
{
    guint64 left = item_size(*(SnapshotItem *const *)a), right = item_size(*(SnapshotItem *const *)b);
    return (left > right) - (left < right);
}

static char *hold_small_files(Snapshot *snapshot, const Snapshot *earlier)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new();
    g_ptr_array_extend(items, snapshot->items, NULL, NULL);
    g_ptr_array_sort(items, smallest_first);
    guint64 held = 0;
    char *error = NULL;
    for (guint i = 0; i < items->len && !error; i++) {
        SnapshotItem *item = items->pdata[i];
        held += item_size(item);
        if (item_size(item) > MAX_HELD_FILE || held > MAX_HELD)
            snapshot->large_files++;
        else if (!S_ISDIR(item->status.st_mode))
            error = item_hold(item, snapshot->root, earlier);
    }
    return error;
}

static char *large_file_stamp(const struct stat *status)
{
    return g_strdup_printf("%ju %jd %jd.%ld %jd.%ld", (uintmax_t)status->st_ino, (intmax_t)status->st_size,
                           (intmax_t)status->st_mtime, status->st_mtim.tv_nsec, (intmax_t)status->st_ctime,
                           status->st_ctim.tv_nsec);
}

static char *compute_digest(const Snapshot *snapshot)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(digest, (const guchar *)snapshot->root, strlen(snapshot->root) + 1);
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        g_autofree char *stamp = item_is_large(item) ? large_file_stamp(&item->status) : g_strdup(item->sum);
        g_autofree char *line =
            g_strdup_printf("%o %s %s", item->status.st_mode, stamp ? stamp : "", item->path);
        g_checksum_update(digest, (const guchar *)line, strlen(line) + 1);
    }
    return g_strdup(g_checksum_get_string(digest));
}

/* An untracked file makes the tree dirty only if it is sent. */
static void ask_git(Snapshot *snapshot)
{
    const char *argv[] = {"timeout", "20", "/bin/sh", "-c", git_state_sh, NULL};
    g_autofree char *out = NULL;
    if (!g_spawn_sync(snapshot->root, (char **)argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL,
                      NULL, NULL, &out, NULL, NULL, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(out, "\n", 0);
    if (!lines[0] || !lines[1] || !*lines[0] || lines[0][strspn(lines[0], "0123456789abcdef")])
        return;
    snapshot->commit = g_strdup(lines[0]);
    snapshot->dirty = !g_str_equal(lines[1], "clean");
    for (char **line = lines + 2; *line && **line; line++) {
        g_autofree char *path = path_below(*line);
        snapshot->dirty |= path && (!*path || g_hash_table_contains(snapshot->by_path, path));
    }
}

char *snapshot_take(const SyncOrder *order, const char *mountpoint, const Snapshot *earlier, Snapshot **out)
{
    g_autoptr(Snapshot) snapshot = g_atomic_rc_box_new0(Snapshot);
    snapshot->items = g_ptr_array_new_with_free_func(item_free);
    snapshot->by_path = g_hash_table_new(g_str_hash, g_str_equal);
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
    if ((error = hold_small_files(snapshot, earlier)))
        return error;
    snapshot->digest = compute_digest(snapshot);
    ask_git(snapshot);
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

char *snapshot_write(const Snapshot *snapshot, GHashTable *skip, const char *folder, GString *list)
{
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        if (g_hash_table_contains(skip, item))
            continue;
        g_autofree char *path =
            g_strconcat(item_is_large(item) ? snapshot->root : folder, "/./", item->path, NULL);
        g_string_append_len(list, path, strlen(path) + 1);
        int error = item_is_large(item) ? 0 : write_item(item, path);
        if (error)
            return text_message("cannot write the temporary file %s: %s", path, g_strerror(-error));
    }
    return NULL;
}

char *snapshot_check(const Snapshot *snapshot)
{
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        if (!item_is_large(item))
            continue;
        g_autofree char *path = g_build_filename(snapshot->root, item->path, NULL);
        struct stat status;
        g_autofree char *now = lstat(path, &status) == 0 ? large_file_stamp(&status) : NULL;
        g_autofree char *then = large_file_stamp(&item->status);
        if (g_strcmp0(now, then) != 0)
            return text_message("%s changed while it was being sent; save again, or `exclude` it", path);
    }
    return NULL;
}
