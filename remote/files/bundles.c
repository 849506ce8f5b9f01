/*
 * The file on this machine has fields that end in NUL: the snapshot's digest, and then for each file its
 * path, stamp, sum and bundle.
 */
#include "remote/files/bundles.h"

#include "remote/base/gzip.h"
#include "remote/base/tar.h"
#include "remote/base/text.h"
#include "remote/files/item_list.h"

#include <string.h>

enum {
    /* Each costs a starting job a few processes, so beyond this the smallest are sent again as one. */
    MOST_BUNDLES = 32,
    NAME_MOST = 40,
};

/* An edit within the same tick of the filesystem's clock leaves the stamp as it was. FAT's tick is the
 * longest. */
#define SETTLED (2 * G_TIME_SPAN_SECOND)

typedef struct {
    const char *stamp, *sum, *bundle;
} Sent;

struct Bundles {
    char *path, *text;
    const char *digest;
    GHashTable *sent; /* path -> Sent, both in `text` */
    NewBundle planned;
};

Bundles *bundles_load(const char *cache_dir, const char *root, const char *stage_dir)
{
    g_autofree char *both = g_strconcat(root, "\n", stage_dir, NULL);
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    Bundles *bundles = g_new(Bundles, 1);
    gsize size = 0;

    *bundles = (Bundles){.path = g_build_filename(cache_dir, "sent", name, NULL),
                         .digest = "",
                         .sent = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free)};
    if (!g_file_get_contents(bundles->path, &bundles->text, &size, NULL))
        return bundles;
    bundles->digest = bundles->text;
    const char *fields[4];
    for (size_t at = strlen(bundles->text) + 1, i = 0; at < size; at += strlen(bundles->text + at) + 1) {
        fields[i++] = bundles->text + at;
        i %= G_N_ELEMENTS(fields);
        if (!i && *fields[3] && *fields[3] != '.' && !strchr(fields[3], '/'))
            g_hash_table_insert(bundles->sent, (char *)fields[0],
                                g_memdup(&(Sent){fields[1], fields[2], fields[3]}, sizeof(Sent)));
    }
    return bundles;
}

static void new_bundle_clear(NewBundle *bundle)
{
    g_free(bundle->name);
    g_clear_pointer(&bundle->items, g_ptr_array_unref);
    g_free(bundle->earlier);
    g_bytes_unref(bundle->lists);
}

void bundles_free(Bundles *bundles)
{
    if (!bundles)
        return;
    new_bundle_clear(&bundles->planned);
    g_hash_table_unref(bundles->sent);
    g_free(bundles->path);
    g_free(bundles->text);
    g_free(bundles);
}

void bundles_forget(Bundles *bundles)
{
    g_hash_table_remove_all(bundles->sent);
    bundles->digest = "";
}

void bundles_recognise(const Bundles *bundles, Snapshot *snapshot)
{
    char stamp[STAMP_SIZE];
    for (guint i = 0; i < snapshot->items->len; i++) {
        SnapshotItem *item = snapshot->items->pdata[i];
        const Sent *sent = g_hash_table_lookup(bundles->sent, item->path);
        if (!sent)
            continue;
        snapshot_stamp(&item->status, stamp);
        if (g_str_equal(stamp, sent->stamp))
            g_strlcpy(item->sum, sent->sum, sizeof item->sum);
    }
}

static const char *bundle_of(const Bundles *bundles, const SnapshotItem *item)
{
    const Sent *sent = g_hash_table_lookup(bundles->sent, item->path);
    return sent && g_str_equal(sent->sum, item->sum) ? sent->bundle : bundles->planned.name;
}

static void add_with_folders(NewBundle *bundle, const Snapshot *snapshot, SnapshotItem *item,
                             GHashTable *added)
{
    g_autofree char *parent = g_path_get_dirname(item->path);
    SnapshotItem *folder = g_hash_table_lookup(snapshot->by_path, parent);
    if (folder && g_hash_table_add(added, folder))
        add_with_folders(bundle, snapshot, folder, added);
    g_ptr_array_add(bundle->items, item);
}

/* Takes the lists. */
static GBytes *pack_lists(GHashTable *lists)
{
    GByteArray *tar = g_byte_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, lists);
    for (void *name, *list; g_hash_table_iter_next(&each, &name, &list);) {
        g_autoptr(GBytes) content = g_string_free_to_bytes(list);
        tar_append(tar, name, S_IFREG | 0600, g_get_real_time() / G_USEC_PER_SEC, content);
    }
    g_autoptr(GBytes) plain = tar_finish(tar);
    return gzip(plain);
}

