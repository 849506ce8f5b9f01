/*
 * A purge first has the cluster examine the folders. A job that may go is then marked in the journal, and
 * owes the deletion, which any later mount finishes. So a job never looks whole once a part of it is gone.
 */
#include "cache/outbox/purge.h"

#include "cache/details/storage.h"
#include "cache/events.h"
#include "cache/history.h"
#include "cache/jobs/persist.h"
#include "cache/poller/poller.h"

#include <string.h>

extern const char purge_sh[];

enum {
    PURGE_TIMEOUT_MS = 60 * 60 * 1000
};

typedef struct {
    Cache *cache;
    PurgeOrder order;
    char *stage_dir, *who;
    GPtrArray *jobs; /* those that are examined, and then those that go */
    guint spared;
    Outcome *outcome;
} Purge;

static void purge_end(Purge *purge, int error)
{
    outcome_close(purge->cache, purge->outcome, error);
    g_ptr_array_unref(purge->jobs);
    g_free(purge->stage_dir);
    g_free(purge->who);
    g_free(purge);
}

/* Takes `calls`, which are of purge.sh's functions. */
static void ask(Cache *cache, const char *stage_dir, GString *calls, LinkDone done, void *data)
{
    g_autoptr(GBytes) payload = g_string_free_to_bytes(calls);
    LinkRequest request = {
        .lane = LANE_FILES,
        .priority = PRIORITY_BULK,
        .script = purge_sh,
        .args = (const char *[]){stage_dir, NULL},
        .payload = payload,
        .timeout_ms = PURGE_TIMEOUT_MS,
        .slow = true,
    };
    turns_request(&cache->outbox->disk_work, cache->link, &request, done, data);
}

static void append_word(GString *calls, const char *word)
{
    text_append_quoted(g_string_append_c(calls, ' '), word);
}

static const char *folder_name(const Job *job)
{
    return strrchr(job->plan->staging_dir, '/') + 1;
}

/* Returns whether it has failed, and has then ended the purge. */
static bool has_failed(Purge *purge, const LinkReply *reply)
{
    if (!reply->error && !reply->status)
        return false;
    events_add(purge->cache, purge->order.job, purge->who, "purge failed: %.*s",
               (int)strcspn(reply->err, "\n"), reply->err);
    purge_end(purge, reply->error ? -EHOSTUNREACH : -EIO);
    return true;
}

static void collected(const LinkReply *reply, void *data)
{
    Purge *purge = data;
    if (has_failed(purge, reply))
        return;
    g_autofree char *said = g_strchomp(text_from_bytes(reply->out));
    g_auto(GStrv) items = g_strsplit(said, "\n", -1);
    for (GStrv item = items; *item; item++)
        events_add(purge->cache, NULL, purge->who, "purge %s %s/%s, which no job uses",
                   purge->order.dry ? "would delete" : "deleted", purge->stage_dir, *item);
    events_add(purge->cache, NULL, purge->who, "purge%s: %u jobs %s, and %u %s spared",
               purge->order.dry ? " dry" : "", purge->jobs->len, purge->order.dry ? "would go" : "went",
               purge->spared, purge->order.dry ? "would be" : "were");
    storage_forget(purge->cache);
    purge_end(purge, 0);
}

static void collect(Purge *purge)
{
    GString *calls = g_string_new(NULL);
    g_string_printf(calls, "collect %" G_GINT64_FORMAT " %c", purge->order.older / 60,
                    purge->order.dry ? 'y' : 'n');
    for (guint i = 0; purge->order.dry && i < purge->jobs->len; i++)
        append_word(calls, folder_name(purge->jobs->pdata[i]));
    ask(purge->cache, purge->stage_dir, calls, collected, purge);
}

void purge_pump(Cache *cache)
{
    for (GList *link = cache->outbox->purges.head, *next; link; link = next) {
        Purge *purge = link->data;
        bool owed = false, failed = false;
        next = link->next;
        for (guint i = 0; i < purge->jobs->len; i++) {
            Job *job = purge->jobs->pdata[i];
            const OutboxEntry *entry = queue_find(cache, job);
            owed |= job->owed & OWED_PURGE;
            failed |= job->owed & OWED_PURGE && entry && entry->failures;
        }
        if (owed && !failed && cache_is_connected(cache) && cache->outbox->started)
            continue;
        g_queue_delete_link(&cache->outbox->purges, link);
        if (owed)
            events_add(cache, purge->order.job, purge->who,
                       "purge: some folders are still there, and will be tried again");
        if (owed || purge->order.job)
            purge_end(purge, !owed ? 0 : cache_is_connected(cache) ? -EIO : -EHOSTUNREACH);
        else
            collect(purge);
    }
}

