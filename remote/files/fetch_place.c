/* The local half of a fetch: which files are needed, and moving them into place. See fetch_place.h. */
#include "remote/files/fetch_place.h"

#include "remote/base/text.h"
#include "remote/files/ignore.h"
#include "remote/files/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In FETCHED_LIST, this comes before a second item for each file that describes the run. */
#define DESCRIPTION OWN_PREFIX "description/"

enum {
    FIELDS = 4,
    MAX_UNMATCHED = 500,
};

/* A file, folder or symlink of the cluster's listing. */
typedef struct {
    char type; /* f, d or l */
    guint64 size;
    struct timespec mtime;
    char *source; /* on the cluster, relative to "/" */
    char *path;   /* relative to `to` */
    char *target;
} Incoming;

struct Placement {
    char *to, *private, *folder, *list;
    GPtrArray *incoming; /* those needed */
    GHashTable *uses;    /* source -> how many entries have yet to take it */
    GHashTable *earlier; /* the items of FETCHED_LIST */
    GPtrArray *exclude;
    GStrv descriptions;
    bool second_look;
    PlacementNeeds needs;
    guint placed, current, kept, refused, renamed, excluded;
    guint64 placed_size;
    GString *unmatched;
    char *failure; /* the first */
};

static void incoming_free(Incoming *entry)
{
    g_free(entry->source);
    g_free(entry->path);
    g_free(entry->target);
    g_free(entry);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Incoming, incoming_free)

Placement *placement_new(const char *to, const char *tag, bool second_look, GStrv exclude, GStrv descriptions)
{
    Placement *placement = g_new0(Placement, 1);
    placement->to = g_strdup(to);
    placement->private = g_strconcat(to, "/" OWN_PREFIX "partial-", tag, NULL);
    placement->needs.folder = placement->folder = g_strconcat(placement->private, "/files", NULL);
    placement->needs.list = placement->list = g_strconcat(placement->private, "/list", NULL);
    placement->incoming = g_ptr_array_new_with_free_func((GDestroyNotify)incoming_free);
    placement->uses = g_hash_table_new(g_str_hash, g_str_equal);
    placement->unmatched = g_string_new(NULL);
    placement->earlier = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    placement->second_look = second_look;
    placement->descriptions = descriptions;
    placement->exclude = ignore_new();
    for (GStrv pattern = exclude; pattern && *pattern; pattern++)
        ignore_add(placement->exclude, "", *pattern);
    return placement;
}

void placement_free(Placement *placement)
{
    if (!placement)
        return;
    g_hash_table_unref(placement->uses);
    g_hash_table_unref(placement->earlier);
    g_ptr_array_unref(placement->exclude);
    g_ptr_array_unref(placement->incoming);
    g_string_free(placement->unmatched, TRUE);
    g_free(placement->to);
    g_free(placement->private);
    g_free(placement->folder);
    g_free(placement->list);
    g_free(placement->failure);
    g_free(placement);
}

static void note_failure(Placement *placement, const char *path, int error)
{
    if (placement->failure)
        return;
    g_autofree char *whole = g_build_filename(placement->to, path, NULL);
    bool blocked = error == ENOTDIR || error == ELOOP || error == EISDIR;
    placement->failure = text_message(
        "cannot write %s: %s%s", whole, g_strerror(error),
        blocked ? "; a symlink or another kind of file is in the way: move it, or fetch to another folder"
                : "");
}

