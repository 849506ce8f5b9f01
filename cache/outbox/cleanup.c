/* Small duties after a job's end. Only a request that got no answer is repeated, not one that failed. */
#include "cache/outbox/cleanup.h"

#include "cache/events.h"

extern const char awaited_failure_sh[];

enum {
    SEARCH_SECONDS = 24 * 60 * 60
};

static void secrets_removed(const LinkReply *reply, void *data)
{
    OutboxEntry *entry = data;
    if (!reply->error && reply->status)
        events_add(entry->cache, entry->job, NULL, "its secrets file could not be removed: %s", reply->err);
    entry_end(entry, reply->error, OWED_SECRETS);
}

void cleanup_remove_secrets(OutboxEntry *entry)
{
    g_autofree char *path = g_build_filename(entry->job->plan->staging_dir, STAGE_SECRETS, NULL);
    LinkRequest request = {
        .lane = LANE_FILES,
        .script = "rm -f -- \"$1\"",
        .args = (const char *[]){path, NULL},
        .changes = true,
    };
    link_request(entry->cache->link, &request, secrets_removed, entry_begin(entry, ENTRY_REQUESTING));
}

static void import_reported(const LinkReply *reply, void *data)
{
    OutboxEntry *entry = data;
    if (!reply->error && g_bytes_get_size(reply->out)) {
        g_autofree char *said = g_strchomp(text_from_bytes(reply->out));
        text_set(&entry->job->notice, said);
        events_add(entry->cache, entry->job, NULL, "%s", said);
    }
    entry_end(entry, reply->error, OWED_IMPORT_REPORT);
}

void cleanup_report_import(OutboxEntry *entry)
{
    const Plan *plan = entry->job->plan;
    LinkRequest request = {
        .lane = LANE_FILES,
        .script = awaited_failure_sh,
        .args = (const char *[]){plan->staging_dir, plan->image ? plan->image : "",
                                 plan->environment ? plan->environment : "", NULL},
    };
    link_request(entry->cache->link, &request, import_reported, entry_begin(entry, ENTRY_REQUESTING));
}

void cleanup_end_search(OutboxEntry *entry)
{
    if (clock_epoch() - entry->job->changed > SEARCH_SECONDS)
        entry_end(entry_begin(entry, ENTRY_READY), false, ~0U);
}
