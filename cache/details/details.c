/* Which source answers for which detail, and the topics of cluster/. */
#include "cache/details/details.h"

#include "cache/details/shared_logs.h"
#include "cache/details/sources.h"
#include "remote/slurm/cluster_info.h"

/* A script that only slurmctld has costs a call of its own. Each such pause in asking allows one more. */
#define SCRIPT_PAUSE (2 * G_TIME_SPAN_SECOND)

enum {
    SCRIPT_BURST = 5
};

/* One request to Slurm, which answers one or more topics. */
typedef struct {
    Cache *cache;
    Question question;
    json_t *topics; /* from the last success */
    gint64 as_of;   /* of `topics`, in seconds since 1970 */
} TopicAnswer;

struct Details {
    Answers answers;
    SharedLogs *shared_logs;
    TopicAnswer topic_answers[CLUSTER_QUEUE + 1];
    gint64 script_allowance, script_wanted_at;
};

static const char unfetched[] = "# Not fetched from the cluster yet.\n";

static const Source *const sources[] = {
    [DETAIL_USAGE] = &usage_source,           [DETAIL_LOG_END] = &log_end_source,
    [DETAIL_HIGHLIGHTS] = &highlights_source, [DETAIL_LAST_HIGHLIGHTS] = &last_highlights_source,
    [DETAIL_SCRIPT] = &stored_script_source,  [DETAIL_PROGRESS] = &progress_source,
    [DETAIL_CHECK] = &check_source,           [DETAIL_GPUS] = &gpus_source,
    [DETAIL_METRICS] = &metrics_source,
};

static const struct {
    ClusterQuery group;
    const char *name;
} topics[] = {
    [TOPIC_PARTITIONS] = {CLUSTER_NODES, "partitions"},
    [TOPIC_NODES] = {CLUSTER_NODES, "nodes"},
    [TOPIC_GPUS] = {CLUSTER_NODES, "gpus"},
    [TOPIC_ACCOUNTS] = {CLUSTER_ACCOUNTS, "accounts"},
    [TOPIC_QUEUE] = {CLUSTER_QUEUE, "queue"},
};

Details *details_new(Cache *cache)
{
    Details *details = g_new0(Details, 1);

    answers_init(&details->answers, cache);
    details->script_allowance = SCRIPT_BURST;
    details->shared_logs = shared_logs_new(cache->jobs);
    return details;
}

void details_free(Details *details)
{
    if (!details)
        return;
    answers_clear(&details->answers);
    shared_logs_free(details->shared_logs);
    for (size_t i = 0; i < G_N_ELEMENTS(details->topic_answers); i++)
        json_decref(details->topic_answers[i].topics);
    g_free(details);
}

void details_sweep(Details *details)
{
    answers_sweep(&details->answers);
    shared_logs_sweep(details->shared_logs);
}

void details_notice(Details *details, Job *job)
{
    shared_logs_notice(details->shared_logs, job);
}

void details_start(Details *details)
{
    GPtrArray *known = jobs_known(details->answers.cache->jobs);
    for (guint i = 0; i < known->len; i++)
        details_notice(details, known->pdata[i]);
}

static bool is_filled(GBytes *bytes)
{
    return bytes && g_bytes_get_size(bytes);
}

/* A program that walks through the jobs never pauses, so it gets SCRIPT_BURST calls however long it runs. */
static bool may_ask_for_script(Details *details)
{
    gint64 now = clock_now();
    gint64 allowance =
        MIN(details->script_allowance + (now - details->script_wanted_at) / SCRIPT_PAUSE, SCRIPT_BURST);

    details->script_wanted_at = now;
    details->script_allowance = MAX(allowance - 1, 0);
    return allowance > 0;
}

/* The script, or a comment on why there is none. */
static char *script_text(Details *details, Job *job)
{
    GBytes *stored = answers_peek(&details->answers, &stored_script_source, job, NO_TASK);
    GBytes *live = answers_peek(&details->answers, &live_script_source, job, NO_TASK);

    if (is_filled(stored) || is_filled(live))
        return text_from_bytes(is_filled(stored) ? stored : live);
    if (job->record && !job->record->batch)
        return g_strdup("# This job has no script: srun or salloc made its allocation.\n");
    if (!stored_script_source.applies(job, NO_TASK))
        return g_strdup("");
    if (!stored)
        return g_strdup(unfetched);
    if (live || !live_script_source.applies(job, NO_TASK))
        return g_strdup(
            "# Slurm no longer has this job's script, and this cluster stores none in its accounting.\n");
    return g_strdup(
        "# Not fetched: Slurm gives out this job's script only by a call of its own, and many were\n"
        "# asked for just now. Read this file again in a few seconds.\n");
}

