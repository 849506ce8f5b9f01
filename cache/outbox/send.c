#include "cache/outbox/send.h"

#include "cache/events.h"
#include "cache/jobs/files.h"
#include "cache/outbox/after.h"
#include "cache/outbox/later.h"
#include "cache/outbox/offer.h"
#include "cache/outbox/room.h"
#include "cache/outbox/submission.h"

#include <string.h>
#include <sys/stat.h>

static const gint64 quick_answer = G_TIME_SPAN_SECOND;

/* sbatch's own words, and where the mount shows what to write instead. */
static void refuse(Cache *cache, Job *job, const char *words)
{
    static const struct {
        const char *phrase, *files;
    } hints[] = {
        {"nvalid partition", "cluster/partitions"},
        {"nvalid account", "cluster/accounts"},
        {"nvalid generic resource", "cluster/gpus"},
        {"node configuration is not available", "cluster/gpus and cluster/nodes"},
    };
    const char *files = NULL;
    for (size_t i = 0; !files && i < G_N_ELEMENTS(hints); i++)
        files = strstr(words, hints[i].phrase) ? hints[i].files : NULL;
    g_autofree char *error = g_strconcat(words, files ? "; see " : NULL, files, NULL);
    submission_reject(cache, job, error);
}

static void take_remarks(Cache *cache, Job *job, const SubmitReply *reply)
{
    for (GStrv warning = reply->warnings; *warning; warning++)
        g_ptr_array_add(job->warnings, g_strdup(*warning));
    if (reply->script && !job->plan->script) {
        job->plan->script = g_strdup(reply->script);
        jobs_store_plan(cache->jobs, job);
    }
}

bool send_awaits_sbatch(Cache *cache, const Job *job)
{
    return job->record || submission_state(job) == SUBMISSION_SENDING;
}

static void accept(Cache *cache, Job *job, guint32 id, gint64 answered_at)
{
    submission_accept(cache, job, id, answered_at);
    after_inherit(cache, job);
    if (queue_find(cache, job))
        room_note_accepted(queue_find(cache, job));
}

void send_found(Cache *cache, Job *job, guint32 id)
{
    if (queue_find(cache, job))
        queue_find(cache, job)->found = id;
    if (job->record)
        later_found(cache, job, id);
    else
        accept(cache, job, id, 0);
}

static void take_refusal(OutboxEntry *entry, const char *words)
{
    Job *job = entry->job;
    g_autofree char *why = offer_refused(entry, words);

    if (why || submission_state(job) == SUBMISSION_WITHDRAWING)
        refuse(entry->cache, job, why ? why : job->error ? job->error : words);
    else
        submission_enter(entry->cache, job, SUBMISSION_QUEUED);
}

static void take_outcome(OutboxEntry *entry, const SubmitReply *reply)
{
    Cache *cache = entry->cache;
    Job *job = entry->job;
    bool first = submission_state(job) == SUBMISSION_SENDING;
    if (first && (reply->outcome == SUBMIT_LATER || reply->outcome == SUBMIT_LOST))
        submission_enter(cache, job, reply->untouched ? SUBMISSION_QUEUED : SUBMISSION_REPEATING);

    switch (reply->outcome) {
    case SUBMIT_ACCEPTED:
        if (*reply->message)
            events_add(cache, job, NULL, "sbatch said: %s", reply->message);
        accept(cache, job, reply->id, clock_now());
        break;
    case SUBMIT_REFUSED:
        take_refusal(entry, reply->message);
        break;
    case SUBMIT_WITHDRAWN:
        submission_reject(cache, job, job->error ? job->error : "the submission was withdrawn; save again");
        break;
    case SUBMIT_LOST:
        submission_not_found(cache, job, reply->message);
        break;
    case SUBMIT_EARLY:
        if (first)
            submission_enter(cache, job,
                             submission_is_unsynced(job) ? SUBMISSION_SYNCING : SUBMISSION_QUEUED);
        break;
    case SUBMIT_LATER:
        if (!cache->closing)
            entry_note_obstacle(entry, reply->message);
        break;
    }
}

static void answered(const SubmitReply *reply, void *data)
{
    OutboxEntry *entry = data;
    Job *job = entry->job;

    entry->cache->outbox->quick = clock_now() - entry->began_at < quick_answer;
    if (reply->outcome == SUBMIT_ACCEPTED)
        take_remarks(entry->cache, job, reply);
    /* squeue may have told first. */
    if (job_is_submitting(job))
        take_outcome(entry, reply);
    entry_end(entry,
              job_is_submitting(job) && reply->outcome != SUBMIT_REFUSED && reply->outcome != SUBMIT_EARLY,
              0);
}

/* After a rejection the directory can be saved again, while a request about the earlier save is still out. */
static bool is_about_this_save(const OutboxEntry *entry)
{
    return outbox_saved_at(entry->job) <= entry->began_at;
}

