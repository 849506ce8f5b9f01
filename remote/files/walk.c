/* Which of a project's files are sent. */
#include "remote/files/snapshot.h"

#include "remote/base/text.h"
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

static const char usual_excludes[] = ".git\n__pycache__\n*.pyc\n.venv\nnode_modules\nwandb\n/slurm-runs\n";

typedef struct {
    Snapshot *snapshot;
    GPtrArray *excludes; /* slurmfs's and the spec's, which no .gitignore overrides */
    GPtrArray *ignores;  /* relative to the top of the checkout */
    char *prefix;        /* the way from there to the project: "" or "a/b/" */
    GHashTable *linked;  /* paths */
    GHashTable *fetched; /* of local_fetched_item() */
} Walk;

static void add_ignore_file(Walk *walk, int fd, const char *file, const char *folder)
{
    g_autoptr(GBytes) bytes = local_read(fd, file, MAX_IGNORE_FILE);
    g_autofree char *text = text_from_bytes(bytes);
    g_autofree char *plain = path_below(folder);
    ignore_add(walk->ignores, plain, text);
}

static char *checkout_top(const char *root)
{
    g_autofree char *top = g_strdup(root);
    for (char *slash = top + strlen(top); slash && slash > top; slash = strrchr(top, '/')) {
        *slash = '\0';
        g_autofree char *git = g_build_filename(top, ".git", NULL);
        if (access(git, F_OK) == 0)
            return g_steal_pointer(&top);
    }
    return g_strdup(root);
}

/* A project inside a checkout obeys the folders above it, unless they ignore it as a whole. */
static void add_outer_ignores(Walk *walk)
{
    const char *root = walk->snapshot->root;
    g_autofree char *top = checkout_top(root);
    g_autofree char *private = g_build_filename(top, ".git/info/exclude", NULL);
    add_ignore_file(walk, AT_FDCWD, private, "");
    g_auto(GStrv) parts = g_strsplit(root + strlen(top), "/", 0);
    g_autoptr(GString) way = g_string_new(NULL);
    for (char **part = parts + (*parts != NULL); *part; part++) {
        g_autofree char *file = g_build_filename(top, way->str, ".gitignore", NULL);
        add_ignore_file(walk, AT_FDCWD, file, way->str);
        g_string_append(way, *part);
        if (ignore_matches(walk->ignores, way->str, true)) {
            g_ptr_array_set_size(walk->ignores, 0);
            g_string_truncate(way, 0);
            break;
        }
        g_string_append_c(way, '/');
    }
    walk->prefix = g_strdup(way->str);
}

static bool is_left_out(const Walk *walk, const char *path, mode_t mode)
{
    g_autofree char *from_top = g_strconcat(walk->prefix, path, NULL);
    return !(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) || g_hash_table_contains(walk->linked, path) ||
           ignore_matches(walk->excludes, path, S_ISDIR(mode)) ||
           ignore_matches(walk->ignores, from_top, S_ISDIR(mode));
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
    g_autofree char *item_name = local_fetched_item(path, &status);
    bool was_fetched = g_hash_table_contains(walk->fetched, item_name);
    if (is_left_out(walk, path, status.st_mode) || (was_fetched && !S_ISDIR(status.st_mode)))
        return NULL;
    if (items->len >= MAX_ITEMS)
        return g_strdup_printf(
            "the project has more than %d files; leave its data out with `exclude` or .gitignore", MAX_ITEMS);

    SnapshotItem *item = g_new(SnapshotItem, 1);
    *item = (SnapshotItem){.path = g_strdup(path), .status = status};
    g_ptr_array_add(items, item);
    if (!S_ISDIR(status.st_mode))
        return NULL;

    guint before = items->len, fetched = g_hash_table_size(walk->fetched);
    g_autofree char *inner = g_strconcat(path, "/", NULL);
    char *error = walk_folder(walk, fd, name, inner, depth + 1);
    bool holds_fetched = was_fetched || g_hash_table_size(walk->fetched) > fetched;
    if (items->len == before && holds_fetched)
        g_ptr_array_remove_index(items, before - 1);
    return error;
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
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
    g_autofree char *from_top = g_strconcat(walk->prefix, way, NULL);
    add_ignore_file(walk, fd, ".gitignore", from_top);
    local_read_fetched(fd, way, walk->fetched);
    for (int i = 0; i < count; i++) {
        if (!error)
            error = walk_entry(walk, fd, entries[i]->d_name, way, depth);
        free(entries[i]);
    }
    free(entries);
    g_ptr_array_set_size(walk->ignores, rules);
    close(fd);
    return error;
}

char *snapshot_walk(Snapshot *snapshot, const SyncOrder *order)
{
    g_autoptr(GPtrArray) excludes = ignore_new();
    g_autoptr(GPtrArray) ignores = ignore_new();
    g_autoptr(GHashTable) linked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) fetched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    ignore_add(excludes, "", usual_excludes);
    for (char **pattern = order->exclude; *pattern; pattern++)
        ignore_add(excludes, "", *pattern);
    for (char **link = order->link; *link; link++) {
        g_autofree char *path = path_below(*link);
        if (!path || !*path)
            return text_message("link: \"%s\" must be a relative path inside the project, without \"..\"",
                                *link);
        g_hash_table_add(linked, g_steal_pointer(&path));
    }

    Walk walk = {snapshot, excludes, ignores, NULL, linked, fetched};
    add_outer_ignores(&walk);
    char *error = walk_folder(&walk, AT_FDCWD, snapshot->root, "", 0);
    g_free(walk.prefix);
    return error;
}
