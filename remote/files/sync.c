/*
 * A sync: take a snapshot, and wait for the earlier syncs of its remote_path. Then, for a job's copy, store
 * what is new as a bundle (bundles.h), in one request if it is small and else with rsync. Without a copy,
 * rsync the snapshot to remote_path.
 */
#include "remote/files/transfer.h"

#include "remote/base/text.h"
#include "remote/base/words.h"
#include "remote/base/work.h"
#include "remote/files/bundles.h"
#include "remote/files/item_list.h"
#include "remote/files/local.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

extern const char sync_claim_sh[], sync_store_sh[];

/* In remote_path: the local folders that are synced to it. */
static const char owner_file[] = OWN_PREFIX "source";

enum {
    INLINE_BYTES = 512 * 1024,
    INLINE_ITEMS = 1000,
    SCRIPT_TIMEOUT_MS = 30 * 60 * 1000,
};

typedef enum {
    SYNC_NEW,
    SYNC_READING,
    SYNC_WAITING,
    SYNC_SENDING,
} SyncPhase;

typedef struct {
    Transfer base;
    SyncOrder order;
    char *recipe; /* equal for orders that one snapshot can serve */
    bool local;
    SyncPhase phase;
    gint64 asked_at, read_at;
    Snapshot *earlier, *taken; /* the reading thread's */
    Snapshot *snapshot;
    ino_t inode;  /* of the project's folder */
    bool joining; /* remote_path is another machine's too */

    Bundles *bundles;
    const NewBundle *bundle;
    bool afresh;     /* the cluster has lost an earlier bundle */
    bool with_files; /* the bundle's files travel in the request, not by rsync */

    /* The request under way, and the step after it. */
    const char *verb;
    GBytes *payload;
    Step answered;

    GPtrArray *items; /* of SnapshotItem: what rsync carries */
    char *scratch, *list;
} Sync;

static void remove_scratch(void *data)
{
    local_remove_tree(data);
}

static void ignore_outcome(void *data, bool late)
{
}

static void sync_clear(void *data)
{
    Sync *sync = data;
    if (sync->scratch)
        work_start(remove_scratch, ignore_outcome, g_free, sync->scratch, 0);
    snapshot_unref(sync->earlier);
    snapshot_unref(sync->taken);
    snapshot_unref(sync->snapshot);
    g_free(sync->order.from);
    g_free(sync->order.remote_path);
    g_free(sync->order.copy);
    g_strfreev(sync->order.exclude);
    g_strfreev(sync->order.link);
    g_free(sync->recipe);
    g_free(sync->order.stage_dir);
    bundles_free(sync->bundles);
    g_bytes_unref(sync->payload);
    g_clear_pointer(&sync->items, g_ptr_array_unref);
    g_free(sync->list);
}

static TransferReply describe(const Snapshot *snapshot, const char *message)
{
    return (TransferReply){
        .message = message, .commit = snapshot->commit, .dirty = snapshot->dirty, .digest = snapshot->digest};
}

static void succeed(Transfer *transfer)
{
    const Sync *sync = (Sync *)transfer;
    const Snapshot *snapshot = sync->snapshot;
    g_autofree char *size = size_in_words(snapshot->size);
    g_autofree char *message = text_message("%u file%s (%s) to %s", snapshot->files,
                                            snapshot->files == 1 ? "" : "s", size, sync->order.remote_path);
    TransferReply reply = describe(snapshot, message);
    transfer_end(transfer, &reply);
}

static bool has_said(const Sync *sync, const char *word)
{
    g_autofree char *said = text_from_bytes(sync->base.answer);
    return g_str_has_prefix(said, word);
}

/* An owner that is not on this machine is on another one of the user's, or has been moved. */
static char *judge_owners(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    g_autofree char *said = text_from_bytes(transfer->answer);
    g_auto(GStrv) lines = g_strsplit(said, "\n", -1);

    for (char **owner = lines + 1; *owner; owner++) {
        g_autofree char *real = NULL;
        g_autofree char *in_mount =
            **owner == '/' ? local_resolve(*owner, transfer->mountpoint, &real) : NULL;
        if (real && !g_str_equal(real, sync->snapshot->root) && g_file_test(real, G_FILE_TEST_IS_DIR))
            return text_message(
                "%s on the cluster belongs to %s, not to %s. Set another remote_path in this project's "
                ".cluster.yaml, or remove %s there to hand it over",
                sync->order.remote_path, *owner, sync->snapshot->root, owner_file);
    }
    sync->joining = true;
    return NULL;
}

static void ask(Transfer *transfer);

static void take_answer(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    if (has_said(sync, "owners\n"))
        transfer_work(transfer, judge_owners, ask);
    else
        sync->answered(transfer);
}