static void removed(const LinkReply *reply, void *data)
{
    OutboxEntry *entry = data;
    if (!reply->error && reply->status && !entry->failures)
        events_add(entry->cache, entry->job, NULL, "its folder could not be deleted: %.*s",
                   (int)strcspn(reply->err, "\n"), reply->err);
    storage_forget(entry->cache);
    entry_end(entry, reply->error || reply->status, OWED_PURGE);
}

void purge_remove(OutboxEntry *entry)
{
    Cache *cache = entry->cache;
    Job *job = entry->job;
    int error = journal_reached(cache->journal, cache->outbox->purge_seq);
    if (error || (error = job_files_load_names(cache->jobs, job))) {
        if (error != NOT_YET)
            entry_end(entry_begin(entry, ENTRY_READY), true, 0);
        return;
    }
    job_files_keep_only_spec(cache->jobs, job);

    g_autofree char *stage_dir = g_path_get_dirname(job->plan->staging_dir);
    GString *calls = g_string_new("remove");
    append_word(calls, folder_name(job));
    ask(cache, stage_dir, calls, removed, entry_begin(entry, ENTRY_TRANSFERRING));
}

static bool mentions(const char *text, const Job *job)
{
    return text && strstr(text, job->plan->staging_dir);
}

static bool needs(const Job *live, const Job *ended)
{
    for (guint i = 0; live->plan && i < live->plan->after->len; i++) {
        const After *after = live->plan->after->pdata[i];
        if (after->job_key ? after->job_key == ended->key
                           : g_ascii_strtoull(after->name, NULL, 10) == ended->record->id)
            return true;
    }
    if (live->plan && (mentions(live->plan->script, ended) || mentions(live->plan->cluster_script, ended)))
        return true;
    return mentions(job_workdir(live), ended) || (live->record && (mentions(live->record->command, ended) ||
                                                                   mentions(live->record->output, ended)));
}

static const char carried[] = "a later run of its array has some of its tasks; purge that one first";

/* The cluster is asked too, but a rerun may have begun since. */
static bool is_carried(Cache *cache, const Job *ended)
{
    GPtrArray *known = jobs_known(cache->jobs);
    for (guint i = 0; i < known->len; i++) {
        const Job *job = known->pdata[i];
        for (int task = -1;
             job->carried_state && !job->purged && (task = ranges_next(job->all_tasks, task)) >= 0;)
            if (job_has_started(job, task) && mentions(job_record(job, task)->out, ended))
                return true;
    }
    return false;
}

/* Why the job must stay, as far as this machine knows; or NULL. */
static char *find_obstacle(const Purge *purge, Job *job)
{
    GPtrArray *listed = jobs_listed(purge->cache->jobs);
    g_autofree char *parent = job->plan ? g_path_get_dirname(job->plan->staging_dir) : NULL;

    if (!job->plan || !job->record)
        return g_strdup(job->foreign ? "it was not submitted from this computer"
                                     : "Slurm has no record of it");
    if (!job_has_ended(job, NO_TASK))
        return g_strdup("it has not ended");
    if (job->place == PLACE_KEPT || is_carried(purge->cache, job))
        return g_strdup(carried);
    if (job->protected)
        return g_strdup("it is protected");
    if (job->owed & OWED_FETCH)
        return g_strdup("its results are still being fetched");
    if (!g_str_equal(parent, purge->stage_dir))
        return g_strdup("its folder lies outside today's stage_dir");
    for (guint i = 0; i < listed->len; i++)
        if (job_is_live(listed->pdata[i]) && needs(listed->pdata[i], job))
            return g_strdup_printf("the live job %s needs it", ((Job *)listed->pdata[i])->dir);
    return NULL;
}

static void spare(Purge *purge, Job *job, const char *why)
{
    purge->spared++;
    events_add(purge->cache, job, purge->who, "purge %s: %s", purge->order.job ? "was refused" : "spares it",
               why);
}

static char *judge(const Purge *purge, const Job *job, const char *line)
{
    if (g_str_has_prefix(line, "results "))
        return purge->order.force
                   ? NULL
                   : g_strdup_printf("it has results that were never fetched, such as %s; fetch them, "
                                     "or add `force`%s",
                                     line + strlen("results "),
                                     job->synced_again
                                         ? ". What `sync` brought into the live job looks like a result too"
                                         : "");
    if (g_str_equal(line, "protected"))
        return g_strdup("it was protected from another machine");
    if (g_str_equal(line, "carried"))
        return g_strdup(carried);
    return g_str_equal(line, "free") ? NULL : g_strdup("its folder is not as slurmfs made it");
}

