#include "cache/poller/marks_watch.h"

#include "cache/events.h"
#include "cache/jobs/attempts.h"
#include "cache/jobs/pieces.h"
#include "remote/slurm/submit.h"

#include <string.h>

enum {
    MAX_MARKS = 16 << 20,
    SLICE = 256 << 10, /* as much is parsed in one turn of the loop */
    EARLY_POLLS = 4,
};

typedef struct {
    Job *job;
    int waiters;
    gint64 wanted_at; /* since when its marks are to be read; else 0 */
    MarksRead done;

    Log *log;
    bool followed;
    GPtrArray *marks; /* of the first `parsed` bytes */
    guint64 parsed;
    bool holes;

    guint compared;  /* how many marks it had when they were last compared with Slurm's word */
    bool awaits_end; /* they are ahead of Slurm by its end, not only by its start */
    int early_polls; /* how many that may still cause */
} Watched;

typedef struct MarksWatch {
    GHashTable *by_job, *by_log; /* of Watched */
} MarksWatch;

static void watched_free(void *data)
{
    Watched *watched = data;
    if (watched->followed)
        log_unfollow(watched->log);
    g_clear_pointer(&watched->log, log_unref);
    g_ptr_array_unref(watched->marks);
    job_unref(watched->job);
    g_free(watched);
}

static Watched *watched_get(Cache *cache, Job *job)
{
    Watched *watched = g_hash_table_lookup(cache->marks_watch->by_job, job);
    if (!watched) {
        watched = g_new(Watched, 1);
        *watched = (Watched){job_ref(job), .marks = marks_parse("", 0)};
        g_hash_table_insert(cache->marks_watch->by_job, job, watched);
    }
    cache_news(cache);
    return watched;
}

void marks_watch_read(Cache *cache, Job *job, MarksRead done)
{
    Watched *watched = watched_get(cache, job);
    if (!watched->wanted_at)
        watched->wanted_at = clock_now();
    if (done)
        watched->done = done;
}

void marks_watch_count_waiter(Cache *cache, Job *job, int change)
{
    watched_get(cache, job)->waiters += change;
}

void marks_watch_log_changed(Cache *cache, Log *log, bool rewritten)
{
    Watched *watched = g_hash_table_lookup(cache->marks_watch->by_log, log);
    if (watched && rewritten) {
        g_ptr_array_set_size(watched->marks, 0);
        watched->parsed = watched->holes = 0;
    }
    if (watched)
        marks_watch_read(cache, watched->job, NULL);
}

static void note_attempt(Cache *cache, Job *job, const Mark *mark)
{
    const Record *record = job_record(job, mark->task);
    bool over = mark->kind != MARK_START || (record && mark->restart < record->restarts);
    if (mark->kind == MARK_EXIT || !over || job->plan->pack)
        return;

    Attempt *attempt = attempts_get(job, mark->task, mark->restart);
    if (!attempt)
        return;
    if (mark->kind == MARK_START && !attempt->started) {
        attempt->started = mark->time;
        text_set(&attempt->nodes, mark->detail);
    } else if (mark->kind != MARK_START && g_strcmp0(attempt->cause, mark->detail) != 0) {
        attempt->ended = mark->time;
        text_set(&attempt->cause, mark->detail);
        g_autofree char *id = job_id(job, mark->task);
        events_add(cache, job, NULL, "%s of %s after attempt %d: %s",
                   mark->kind == MARK_RETRY ? "retry" : "checkpoint", id, mark->restart + 1, mark->detail);
    } else {
        return;
    }
    jobs_touch(cache->jobs, job);
}

static bool is_behind(const Watched *watched)
{
    const Job *job = watched->job;
    return watched->awaits_end ? !job_has_ended(job, NO_TASK) : job_phase(job, NO_TASK) == PHASE_PENDING;
}

/* Only the start and the end of a whole array are worth an early poll, or its tasks would set the pace. */
static bool is_newly_ahead(Watched *watched)
{
    const Job *job = watched->job;
    const GPtrArray *marks = watched->marks;
    guint exits = 0, tasks = job->record->shape == SHAPE_ARRAY ? pieces_count_slots(job) : 1;
    const Mark *last = marks->len > watched->compared ? marks->pdata[marks->len - 1] : NULL;

    watched->compared = marks->len;
    if (!last || last->kind == MARK_RETRY || last->kind == MARK_CHECKPOINT)
        return false;
    for (guint i = 0; i < marks->len; i++)
        exits += ((Mark *)marks->pdata[i])->kind == MARK_EXIT;
    watched->awaits_end = last->kind == MARK_EXIT && exits >= tasks;
    watched->early_polls = is_behind(watched) ? EARLY_POLLS : 0;
    return watched->early_polls;
}