static void tested(const SubmitReply *reply, void *data)
{
    OutboxEntry *entry = data;
    Job *job = entry->job;

    if (submission_state(job) == SUBMISSION_DRY_RUN && is_about_this_save(entry)) {
        take_remarks(entry->cache, job, reply);
        if (reply->outcome == SUBMIT_REFUSED) {
            refuse(entry->cache, job, reply->message);
        } else {
            g_free(job->notice);
            job->notice = g_strconcat(reply->outcome == SUBMIT_ACCEPTED ? "dry run passed: "
                                                                        : "the dry run did not reach Slurm: ",
                                      reply->message, NULL);
            events_add(entry->cache, job, NULL, "%s", job->notice);
            submission_enter(entry->cache, job, SUBMISSION_IDLE);
        }
    }
    entry_end(entry, false, 0);
}

static void add_file(GPtrArray *files, const char *path, guint32 mode, const char *text)
{
    g_autoptr(GBytes) content = text ? text_to_bytes(g_strdup(text)) : NULL;
    g_ptr_array_add(files, staged_file_new(path, mode, clock_epoch(), content));
}

/* Where the mount runs on the login node, the secrets are among the login's variables. */
static void add_login_sums(GPtrArray *files, const char *sums, GStrv secrets)
{
    g_auto(GStrv) lines = g_strsplit(sums ? sums : "", "\n", -1);
    g_autoptr(GString) text = g_string_new(NULL);
    for (GStrv line = lines; *line; line++) {
        g_autofree char *name = g_strndup(*line, strcspn(*line, " "));
        if (!g_strv_contains((const char *const *)secrets, name))
            g_string_append_printf(text, "%s\n", *line);
    }
    add_file(files, STAGE_LOGIN, S_IFREG | 0600, text->str);
}

/* NULL, with `error`, if a secret is not set in this mount. */
static GPtrArray *gather_files(Cache *cache, const Job *job, char **error)
{
    const Plan *plan = job->plan;
    g_autoptr(GPtrArray) files = job_files_collect(job);
    g_autoptr(GString) secrets = g_string_new(NULL);

    for (GStrv name = plan->secrets; *name && !plan->dry_run; name++) {
        const char *secret =
            plan->secrets_from_file ? g_environ_getenv(plan->secret_values, *name) : g_getenv(*name);
        if (!secret) {
            *error = g_strdup_printf(
                plan->secrets_from_file
                    ? "the mount ended before the secret %s was sent, and slurmfs stores no secrets; save again"
                    : "the secret %s is not set in this mount's environment; export it, mount "
                      "again and save again",
                *name);
            return NULL;
        }
        g_autofree char *value = g_shell_quote(secret);
        g_string_append_printf(secrets, "export %s=%s\n", *name, value);
    }
    add_file(files, STAGE_PRIVATE, S_IFDIR | 0700, NULL);
    add_login_sums(files, link_info(cache->link)->login_sums, plan->secrets);
    if (plan->sync && job->commit)
        add_file(files, STAGE_COMMIT, S_IFREG | 0600, job->commit);
    for (guint i = 0; i < plan->after->len; i++) {
        g_autofree char *link = g_strdup_printf(STAGE_AFTER "%u", i);
        if (((After *)plan->after->pdata[i])->out)
            add_file(files, link, S_IFLNK | 0777, ((After *)plan->after->pdata[i])->out);
    }
    if (plan->script)
        add_file(files, STAGE_SCRIPT, S_IFREG | 0700, plan->script);
    if (secrets->len) {
        /* The first line tells claim.sh what to keep from sbatch. */
        g_autofree char *names = g_strjoinv(" ", plan->secrets);
        g_autofree char *text = g_strconcat("# ", names, "\n", secrets->str, NULL);
        add_file(files, STAGE_SECRETS, S_IFREG | 0600, text);
    }
    for (guint i = 0; i < plan->files->len; i++) {
        const StagedFile *file = plan->files->pdata[i];
        g_ptr_array_add(files, staged_file_new(file->path, file->mode, file->mtime, file->data));
    }
    return g_steal_pointer(&files);
}

/* Whether `error`, of the journal, is 0. A real one counts as a failed attempt. */
static bool journal_allows(OutboxEntry *entry, int error)
{
    const char *cause = journal_error(entry->cache->journal);
    if (error && error != NOT_YET) {
        entry_note_obstacle(entry, cause ? cause : "its files cannot be read from the journal; mount again");
        entry_end(entry, true, 0);
    }
    return !error;
}

