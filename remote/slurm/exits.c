/*
 * Up to Slurm 25.05, sacct prints an ExitCode of 128 or more as 128 less. A job that slurmfs wrapped has the
 * true status in its marks.
 */
#include "remote/slurm/query.h"

#include "remote/slurm/submit.h"

#include <string.h>

extern const char exits_sh[];

enum {
    LOST_BIT = 128
};

/* The staging directory of a row whose exit code may be too low, or NULL. */
static char *doubtful_stage(const Record *row)
{
    bool doubtful = row->accounted && row->release < SLURM_WHOLE_EXIT_CODES && row->started && !row->signal &&
                    state_of(row->state) == STATE_FAILED;
    g_autofree char *stage = doubtful ? submit_stage_of(NULL, row->submit_line) : NULL;
    return stage && !strchr(stage, '\n') ? g_steal_pointer(&stage) : NULL;
}

static void answered(const LinkReply *reply, void *data)
{
    g_autofree HeldRows *held = data;
    g_autoptr(GPtrArray) records = held->records;
    if (reply->error) {
        SlurmReply failure = slurm_reply_from(reply);
        held->done(&failure, held->data);
        return;
    }

    g_autofree char *text = text_from_bytes(reply->out);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GHashTable) marked = g_hash_table_new(g_str_hash, g_str_equal);
    for (GStrv line = lines; *line; line++)
        g_hash_table_add(marked, *line);
    for (guint i = 0; i < records->len; i++) {
        Record *row = records->pdata[i];
        g_autofree char *line = g_strdup_printf(
            "%u %d %d", row->id, row->shape == SHAPE_ARRAY ? row->task : NO_TASK, row->exit_code + LOST_BIT);
        if (!row->signal && g_hash_table_contains(marked, line))
            row->exit_code += LOST_BIT;
    }
    hosts_resolve(held->link, g_steal_pointer(&records), held->done, held->data);
}

void exits_resolve(Link *link, GPtrArray *records, SlurmDone done, void *data)
{
    GString *lines = g_string_new(NULL);
    guint32 last_id = 0;
    for (guint i = 0; i < records->len; i++) {
        const Record *row = records->pdata[i];
        g_autofree char *stage = row->id == last_id ? NULL : doubtful_stage(row);
        if (stage) {
            g_string_append_printf(lines, "%u %s/" STAGE_MARKS "\n", row->id, stage);
            last_id = row->id;
        }
    }
    g_autoptr(GBytes) payload = g_string_free_to_bytes(lines);
    if (!last_id) {
        hosts_resolve(link, records, done, data);
        return;
    }
    LinkRequest request = {.lane = LANE_SLURM,
                           .script = exits_sh,
                           .payload = payload,
                           .timeout_ms = ACCOUNT_TIMEOUT_MS,
                           .slow = true};
    HeldRows held = {link, records, done, data};
    link_request(link, &request, answered, g_memdup(&held, sizeof held));
}