/* Adds the whole lines that are new to `marks`. */
static int parse_more(Cache *cache, Watched *watched)
{
    g_autoptr(GBytes) content = NULL;
    gsize size = 0;
    int error = log_refresh(watched->log, LOG_CONTENT, watched->wanted_at);
    if (!error && watched->done && !log_is_fresh(watched->log, LOG_CONTENT, watched->wanted_at))
        error = -EHOSTUNREACH;
    if (error || (error = log_read(watched->log, watched->parsed, SLICE, watched->wanted_at, &content)))
        return error;

    const char *text = g_bytes_get_data(content, &size), *end = size ? memrchr(text, '\n', size) : NULL;
    g_ptr_array_extend_and_steal(watched->marks, marks_parse(text, size));
    watched->holes |= size && memchr(text, '\0', size);
    watched->parsed += end ? (gsize)(end + 1 - text) : size / SLICE * SLICE;
    if (size < SLICE || watched->parsed >= MAX_MARKS)
        return 0;
    cache_news(cache);
    return NOT_YET;
}

static bool read_marks(Cache *cache, Watched *watched)
{
    int error = parse_more(cache, watched);
    if (error == NOT_YET)
        return false;

    MarksRead done = watched->done;
    watched->wanted_at = 0;
    watched->done = NULL;
    for (guint i = 0; !error && i < watched->marks->len; i++)
        note_attempt(cache, watched->job, watched->marks->pdata[i]);
    if (done)
        done(cache, watched->job, error ? NULL : watched->marks, watched->holes);
    return !done && !error && watched->waiters && is_newly_ahead(watched);
}

static bool step(Cache *cache, Watched *watched)
{
    const Job *job = watched->job;
    bool follow = watched->waiters && job->record && job->plan && job->plan->marks && job_is_live(job);

    if (!watched->log && (follow || watched->wanted_at)) {
        g_autofree char *path = g_build_filename(job->plan->staging_dir, STAGE_MARKS, NULL);
        watched->log = logs_get(cache->logs, path, "marks");
        g_hash_table_insert(cache->marks_watch->by_log, watched->log, watched);
    }
    if (follow && !watched->followed) {
        log_follow(watched->log);
        marks_watch_read(cache, watched->job, NULL);
    } else if (!follow && watched->followed) {
        log_unfollow(watched->log);
    }
    watched->followed = follow;
    return watched->wanted_at && read_marks(cache, watched);
}

bool marks_watch_pump(Cache *cache)
{
    g_autoptr(GList) all = g_hash_table_get_values(cache->marks_watch->by_job);
    bool ahead = false;

    for (GList *item = all; item; item = item->next) {
        Watched *watched = item->data;
        ahead |= step(cache, watched);
        if (!watched->waiters && !watched->wanted_at) {
            g_hash_table_remove(cache->marks_watch->by_log, watched->log);
            g_hash_table_remove(cache->marks_watch->by_job, watched->job);
        }
    }
    return ahead;
}

bool marks_watch_after_poll(Cache *cache)
{
    g_autoptr(GList) all = g_hash_table_get_values(cache->marks_watch->by_job);
    bool ahead = false;

    for (GList *item = all; item; item = item->next) {
        Watched *watched = item->data;
        watched->early_polls = watched->early_polls && is_behind(watched) ? watched->early_polls - 1 : 0;
        ahead |= watched->early_polls > 0;
    }
    return ahead;
}

static gboolean is_live_and_awaited(void *job, void *watched, void *unused)
{
    return ((Watched *)watched)->waiters && job_is_live(job);
}

bool marks_watch_has_live_waiter(Cache *cache)
{
    return g_hash_table_find(cache->marks_watch->by_job, is_live_and_awaited, NULL);
}

MarksWatch *marks_watch_new(void)
{
    MarksWatch *all = g_new(MarksWatch, 1);
    *all = (MarksWatch){g_hash_table_new_full(NULL, NULL, NULL, watched_free), g_hash_table_new(NULL, NULL)};
    return all;
}

void marks_watch_free(MarksWatch *all)
{
    g_hash_table_unref(all->by_job);
    g_hash_table_unref(all->by_log);
    g_free(all);
}