static void send_to_sbatch(OutboxEntry *entry)
{
    Cache *cache = entry->cache;
    Job *job = entry->job;
    const Plan *plan = job->plan;
    g_autoptr(GString) dependency = g_string_new(NULL);
    g_autofree char *error = NULL;

    if (!plan->dry_run && after_resolve(entry, dependency, &error) == NOT_YET) {
        entry->room.wanted = false;
        return;
    }
    int offered = !error && offer_is_needed(job) ? offer_make(entry, &error) : 0;
    if ((!error && !journal_allows(entry, offered)) ||
        !journal_allows(entry, job_files_load(cache->jobs, job)))
        return;
    if (plan->dependency)
        g_string_append_printf(dependency, "%s%s", dependency->len ? "," : "", plan->dependency);
    g_autoptr(GPtrArray) files = error ? NULL : gather_files(cache, job, &error);
    if (!files) {
        submission_give_up(cache, job, error);
        return;
    }

    SubmitOrder order = {
        .files = files,
        .prepare = plan->prepare,
        .directory = plan->dry_run && plan->sync ? NULL : plan->workdir,
        .args = (const char *const *)plan->args,
        .dependency = dependency->len ? dependency->str : NULL,
        .test_only = plan->dry_run,
        .return_script = !plan->script,
        .follows_sync = submission_is_unsynced(job),
        .first_sent = submission_may_have_left(job) ? job->created : 0,
    };
    if (submission_state(job) == SUBMISSION_QUEUED || order.follows_sync)
        submission_enter(cache, job, SUBMISSION_SENDING);
    offer_send(entry, &order, plan->dry_run ? tested : answered);
}

static void sync_progressed(const char *text, void *data)
{
    OutboxEntry *entry = data;
    if (!job_is_submitting(entry->job) || !submission_is_unsynced(entry->job))
        return;
    g_free(entry->job->transfer);
    entry->job->transfer = g_strconcat("syncing: ", text, NULL);
    jobs_touch(entry->cache->jobs, entry->job);
}

static void snapshot_taken(void *data)
{
    OutboxEntry *entry = data;
    if (submission_state(entry->job) == SUBMISSION_SNAPSHOTTING && submission_is_unsynced(entry->job))
        submission_enter(entry->cache, entry->job, SUBMISSION_SYNCING);
}

static void note_code(Job *job, const TransferReply *reply)
{
    job->dirty_tree = reply->dirty;
    text_set(&job->commit, reply->commit);
    text_set(&job->digest, reply->digest);
    text_set(&job->transfer, NULL);
}

/* A submission that waits for its sync on the cluster would hold up any other. */
static bool is_alone(const OutboxEntry *entry)
{
    for (GList *link = entry->cache->outbox->entries.head; link; link = link->next)
        if (link->data != entry && job_is_submitting(((OutboxEntry *)link->data)->job))
            return false;
    return queue_has_room_to_claim(entry->cache);
}

static void sync_leaving(const TransferReply *expected, void *data)
{
    OutboxEntry *entry = data;

    if (submission_state(entry->job) != SUBMISSION_SYNCING || entry->sync == SYNC_FOLLOWED ||
        !is_alone(entry))
        return;
    note_code(entry->job, expected);
    entry->sync = SYNC_FOLLOWED;
    send_to_sbatch(entry);
}

static void synced(const TransferReply *reply, void *data)
{
    OutboxEntry *entry = data;
    Cache *cache = entry->cache;
    Job *job = entry->job;
    bool counts = submission_is_unsynced(job) && !job_is_draft(job);

    if (counts)
        submission_set_unsynced(cache, job, false);
    if (counts && !reply->error) {
        note_code(job, reply);
        events_add(cache, job, NULL, "synced: %s", reply->message);
        if (submission_state(job) < SUBMISSION_QUEUED)
            submission_enter(cache, job, SUBMISSION_QUEUED);
    } else if (counts && job_is_submitting(job)) {
        /* Had Slurm taken the job, the sync would have succeeded, and only its answer been lost. */
        g_autofree char *error =
            g_strconcat("the sync failed, so nothing was submitted: ", reply->message, NULL);
        submission_give_up(cache, job, error);
    }
    entry->sync = SYNC_NONE;
    cache_news(cache);
}

static void start_sync(OutboxEntry *entry)
{
    entry->sync = SYNC_OUT;
    entry_retry_at(entry, 0);
    submission_set_unsynced(entry->cache, entry->job, true);
    projects_sync(entry->cache->outbox->projects, entry->job->plan->sync,
                  (TransferCallbacks){sync_progressed, synced, entry, snapshot_taken, sync_leaving});
}

void send_step(OutboxEntry *entry)
{
    Cache *cache = entry->cache;
    Job *job = entry->job;
    int error = submission_advance(cache, job);
    SubmissionState state = submission_state(job);

    /* A rejection gives the files back to the draft, and needs their names for that. */
    if ((entry->sync && state != SUBMISSION_WITHDRAWING) || !journal_allows(entry, error) ||
        !journal_allows(entry, job_files_load_names(cache->jobs, job)))
        return;
    if (state == SUBMISSION_SNAPSHOTTING)
        start_sync(entry);
    else if (!queue_has_room_to_claim(cache) || !(cache_is_connected(cache) || state == SUBMISSION_DRY_RUN))
        return;
    else if (state == SUBMISSION_WITHDRAWING)
        offer_send(entry, &(SubmitOrder){.first_sent = job->created}, answered);
    else if (state == SUBMISSION_DRY_RUN || !after_is_behind_namesake(entry))
        send_to_sbatch(entry);
}
