/*
 * A sync: take a snapshot, claim remote_path, rsync the snapshot there, make the job's copy from it. The
 * syncs of one remote_path go in order, and one whose snapshot has just been sent goes straight to its copy.
 */
#include "remote/files/transfer.h"

#include "remote/base/text.h"
#include "remote/base/work.h"
#include "remote/files/local.h"
#include "remote/files/snapshot.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

extern const char sync_claim_sh[], sync_copy_sh[];

/* In remote_path: the local folder that it belongs to. */
static const char owner_file[] = OWN_PREFIX "source";
#define JUST_SENT (10 * G_TIME_SPAN_SECOND)

enum {
    MAX_COPIES = 4,
    CLAIM_TIMEOUT_MS = 5 * 60 * 1000,
    COPY_TIMEOUT_MS = 30 * 60 * 1000,
};

typedef enum {
    SYNC_NEW,
    SYNC_READING,
    SYNC_WAITING,
    SYNC_SENDING,
    SYNC_COPYING,
} SyncPhase;

typedef struct {
    Transfer base;
    SyncOrder order;
    char *recipe; /* equal for orders that differ only in their copy */
    bool local;
    SyncPhase phase;
    gint64 asked_at, read_at;
    Snapshot *earlier, *taken; /* the reading thread's */
    Snapshot *snapshot;
    char *key; /* of recipe and snapshot */
    char *scratch, *list;
    bool same_folder; /* the project is remote_path itself */
    bool sent;        /* by this very sync */
} Sync;

typedef struct {
    gint64 at;
    char key[65];
} Sent;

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
    g_free(sync->key);
    g_free(sync->list);
}

static void succeed(Sync *sync)
{
    const Snapshot *snapshot = sync->snapshot;
    g_autofree char *size = size_in_words(snapshot->size);
    g_autofree char *message = text_message("%u file%s (%s) to %s", snapshot->files,
                                            snapshot->files == 1 ? "" : "s", size, sync->order.remote_path);
    transfer_end(&sync->base, &(TransferReply){0, message, snapshot->commit, snapshot->dirty});
}

/* The input of both scripts. With `sums`, the files that it then covers are marked. */
static GBytes *list_items(const Snapshot *snapshot, GChecksum *sums)
{
    GString *list = g_string_new(NULL);
    for (guint i = 0; i < snapshot->items->len; i++) {
        const SnapshotItem *item = snapshot->items->pdata[i];
        char kind = S_ISDIR(item->status.st_mode) ? 'd' : S_ISLNK(item->status.st_mode) ? 'l' : 'f';
        if (sums && kind == 'f' && item->sum) {
            kind = 's';
            g_checksum_update(sums, (const guchar *)item->sum, -1);
            g_checksum_update(sums, (const guchar *)"\n", 1);
        }
        g_string_append_c(list, kind);
        g_string_append_len(list, item->path, strlen(item->path) + 1);
    }
    return g_string_free_to_bytes(list);
}

static void ask_with_links(Sync *sync, LinkRequest request, Step next)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)request.args);
    for (char **link = sync->order.link; *link; link++) {
        g_autofree char *path = path_below(*link);
        g_strv_builder_add(builder, path);
    }
    g_auto(GStrv) args = g_strv_builder_end(builder);
    request.args = (const char *const *)args;
    request.changes = true;
    transfer_ask(&sync->base, request, next);
}

static void claim(Sync *sync);

static void copied(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    if (!g_bytes_get_size(transfer->answer)) {
        succeed(sync);
    } else if (!sync->sent) {
        claim(sync);
    } else {
        g_autofree char *said = g_strstrip(text_from_bytes(transfer->answer));
        said[strcspn(said, "\n")] = '\0';
        g_autofree char *message = text_message("cannot make the job's copy: %s", said);
        transfer_fail(transfer, -EIO, message);
    }
}

static void copy(Sync *sync)
{
    sync->phase = SYNC_COPYING;
    projects_advance_soon(sync->base.projects);
    if (!sync->order.copy) {
        succeed(sync);
        return;
    }
    g_autoptr(GChecksum) sums = g_checksum_new(G_CHECKSUM_SHA256);
    g_autoptr(GBytes) items = list_items(sync->snapshot, sums);
    const char *args[] = {sync->order.remote_path, sync->order.copy, g_checksum_get_string(sums), NULL};
    ask_with_links(
        sync,
        (LinkRequest){.script = sync_copy_sh, .args = args, .payload = items, .timeout_ms = COPY_TIMEOUT_MS},
        copied);
}

static void checked(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    Sent *sent = g_new(Sent, 1);
    sent->at = clock_now();
    g_strlcpy(sent->key, sync->key, sizeof sent->key);
    g_hash_table_insert(transfer->projects->sent, g_strdup(sync->order.remote_path), sent);
    sync->sent = true;
    copy(sync);
}

static char *check(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    g_autofree char *scratch = g_steal_pointer(&sync->scratch);
    if (scratch)
        local_remove_tree(scratch);
    if (transfer->failure)
        return g_strdup(transfer->failure);
    return sync->order.copy ? snapshot_check(sync->snapshot) : NULL;
}

static void carried(Transfer *transfer)
{
    transfer_work(transfer, check, checked);
}