const NewBundle *bundles_plan(Bundles *bundles, const Snapshot *snapshot)
{
    NewBundle *bundle = &bundles->planned;
    g_autoptr(GHashTable) lists = g_hash_table_new(g_str_hash, g_str_equal),
                          added = g_hash_table_new(NULL, NULL);
    GString *earlier = g_string_new(NULL);
    g_autofree char *project = g_strndup(strrchr(snapshot->root, '/') + 1, NAME_MOST);

    g_strcanon(project, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_", '_');
    new_bundle_clear(bundle);
    *bundle = (NewBundle){.name = g_strdup_printf("%s.%08x%08x", project, g_random_int(), g_random_int()),
                          .items = g_ptr_array_new(),
                          .all_held = true,
                          .previous = bundles->digest};
    g_hash_table_insert(lists, "folders", g_string_new(NULL));
    for (guint i = 0; i < snapshot->items->len; i++) {
        SnapshotItem *item = snapshot->items->pdata[i];
        const char *name = S_ISDIR(item->status.st_mode) ? "folders" : bundle_of(bundles, item);
        GString *list = g_hash_table_lookup(lists, name);
        if (!list && name != bundle->name)
            g_string_append_printf(earlier, " %s", name);
        if (!list)
            g_hash_table_insert(lists, (char *)name, list = g_string_new(NULL));
        g_string_append_len(g_string_append(list, "./"), item->path, (gssize)strlen(item->path) + 1);
        if (name != bundle->name)
            continue;
        add_with_folders(bundle, snapshot, item, added);
        bundle->size += (guint64)item->status.st_size;
        bundle->all_held &= item->content != NULL;
    }
    bundle->earlier = g_string_free(earlier, FALSE);
    bundle->lists = pack_lists(lists);
    return bundle;
}

void bundles_forget_previous(Bundles *bundles)
{
    bundles->planned.previous = "";
}

static GBytes *list_items_to_mirror(const Bundles *bundles, const Snapshot *snapshot)
{
    ItemList *list = item_list_new();
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        const char *name = S_ISDIR(item->status.st_mode) ? "" : bundle_of(bundles, item);
        if (!*name || name == bundles->planned.name || !*bundles->planned.previous)
            item_list_add(list, item, name);
    }
    return item_list_end(list);
}

GBytes *bundles_pack(const Bundles *bundles, const Snapshot *snapshot, bool with_files)
{
    const NewBundle *bundle = &bundles->planned;
    g_autofree char *lists_path = g_strconcat(bundle->name, "/code.tgz", NULL),
                    *items_path = g_strconcat(bundle->name, "/items", NULL);
    g_autoptr(GBytes) items = list_items_to_mirror(bundles, snapshot);
    gint64 now = g_get_real_time() / G_USEC_PER_SEC;
    GByteArray *tar = g_byte_array_new();

    tar_append(tar, lists_path, S_IFREG | 0600, now, bundle->lists);
    tar_append(tar, items_path, S_IFREG | 0600, now, items);
    for (guint i = 0; with_files && i < bundle->items->len; i++) {
        const SnapshotItem *item = bundle->items->pdata[i];
        g_autofree char *path = g_strconcat(bundle->name, "/files/", item->path, NULL);
        guint32 mode = item->status.st_mode;
        tar_append(tar, path, mode | (S_ISDIR(mode) ? S_IRWXU : S_IRUSR), item->status.st_mtime,
                   item->content);
    }
    g_autoptr(GBytes) plain = tar_finish(tar);
    return gzip(plain);
}

typedef struct {
    const char *name;
    guint64 size;
} Share;

static int largest_first(const void *a, const void *b)
{
    const Share *left = a, *right = b;
    return (left->size < right->size) - (left->size > right->size);
}

/* The set of the bundles that the next sync builds on. */
static GHashTable *choose_kept(const Bundles *bundles, const Snapshot *snapshot)
{
    g_autoptr(GHashTable) shares = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        if (S_ISDIR(item->status.st_mode))
            continue;
        const char *name = bundle_of(bundles, item);
        Share *share = g_hash_table_lookup(shares, name);
        if (!share)
            g_hash_table_insert(shares, (char *)name, share = g_memdup(&(Share){name, 0}, sizeof *share));
        share->size += (guint64)item->status.st_blksize + (guint64)item->status.st_size;
    }
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(shares), largest_first);
    guint most = g_hash_table_size(shares) < MOST_BUNDLES ? MOST_BUNDLES : MOST_BUNDLES / 2;
    GHashTable *kept = g_hash_table_new(g_str_hash, g_str_equal);
    for (GList *each = sorted; each && g_hash_table_size(kept) < most; each = each->next)
        g_hash_table_add(kept, (char *)((Share *)each->data)->name);
    return kept;
}

static void append_field(GString *text, const char *field)
{
    g_string_append_len(text, field, (gssize)strlen(field) + 1);
}

void bundles_save(Bundles *bundles, const Snapshot *snapshot)
{
    g_autoptr(GHashTable) kept = choose_kept(bundles, snapshot);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *folder = g_path_get_dirname(bundles->path);

    append_field(text, snapshot->digest);
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        const char *bundle = bundle_of(bundles, item);
        char stamp[STAMP_SIZE] = "";
        if (S_ISDIR(item->status.st_mode) || !g_hash_table_contains(kept, bundle))
            continue;
        if ((item->status.st_ctime + 1) * G_USEC_PER_SEC + SETTLED < snapshot->began_at)
            snapshot_stamp(&item->status, stamp);
        append_field(text, item->path);
        append_field(text, stamp);
        append_field(text, item->sum);
        append_field(text, bundle);
    }
    /* A file that a crash has cut short only lacks entries, so it is not worth waiting for the disk. */
    g_mkdir_with_parents(folder, 0700);
    g_file_set_contents_full(bundles->path, text->str, (gssize)text->len, G_FILE_SET_CONTENTS_NONE, 0600,
                             NULL);
}
