#include "cache/jobs/jobs.h"

#include "cache/jobs/carried.h"

static void enter(Jobs *jobs, Job *job)
{
    job->key = ++jobs->last_key;
    job->changed = job->changed ? job->changed : job->created;
    job_table_add(jobs, job);
    jobs_store(jobs, job);
}

void jobs_add(Jobs *jobs, Job *job)
{
    enter(jobs, job);
    jobs->hooks.moved(job, PLACE_NOWHERE, jobs->hooks.data);
}

Job *jobs_new_draft(Jobs *jobs, const char *dir)
{
    Job *job = job_new();
    job->dir = g_strdup(dir);
    job_files_start_empty(job);
    jobs_add(jobs, job);
    return job;
}

void jobs_touch(Jobs *jobs, Job *job)
{
    if (jobs_by_key(jobs, job->key) != job)
        return;
    const char *previous = job->last_status;
    /* A save that is being recorded, and a submission that was withdrawn, only pass through DRAFT. */
    bool passing = job->life == JOB_RECORDING || (job_is_draft(job) && job->place == PLACE_NOWHERE);
    job->last_status = g_intern_string(job_status(job, NO_TASK));
    job->used_at = clock_now();
    job_table_index_slurm(jobs, job);
    jobs_store(jobs, job);
    if (previous != job->last_status && !passing) {
        job->changed = clock_epoch();
        jobs->hooks.status(job, previous, jobs->hooks.data);
    }
    jobs->hooks.changed(job, jobs->hooks.data);

    Job *owner = job->place == PLACE_KEPT ? jobs_by_key(jobs, job->owner) : NULL;
    for (guint i = 0; owner && i < owner->kept_runs->len; i++) {
        Job *later = owner->kept_runs->pdata[i];
        if (later->key > job->key && later->carried_state) {
            carried_follow(later, job);
            jobs_store(jobs, later);
            jobs->hooks.changed(later, jobs->hooks.data);
        }
    }
    if (owner && owner->record) {
        carried_follow(owner, job);
        jobs_release_kept_runs(jobs, owner, false);
        jobs_touch(jobs, owner);
    }
    if (job->place == PLACE_NOWHERE && !job_is_open(job)) {
        job_files_erase(jobs, job);
        job_table_remove(jobs, job);
    }
}

void jobs_release_kept_runs(Jobs *jobs, Job *job, bool all)
{
    for (guint left = job->kept_runs->len; left > 0; left--)
        if (all || !job_is_live(job->kept_runs->pdata[left - 1]))
            jobs_move(jobs, job->kept_runs->pdata[left - 1], PLACE_HISTORY, NULL);
}

void jobs_move(Jobs *jobs, Job *job, JobPlace place, const char *dir)
{
    JobPlace from = job->place;
    if (place != PLACE_JOBS) {
        jobs_release_kept_runs(jobs, job, true);
        carried_stop_following(job);
    }
    job_table_set_place(jobs, job, place, dir);
    if (from != place)
        jobs->hooks.moved(job, from, jobs->hooks.data);
    jobs_touch(jobs, job);
}

char *jobs_free_name(Jobs *jobs, const char *name, guint32 id)
{
    g_autofree char *component = text_component(name, 200);
    char *dir = g_strdup_printf("%s-%u", component, id);

    for (int copy = 2; jobs_by_name(jobs, dir); copy++) {
        g_free(dir);
        dir = g_strdup_printf("%s.%d-%u", component, copy, id);
    }
    return dir;
}

void jobs_relist(Jobs *jobs, Job *job)
{
    g_autofree char *dir =
        jobs_free_name(jobs, job->record->name ? job->record->name : job->dir, job->record->id);
    g_clear_pointer(&job->successor, job_unref);
    jobs_move(jobs, job, PLACE_JOBS, dir);
}

Job *jobs_succeed(Jobs *jobs, Job *job, bool keep)
{
    Job *next = job_new();
    next->dir = g_strdup(job->dir);
    next->protected = job->protected;
    next->replaces = job->key;
    g_string_assign(next->events, job->events->str);

    job->successor = job_ref(next);
    enter(jobs, next);
    while (job->kept_runs->len) {
        Job *run = g_ptr_array_steal_index(job->kept_runs, 0);
        run->owner = next->key;
        g_ptr_array_add(next->kept_runs, run);
        jobs_store(jobs, run);
    }
    job->owner = keep ? next->key : 0;
    job_table_set_place(jobs, job, keep ? PLACE_KEPT : PLACE_HISTORY, NULL);
    next->last_status = job->last_status;
    job_files_copy(jobs, job, next);
    job_files_drop_edits(jobs, job);
    jobs->hooks.moved(job, PLACE_JOBS, jobs->hooks.data);
    jobs_touch(jobs, job);
    return next;
}

void jobs_evict(Jobs *jobs, void (*leaving)(Job *job, void *data), void *data)
{
    /* While commits fail, memory holds the only copy. */
    if (journal_error(jobs->journal))
        return;
    GPtrArray *known = jobs_known(jobs);
    gint64 now = clock_now();
    for (guint i = 0; i < known->len; i++) {
        Job *job = known->pdata[i];
        if (job->place != PLACE_HISTORY || job->references > 1 || job_is_open(job) ||
            now - job->used_at < JOB_UNUSED_AFTER)
            continue;
        leaving(job, data);
        job_table_day(jobs, job->day)->evicted_at = now;
        job_table_remove(jobs, job);
    }
}
