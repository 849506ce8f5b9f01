/* Gives each job in the queue its turn, whenever there is news. */
#include "cache/outbox/outbox.h"

#include "cache/jobs/pieces.h"
#include "cache/outbox/cleanup.h"
#include "cache/outbox/later.h"
#include "cache/outbox/send.h"
#include "cache/poller/poller.h"
#include "remote/base/invariant.h"

/*
 * What a job that has been through sbatch can be owed, the most urgent first. A crash or a lost answer
 * repeats a step, so doing it twice must be harmless.
 */
static const struct {
    Owed what;
    bool needs_id;  /* it waits until Slurm has the job */
    bool needs_end; /* it waits until job_has_ended() */
    void (*step)(OutboxEntry *entry);
} duties[] = {
    {OWED_CANCEL, true, false, control_cancel_withdrawn},
    {OWED_PROTECTION, true, false, control_tell_protection},
    {OWED_RETARGET, true, false, after_retarget},
    {OWED_SECRETS, false, true, cleanup_remove_secrets},
    {OWED_IMPORT_REPORT, true, true, cleanup_report_import},
    {OWED_FETCH, true, true, fetch_as_planned},
    {OWED_PURGE, true, true, purge_remove},
    {OWED_SHARE, true, true, copy_share},
    {OWED_SEARCH, false, true, cleanup_end_search},
};

typedef void (*Step)(OutboxEntry *entry);

static bool fetches_meanwhile(const Job *job)
{
    return job->owed & OWED_FETCH && job->record && job->plan->fetch_every;
}

/* Both wait most of the time, so neither may keep the other from its turn. */
static void step_meanwhile(OutboxEntry *entry)
{
    if (pieces_are_owed(entry->job))
        later_step(entry);
    if (entry->state == ENTRY_READY && fetches_meanwhile(entry->job))
        fetch_meanwhile(entry);
}

/* NULL if there is nothing to do for the job now. */
static Step next_step(const Job *job)
{
    if (job_is_submitting(job) || submission_state(job) == SUBMISSION_DRY_RUN)
        return send_step;
    for (size_t i = 0; job->owed && i < G_N_ELEMENTS(duties); i++)
        if (job->owed & duties[i].what && (job->record || !duties[i].needs_id) &&
            (!duties[i].needs_end || job_has_ended(job, NO_TASK)))
            return duties[i].step;
    return pieces_are_owed(job) || fetches_meanwhile(job) ? step_meanwhile : NULL;
}

void outbox_notice(Cache *cache, Job *job)
{
    /* This covers a job that runs again after its fetch, too. */
    if (job->record && job->plan && !state_is_final(job->record->state) && job_is_live(job)) {
        job->fetched = false;
        job->purged = 0;
        queue_drop_owed(job, OWED_PURGE);
        queue_owe(cache, job, (job->plan->fetch ? OWED_FETCH : 0) | (copy_is_lazy(job) ? OWED_SHARE : 0));
    }
    if (job->record && job->protected != job->protected_there && !(job->owed & OWED_PROTECTION))
        queue_owe(cache, job, OWED_PROTECTION);
    if (next_step(job))
        queue_add(cache, job);
}

static void entry_free(void *data)
{
    job_unref(((OutboxEntry *)data)->job);
    g_free(data);
}

void outbox_pump(Cache *cache)
{
    Outbox *outbox = cache->outbox;

    for (GList *link = outbox->entries.head, *next = NULL; link && outbox->started; link = next) {
        OutboxEntry *entry = link->data;
        /* A request about an earlier save may still be out, and recording this one does not wait for it. */
        if (entry->job->life == JOB_RECORDING)
            submission_advance(cache, entry->job);
        Step step = next_step(entry->job);
        if (entry->state == ENTRY_AWAITING_SQUEUE)
            entry_resume_search(entry);
        else if (step && entry->state == ENTRY_READY && cache_has_reached(cache, entry->retry_at) &&
                 (step == send_step || (cache_is_connected(cache) && queue_has_room(cache))))
            step(entry);

        next = link->next;
        if (entry->state == ENTRY_READY && !entry->sync && !next_step(entry->job)) {
            g_queue_delete_link(&outbox->entries, link);
            g_hash_table_remove(outbox->by_job, entry->job);
        }
    }
    purge_pump(cache);
}

/* A submission that is not under way itself waits for others, for their ids or for their room on the link. */
static bool is_obstructed(const OutboxEntry *entry)
{
    Cache *cache = entry->cache;
    for (GList *link = cache->outbox->entries.head; link && entry->state == ENTRY_READY && !entry->sync;
         link = link->next)
        if (((OutboxEntry *)link->data)->failures && job_is_submitting(((OutboxEntry *)link->data)->job))
            return true;
    bool waits_for_offer = entry->job->notice && !entry->job->offer && entry->state == ENTRY_READY;
    return entry->failures || waits_for_offer || (entry->resolving_since && poller_info(cache).error);
}

OutboxState outbox_state(Cache *cache, const Job *job)
{
    SubmissionState state = submission_state(job);
    const OutboxEntry *entry = queue_find(cache, job);

    if (next_step(job) != send_step)
        return OUTBOX_IDLE;
    if (state == SUBMISSION_SNAPSHOTTING || (state == SUBMISSION_RECORDING && job->plan->sync))
        return OUTBOX_CAPTURING;
    if (state == SUBMISSION_RECORDING)
        return OUTBOX_SENDING;
    if (!cache_is_connected(cache) || !cache->outbox->started || !entry || is_obstructed(entry))
        return OUTBOX_OBSTRUCTED;
    return state == SUBMISSION_SYNCING || entry->behind_sync ? OUTBOX_SYNCING : OUTBOX_SENDING;
}

bool outbox_is_fetching(Cache *cache, const Job *job)
{
    bool reporting = job->owed & OWED_IMPORT_REPORT && cache_is_connected(cache);
    return (job->owed & OWED_FETCH || reporting) && cache->outbox->started;
}

void outbox_link_up(Cache *cache)
{
    for (GList *link = cache->outbox->entries.head; link; link = link->next)
        entry_retry_at(link->data, 0);
}

Outbox *outbox_new(Cache *cache)
{
    Outbox *outbox = g_new0(Outbox, 1);
    outbox->by_job = g_hash_table_new_full(NULL, NULL, NULL, entry_free);
    outbox->projects = projects_new(cache->link, cache->options.mountpoint, cache->options.cache_dir,
                                    cache->options.link.timeout_ms);
    return outbox;
}

void outbox_start(Cache *cache)
{
    GPtrArray *known = jobs_known(cache->jobs);
    cache->outbox->started = !cache->options.read_only;
    for (guint i = 0; i < known->len; i++)
        outbox_notice(cache, known->pdata[i]);
}

void outbox_stop(Cache *cache)
{
    cache->outbox->started = false;
    for (GList *link = cache->outbox->entries.head; link; link = link->next)
        if (((OutboxEntry *)link->data)->state == ENTRY_AWAITING_SQUEUE)
            entry_resume_search(link->data);
    g_clear_pointer(&cache->outbox->projects, projects_free);
    purge_pump(cache);
}

void outbox_free(Outbox *outbox)
{
    INVARIANT(!outbox->purges.length);
    g_clear_pointer(&outbox->copied_early, job_unref);
    g_queue_clear(&outbox->entries);
    g_hash_table_unref(outbox->by_job);
    g_free(outbox);
}
