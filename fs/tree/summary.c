#include "fs/tree/summary.h"

#include "cache/jobs/files.h"
#include "cache/poller/poller.h"
#include "fs/views/views.h"

/* Returns whether the detail is still to come for one of the newest jobs in that phase. */
static bool lacks(Request *request, Cache *cache, Detail detail, Phase phase, guint most)
{
    GPtrArray *listed = jobs_listed(cache->jobs);

    for (guint left = listed->len; left > 0 && most > 0; left--) {
        Job *job = listed->pdata[left - 1];
        if (!job->record || job_phase(job, NO_TASK) != phase || (detail == DETAIL_METRICS && job->tasks) ||
            (detail == DETAIL_PROGRESS && !(job->plan && job->plan->status_file)))
            continue;
        /* One at a time, which details_need() takes for a walk and fetches in batches. */
        int error = job_files_load_names(cache->jobs, job);
        if ((error ? error : details_need(cache->details, job, NO_TASK, detail, request->since)) == NOT_YET)
            return true;
        most--;
    }
    return false;
}

int summary_await_phases(Request *request, Tree *tree)
{
    int error = poller_need_all(tree->cache, request->since);
    bool waits = error == NOT_YET || lacks(request, tree->cache, DETAIL_PROGRESS, PHASE_DONE, G_MAXUINT);
    return unless_timed_out(request, waits ? NOT_YET : error);
}

/* A browser reads no more than the size that it saw before opening, so what the page links must be whole. */
int summary_await_overview(Request *request, Tree *tree)
{
    Cache *cache = tree->cache;
    bool waits = details_need_topic(cache->details, TOPIC_GPUS, request->since) == NOT_YET;
    int error = summary_await_phases(request, tree);

    if (error)
        return error;
    waits |= lacks(request, cache, DETAIL_LOG_END, PHASE_ERROR, OVERVIEW_DETAILED_ROWS);
    waits |= lacks(request, cache, DETAIL_METRICS, PHASE_RUNNING, OVERVIEW_CURVES);
    return unless_timed_out(request, waits ? NOT_YET : 0);
}
