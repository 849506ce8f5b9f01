/* In a log's name, older releases replace %N by the node's host name, which need not be its name in Slurm. */
#include "remote/slurm/query.h"

#include <string.h>

enum {
    SLURM_NODE_NAMED_LOGS = 2511
};

static struct {
    Link *link;
    guint generation;
    GHashTable *hosts; /* node name -> host name, where they differ */
} known;

static bool are_known(Link *link)
{
    return known.link == link && known.generation == link_info(link)->generation;
}

static bool names_node(const char *text)
{
    for (; text && (text = strchr(text, '%')); text++)
        if (text[1 + strspn(text + 1, "0123456789")] == 'N')
            return true;
    return false;
}

static bool are_needed(const GPtrArray *records)
{
    for (guint i = 0; i < records->len; i++) {
        const Record *record = records->pdata[i];
        if (record->batch_host &&
            (names_node(record->output) || names_node(record->error) || names_node(record->submit_line)))
            return true;
    }
    return false;
}

static void deliver(const HeldRows *waiter, bool with_hosts)
{
    g_autoptr(GPtrArray) records = waiter->records;
    for (guint i = 0; with_hosts && i < records->len; i++) {
        Record *record = records->pdata[i];
        if (record->batch_host)
            record_set(&record->log_host, g_hash_table_lookup(known.hosts, record->batch_host));
    }
    waiter->done(&(SlurmReply){.message = "", .records = records}, waiter->data);
}

static void learn(Link *link, GBytes *out)
{
    g_clear_pointer(&known.hosts, g_hash_table_unref);
    known.hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    known.link = link;
    known.generation = link_info(link)->generation;

    g_autofree char *text = text_from_bytes(out);
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        g_auto(GStrv) names = g_strsplit_set(line, " .", 3);
        if (names[1] && *names[1] && strcmp(names[0], names[1]) != 0)
            g_hash_table_insert(known.hosts, g_strdup(names[0]), g_strdup(names[1]));
    }
}

static void sinfo_answered(const LinkReply *reply, void *data)
{
    g_autofree HeldRows *waiter = data;
    /* A site that forbids sinfo is not asked again. */
    bool answered = !reply->error && !slurm_says_unreachable(reply->err);
    if (answered)
        learn(waiter->link, reply->out);
    deliver(waiter, answered);
}

void hosts_resolve(Link *link, GPtrArray *records, SlurmDone done, void *data)
{
    HeldRows waiter = {link, records, done, data};
    if (are_known(link) || slurm_release(link_info(link)->slurm_version) >= SLURM_NODE_NAMED_LOGS ||
        !are_needed(records)) {
        deliver(&waiter, are_known(link));
        return;
    }
    LinkRequest request = {
        .lane = LANE_SLURM, .script = "sinfo --all --Node --noheader --format='%N %n'", .slow = true};
    slurm_request(link, &request, sinfo_answered, g_memdup(&waiter, sizeof waiter));
}