static void ask(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    const SyncOrder *order = &sync->order;
    g_autofree char *stage = g_path_get_dirname(order->copy ? order->copy : "");
    g_autofree char *inode = g_strdup_printf("%ju", (uintmax_t)sync->inode);
    g_autoptr(Words) builder = words_new();

    words_add_many(builder, sync->verb, order->stage_dir, order->remote_path, sync->snapshot->root,
                   sync->joining ? "y" : "n", stage, sync->bundle ? sync->bundle->name : "",
                   sync->bundle ? sync->bundle->previous : "", sync->snapshot->digest, inode,
                   sync->bundle ? sync->bundle->earlier : "", NULL);
    for (char **link = order->link; *link; link++) {
        g_autofree char *path = path_below(*link);
        words_add(builder, path);
    }
    g_auto(GStrv) args = words_end(builder);
    g_autofree char *script = g_strconcat(sync_claim_sh, sync_store_sh, NULL);
    transfer_ask(transfer,
                 (LinkRequest){.script = script,
                               .args = (const char *const *)args,
                               .payload = sync->payload,
                               .timeout_ms = SCRIPT_TIMEOUT_MS,
                               .changes = true},
                 take_answer);
    TransferReply expected = describe(sync->snapshot, NULL);
    if (transfer->watch.leaving && g_str_equal(sync->verb, "store"))
        transfer->watch.leaving(&expected, transfer->watch.data);
}

/* Takes `payload`. */
static void set_request(Sync *sync, const char *verb, GBytes *payload, Step answered)
{
    g_bytes_unref(sync->payload);
    sync->payload = payload;
    sync->verb = verb;
    sync->answered = answered;
}

/* Readies `items` for rsync. */
static char *lay_out(Sync *sync)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *scratch = g_dir_make_tmp("slurmfs-sync-XXXXXX", &error);
    if (!scratch)
        return text_printable(error->message);
    sync->scratch = path_resolve(scratch);
    g_free(sync->list);
    sync->list = g_build_filename(sync->scratch, OWN_PREFIX "list", NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    char *failure = snapshot_write(sync->snapshot, sync->items, sync->scratch, list);
    if (!failure &&
        !g_file_set_contents_full(sync->list, list->str, list->len, G_FILE_SET_CONTENTS_NONE, 0600, &error))
        failure = text_printable(error->message);
    return failure;
}

/* Sums, since an edit can keep both size and time. No --perms, which would reopen folders closed there. */
static void carry(Sync *sync, const char *to, const char *option, Step next)
{
    const char *options[] = {
        "--checksum", "--links", "--executability", "--omit-dir-times", "--no-implied-dirs", option, NULL};
    sync->base.size = sync->bundle ? sync->bundle->size : sync->snapshot->size;
    transfer_rsync(
        &sync->base,
        (RsyncOrder){.sending = true, .local = "/", .remote = to, .list = sync->list, .options = options},
        next);
}

static char *clear_up(Transfer *transfer)
{
    g_autofree char *scratch = g_steal_pointer(&((Sync *)transfer)->scratch);
    local_remove_tree(scratch);
    return g_strdup(transfer->failure);
}

/* A sync without a copy. */

static void mirror_carried(Transfer *transfer)
{
    transfer_work(transfer, clear_up, succeed);
}

static void mirror_carry(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    if (sync->scratch)
        carry(sync, sync->order.remote_path, sync->order.in_place ? "--update" : NULL, mirror_carried);
    else
        succeed(transfer);
}

/* Where the cluster shares this filesystem, sending a snapshot onto its own source would undo later edits. */
static bool is_same_folder(const Sync *sync)
{
    g_autofree char *path = g_build_filename(sync->snapshot->root, owner_file, NULL);
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    g_autofree char *here = g_strdup_printf("%ju %jd", (uintmax_t)status.st_ino, (intmax_t)status.st_ctime);
    g_autofree char *there = text_from_bytes(sync->base.answer);
    return g_str_equal(here, there);
}

/* rsync's --update compares whole seconds only, and no symlinks. */
static GHashTable *newer_there(const Sync *sync)
{
    GHashTable *newer = g_hash_table_new(NULL, NULL);
    size_t left;
    const char *at = g_bytes_get_data(sync->base.answer, &left), *end;
    for (; left && (end = memchr(at, '\0', left)); left -= end + 1 - at, at = end + 1) {
        const char *name = strstr(at, " ./");
        SnapshotItem *item = name ? g_hash_table_lookup(sync->snapshot->by_path, name + strlen(" ./")) : NULL;
        if (item && time_compare(time_parse(at), item->status.st_mtim) > 0)
            g_hash_table_add(newer, item);
    }
    return newer;
}

