#include "cache/outbox/copy.h"

#include "cache/details/storage.h"
#include "cache/events.h"

#include <string.h>

enum {
    COPY_TIMEOUT_MS = 60 * 60 * 1000
};

typedef struct {
    Cache *cache;
    Job *job;
} Showing;

bool copy_is_lazy(const Job *job)
{
    return job->plan && job->plan->sync && job->plan->sync->copy && job->digest && !job->purged;
}

/* The job's own copy.sh, which suits the release that submitted it. */
static LinkRequest request_for(const char *const *verb_and_folder)
{
    return (LinkRequest){
        .lane = LANE_FILES,
        .script = "[ ! -e \"$2/.slurmfs/copy.sh\" ] || exec /bin/sh \"$2/.slurmfs/copy.sh\" \"$@\"",
        .args = verb_and_folder,
        .timeout_ms = COPY_TIMEOUT_MS,
        .slow = true,
    };
}

static void shown(const LinkReply *reply, void *data)
{
    g_autofree Showing *showing = data;
    g_autoptr(Job) job = showing->job;
    if (!reply->error && reply->status)
        events_add(showing->cache, job, NULL, "its copy of the project cannot be made: %.*s",
                   (int)strcspn(reply->err, "\n"), reply->err);
    question_answer(job->copy_shown, reply->error ? -EHOSTUNREACH : reply->status ? -EIO : 0);
    cache_news(showing->cache);
}

static int need(Cache *cache, Job *job, const char *verb, gint64 since, gint64 expired_at)
{
    if (!copy_is_lazy(job))
        return 0;
    if (!job->copy_shown)
        job->copy_shown = job_attach(job, "copy_shown", sizeof(Question), g_free);
    Question *question = job->copy_shown;
    if (!question->running && question->began_at >= expired_at &&
        question_serves(question, since, G_MAXINT64, 0))
        return question->error;
    if (!question->running) {
        LinkRequest request = request_for((const char *[]){verb, job->plan->staging_dir, NULL});
        question_ask(question);
        link_request(cache->link, &request, shown,
                     g_memdup(&(Showing){cache, job_ref(job)}, sizeof(Showing)));
    }
    return NOT_YET;
}

int copy_need_filled(Cache *cache, Job *job, gint64 since)
{
    return need(cache, job, "show", since, 0);
}

int copy_need_own(Cache *cache, Job *job, gint64 since)
{
    return need(cache, job, "own", since, since);
}

void copy_begin_early(Cache *cache, Job *job)
{
    Job **last = &cache->outbox->copied_early;

    if (!copy_is_lazy(job) || job->copy_shown ||
        (*last && ((*last)->copy_shown->running || job_phase(*last, NO_TASK) == PHASE_PENDING)))
        return;
    g_clear_pointer(last, job_unref);
    *last = job_ref(job);
    copy_need_own(cache, job, clock_now());
}

static void shared(const LinkReply *reply, void *data)
{
    OutboxEntry *entry = data;
    storage_forget(entry->cache);
    entry_end(entry, reply->error, OWED_SHARE);
}

void copy_share(OutboxEntry *entry)
{
    LinkRequest request = request_for((const char *[]){"share", entry->job->plan->staging_dir, NULL});
    request.priority = PRIORITY_BULK;
    turns_request(&entry->cache->outbox->disk_work, entry->cache->link, &request, shared,
                  entry_begin(entry, ENTRY_TRANSFERRING));
}
