/* Which source answers for which detail, and the topics of cluster/. */
#include "cache/details/details.h"

#include "cache/details/answers.h"
#include "remote/base/work.h"
#include "remote/slurm/topics.h"

#include <string.h>

/* A script that only slurmctld has costs a call of its own. Each such pause in asking allows one more. */
#define SCRIPT_PAUSE (2 * G_TIME_SPAN_SECOND)

enum {
    SCRIPT_BURST = 5
};

typedef struct {
    Details *details;
    json_t *topics;
    int error;
    gint64 asked_at, answered_at;
    gint64 as_of; /* of `topics`, in seconds since 1970 */
    bool fetching;
} Surveyed;

struct Details {
    Link *link;
    Answers *answers;
    gint64 max_age, expired_at;
    void (*news)(void *data);
    void *data;
    Surveyed surveys[SURVEY_QUEUE + 1];
    gint64 script_allowance, script_wanted_at;
    GBytes *nothing, *no_script, *not_batch, *script_later;
};

static const Source *const sources[] = {
    [DETAIL_USAGE] = &usage_source,           [DETAIL_LOG_END] = &log_end_source,
    [DETAIL_HIGHLIGHTS] = &highlights_source, [DETAIL_LAST_HIGHLIGHTS] = &last_highlights_source,
    [DETAIL_SCRIPT] = &stored_script_source,  [DETAIL_PROGRESS] = &progress_source,
    [DETAIL_CHECK] = &check_source,
};

static const struct {
    Survey survey;
    const char *name;
} topics[] = {
    [TOPIC_PARTITIONS] = {SURVEY_NODES, "partitions"},
    [TOPIC_NODES] = {SURVEY_NODES, "nodes"},
    [TOPIC_GPUS] = {SURVEY_NODES, "gpus"},
    [TOPIC_ACCOUNTS] = {SURVEY_ACCOUNTS, "accounts"},
    [TOPIC_QUEUE] = {SURVEY_QUEUE, "queue"},
};

static GBytes *static_text(const char *text)
{
    return g_bytes_new_static(text, strlen(text));
}

Details *details_new(Link *link, Jobs *jobs, unsigned max_age_ms, void (*news)(void *data), void *data)
{
    Details *details = g_new(Details, 1);
    gint64 max_age = max_age_ms * G_TIME_SPAN_MILLISECOND;

    *details = (Details){
        .link = link,
        .answers = answers_new(link, jobs, max_age, news, data),
        .max_age = max_age,
        .news = news,
        .data = data,
        .script_allowance = SCRIPT_BURST,
        .nothing = static_text(""),
        .no_script = static_text(
            "# Slurm no longer has this job's script, and this cluster stores none in its accounting.\n"),
        .not_batch = static_text("# This job has no script: srun or salloc made its allocation.\n"),
        .script_later = static_text(
            "# Not fetched: Slurm gives out this job's script only by a call of its own, and many were\n"
            "# asked for just now. Read this file again in a few seconds.\n"),
    };
    return details;
}

void details_free(Details *details)
{
    if (!details)
        return;
    answers_free(details->answers);
    for (size_t i = 0; i < G_N_ELEMENTS(details->surveys); i++)
        json_decref(details->surveys[i].topics);
    g_bytes_unref(details->nothing);
    g_bytes_unref(details->no_script);
    g_bytes_unref(details->not_batch);
    g_bytes_unref(details->script_later);
    g_free(details);
}

void details_expire(Details *details)
{
    details->expired_at = clock_now();
    answers_expire(details->answers);
}

void details_sweep(Details *details)
{
    answers_sweep(details->answers);
}

static bool is_filled(GBytes *bytes)
{
    return bytes && g_bytes_get_size(bytes);
}

/* A walk never pauses, so however long it is, it gets one burst. */
static bool may_ask_for_script(Details *details)
{
    gint64 now = clock_now();
    gint64 allowance =
        MIN(details->script_allowance + (now - details->script_wanted_at) / SCRIPT_PAUSE, SCRIPT_BURST);

    details->script_wanted_at = now;
    details->script_allowance = MAX(allowance - 1, 0);
    return allowance > 0;
}

static GBytes *peek_script(Details *details, Job *job)
{
    GBytes *stored = answers_peek(details->answers, &stored_script_source, job, NO_TASK);
    GBytes *live = answers_peek(details->answers, &live_script_source, job, NO_TASK);

    if (is_filled(stored) || is_filled(live))
        return is_filled(stored) ? stored : live;
    if (!stored_script_source.applies(job, NO_TASK))
        return job->record && !job->record->batch ? details->not_batch : details->nothing;
    if (!stored)
        return NULL;
    return live || !live_script_source.applies(job, NO_TASK) ? details->no_script : details->script_later;
}

static int need_script(Details *details, Job *job, gint64 since)
{
    Answers *answers = details->answers;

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
    int error = answers_need(details->answers, source_for(job, task, detail), job, task, since);
    /* The status file may know of a failure that Slurm does not. */
    if (detail == DETAIL_LOG_END &&
        answers_need(details->answers, &progress_source, job, task, since) == NOT_YET)
        return NOT_YET;
    return error;
}

GBytes *details_peek(Details *details, Job *job, int task, Detail detail)
{
    if (detail == DETAIL_SCRIPT)
        return peek_script(details, job);
    return answers_peek(details->answers, source_for(job, task, detail), job, task);
}

char *details_text(Details *details, Job *job, int task, Detail detail)
{
    GBytes *content = details_peek(details, job, task, detail);

    if (!content && source_for(job, task, detail)->applies(job, task))
        return g_strdup("# Not fetched from the cluster yet.\n");
    return text_from_bytes(content);
}

static void on_survey(int error, json_t *found, void *data)
{
    Surveyed *surveyed = data;

    surveyed->fetching = false;
    surveyed->error = error == -ETIMEDOUT ? -EHOSTUNREACH : error;
    surveyed->answered_at = clock_now();
    if (found) {
        json_decref(surveyed->topics);
        surveyed->topics = json_incref(found);
        surveyed->as_of = clock_epoch();
    }
    surveyed->details->news(surveyed->details->data);
}

int details_need_topic(Details *details, Topic topic, gint64 since)
{
    Surveyed *surveyed = &details->surveys[topics[topic].survey];
    gint64 now = clock_now();
    /* Slurm's own failure is not asked about again at once; a link's costs Slurm nothing. */
    bool fresh = surveyed->error != -EHOSTUNREACH && surveyed->asked_at > details->expired_at &&
                 now - surveyed->answered_at < details->max_age;

    if (surveyed->answered_at && (surveyed->answered_at >= since || (fresh && !surveyed->fetching)))
        return surveyed->topics ? 0 : surveyed->error;
    if (!surveyed->fetching) {
        surveyed->details = details;
        surveyed->fetching = true;
        surveyed->asked_at = now;
        topics_ask(details->link, topics[topic].survey, on_survey, surveyed);
    }
    return NOT_YET;
}

json_t *details_peek_topic(Details *details, Topic topic)
{
    return json_object_get(details->surveys[topics[topic].survey].topics, topics[topic].name);
}

gint64 details_topic_outdated(Details *details, Topic topic)
{
    const Surveyed *surveyed = &details->surveys[topics[topic].survey];
    bool overdue = surveyed->fetching && clock_now() - surveyed->asked_at >= G_TIME_SPAN_SECOND;

    return surveyed->error || overdue || link_info(details->link)->state != LINK_UP ? surveyed->as_of : 0;
}
