/* The local half of a fetch: which files are needed, and moving them into place. See fetch_place.h. */
#include "remote/files/fetch_place.h"

#include "remote/base/text.h"
#include "remote/files/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIELDS = 4,
    MAX_UNMATCHED = 500,
};

typedef struct {
    char type; /* f, d or l */
    guint64 size;
    struct timespec mtime;
    char *source; /* on the cluster, relative to "/" */
    char *path;   /* relative to `to` */
    char *target;
} Parcel;

struct Placement {
    char *to, *private, *folder, *list;
    GPtrArray *parcels;  /* those needed */
    GHashTable *uses;    /* source -> how many parcels have yet to take it */
    GHashTable *earlier; /* for a second look, the items of FETCHED_LIST; else NULL */
    PlacementNeeds needs;
    guint placed, current, kept, refused, renamed;
    guint64 placed_size;
    GString *unmatched;
    char *failure; /* the first */
};

static void parcel_free(Parcel *parcel)
{
    g_free(parcel->source);
    g_free(parcel->path);
    g_free(parcel->target);
    g_free(parcel);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Parcel, parcel_free)

Placement *placement_new(const char *to, const char *tag, bool second_look)
{
    Placement *placement = g_new0(Placement, 1);
    placement->to = g_strdup(to);
    placement->private = g_strconcat(to, "/" OWN_PREFIX "partial-", tag, NULL);
    placement->needs.folder = placement->folder = g_strconcat(placement->private, "/files", NULL);
    placement->needs.list = placement->list = g_strconcat(placement->private, "/list", NULL);
    placement->parcels = g_ptr_array_new_with_free_func((GDestroyNotify)parcel_free);
    placement->uses = g_hash_table_new(g_str_hash, g_str_equal);
    placement->unmatched = g_string_new(NULL);
    placement->earlier = second_look ? g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) : NULL;
    return placement;
}

void placement_free(Placement *placement)
{
    if (!placement)
        return;
    g_hash_table_unref(placement->uses);
    g_clear_pointer(&placement->earlier, g_hash_table_unref);
    g_ptr_array_unref(placement->parcels);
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
    g_autofree char *complaint = path_complaint(whole, error);
    bool blocked = error == ENOTDIR || error == ELOOP || error == EISDIR;
    placement->failure = g_strdup_printf(
        "cannot write %s%s", complaint,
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
static bool link_stays_inside(const Parcel *parcel)
{
    const char *rest = parcel->target;
    for (const char *slash = parcel->path; g_str_has_prefix(rest, "../"); rest += strlen("../"), slash++)
        if (!(slash = strchr(slash, '/')))
            return false;
    g_autofree char *below = path_below(rest);
    return below && *parcel->target;
}

/* git runs what it finds in a .git folder. */
static bool is_reserved(const char *path)
{
    g_autofree char *wrapped = g_strconcat("/", path, "/", NULL);
    return strcasestr(wrapped, "/.git/") || strcasestr(wrapped, "/" OWN_PREFIX);
}

static Parcel *parcel_parse(const char *const *fields)
{
    g_autoptr(Parcel) parcel = g_new0(Parcel, 1);
    char *at;
    parcel->type = *fields[0];
    parcel->size = g_ascii_strtoull(fields[0] + 1, &at, 10);
    parcel->mtime = time_parse(at);
    parcel->source = path_below(fields[1] + strspn(fields[1], "/"));
    parcel->path = path_below(fields[2]);
    parcel->target = g_strdup(fields[3]);
    if (!strchr("fdl", parcel->type) || !parcel->source || !*parcel->source || !parcel->path ||
        !*parcel->path || is_reserved(parcel->path))
        return NULL;
    return g_steal_pointer(&parcel);
}

/* Without a list, the whole destination has been moved away. */
static bool was_taken_away(const Placement *placement, const Parcel *parcel)
{
    g_autofree char *item = local_fetched_item(
        parcel->path, parcel->type == 'd' ? NULL : &(struct stat){.st_mtim = parcel->mtime});
    return placement->earlier &&
           (!g_hash_table_size(placement->earlier) || g_hash_table_contains(placement->earlier, item));
}

static bool is_needed(Placement *placement, const Parcel *parcel)
{
    if (parcel->type == 'l' && !link_stays_inside(parcel)) {
        placement->refused++;
        return false;
    }
    struct stat here;
    int error = stat_below(placement->to, parcel->path, &here);
    if (error == -ENOENT)
        return !was_taken_away(placement, parcel);
    if (error || S_ISDIR(here.st_mode) != (parcel->type == 'd')) {
        note_failure(placement, parcel->path, error ? -error : parcel->type == 'd' ? ENOTDIR : EISDIR);
        return false;
    }
    if (parcel->type == 'd')
        return false;
    int order = time_compare(here.st_mtim, parcel->mtime);
    bool same = order == 0 && (guint64)here.st_size == parcel->size;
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

/* False for a parcel that is listed twice. Another file of the same name gets ~2, ~3, ... behind it. */
static bool claim_path(Placement *placement, GHashTable *claims, Parcel *parcel)
{
    g_autofree char *wanted = g_strdup(parcel->path);
    const char *rival = NULL;
    for (int n = 2; (rival = g_hash_table_lookup(claims, parcel->path)); n++) {
        if (parcel->type == 'd' || g_str_equal(rival, parcel->source))
            return false;
        g_free(parcel->path);
        parcel->path = g_strdup_printf("%s~%d", wanted, n);
    }
    placement->renamed += !g_str_equal(wanted, parcel->path);
    g_hash_table_insert(claims, g_strdup(parcel->path), g_strdup(parcel->source));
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
        g_autoptr(Parcel) parcel = parcel_parse(fields);
        if (parcel && claim_path(placement, claims, parcel) && is_needed(placement, parcel))
            g_ptr_array_add(placement->parcels, g_steal_pointer(&parcel));
    }
}

static int write_text(const char *path, int flags, const GString *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, 0600);
    if (fd < 0)
        return -errno;
    int error = local_write(fd, text->str, text->len);
    return close(fd) < 0 && !error ? -errno : error;
}

/* Before the file is in place, so that no sync can ever see one that is not on the list. */
static int record_fetched(const Placement *placement, const char *path, const struct stat *status)
{
    g_autofree char *item = local_fetched_item(path, status);
    g_autofree char *list = g_build_filename(placement->to, FETCHED_LIST, NULL);
    g_autoptr(GString) text = g_string_new_len(item, (gssize)strlen(item) + 1);
    return write_text(list, O_APPEND, text);
}

static int make_private(const char *path)
{
    struct stat status;
    if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
        return -errno;
    return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

char *placement_plan(Placement *placement, GBytes *listing)
{
    int folder = placement->earlier ? open(placement->to, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder >= 0) {
        local_read_fetched(folder, "", placement->earlier);
        close(folder);
    }
    take_listing(placement, listing);
    if (!placement->parcels->len)
        return NULL;

    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < placement->parcels->len; i++) {
        const Parcel *parcel = placement->parcels->pdata[i];
        if (parcel->type != 'f')
            continue;
        guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(placement->uses, parcel->source));
        g_hash_table_insert(placement->uses, parcel->source, GUINT_TO_POINTER(uses + 1));
        if (uses)
            continue;
        g_string_append_printf(list, "/%s%c", parcel->source, '\0');
        placement->needs.files++;
        placement->needs.size += parcel->size;
    }
    int error = g_mkdir_with_parents(placement->to, 0777) < 0 ? -errno : 0;
    if (!error && !(error = make_private(placement->private)) && !(error = make_private(placement->folder)) &&
        !(error = write_text(placement->list, O_TRUNC, list)))
        return NULL;
    g_clear_pointer(&placement->failure, g_free);
    note_failure(placement, "", -error);
    return g_strdup(placement->failure);
}