/* The folder that holds `path` below `root`, reached without a symlink; or a negative errno. */
static int open_parent(const char *root, const char *path, bool make)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", 0);
    int fd = open(root, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int error = errno;
    for (char **part = parts; fd >= 0 && part[1]; part++) {
        bool unmade = make && mkdirat(fd, *part, 0777) < 0 && errno != EEXIST;
        int inner = unmade ? -1 : openat(fd, *part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        error = errno;
        close(fd);
        fd = inner;
    }
    return fd < 0 ? -error : fd;
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int stat_below(const char *root, const char *path, struct stat *status)
{
    int parent = open_parent(root, path, false);
    if (parent < 0)
        return parent;
    int error = fstatat(parent, last_name(path), status, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
    close(parent);
    return error;
}

/* A ".." after a name could climb out through another link, so they count only at the start. */
static bool link_stays_inside(const Incoming *entry)
{
    const char *rest = entry->target;
    for (const char *slash = entry->path; g_str_has_prefix(rest, "../"); rest += strlen("../"), slash++)
        if (!(slash = strchr(slash, '/')))
            return false;
    g_autofree char *below = path_below(rest);
    return below && *entry->target;
}

/* git runs what it finds in a .git folder. */
static bool is_reserved(const char *path)
{
    g_autofree char *wrapped = g_strconcat("/", path, "/", NULL);
    return strcasestr(wrapped, "/.git/") || strcasestr(wrapped, "/" OWN_PREFIX);
}

static Incoming *incoming_parse(const char *const *fields)
{
    g_autoptr(Incoming) entry = g_new0(Incoming, 1);
    char *at;
    entry->type = *fields[0];
    entry->size = g_ascii_strtoull(fields[0] + 1, &at, 10);
    entry->mtime = time_parse(at);
    entry->source = path_below(fields[1] + strspn(fields[1], "/"));
    entry->path = path_below(fields[2]);
    entry->target = g_strdup(fields[3]);
    if (!strchr("fdl", entry->type) || !entry->source || !*entry->source || !entry->path || !*entry->path ||
        is_reserved(entry->path))
        return NULL;
    return g_steal_pointer(&entry);
}

/* Without a list, the whole destination has been moved away. */
static bool was_taken_away(const Placement *placement, const Incoming *entry)
{
    g_autofree char *item =
        local_fetched_item(entry->path, entry->type == 'd' ? NULL : &(struct stat){.st_mtim = entry->mtime});
    return placement->second_look &&
           (!g_hash_table_size(placement->earlier) || g_hash_table_contains(placement->earlier, item));
}

static bool is_excluded(const Placement *placement, const char *path, bool is_folder)
{
    g_autofree char *parent = placement->exclude->len ? g_path_get_dirname(path) : NULL;
    return parent && (ignore_matches(placement->exclude, path, is_folder) ||
                      (!g_str_equal(parent, ".") && is_excluded(placement, parent, true)));
}

/* Whether a fetch wrote this file to describe a run, and it has not been edited since. */
static bool is_description(const Placement *placement, const char *path, const struct stat *here)
{
    g_autofree char *marked = g_strconcat(DESCRIPTION, path, NULL);
    g_autofree char *item = local_fetched_item(marked, here);
    return g_hash_table_contains(placement->earlier, item);
}

static bool is_needed(Placement *placement, const Incoming *entry)
{
    if (entry->type == 'l' && !link_stays_inside(entry)) {
        placement->refused++;
        return false;
    }
    struct stat here;
    int error = stat_below(placement->to, entry->path, &here);
    if (!error && is_description(placement, entry->path, &here)) {
        g_autofree char *path = g_build_filename(placement->to, entry->path, NULL);
        error = unlink(path) < 0 ? -errno : -ENOENT;
    }
    if (error == -ENOENT)
        return !was_taken_away(placement, entry);
    if (error || S_ISDIR(here.st_mode) != (entry->type == 'd')) {
        note_failure(placement, entry->path, error ? -error : entry->type == 'd' ? ENOTDIR : EISDIR);
        return false;
    }
    if (entry->type == 'd')
        return false;
    int order = time_compare(here.st_mtim, entry->mtime);
    bool same = order == 0 && (guint64)here.st_size == entry->size;
    placement->kept += order > 0;
    placement->current += same;
    return order <= 0 && !same;
}

static void take_remark(Placement *placement, char type, const char *path)
{
    g_autofree char *shown = text_printable(path);
    if (type == '?' && placement->unmatched->len < MAX_UNMATCHED)
        g_string_append_printf(placement->unmatched, "%s%s", placement->unmatched->len ? ", " : "", shown);
    else if (type == '!' && !placement->failure)
        placement->failure =
            g_strdup_printf("not all of %s could be read on the cluster; check its permissions", shown);
}

/* False for an entry that is listed twice. Another file of the same name gets ~2, ~3, ... behind it. */
static bool claim_path(Placement *placement, GHashTable *claims, Incoming *entry)
{
    g_autofree char *wanted = g_strdup(entry->path);
    const char *rival = NULL;
    for (int n = 2; (rival = g_hash_table_lookup(claims, entry->path)); n++) {
        if (entry->type == 'd' || g_str_equal(rival, entry->source))
            return false;
        g_free(entry->path);
        entry->path = g_strdup_printf("%s~%d", wanted, n);
    }
    placement->renamed += !g_str_equal(wanted, entry->path);
    g_hash_table_insert(claims, g_strdup(entry->path), g_strdup(entry->source));
    return true;
}

static void take_listing(Placement *placement, GBytes *listing)
{
    g_autoptr(GHashTable) claims = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    size_t left, count = 0;
    const char *at = g_bytes_get_data(listing, &left), *end, *fields[FIELDS];
    for (; left && (end = memchr(at, '\0', left)); left -= end + 1 - at, at = end + 1) {
        fields[count++ % FIELDS] = at;
        if (count % FIELDS || !*fields[0])
            continue;
        if (strchr("?!", *fields[0]))
            take_remark(placement, *fields[0], fields[2]);
        g_autoptr(Incoming) entry = incoming_parse(fields);
        if (entry && is_excluded(placement, entry->path, entry->type == 'd'))
            placement->excluded += entry->type != 'd';
        else if (entry && claim_path(placement, claims, entry) && is_needed(placement, entry))
            g_ptr_array_add(placement->incoming, g_steal_pointer(&entry));
    }
}

/* Before the file is in place, so that no sync can ever see one that is not on the list. */
static int record_fetched(const Placement *placement, const char *path, const struct stat *status)
{
    g_autofree char *item = local_fetched_item(path, status);
    g_autofree char *list = g_build_filename(placement->to, FETCHED_LIST, NULL);
    return local_write(list, O_APPEND, item, strlen(item) + 1);
}

static int make_private(const char *path)
{
    struct stat status;
    if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
        return -errno;
    return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

static int write_description(Placement *placement, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(placement->to, name, NULL);
    g_autofree char *ready = g_build_filename(placement->private, "description", NULL);
    g_autofree char *marked = g_strconcat(DESCRIPTION, name, NULL);
    struct stat status;

    if (lstat(path, &status) == 0 && !is_description(placement, name, &status))
        return 0;
    unlink(ready);
    if (!g_file_set_contents_full(ready, text, -1, G_FILE_SET_CONTENTS_NONE, 0666, NULL) ||
        lstat(ready, &status) < 0)
        return errno ? -errno : -EIO;
    int error = record_fetched(placement, name, &status);
    if (!error && !(error = record_fetched(placement, marked, &status)) && rename(ready, path) < 0)
        error = -errno;
    return error;
}

/*
 * Only a folder that holds nothing but what fetches wrote is hidden from git, and only once: whoever removes
 * the .gitignore wants the results in git.
 */
static bool is_to_be_hidden(const Placement *placement)
{
    g_autoptr(GDir) folder = g_dir_open(placement->to, 0, NULL);
    bool only_fetched = folder && !g_hash_table_contains(placement->earlier, DESCRIPTION);

    for (const char *name; only_fetched && (name = g_dir_read_name(folder));) {
        struct stat status;
        g_autofree char *item =
            stat_below(placement->to, name, &status) == 0 ? local_fetched_item(name, &status) : NULL;
        only_fetched =
            g_str_has_prefix(name, OWN_PREFIX) || (item && g_hash_table_contains(placement->earlier, item));
    }
    return only_fetched;
}

static int hide_from_git(Placement *placement)
{
    if (!placement->descriptions || !is_to_be_hidden(placement))
        return 0;
    int error = write_description(placement, ".gitignore", "*\n");
    return error ? error : record_fetched(placement, OWN_PREFIX "description", NULL);
}

char *placement_plan(Placement *placement, GBytes *listing)
{
    int folder = open(placement->to, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        local_read_fetched(folder, "", placement->earlier);
        close(folder);
    }
    take_listing(placement, listing);
    if (!placement->incoming->len && !placement->descriptions)
        return NULL;

    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < placement->incoming->len; i++) {
        const Incoming *entry = placement->incoming->pdata[i];
        if (entry->type != 'f')
            continue;
        guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(placement->uses, entry->source));
        g_hash_table_insert(placement->uses, entry->source, GUINT_TO_POINTER(uses + 1));
        if (uses)
            continue;
        g_string_append_printf(list, "/%s%c", entry->source, '\0');
        placement->needs.files++;
        placement->needs.size += entry->size;
    }
    int error = g_mkdir_with_parents(placement->to, 0777) < 0 ? -errno : 0;
    if (!error && !(error = make_private(placement->private)) && !(error = make_private(placement->folder)) &&
        !(error = local_write(placement->list, O_TRUNC, list->str, list->len)) &&
        !(error = hide_from_git(placement)))
        return NULL;
    g_clear_pointer(&placement->failure, g_free);
    note_failure(placement, "", -error);
    return g_strdup(placement->failure);
}

PlacementNeeds placement_needs(const Placement *placement)
{
    return placement->needs;
}

/* Brings the entry to `ready`, from where one rename puts it in place. -ENOENT if it has not arrived. */
static int make_ready(Placement *placement, const Incoming *entry, const char *ready)
{
    unlink(ready);
    if (entry->type == 'l') {
        const struct timespec times[] = {entry->mtime, entry->mtime};
        bool failed =
            symlink(entry->target, ready) < 0 || utimensat(AT_FDCWD, ready, times, AT_SYMLINK_NOFOLLOW) < 0;
        return failed ? -errno : 0;
    }
    struct stat status;
    if (stat_below(placement->folder, entry->source, &status) < 0 || !S_ISREG(status.st_mode) ||
        time_compare(status.st_mtim, (struct timespec){entry->mtime.tv_sec - 2, 0}) < 0)
        return -ENOENT;
    guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(placement->uses, entry->source));
    g_hash_table_insert(placement->uses, entry->source, GUINT_TO_POINTER(uses - 1));
    g_autofree char *arrived = g_build_filename(placement->folder, entry->source, NULL);
    return (uses > 1 ? link(arrived, ready) : rename(arrived, ready)) < 0 ? -errno : 0;
}

static int place_in(Placement *placement, const Incoming *entry, int parent)
{
    const char *name = last_name(entry->path);
    if (entry->type == 'd' && mkdirat(parent, name, 0777) < 0)
        return errno == EEXIST ? 0 : -errno;
    if (entry->type == 'd')
        return record_fetched(placement, entry->path, NULL);
    g_autofree char *ready = g_build_filename(placement->private, "ready", NULL);
    int error = make_ready(placement, entry, ready);
    if (error)
        return error == -ENOENT ? 0 : error;
    struct stat here;
    if (fstatat(parent, name, &here, AT_SYMLINK_NOFOLLOW) == 0 &&
        time_compare(here.st_mtim, entry->mtime) > 0) {
        placement->kept++;
        return 0;
    }
    if ((error = lstat(ready, &here) < 0 ? -errno : record_fetched(placement, entry->path, &here)))
        return error;
    if (renameat(AT_FDCWD, ready, parent, name) < 0)
        return -errno;
    placement->placed++;
    placement->placed_size += entry->size;
    return 0;
}

char *placement_finish(Placement *placement)
{
    for (guint i = 0; i < placement->incoming->len; i++) {
        const Incoming *entry = placement->incoming->pdata[i];
        int parent = open_parent(placement->to, entry->path, true);
        int error = parent < 0 ? parent : place_in(placement, entry, parent);
        if (parent >= 0)
            close(parent);
        if (error)
            note_failure(placement, entry->path, -error);
    }
    for (GStrv name = placement->descriptions; name && *name; name += 2) {
        int error = write_description(placement, name[0], name[1]);
        if (error)
            note_failure(placement, *name, -error);
    }
    local_remove_tree(placement->private);
    return g_strdup(placement->failure);
}

bool placement_brought(const Placement *placement)
{
    return placement->placed > 0;
}

char *placement_summary(const Placement *placement)
{
    g_autofree char *size = size_in_words(placement->placed_size);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "fetched %u file%s (%s)", placement->placed, placement->placed == 1 ? "" : "s",
                    size);
    if (placement->current)
        g_string_append_printf(text, "; %u already there", placement->current);
    if (placement->kept)
        g_string_append_printf(text, "; kept %u newer here", placement->kept);
    if (placement->excluded)
        g_string_append_printf(text, "; %u excluded", placement->excluded);
    if (placement->renamed)
        g_string_append_printf(text, "; %u renamed to NAME~N, since the name was taken", placement->renamed);
    if (placement->refused)
        g_string_append_printf(text, "; left out %u symlink%s to elsewhere", placement->refused,
                               placement->refused == 1 ? "" : "s");
    if (placement->unmatched->len)
        g_string_append_printf(text, "; nothing matches %s", placement->unmatched->str);
    return g_string_free(text, FALSE);
}

bool placement_is_complete(const Placement *placement)
{
    return !placement->excluded && !placement->kept;
}
