/* DETAIL_SCRIPT's two sources. Either answers with nothing for a job whose script it lacks. */
#include "cache/details/sources.h"
#include "remote/slurm/slurm.h"

/* slurmctld forgets an ended job after MinJobAge: five minutes unless the site says otherwise. */
enum {
    REMEMBERED_AT_MOST = 3600
};

static void on_scripts(const SlurmReply *reply, GHashTable *scripts, void *data)
{
    Batch *batch = data;
    int error = reply->error == -EOPNOTSUPP || reply->error == -EPERM ? 0 : reply->error;

    for (guint i = 0; !error && i < batch->targets->len; i++) {
        Target *target = batch->targets->pdata[i];
        const char *script =
            scripts ? g_hash_table_lookup(scripts, GUINT_TO_POINTER(target->job->record->id)) : NULL;
        target->content = text_to_bytes(g_strdup(script ? script : ""));
        target->final = script;
    }
    batch_finish(batch, error);
}

static void fetch_stored(Batch *batch)
{
    g_autoptr(GArray) ids = batch_ids(batch);
    slurm_stored_scripts(batch->link, ids, on_scripts, batch);
}

static void fetch_live(Batch *batch)
{
    const Target *target = batch->targets->pdata[0];
    slurm_live_script(batch->link, target->job->record->id, on_scripts, batch);
}

static bool has_script(const Job *job, int task)
{
    return job->record && job->record->batch && !(job->plan && job->plan->script);
}

static bool is_remembered(const Job *job, int task)
{
    if (!has_script(job, task))
        return false;
    return !job_has_ended(job, task) || clock_epoch() - job->record->ended < REMEMBERED_AT_MOST;
}

const Source stored_script_source = {"script", .most_targets = 2000, .timeless = true, .applies = has_script,
                                     .fetch = fetch_stored};
/* It shares the other's notes: a script is the same wherever it came from. */
const Source live_script_source = {"script", .most_targets = 1, .timeless = true, .applies = is_remembered,
                                   .fetch = fetch_live};