PlacementNeeds placement_needs(const Placement *placement)
{
    return placement->needs;
}

/* Brings the parcel to `ready`, from where one rename puts it in place. -ENOENT if it has not arrived. */
static int make_ready(Placement *placement, const Parcel *parcel, const char *ready)
{
    unlink(ready);
    if (parcel->type == 'l') {
        const struct timespec times[] = {parcel->mtime, parcel->mtime};
        bool failed =
            symlink(parcel->target, ready) < 0 || utimensat(AT_FDCWD, ready, times, AT_SYMLINK_NOFOLLOW) < 0;
        return failed ? -errno : 0;
    }
    struct stat status;
    if (stat_below(placement->folder, parcel->source, &status) < 0 || !S_ISREG(status.st_mode) ||
        time_compare(status.st_mtim, (struct timespec){parcel->mtime.tv_sec - 2, 0}) < 0)
        return -ENOENT;
    guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(placement->uses, parcel->source));
    g_hash_table_insert(placement->uses, parcel->source, GUINT_TO_POINTER(uses - 1));
    g_autofree char *arrived = g_build_filename(placement->folder, parcel->source, NULL);
    return (uses > 1 ? link(arrived, ready) : rename(arrived, ready)) < 0 ? -errno : 0;
}

static int place_in(Placement *placement, const Parcel *parcel, int parent)
{
    const char *name = last_name(parcel->path);
    if (parcel->type == 'd' && mkdirat(parent, name, 0777) < 0)
        return errno == EEXIST ? 0 : -errno;
    if (parcel->type == 'd')
        return record_fetched(placement, parcel->path, NULL);
    g_autofree char *ready = g_build_filename(placement->private, "ready", NULL);
    int error = make_ready(placement, parcel, ready);
    if (error)
        return error == -ENOENT ? 0 : error;
    struct stat here;
    if (fstatat(parent, name, &here, AT_SYMLINK_NOFOLLOW) == 0 &&
        time_compare(here.st_mtim, parcel->mtime) > 0) {
        placement->kept++;
        return 0;
    }
    if ((error = lstat(ready, &here) < 0 ? -errno : record_fetched(placement, parcel->path, &here)))
        return error;
    if (renameat(AT_FDCWD, ready, parent, name) < 0)
        return -errno;
    placement->placed++;
    placement->placed_size += parcel->size;
    return 0;
}

char *placement_finish(Placement *placement)
{
    for (guint i = 0; i < placement->parcels->len; i++) {
        const Parcel *parcel = placement->parcels->pdata[i];
        int parent = open_parent(placement->to, parcel->path, true);
        int error = parent < 0 ? parent : place_in(placement, parcel, parent);
        if (parent >= 0)
            close(parent);
        if (error)
            note_failure(placement, parcel->path, -error);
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
    if (placement->renamed)
        g_string_append_printf(text, "; %u renamed to NAME~N, since the name was taken", placement->renamed);
    if (placement->refused)
        g_string_append_printf(text, "; left out %u symlink%s to elsewhere", placement->refused,
                               placement->refused == 1 ? "" : "s");
    if (placement->unmatched->len)
        g_string_append_printf(text, "; nothing matches %s", placement->unmatched->str);
    return g_string_free(text, FALSE);
}