static void mark(Purge *purge, Job *job)
{
    Cache *cache = purge->cache;
    events_add(cache, job, purge->who, "purge %s %s", purge->order.dry ? "would delete" : "deletes",
               job->plan->staging_dir);
    if (purge->order.dry)
        return;
    job->purged = clock_epoch();
    queue_owe(cache, job, OWED_PURGE);
    jobs_touch(cache->jobs, job);
}

static void examined(const LinkReply *reply, void *data)
{
    Purge *purge = data;
    Cache *cache = purge->cache;
    if (has_failed(purge, reply))
        return;

    g_autofree char *said = text_from_bytes(reply->out);
    g_auto(GStrv) lines = g_strsplit(said, "\n", -1);
    bool whole = !purge->jobs->len || g_strv_length(lines) == purge->jobs->len + 1;
    for (guint line = 0, i = 0; i < purge->jobs->len; line++) {
        Job *job = purge->jobs->pdata[i];
        /* The answer may have taken minutes, in which a job can have come to need this one. */
        g_autofree char *why = find_obstacle(purge, job);
        if (why || (why = judge(purge, job, whole ? lines[line] : ""))) {
            spare(purge, job, why);
            g_ptr_array_remove_index(purge->jobs, i);
        } else {
            mark(purge, job);
            i++;
        }
    }
    if (purge->order.job && purge->spared) {
        purge_end(purge, -EPERM);
        return;
    }
    cache->outbox->purge_seq = journal_commit(cache->journal);
    g_queue_push_tail(&cache->outbox->purges, purge);
    purge_pump(cache);
}

static void append_examine(GString *calls, const Job *job)
{
    /* Format 1 recorded a fetch only in words. */
    bool fetched = job->fetched || (!job->plan->fetch_exclude[0] && job->plan->fetch && job->transfer &&
                                    g_str_has_prefix(job->transfer, "fetch to ") &&
                                    !strstr(job->transfer, " failed: ") && !strstr(job->transfer, "; kept "));
    g_string_append_printf(calls, "examine %u", job->record->id);
    append_word(calls, folder_name(job));
    append_word(calls, fetched ? "y" : "n");
    append_word(calls, job_workdir(job) ? job_workdir(job) : "/");
    for (GStrv path = job->plan->fetch_paths; *path; path++)
        append_word(calls, *path);
    g_string_append_c(calls, '\n');
}

static bool is_chosen(const PurgeOrder *order, const Job *job)
{
    if (order->job)
        return job == order->job;
    gint64 ended = job->record && job->record->ended ? job->record->ended : job->changed;
    return job->plan && job->record && !job->purged && job_has_ended(job, NO_TASK) &&
           clock_epoch() - ended >= order->older;
}

static int recall_history(Cache *cache, gint64 since)
{
    g_autoptr(GPtrArray) days = history_days(cache);
    int result = 0;
    for (guint i = 0; i < days->len; i++) {
        int error = jobs_recall_day(cache->jobs, days->pdata[i], since);
        result = error ? error : result;
    }
    return result;
}

int purge(Cache *cache, const PurgeOrder *order, Requester requester)
{
    if (*requester.outcome)
        return outcome_result(cache, *requester.outcome);
    /* Only a new squeue shows a job that has been requeued, or one that has just come to need these. */
    int error = poller_refresh(cache, requester.since);
    if (error || (!order->job && (error = recall_history(cache, requester.since))))
        return error;

    Purge *purge = g_new(Purge, 1);
    *purge = (Purge){.cache = cache,
                     .order = *order,
                     .stage_dir = g_strdup(order->stage_dir),
                     .who = g_strdup(requester.who),
                     .jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_unref),
                     .outcome = outcome_issue(requester)};
    GString *calls = g_string_new(NULL);
    GPtrArray *known = jobs_known(cache->jobs);
    for (guint i = 0; i < known->len; i++) {
        Job *job = known->pdata[i];
        if (!is_chosen(order, job))
            continue;
        g_autofree char *why = find_obstacle(purge, job);
        if (why) {
            spare(purge, job, why);
        } else {
            g_ptr_array_add(purge->jobs, job_ref(job));
            append_examine(calls, job);
        }
    }
    if (order->job && !purge->jobs->len) {
        g_string_free(calls, TRUE);
        purge_end(purge, -EPERM);
    } else {
        ask(cache, purge->stage_dir, calls, examined, purge);
    }
    return NOT_YET;
}
