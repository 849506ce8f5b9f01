/* A fetch: list on the cluster, decide here what is needed, rsync that, and move it into place. */
#include "remote/files/transfer.h"

#include "remote/base/text.h"
#include "remote/base/words.h"
#include "remote/files/fetch_place.h"
#include "remote/files/local.h"

#include <string.h>

extern const char fetch_list_sh[];

enum {
    /* Each takes an SSH session, of which a server allows about ten. */
    MAX_RUNNING = 3,
    LIST_TIMEOUT_MS = 10 * 60 * 1000,
    TAG_LENGTH = 12,
};

typedef struct {
    Transfer base;
    char *to;
    GStrv args; /* of fetch-list.sh */
    GStrv exclude, descriptions;
    char *refusal; /* or NULL */
    bool started, second_look;
    guint delay;
    Placement *placement;
} Fetch;

static void fetch_clear(void *data)
{
    Fetch *fetch = data;
    g_clear_handle_id(&fetch->delay, g_source_remove);
    placement_free(fetch->placement);
    g_strfreev(fetch->args);
    g_strfreev(fetch->exclude);
    g_strfreev(fetch->descriptions);
    g_free(fetch->refusal);
    g_free(fetch->to);
}

static void placed(Transfer *transfer)
{
    const Placement *placement = ((Fetch *)transfer)->placement;
    g_autofree char *summary = placement_summary(placement);
    transfer_end(transfer, &(TransferReply){.message = summary,
                                            .complete = placement_is_complete(placement),
                                            .brought = placement_brought(placement)});
}

static char *place(Transfer *transfer)
{
    g_autofree char *failure = placement_finish(((Fetch *)transfer)->placement);
    return g_strdup(transfer->failure ? transfer->failure : failure);
}

static void carried(Transfer *transfer)
{
    transfer_work(transfer, place, placed);
}

static void carry(Transfer *transfer)
{
    PlacementNeeds needs = placement_needs(((Fetch *)transfer)->placement);
    if (!needs.files) {
        carried(transfer);
        return;
    }
    /* Part of a file waits under another name, so that it is never taken for the whole. */
    const char *options[] = {"--copy-links", "--no-implied-dirs", "--chmod=u+rw,a-st",
                             ("--partial-dir=" OWN_PREFIX "part"), NULL};
    transfer->size = needs.size;
    transfer_rsync(transfer,
                   (RsyncOrder){.local = needs.folder, .remote = "/", .list = needs.list, .options = options},
                   carried);
}

static char *plan(Transfer *transfer)
{
    return placement_plan(((Fetch *)transfer)->placement, transfer->answer);
}

static void listed(Transfer *transfer)
{
    transfer_work(transfer, plan, carry);
}

static void list(Transfer *transfer)
{
    const char *const *args = (const char *const *)((Fetch *)transfer)->args;
    transfer_ask(transfer,
                 (LinkRequest){.script = fetch_list_sh, .args = args, .timeout_ms = LIST_TIMEOUT_MS}, listed);
}

static char *locate(Transfer *transfer)
{
    Fetch *fetch = (Fetch *)transfer;
    g_autofree char *to = NULL;
    char *failure =
        fetch->refusal ? g_strdup(fetch->refusal) : local_resolve(fetch->to, transfer->mountpoint, &to);
    if (failure)
        return failure;
    g_autofree char *order = g_strjoinv("\n", fetch->args);
    g_autofree char *sum = g_compute_checksum_for_string(G_CHECKSUM_SHA256, order, -1);
    sum[TAG_LENGTH] = '\0';
    fetch->placement = placement_new(to, sum, fetch->second_look, fetch->exclude, fetch->descriptions);
    return NULL;
}

/* Fetches to one folder go in order. */
static void fetches_advance(Projects *projects)
{
    g_autoptr(GHashTable) busy = g_hash_table_new(g_str_hash, g_str_equal);
    const GList *first = projects->transfers[TRANSFER_FETCH].head;
    for (const GList *each = first; each; each = each->next) {
        const Fetch *fetch = each->data;
        if (fetch->started)
            g_hash_table_add(busy, fetch->to);
    }
    for (const GList *each = first; each && g_hash_table_size(busy) < MAX_RUNNING; each = each->next) {
        Fetch *fetch = each->data;
        if (!fetch->delay && g_hash_table_add(busy, fetch->to)) {
            fetch->started = true;
            transfer_work(&fetch->base, locate, list);
        }
    }
}

static gboolean delay_ended(void *data)
{
    Fetch *fetch = data;
    fetch->delay = 0;
    projects_advance_soon(fetch->base.projects);
    return G_SOURCE_REMOVE;
}

/* "" if the logs' names differ; else the folder that holds them all, with its slash. */
static char *base_of_logs(const char *const *logs)
{
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    size_t length = G_MAXSIZE;
    bool alike = false;
    for (const char *const *log = logs; log && *log; log++) {
        const char *other = g_hash_table_lookup(names, strrchr(*log, '/') ? strrchr(*log, '/') + 1 : *log);
        alike |= other && !g_str_equal(other, *log);
        g_hash_table_insert(names, g_path_get_basename(*log), (char *)*log);
        size_t shared = 0;
        for (size_t at = 0; (*log)[at] && (*log)[at] == logs[0][at]; at++)
            shared = (*log)[at] == '/' ? at + 1 : shared;
        length = MIN(length, shared);
    }
    return alike ? g_strndup(logs[0], length) : g_strdup("");
}

void projects_fetch(Projects *projects, const FetchOrder *order, TransferCallbacks watch)
{
    Fetch *fetch = transfer_new(projects, TRANSFER_FETCH, sizeof *fetch, fetch_clear, watch);
    projects->advance[TRANSFER_FETCH] = fetches_advance;
    fetch->to = g_strdup(order->to);
    fetch->second_look = order->second_look;
    fetch->exclude = g_strdupv((char **)order->exclude);
    fetch->descriptions = g_strdupv((char **)order->descriptions);
    fetch->delay = order->delay_ms ? g_timeout_add(order->delay_ms, delay_ended, fetch) : 0;

    g_autoptr(Words) args = words_new();
    g_autofree char *count = g_strdup_printf("%u", order->logs ? g_strv_length((char **)order->logs) : 0);
    g_autofree char *base = base_of_logs(order->logs);
    words_add_many(args, order->workdir ? order->workdir : "/dev/null", order->out ? order->out : "", base,
                   count, NULL);
    if (order->logs)
        words_add_all(args, (const char **)order->logs);
    for (const char *const *path = order->paths; path && *path; path++) {
        g_autofree char *below = path_below(*path);
        if (below)
            words_add(args, below);
        else if (!fetch->refusal)
            fetch->refusal =
                text_message("%s must be relative to the working directory, without \"..\"", *path);
    }
    fetch->args = words_end(args);
}
