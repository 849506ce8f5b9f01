#include "fs/tree/describe.h"

#include "cache/poller/poller.h"
#include "fs/node/node.h"
#include "fs/views/views.h"
#include "remote/base/words.h"

static void add(Words *files, const char *name, char *taken)
{
    words_add_many(files, name, taken, NULL);
    g_free(taken);
}

/* A detail that cannot be had must not keep the results back, so only NOT_YET counts. */
int job_describe(Job *job, gint64 since, Words *files, void *tree)
{
    Cache *cache = ((Tree *)tree)->cache;
    bool is_array = job->record->shape == SHAPE_ARRAY;

    if (job_files_load_names(cache->jobs, job) == NOT_YET)
        return NOT_YET;
    bool waits = details_need(cache->details, job, NO_TASK, DETAIL_PROGRESS, since) == NOT_YET;
    waits |= is_array && details_need(cache->details, job, NO_TASK, DETAIL_LAST_HIGHLIGHTS, since) == NOT_YET;
    waits |= is_array && ranges_count(job->all_tasks) <= METRICS_MOST_TASKS &&
             details_need(cache->details, job, NO_TASK, DETAIL_METRICS, since) == NOT_YET;
    waits |= details_need(cache->details, job, NO_TASK, DETAIL_GPUS, since) == NOT_YET;
    if (waits)
        return NOT_YET;

    const StagedFile *spec = job_files_find_submitted(job, SPEC_NAME);
    JobView view = view_of(cache->details, job, NO_TASK, poller_info(cache).as_of);
    if (spec)
        add(files, SPEC_NAME, text_from_bytes(spec->data));
    add(files, "info.json", view_info_json(&view));
    if (is_array)
        add(files, "tasks.tsv", view_tasks_tsv(&view));
    return 0;
}
