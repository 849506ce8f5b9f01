/* DETAIL_CHECK: the user's own command, so it runs only for the job that is read, and at every read. */
#include "cache/details/sources.h"

extern const char custom_check_sh[];

static void on_reply(const LinkReply *reply, void *data)
{
    Batch *batch = data;
    Target *target = batch->targets->pdata[0];

    target->content = g_bytes_ref(reply->out);
    batch_finish(batch, reply->error);
}

static void fetch(Batch *batch)
{
    const Target *target = batch->targets->pdata[0];
    const Plan *plan = target->job->plan;
    g_autofree char *id = job_id(target->job, target->task);
    LinkRequest request = {
        .lane = LANE_FILES,
        .script = custom_check_sh,
        .args = (const char *[]){job_workdir(target->job), plan->check, id ? id : "",
                                 plan->staging_dir ? plan->staging_dir : "", NULL},
        .timeout_ms = 60 * 1000,
        .max_output = 2 << 20,
        .slow = true,
    };
    link_request(batch->link, &request, on_reply, batch);
}

static bool applies(const Job *job, int task)
{
    return job->record && job->plan && job->plan->check && job_workdir(job);
}

const Source check_source = {.most_targets = 1, .always_anew = true, .applies = applies, .fetch = fetch};