static char *mirror_choose(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    g_autoptr(GHashTable) newer = newer_there(sync);
    sync->items = g_ptr_array_new();
    for (guint i = 0; i < sync->snapshot->items->len; i++)
        if (!g_hash_table_contains(newer, sync->snapshot->items->pdata[i]))
            g_ptr_array_add(sync->items, sync->snapshot->items->pdata[i]);
    return sync->items->len && !is_same_folder(sync) ? lay_out(sync) : NULL;
}

static void mirror_claimed(Transfer *transfer)
{
    transfer_work(transfer, mirror_choose, mirror_carry);
}

static char *mirror_plan(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    ItemList *list = item_list_new();
    for (guint i = 0; i < sync->snapshot->items->len; i++)
        item_list_add(list, sync->snapshot->items->pdata[i], "");
    set_request(sync, sync->order.in_place ? "in-place" : "mirror", item_list_end(list), mirror_claimed);
    return NULL;
}

/* A sync for a job's copy. */

static char *bundle_plan(Transfer *transfer);
static char *request_store(Transfer *transfer);

static char *bundle_note(Transfer *transfer)
{
    bundles_save(((Sync *)transfer)->bundles, ((Sync *)transfer)->snapshot);
    return NULL;
}

static void bundle_stored(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    if (has_said(sync, "behind")) {
        bundles_forget_previous(sync->bundles);
        transfer_work(transfer, request_store, ask);
    } else if (has_said(sync, "lacks")) {
        sync->afresh = true;
        transfer_work(transfer, bundle_plan, ask);
    } else {
        transfer_work(transfer, bundle_note, succeed);
    }
}

static char *request_store(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    set_request(sync, "store", bundles_pack(sync->bundles, sync->snapshot, sync->with_files), bundle_stored);
    return NULL;
}

static char *bundle_check(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    char *failure = clear_up(transfer);
    request_store(transfer);
    return failure ? failure : snapshot_check(sync->snapshot, sync->items);
}

static void bundle_carried(Transfer *transfer)
{
    transfer_work(transfer, bundle_check, ask);
}

/* `earlier` leads to remote_path, so what is there already does not cross the link. */
static void bundle_opened(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    g_autofree char *files =
        g_build_filename(sync->order.stage_dir, "code", sync->bundle->name, "files", NULL);
    carry(sync, files, "--copy-dest=../earlier", bundle_carried);
}

static char *bundle_plan(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    struct stat status;

    sync->inode = stat(sync->snapshot->root, &status) == 0 ? status.st_ino : 0;
    if (sync->afresh)
        bundles_forget(sync->bundles);
    else
        sync->bundles = bundles_load(transfer->cache_dir, sync->snapshot->root, sync->order.stage_dir);
    const NewBundle *bundle = sync->bundle = bundles_plan(sync->bundles, sync->snapshot);
    sync->with_files = bundle->all_held && bundle->size <= INLINE_BYTES && bundle->items->len <= INLINE_ITEMS;
    if (sync->with_files)
        return request_store(transfer);
    g_clear_pointer(&sync->items, g_ptr_array_unref);
    sync->items = g_ptr_array_ref(bundle->items);
    set_request(sync, "open", NULL, bundle_opened);
    return lay_out(sync);
}

/* Snapshots, and whose turn it is. */

static bool has_turn(const GList *place)
{
    const Sync *sync = place->data;
    for (const GList *before = place->prev; before; before = before->prev)
        if (g_str_equal(((Sync *)before->data)->order.remote_path, sync->order.remote_path))
            return false;
    return true;
}

static void adopt(Sync *sync, Snapshot *snapshot)
{
    sync->snapshot = snapshot_ref(snapshot);
    sync->phase = SYNC_WAITING;
    if (sync->base.watch.captured)
        sync->base.watch.captured(sync->base.watch.data);
}

/* The snapshot serves all who asked before the reading began, unless the tree may have changed since their
 * save. */
static void taken(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    g_clear_pointer(&sync->earlier, snapshot_unref);
    adopt(sync, sync->taken);
    for (GList *place = transfer->projects->transfers[TRANSFER_SYNC].head; place; place = place->next) {
        Sync *other = place->data;
        if (other->phase == SYNC_NEW && other->asked_at < sync->read_at && !other->order.saved_at &&
            g_str_equal(other->recipe, sync->recipe))
            adopt(other, sync->taken);
    }
    projects_advance_soon(transfer->projects);
}

static char *check_local_target(const Sync *sync)
{
    g_autofree char *target = NULL;
    char *failure = local_resolve(sync->order.remote_path, sync->base.mountpoint, &target);
    if (failure || g_str_equal(target, sync->taken->root) || !path_is_within(target, sync->taken->root))
        return failure;
    return text_message("remote_path %s lies inside the project; set another", target);
}