static int need_script(Details *details, Job *job, gint64 since)
{
    Answers *answers = &details->answers;

    if (is_filled(answers_peek(answers, &live_script_source, job, NO_TASK)))
        return answers_need(answers, &live_script_source, job, NO_TASK, since);
    int stored = answers_need(answers, &stored_script_source, job, NO_TASK, since);
    if (stored == NOT_YET || is_filled(answers_peek(answers, &stored_script_source, job, NO_TASK)))
        return stored;
    if (!answers_is_settled(answers, &live_script_source, job, NO_TASK, since) &&
        !may_ask_for_script(details))
        return stored;
    int live = answers_need(answers, &live_script_source, job, NO_TASK, since);
    return live || is_filled(answers_peek(answers, &live_script_source, job, NO_TASK)) ? live : stored;
}

/* An array's own highlights are its tasks' last ones. */
static const Source *source_for(const Job *job, int task, Detail detail)
{
    return detail == DETAIL_HIGHLIGHTS && task == NO_TASK && job->record && job->record->shape == SHAPE_ARRAY
               ? &last_highlights_source
               : sources[detail];
}

int details_need(Details *details, Job *job, int task, Detail detail, gint64 since)
{
    if (detail == DETAIL_SCRIPT)
        return need_script(details, job, since);
    int error = answers_need(&details->answers, source_for(job, task, detail), job, task, since);
    /* The status file may know of a failure that Slurm does not. */
    if (detail == DETAIL_LOG_END &&
        answers_need(&details->answers, &progress_source, job, task, since) == NOT_YET)
        return NOT_YET;
    return error;
}

GBytes *details_peek(Details *details, Job *job, int task, Detail detail)
{
    return answers_peek(&details->answers, source_for(job, task, detail), job, task);
}

char *details_text(Details *details, Job *job, int task, Detail detail)
{
    if (detail == DETAIL_SCRIPT)
        return script_text(details, job);
    GBytes *content = details_peek(details, job, task, detail);
    bool missing = !content && source_for(job, task, detail)->applies(job, task);
    return missing ? g_strdup(unfetched) : text_from_bytes(content);
}

static void on_topics(int error, json_t *found, void *data)
{
    TopicAnswer *answer = data;

    question_answer(&answer->question, error == -ETIMEDOUT ? -EHOSTUNREACH : error);
    if (found) {
        json_decref(answer->topics);
        answer->topics = json_incref(found);
        answer->as_of = clock_epoch();
    }
    cache_news(answer->cache);
}

int details_need_topic(Details *details, Topic topic, gint64 since)
{
    TopicAnswer *answer = &details->topic_answers[topics[topic].group];
    Question *question = &answer->question;
    Cache *cache = answer->cache = details->answers.cache;
    /* Slurm's own failure lasts as long as an answer would, so that Slurm is not asked again at once. */
    gint64 lifetime = question->began_at > cache->expired_at ? cache_max_age(cache) : 0;

    if (question_serves(question, since, lifetime, 0) || question_failure(question, since, lifetime))
        return answer->topics ? 0 : question->error;
    if (!question->running) {
        question_ask(question);
        cluster_info_ask(cache->link, topics[topic].group, on_topics, answer);
    }
    return NOT_YET;
}

json_t *details_peek_topic(Details *details, Topic topic)
{
    return json_object_get(details->topic_answers[topics[topic].group].topics, topics[topic].name);
}

gint64 details_topic_outdated(Details *details, Topic topic)
{
    const TopicAnswer *answer = &details->topic_answers[topics[topic].group];
    bool overdue = answer->question.running && clock_now() - answer->question.asked_at >= G_TIME_SPAN_SECOND;

    return answer->question.error || overdue || !cache_is_connected(details->answers.cache) ? answer->as_of
                                                                                            : 0;
}
