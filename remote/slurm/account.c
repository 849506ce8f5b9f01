/* Jobs and scripts from Slurm's accounting. */
#include "remote/slurm/query.h"

#include <errno.h>
#include <string.h>
#include <time.h>

enum {
    IDS_PER_CALL = 5000 /* well within the 128 KiB that one argument may have */
};

#define SACCT "sacct --user=\"$(id -u)\" "
#define SACCT_ROWS \
    SACCT "--allocations --duplicates --noconvert --parsable --delimiter=\"$2\" --format=\"$1\" "
/* Runs `command` for each line of id_lines(). */
#define FOR_IDS(command) \
    "(while read -r ids all; do " command "--jobs=\"$ids\" \"${all:-$sacct_scope}\" </dev/null || exit; done)"

/* A federation's job may have run on any of its clusters. Any other id means a different job on each. */
static void append_ids(GString *lines, const GArray *ids, bool federated)
{
    const char *end = federated ? " --allclusters\n" : "\n";
    guint count = 0;
    for (guint i = 0; i < ids->len; i++) {
        guint32 id = g_array_index(ids, guint32, i);
        if ((id >= FIRST_FEDERATED_ID) != federated)
            continue;
        g_string_append_printf(lines, "%s%u", count % IDS_PER_CALL ? "," : count ? end : "", id);
        count++;
    }
    if (count)
        g_string_append(lines, end);
}

static GBytes *id_lines(const GArray *ids)
{
    /* No job has this id, and asking for it tells whether accounting works. */
    GString *lines = g_string_new(ids->len ? "" : "2147483647\n");
    append_ids(lines, ids, false);
    append_ids(lines, ids, true);
    return g_string_free_to_bytes(lines);
}

void slurm_account_ids(Link *link, GArray *ids, SlurmDone done, void *data)
{
    g_autoptr(GBytes) lines = id_lines(ids);
    RowQuery query = {.source = ROWS_SACCT, .command = FOR_IDS(SACCT_ROWS), .payload = lines};
    query_rows(link, &query, done, data);
}

/* Whether the job may have other tasks, or a later attempt, outside the window that this row came from. */
static bool may_be_partial(const Record *record)
{
    State state = state_of(record->state);
    return record->shape != SHAPE_SINGLE || state == STATE_REQUEUED || state == STATE_NODE_FAIL ||
           state == STATE_PREEMPTED || state == STATE_BOOT_FAIL || state == STATE_RESIZING ||
           state == STATE_REVOKED;
}

static GHashTable *index_by_id(const GPtrArray *records)
{
    GHashTable *index = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < records->len; i++)
        g_hash_table_insert(index, GUINT_TO_POINTER(((Record *)records->pdata[i])->id), records->pdata[i]);
    return index;
}

/* Copies the rows of `source` whose job is, or is not, also in `other`. */
static void copy_rows(GPtrArray *to, const GPtrArray *source, const GPtrArray *other, bool shared)
{
    g_autoptr(GHashTable) index = index_by_id(other);
    for (guint i = 0; i < source->len; i++) {
        const Record *record = source->pdata[i];
        const Record *match = g_hash_table_lookup(index, GUINT_TO_POINTER(record->id));
        if (shared == (match && rows_share_submission(record, match)))
            g_ptr_array_add(to, record_copy(record));
    }
}

static void window_completed(const SlurmReply *reply, void *data)
{
    g_autofree HeldRows *window = data;
    g_autoptr(GPtrArray) seen = window->records;
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    SlurmReply result = *reply;
    if (!reply->error) {
        copy_rows(all, seen, reply->records, false);
        copy_rows(all, reply->records, seen, true);
        result.records = all;
    }
    window->done(&result, window->data);
}

static void window_answered(const SlurmReply *reply, void *data)
{
    HeldRows *window = data;
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(guint32));
    for (guint i = 0; reply->records && i < reply->records->len; i++) {
        const Record *record = reply->records->pdata[i];
        if (may_be_partial(record) && (!ids->len || g_array_index(ids, guint32, ids->len - 1) != record->id))
            g_array_append_val(ids, record->id);
    }
    if (ids->len == 0) {
        window->done(reply, window->data);
        g_free(window);
        return;
    }
    window->records = g_ptr_array_ref(reply->records);
    slurm_account_ids(window->link, ids, window_completed, window);
}

void slurm_account_window(Link *link, gint64 from, gint64 to, SlurmDone done, void *data)
{
    const time_t times[] = {(time_t)from, (time_t)to};
    char bounds[G_N_ELEMENTS(times)][32];
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        struct tm parts = {0};
        gmtime_r(&times[i], &parts);
        strftime(bounds[i], sizeof bounds[i], "%Y-%m-%dT%H:%M:%S", &parts);
    }
    RowQuery query = {
        .source = ROWS_SACCT,
        .command = "TZ=UTC0 " SACCT_ROWS "\"$sacct_scope\" --starttime=\"$3\" --endtime=\"$4\"",
        .args = (const char *const[]){bounds[0], bounds[1], NULL},
    };
    HeldRows window = {.link = link, .done = done, .data = data};
    query_rows(link, &query, window_answered, g_memdup(&window, sizeof window));
}

typedef struct {
    guint32 id; /* 0 for stored scripts */
    SlurmScriptsDone done;
    void *data;
} ScriptQuery;

static void scripts_answered(const LinkReply *reply, void *data)
{
    g_autofree ScriptQuery *query = data;
    SlurmReply result = slurm_reply_from(reply);
    /* Any other failure says that there is no script: an unknown id, or a release that stores none. */
    if (!reply->error && result.error != -EOPNOTSUPP)
        result.error = slurm_says_unreachable(reply->err) ? -EIO : 0;

    g_autofree char *text = text_from_bytes(result.error || reply->status ? NULL : reply->out);
    g_autoptr(GHashTable) scripts = rows_parse_scripts(query->id ? "" : text);
    const char *script = g_str_has_prefix(text, "#!") ? text : strstr(text, "\n#!");
    if (query->id && script)
        g_hash_table_insert(scripts, GUINT_TO_POINTER(query->id), g_strdup(script + (*script == '\n')));
    query->done(&result, scripts, query->data);
}

void slurm_stored_scripts(Link *link, GArray *ids, SlurmScriptsDone done, void *data)
{
    g_autoptr(GBytes) lines = id_lines(ids);
    LinkRequest request = {
        .lane = LANE_SLURM,
        .script = FOR_IDS(SACCT "--batch-script "),
        .payload = lines,
        .timeout_ms = ACCOUNT_TIMEOUT_MS,
        .slow = true,
    };
    ScriptQuery query = {0, done, data};
    slurm_request(link, &request, scripts_answered, g_memdup(&query, sizeof query));
}

void slurm_live_script(Link *link, guint32 id, SlurmScriptsDone done, void *data)
{
    g_autofree char *script = g_strdup_printf("scontrol write batch_script %u -", id);
    LinkRequest request = {.lane = LANE_SLURM, .script = script, .slow = true};
    ScriptQuery query = {id, done, data};
    slurm_request(link, &request, scripts_answered, g_memdup(&query, sizeof query));
}