static char *take_snapshot(const SyncOrder *order, const char *mountpoint, const char *cache_dir,
                           const Snapshot *earlier, Snapshot **out)
{
    char *failure = snapshot_list(order, mountpoint, out);
    if (failure)
        return failure;
    if (order->copy) {
        g_autoptr(Bundles) bundles = bundles_load(cache_dir, (*out)->root, order->stage_dir);
        bundles_recognise(bundles, *out);
    }
    return snapshot_read(*out, order, earlier);
}

char *project_digest(const SyncOrder *order, const char *mountpoint, const char *cache_dir, char **error)
{
    g_autoptr(Snapshot) snapshot = NULL;
    *error = take_snapshot(order, mountpoint, cache_dir, NULL, &snapshot);
    return *error ? NULL : g_strdup(snapshot->digest);
}

static char *take(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    char *failure =
        take_snapshot(&sync->order, transfer->mountpoint, transfer->cache_dir, sync->earlier, &sync->taken);
    return failure || !sync->local ? failure : check_local_target(sync);
}

/* One project is read by one thread at a time. */
static void start_reading(const GList *place)
{
    Sync *sync = place->data;
    Snapshot *earlier = NULL;
    for (const GList *before = place->prev; before; before = before->prev) {
        const Sync *other = before->data;
        if (!g_str_equal(other->recipe, sync->recipe))
            continue;
        if (!other->snapshot)
            return;
        earlier = other->snapshot;
        break;
    }
    sync->earlier = earlier ? snapshot_ref(earlier) : NULL;
    sync->phase = SYNC_READING;
    sync->read_at = clock_now();
    transfer_work(&sync->base, take, taken);
}

static void syncs_advance(Projects *projects)
{
    for (GList *place = projects->transfers[TRANSFER_SYNC].head, *next; place; place = next) {
        next = place->next;
        Sync *sync = place->data;
        if (sync->phase == SYNC_NEW) {
            start_reading(place);
        } else if (sync->phase == SYNC_WAITING && has_turn(place)) {
            sync->phase = SYNC_SENDING;
            transfer_work(&sync->base, sync->order.copy ? bundle_plan : mirror_plan, ask);
        }
    }
}

/* Passes a sync's progress on to those that wait behind it. */
static void syncs_tell_waiting(Transfer *sending, const char *progress)
{
    const Sync *sync = (Sync *)sending;
    g_autofree char *behind = g_strconcat("after an earlier sync, which is at ", progress, NULL);
    for (GList *place = sending->projects->transfers[TRANSFER_SYNC].head; place; place = place->next) {
        const Sync *other = place->data;
        if (other->phase == SYNC_WAITING && other->base.watch.progress &&
            g_str_equal(other->order.remote_path, sync->order.remote_path))
            other->base.watch.progress(g_str_equal(other->snapshot->digest, sync->snapshot->digest) ? progress
                                                                                                    : behind,
                                       other->base.watch.data);
    }
}

static char *recipe_of(const SyncOrder *order)
{
    GString *recipe = g_string_new(NULL);
    g_string_printf(recipe, "%d %" G_GUINT64_FORMAT " %u", order->copy != NULL, order->max_size,
                    g_strv_length(order->exclude));
    char **lists[] = {(char *[]){order->from, order->remote_path, NULL}, order->exclude, order->link};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (char **word = lists[i]; *word; word++)
            g_string_append_printf(recipe, " %zu:%s", strlen(*word), *word);
    return g_string_free(recipe, FALSE);
}

void projects_sync(Projects *projects, const SyncOrder *order, TransferCallbacks watch)
{
    Sync *sync = transfer_new(projects, TRANSFER_SYNC, sizeof *sync, sync_clear, watch);
    projects->advance[TRANSFER_SYNC] = syncs_advance;
    ((Transfer *)sync)->progressed = syncs_tell_waiting;
    sync->order = (SyncOrder){.from = g_strdup(order->from),
                              .remote_path = g_canonicalize_filename(order->remote_path, "/"),
                              .stage_dir = g_canonicalize_filename(order->stage_dir, "/"),
                              .copy = order->copy ? g_canonicalize_filename(order->copy, "/") : NULL,
                              .exclude = g_strdupv(order->exclude),
                              .link = g_strdupv(order->link),
                              .max_size = order->max_size,
                              .in_place = order->in_place,
                              .saved_at = order->saved_at};
    sync->recipe = recipe_of(&sync->order);
    sync->local = g_strcmp0(link_info(projects->link)->kind, "local") == 0;
    sync->asked_at = clock_now();
}
