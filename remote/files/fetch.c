/* A fetch: list on the cluster, decide here what is needed, rsync that, and move it into place. */
#include "remote/files/transfer.h"

#include "remote/base/text.h"
#include "remote/files/landing.h"
#include "remote/files/local.h"

#include <errno.h>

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
    GStrv args;    /* of fetch-list.sh */
    char *refusal; /* or NULL */
    bool started;
    Landing *landing;
} Fetch;

static void fetch_clear(void *data)
{
    Fetch *fetch = data;
    landing_free(fetch->landing);
    g_strfreev(fetch->args);
    g_free(fetch->refusal);
    g_free(fetch->to);
}

static void placed(Transfer *transfer)
{
    g_autofree char *summary = landing_summary(((Fetch *)transfer)->landing);
    transfer_end(transfer, &(TransferReply){.message = summary});
}

static char *place(Transfer *transfer)
{
    g_autofree char *failure = landing_finish(((Fetch *)transfer)->landing);
    return g_strdup(transfer->failure ? transfer->failure : failure);
}

static void carried(Transfer *transfer)
{
    transfer_work(transfer, place, placed);
}

static void carry(Transfer *transfer)
{
    LandingNeeds needs = landing_needs(((Fetch *)transfer)->landing);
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
    return landing_plan(((Fetch *)transfer)->landing, transfer->answer);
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
    fetch->landing = landing_new(to, sum);
    return NULL;
}

/* Fetches to one folder go in order. */
void fetches_advance(Projects *projects)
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
        if (g_hash_table_add(busy, fetch->to)) {
            fetch->started = true;
            transfer_work(&fetch->base, locate, list);
        }
    }
}

void projects_fetch(Projects *projects, const FetchOrder *order, TransferWatch watch)
{
    Fetch *fetch = transfer_new(projects, TRANSFER_FETCH, sizeof *fetch, fetch_clear, watch);
    fetch->to = g_strdup(order->to);

    g_autoptr(GStrvBuilder) args = g_strv_builder_new();
    g_autofree char *count = g_strdup_printf("%u", order->logs ? g_strv_length((char **)order->logs) : 0);
    g_strv_builder_add_many(args, order->workdir ? order->workdir : "/dev/null", order->out ? order->out : "",
                            count, NULL);
    if (order->logs)
        g_strv_builder_addv(args, (const char **)order->logs);
    for (const char *const *path = order->paths; path && *path; path++) {
        g_autofree char *below = path_below(*path);
        if (below) {
            g_strv_builder_add(args, below);
        } else if (!fetch->refusal) {
            g_autofree char *shown = text_printable(*path);
            fetch->refusal =
                g_strdup_printf("%s must be relative to the working directory, without \"..\"", shown);
        }
    }
    fetch->args = g_strv_builder_end(args);
}
