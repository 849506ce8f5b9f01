/* One squeue or sacct, from its request to its records. */
#include "remote/slurm/query.h"

#include "remote/base/words.h"

#include <errno.h>
#include <string.h>

enum {
    MAX_ROWS_BYTES = 256 << 20,
    RANDOM_DELIMITER_BYTES = 4,
    SQUEUE_TIMEOUTS = 4, /* `timeout` is for a silent cluster, and a busy controller takes longer */
};

typedef struct {
    Link *link;
    RowFormat format;
    char delimiter[RANDOM_DELIMITER_BYTES + 2];
    char *command;
    GStrv args;
    GBytes *payload;
    SlurmDone done;
    void *data;
} Query;

static void query_free(Query *query)
{
    g_free(query->command);
    g_strfreev(query->args);
    g_bytes_unref(query->payload);
    g_free(query);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Query, query_free)

static void query_answered(const LinkReply *reply, void *data)
{
    g_autoptr(Query) query = data;
    SlurmReply result =
        query->format.source == ROWS_SACCT ? slurm_account_reply_from(reply) : slurm_reply_from(reply);
    /* A command that lost its daemon halfway may still exit with 0. */
    bool sound = !result.error && !(strstr(reply->err, "error") && slurm_says_unreachable(reply->err));
    gsize size = 0;
    const char *text = g_bytes_get_data(reply->out, &size);
    GPtrArray *records = sound ? rows_parse(&query->format, size ? text : "", size) : NULL;
    if (records) {
        rows_merge_siblings(records);
        if (query->format.source == ROWS_SACCT)
            rows_keep_latest(records);
        exits_resolve(query->link, records, query->done, query->data);
        return;
    }
    if (!result.error)
        result.error = -EIO;
    result.outage |= !sound && !reply->error && slurm_says_unreachable(reply->err);
    if (!*result.message)
        result.message = query->format.source == ROWS_SACCT ? "sacct gave no whole list of jobs"
                                                            : "squeue gave no whole list of jobs";
    query->done(&result, query->data);
}

static void query_send(Query *query)
{
    const LinkInfo *info = link_info(query->link);
    query->format.release = slurm_release(info->slurm_version);

    g_autofree char *columns = rows_columns(&query->format);
    g_autoptr(Words) builder = words_new();
    words_add_many(builder, columns, query->delimiter, NULL);
    if (query->args)
        words_add_all(builder, (const char **)query->args);
    g_auto(GStrv) args = words_end(builder);

    LinkRequest request = {
        .lane = LANE_SLURM,
        .priority = PRIORITY_STATE,
        .script = query->command,
        .args = (const char *const *)args,
        .payload = query->payload,
        .timeout_ms =
            query->format.source == ROWS_SACCT ? ACCOUNT_TIMEOUT_MS : SQUEUE_TIMEOUTS * info->timeout_ms,
        .max_output = MAX_ROWS_BYTES,
        .slow = true,
    };
    slurm_request(query->link, &request, query_answered, query);
}

static void release_learned(const LinkReply *reply, void *data)
{
    if (reply->error)
        query_answered(reply, data);
    else
        query_send(data);
}

void query_rows(Link *link, const RowQuery *wanted, SlurmDone done, void *data)
{
    Query *query = g_new(Query, 1);
    *query = (Query){
        .link = link,
        .format = {.source = wanted->source, .delimiter = query->delimiter},
        .delimiter = "\x1f",
        .command = g_strdup(wanted->command),
        .args = g_strdupv((char **)wanted->args),
        .payload = wanted->payload ? g_bytes_ref(wanted->payload) : NULL,
        .done = done,
        .data = data,
    };
    /* A name may hold any bytes, so the delimiter is one that nobody could have known. */
    for (int i = 1; i <= RANDOM_DELIMITER_BYTES; i++)
        query->delimiter[i] = (char)g_random_int_range('a', 'z' + 1);

    /* sacct's columns depend on the release, which is known once any request has been answered. */
    if (wanted->source == ROWS_SACCT && link_info(link)->state == LINK_CONNECTING)
        link_request(link, &(LinkRequest){.lane = LANE_SLURM, .script = ":"}, release_learned, query);
    else
        query_send(query);
}
