#include "cache/details/shared_logs.h"

#include "cache/details/forms.h"

#include <string.h>

struct SharedLogs {
    Jobs *jobs;
    GHashTable *writers; /* path -> Writer: of the jobs that have it, the last one to start */
};

typedef struct {
    gint64 job_key;
    Stream stream;
} Writer;

static bool names_job_id(const char *pattern)
{
    for (const char *at = pattern; (at = strchr(at, '%')) && at[1]; at++) {
        at += 1 + strspn(at + 1, G_CSET_DIGITS);
        if (!*at || strchr("jJA", *at))
            return *at;
    }
    return false;
}

/* NULL if no other job can have it. An array goes by the path that its task 0 would have. */
static char *shared_path(const Job *job, Stream stream)
{
    const Record *record = job->record;
    const char *own = stream == STREAM_OUT ? record->output : record->error;
    const char *planned = !job->plan ? NULL : stream == STREAM_OUT ? job->plan->output : job->plan->error;
    const char *pattern = record->output ? own : planned;

    if (!pattern || names_job_id(pattern) || g_str_has_prefix(pattern, "/dev/") ||
        (stream == STREAM_ERR && job_logs_merged(job, NO_TASK)) ||
        (job->plan && g_str_has_prefix(pattern, job->plan->staging_dir)))
        return NULL;
    return log_path_expand(pattern, record, record->shape == SHAPE_ARRAY ? 0 : NO_TASK);
}

static gint64 start_of(const Job *job)
{
    return job->tasks || job_has_started(job, NO_TASK) ? job->record->started : 0;
}

/* `next` is NULL if `job` is the last to have written the log. */
static void set_next(SharedLogs *shared, Job *job, Stream stream, const Job *next)
{
    NextWriter known = next ? (NextWriter){next->record->id, start_of(next)} : (NextWriter){0};
    NextWriter *noted = &job->next_writer[stream];

    if (noted->id == known.id && noted->started == known.started)
        return;
    *noted = known;
    jobs_touch(shared->jobs, job);
}

static void notice_stream(SharedLogs *shared, Job *job, Stream stream)
{
    g_autofree char *path = shared_path(job, stream);
    const Writer *writer = path ? g_hash_table_lookup(shared->writers, path) : NULL;
    Job *last = writer ? jobs_by_key(shared->jobs, writer->job_key) : NULL;
    Stream last_stream = last ? writer->stream : stream;
    gint64 started = path ? start_of(job) : 0;

    if (started && job->next_writer[stream].started && started > job->next_writer[stream].started)
        set_next(shared, job, stream, NULL);
    if (!path || last == job || job->next_writer[stream].started)
        return;
    if (!started) {
        if (last && job_is_live(job) && !shared_log_next_job(shared->jobs, last, last_stream))
            set_next(shared, last, last_stream, job);
    } else if (last && (start_of(last) > started || (start_of(last) == started && last->key > job->key))) {
        set_next(shared, job, stream, last);
    } else {
        Writer now = {job->key, stream};
        g_hash_table_insert(shared->writers, g_steal_pointer(&path), g_memdup(&now, sizeof now));
        if (last)
            set_next(shared, last, last_stream, job);
    }
}

void shared_logs_notice(SharedLogs *shared, Job *job)
{
    for (Stream stream = STREAM_OUT; job->record && stream <= STREAM_ERR; stream++)
        notice_stream(shared, job, stream);
}

static gboolean has_left(void *path, void *writer, void *jobs)
{
    return !jobs_by_key(jobs, ((Writer *)writer)->job_key);
}

void shared_logs_sweep(SharedLogs *shared)
{
    g_hash_table_foreach_remove(shared->writers, has_left, shared->jobs);
}

SharedLogs *shared_logs_new(Jobs *jobs)
{
    SharedLogs *shared = g_new(SharedLogs, 1);
    *shared = (SharedLogs){jobs, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return shared;
}

void shared_logs_free(SharedLogs *shared)
{
    g_hash_table_unref(shared->writers);
    g_free(shared);
}

/* When the run ended, if another job has the path of its log; else 0. */
static gint64 shared_since(const Job *job, int task, Stream stream)
{
    const Record *record = job_record(job, task);
    bool over = job->next_writer[stream].id && job_has_ended(job, task) && job_has_started(job, task);
    return over ? (record->ended ? record->ended : job->changed) : 0;
}

char *shared_log_replacement(const Job *job, int task, Stream stream, gint64 mtime)
{
    const NextWriter *next = &job->next_writer[stream];
    gint64 ended = shared_since(job, task, stream);
    /* A later array need not have this task, or have reached it. */
    bool reached = next->started && (task == NO_TASK || mtime >= next->started);

    if (!ended || !(reached || mtime > ended + DETAILS_CLOCK_SKEW))
        return NULL;
    g_autofree char *path = job_log_path(job, task, stream), *printable = text_printable(path);
    return g_strdup_printf(
        "# slurmfs: this run's log is not shown, since job %u has written to the same file, "
        "%s. Put %%j in the log's name to keep one for each run.\n",
        next->id, printable);
}

bool shared_log_is_doubtful(const Job *job, int task, Stream stream, gint64 mtime)
{
    gint64 ended = shared_since(job, task, stream);
    return ended && mtime >= ended;
}

Job *shared_log_next_job(Jobs *jobs, const Job *job, Stream stream)
{
    const NextWriter *next = &job->next_writer[stream];
    Job *found = next->id && !next->started ? jobs_by_id(jobs, next->id) : NULL;
    return found && job_is_live(found) ? found : NULL;
}
