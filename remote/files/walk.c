/* Which of a project's files are sent. */
#include "remote/files/snapshot.h"

#include "remote/base/text.h"
#include "remote/files/checkout.h"
#include "remote/files/ignore.h"
#include "remote/files/local.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_ITEMS = 200000,
    MAX_DEPTH = 100,
    MAX_IGNORE_FILE = 1 << 20,
};

/* Unless git tracks them. */
static const char usual_excludes[] = "__pycache__\n*.pyc\n.venv\nnode_modules\nwandb\n";

typedef struct {
    Snapshot *snapshot;
    GPtrArray *excludes; /* the spec's, which outrank all other rules */
    GPtrArray *usual;    /* outside a checkout: usual_excludes, */
    GPtrArray *ignores;  /* and the .gitignore files */
    Checkout *checkout;  /* the innermost one that the walk is in, or NULL */
    GHashTable *linked;  /* paths */
    GHashTable *fetched; /* of local_fetched_item() */
} Walk;

static void add_ignore_file(Walk *walk, int fd, const char *folder)
{
    g_autoptr(GBytes) bytes = local_read(fd, ".gitignore", MAX_IGNORE_FILE);
    g_autofree char *text = text_from_bytes(bytes);
    g_autofree char *plain = path_below(folder);
    ignore_add(walk->ignores, plain, text);
}

static bool is_left_out(const Walk *walk, const char *path, const struct stat *status)
{
    mode_t mode = status->st_mode;
    if (!(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) || g_hash_table_contains(walk->linked, path))
        return true;
    IgnoreAnswer own = ignore_ask(walk->excludes, path, S_ISDIR(mode));
    if (own != IGNORE_UNSAID)
        return own == IGNORE_YES;
    if (walk->checkout)
        return g_hash_table_contains(walk->checkout->ignored, path);
    return ignore_matches(walk->usual, path, S_ISDIR(mode)) ||
           ignore_matches(walk->ignores, path, S_ISDIR(mode));
}

static bool was_fetched(const Walk *walk, const char *path, const struct stat *status)
{
    g_autofree char *item = g_hash_table_size(walk->fetched) ? local_fetched_item(path, status) : NULL;
    return item && g_hash_table_contains(walk->fetched, item);
}

static char *complain(const Walk *walk, const char *path, int error)
{
    g_autofree char *whole = g_build_filename(walk->snapshot->root, path, NULL);
    return text_message("cannot read %s: %s", whole, g_strerror(error));
}

static char *walk_folder(Walk *walk, int parent, const char *name, const char *way, guint depth);

static char *walk_entry(Walk *walk, int fd, const char *name, const char *way, guint depth)
{
    GPtrArray *items = walk->snapshot->items;
    g_autofree char *path = g_strconcat(way, name, NULL);
    struct stat status;
    if (g_str_equal(name, ".") || g_str_equal(name, "..") || g_str_has_prefix(name, OWN_PREFIX))
        return NULL;
    if (fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? NULL : complain(walk, path, errno);
    bool is_fetched = was_fetched(walk, path, &status);
    if (is_left_out(walk, path, &status) || (is_fetched && !S_ISDIR(status.st_mode)))
        return NULL;
    if (items->len >= MAX_ITEMS)
        return g_strdup_printf(
            "the project has more than %d files; leave its data out with `exclude` or .gitignore", MAX_ITEMS);

    SnapshotItem *item = g_new(SnapshotItem, 1);
    *item = (SnapshotItem){.path = g_strdup(path), .status = status};
    g_ptr_array_add(items, item);
    walk->snapshot->dirty |= walk->checkout && g_hash_table_contains(walk->checkout->untracked, path);
    if (!S_ISDIR(status.st_mode))
        return NULL;

    guint before = items->len, fetched = g_hash_table_size(walk->fetched);
    g_autofree char *inner = g_strconcat(path, "/", NULL);
    char *error = walk_folder(walk, fd, name, inner, depth + 1);
    bool holds_fetched = is_fetched || g_hash_table_size(walk->fetched) > fetched;
    if (items->len == before && holds_fetched)
        g_ptr_array_remove_index(items, before - 1);
    return error;
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static void enter_checkout(Walk *walk, Checkout *checkout, guint depth)
{
    walk->checkout = checkout;
    walk->snapshot->dirty |= checkout->changed;
    if (!depth)
        walk->snapshot->commit = g_strdup(checkout->commit);
}

static char *walk_folder(Walk *walk, int parent, const char *name, const char *way, guint depth)
{
    if (depth > MAX_DEPTH)
        return complain(walk, way, ENAMETOOLONG);
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return complain(walk, way, errno);
    struct dirent **entries = NULL;
    int count = scandirat(fd, ".", &entries, NULL, by_name);
    char *error = count < 0 ? complain(walk, way, errno) : NULL;

    int rules = (int)walk->ignores->len;
    Checkout *outer = walk->checkout;
    g_autoptr(Checkout) own = NULL;
    if (!error && (!depth || faccessat(fd, ".git", F_OK, 0) == 0))
        error = checkout_ask(walk->snapshot->root, way, usual_excludes, &own);
    if (own)
        enter_checkout(walk, own, depth);
    if (!walk->checkout)
        add_ignore_file(walk, fd, way);
    local_read_fetched(fd, way, walk->fetched);
    for (int i = 0; i < count; i++) {
        if (!error)
            error = walk_entry(walk, fd, entries[i]->d_name, way, depth);
        free(entries[i]);
    }
    free(entries);
    g_ptr_array_set_size(walk->ignores, rules);
    walk->checkout = outer;
    close(fd);
    return error;
}

char *snapshot_walk(Snapshot *snapshot, const SyncOrder *order)
{
    g_autoptr(GPtrArray) excludes = ignore_new();
    g_autoptr(GPtrArray) ignores = ignore_new();
    g_autoptr(GHashTable) linked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) fetched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) usual = ignore_new();
    ignore_add(usual, "", usual_excludes);
    ignore_add(excludes, "", ".git\n/slurm-runs");
    for (char **pattern = order->exclude; *pattern; pattern++)
        ignore_add(excludes, "", *pattern);
    for (char **link = order->link; *link; link++) {
        g_autofree char *path = path_below(*link);
        if (!path || !*path)
            return text_message("link: \"%s\" must be a relative path inside the project, without \"..\"",
                                *link);
        g_hash_table_add(linked, g_steal_pointer(&path));
    }

    Walk walk = {snapshot, excludes, usual, ignores, NULL, linked, fetched};
    char *error = walk_folder(&walk, AT_FDCWD, snapshot->root, "", 0);
    snapshot->dirty &= snapshot->commit != NULL;
    return error;
}