static void carry(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    if (sync->same_folder || !sync->snapshot->items->len) {
        carried(transfer);
        return;
    }
    /*
     * Sums, since an edit can keep both size and time. No --perms, which would reopen folders closed there.
     */
    const char *options[] = {"--checksum",
                             "--links",
                             "--executability",
                             "--omit-dir-times",
                             "--no-implied-dirs",
                             sync->order.in_place ? "--update" : NULL,
                             NULL};
    transfer->size = sync->snapshot->size;
    transfer_rsync(transfer,
                   (RsyncOrder){.sending = true,
                                .local = "/",
                                .remote = sync->order.remote_path,
                                .list = sync->list,
                                .options = options},
                   carried);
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

static char *lay_out(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    if ((sync->same_folder = is_same_folder(sync)))
        return NULL;
    g_autoptr(GError) error = NULL;
    g_autofree char *scratch = g_dir_make_tmp("slurmfs-sync-XXXXXX", &error);
    if (!scratch)
        return text_printable(error->message);
    sync->scratch = path_resolve(scratch);
    sync->list = g_build_filename(sync->scratch, OWN_PREFIX "list", NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    g_autoptr(GHashTable) newer = newer_there(sync);
    char *failure = snapshot_write(sync->snapshot, newer, sync->scratch, list);
    if (!failure &&
        !g_file_set_contents_full(sync->list, list->str, list->len, G_FILE_SET_CONTENTS_NONE, 0600, &error))
        failure = text_printable(error->message);
    return failure;
}

static void claimed(Transfer *transfer)
{
    transfer_work(transfer, lay_out, carry);
}

static void claim(Sync *sync)
{
    sync->phase = SYNC_SENDING;
    g_hash_table_remove(sync->base.projects->sent, sync->order.remote_path);
    g_autoptr(GBytes) items = list_items(sync->snapshot, NULL);
    const char *args[] = {sync->order.remote_path, owner_file, sync->snapshot->root,
                          sync->order.in_place ? "y" : "n", NULL};
    ask_with_links(
        sync,
        (LinkRequest){
            .script = sync_claim_sh, .args = args, .payload = items, .timeout_ms = CLAIM_TIMEOUT_MS},
        claimed);
}

/*
 * A transfer that ended before this sync was asked for serves only if the copy can be checked against sums.
 */
static bool was_just_sent(const Sync *sync)
{
    const Sent *sent = g_hash_table_lookup(sync->base.projects->sent, sync->order.remote_path);
    if (!sent || !g_str_equal(sent->key, sync->key))
        return false;
    return sent->at >= sync->asked_at || (sync->order.copy && !sync->snapshot->large_files &&
                                          !*sync->order.link && sync->asked_at - sent->at < JUST_SENT);
}

static bool has_turn(const GList *place)
{
    const Sync *sync = place->data;
    guint copies = 0;
    for (const GList *before = place->prev; before; before = before->prev) {
        const Sync *other = before->data;
        if (g_str_equal(other->order.remote_path, sync->order.remote_path) &&
            (other->phase != SYNC_COPYING || !was_just_sent(sync) || ++copies == MAX_COPIES))
            return false;
    }
    return true;
}

static void adopt(Sync *sync, Snapshot *snapshot)
{
    sync->snapshot = snapshot_ref(snapshot);
    g_autofree char *both = g_strconcat(snapshot->digest, sync->recipe, NULL);
    sync->key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    sync->phase = SYNC_WAITING;
    if (sync->base.watch.captured)
        sync->base.watch.captured(sync->base.watch.data);
}

/* The snapshot serves all who asked before the reading began. */
static void taken(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    g_clear_pointer(&sync->earlier, snapshot_unref);
    adopt(sync, sync->taken);
    for (GList *place = transfer->projects->transfers[TRANSFER_SYNC].head; place; place = place->next) {
        Sync *other = place->data;
        if (other->phase == SYNC_NEW && other->asked_at < sync->read_at &&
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

static char *take(Transfer *transfer)
{
    Sync *sync = (Sync *)transfer;
    char *failure = snapshot_take(&sync->order, transfer->mountpoint, sync->earlier, &sync->taken);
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
        if (sync->phase == SYNC_NEW)
            start_reading(place);
        else if (sync->phase == SYNC_WAITING && has_turn(place))
            (was_just_sent(sync) ? copy : claim)(sync);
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
            other->base.watch.progress(g_str_equal(other->key, sync->key) ? progress : behind,
                                       other->base.watch.data);
    }
}

static char *recipe_of(const SyncOrder *order)
{
    GString *recipe = g_string_new(NULL);
    g_string_printf(recipe, "%d %" G_GUINT64_FORMAT " %u", order->in_place, order->max_size,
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
                              .copy = order->copy ? g_canonicalize_filename(order->copy, "/") : NULL,
                              .exclude = g_strdupv(order->exclude),
                              .link = g_strdupv(order->link),
                              .max_size = order->max_size,
                              .in_place = order->in_place};
    sync->recipe = recipe_of(&sync->order);
    sync->local = g_strcmp0(link_info(projects->link)->kind, "local") == 0;
    sync->asked_at = clock_now();
}
