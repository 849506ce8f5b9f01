#include "cache/jobs/table.h"

#include <string.h>

static int compare_keys(const void *a, const void *b, void *unused)
{
    gint64 left = *(const gint64 *)a, right = *(const gint64 *)b;
    return (left > right) - (left < right);
}

static void day_free(void *data)
{
    Day *day = data;
    g_hash_table_unref(day->by_name);
    g_free(day);
}

Day *job_table_day(Jobs *jobs, const char *name)
{
    Day *day = g_hash_table_lookup(jobs->days, name);
    if (!day) {
        day = g_new0(Day, 1);
        day->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        g_hash_table_insert(jobs->days, g_strdup(name), day);
    }
    return day;
}

static gboolean do_nothing(void *data)
{
    return G_SOURCE_REMOVE;
}

/* For what callers may have borrowed in this turn of the loop. */
static void release_later(void *object, GDestroyNotify release)
{
    if (object)
        g_idle_add_full(G_PRIORITY_DEFAULT, do_nothing, object, release);
}

static void forget_lists(Jobs *jobs)
{
    release_later(g_steal_pointer(&jobs->listed), (GDestroyNotify)g_ptr_array_unref);
    release_later(g_steal_pointer(&jobs->known), (GDestroyNotify)g_ptr_array_unref);
}

static void remove_if(GHashTable *index, const void *key, Job *job)
{
    if (g_hash_table_lookup(index, key) == job)
        g_hash_table_remove(index, key);
}

static void index_place(Jobs *jobs, Job *job)
{
    if (job->place == PLACE_JOBS)
        g_hash_table_insert(jobs->by_name, g_strdup(job->dir), job);
    if (job->place == PLACE_KEPT && jobs_by_key(jobs, job->owner))
        g_ptr_array_add(jobs_by_key(jobs, job->owner)->kept_runs, job);
    if (job->place == PLACE_HISTORY) {
        if (!job->day)
            job->day = job_day(job);
        g_hash_table_insert(job_table_day(jobs, job->day)->by_name, job_history_name(job), job);
    }
    forget_lists(jobs);
}

static void unindex_place(Jobs *jobs, Job *job)
{
    remove_if(jobs->by_name, job->dir, job);
    if (job->place == PLACE_KEPT && jobs_by_key(jobs, job->owner))
        g_ptr_array_remove(jobs_by_key(jobs, job->owner)->kept_runs, job);
    if (job->place == PLACE_HISTORY) {
        g_autofree char *name = job_history_name(job);
        remove_if(job_table_day(jobs, job->day)->by_name, name, job);
    }
    forget_lists(jobs);
}

void job_table_set_place(Jobs *jobs, Job *job, JobPlace place, const char *dir)
{
    unindex_place(jobs, job);
    job->place = place;
    if (dir)
        text_set(&job->dir, dir);
    index_place(jobs, job);
}

static void index_id(Jobs *jobs, Job *job, guint32 id)
{
    Job *holder = jobs_by_id(jobs, id);
    if (!holder || holder->first_submitted < job->first_submitted ||
        (holder->first_submitted == job->first_submitted && holder->key < job->key))
        g_hash_table_insert(jobs->by_id, GUINT_TO_POINTER(id), job);
}

/* Takes `name`, which may be NULL. */
static void index_claim(Jobs *jobs, Job *job, char *name)
{
    g_autofree char *old = job->claim_name;
    job->claim_name = name;
    if (name)
        g_hash_table_insert(jobs->by_staging_dir, g_strdup(name), job_ref(job));
    if (old && g_strcmp0(old, name) != 0)
        g_hash_table_remove(jobs->by_staging_dir, old);
}

void job_table_index_slurm(Jobs *jobs, Job *job)
{
    if (job->record)
        index_id(jobs, job, job->record->id);
    for (guint i = 1; i < job->pieces->len; i++)
        index_id(jobs, job, ((Piece *)job->pieces->pdata[i])->id);
    index_claim(jobs, job,
                !job_is_open(job) ? NULL
                : job->offer      ? piece_name(job->offer, job->plan->staging_dir)
                : job->record     ? NULL
                                  : g_path_get_basename(job->plan->staging_dir));
}

void job_table_add(Jobs *jobs, Job *job)
{
    job->used_at = clock_now();
    job->last_status = g_intern_string(job_status(job, NO_TASK));
    g_tree_insert(jobs->by_key, &job->key, job);
    index_place(jobs, job);
    job_table_index_slurm(jobs, job);
}

void job_table_remove(Jobs *jobs, Job *job)
{
    unindex_place(jobs, job);
    if (job->record)
        remove_if(jobs->by_id, GUINT_TO_POINTER(job->record->id), job);
    for (guint i = 1; i < job->pieces->len; i++)
        remove_if(jobs->by_id, GUINT_TO_POINTER(((Piece *)job->pieces->pdata[i])->id), job);
    index_claim(jobs, job, NULL);
    release_later(job_ref(job), (GDestroyNotify)job_unref);
    g_tree_remove(jobs->by_key, &job->key);
}

void jobs_store(Jobs *jobs, Job *job)
{
    g_hash_table_add(jobs->dirty, job_ref(job));
    journal_soon(jobs->journal);
}

void jobs_store_plan(Jobs *jobs, Job *job)
{
    job->plan_is_stored = false;
    jobs_store(jobs, job);
}

guint32 jobs_first_id(Jobs *jobs, guint32 id)
{
    char name[32];
    g_snprintf(name, sizeof name, PIECE_ID_FORMAT, id);
    guint32 first = journal_get_number(jobs->journal, name);
    return first && !g_hash_table_contains(jobs->archived, GUINT_TO_POINTER(id)) ? first : id;
}

gint64 jobs_archived_at(Jobs *jobs, guint32 id)
{
    return (gint64)GPOINTER_TO_SIZE(
        g_hash_table_lookup(jobs->archived, GUINT_TO_POINTER(jobs_first_id(jobs, id))));
}

static gboolean collect(void *key, void *job, void *list)
{
    g_ptr_array_add(list, job);
    return FALSE;
}

GPtrArray *jobs_known(Jobs *jobs)
{
    if (!jobs->known) {
        jobs->known = g_ptr_array_sized_new(g_tree_nnodes(jobs->by_key));
        g_tree_foreach(jobs->by_key, collect, jobs->known);
    }
    return jobs->known;
}

GPtrArray *jobs_listed(Jobs *jobs)
{
    if (!jobs->listed) {
        GPtrArray *known = jobs_known(jobs);
        jobs->listed = g_ptr_array_new();
        for (guint i = 0; i < known->len; i++)
            if (((Job *)known->pdata[i])->place == PLACE_JOBS)
                g_ptr_array_add(jobs->listed, known->pdata[i]);
    }
    return jobs->listed;
}

Job *jobs_by_name(Jobs *jobs, const char *dir)
{
    return g_hash_table_lookup(jobs->by_name, dir);
}

Job *jobs_by_id(Jobs *jobs, guint32 id)
{
    return g_hash_table_lookup(jobs->by_id, GUINT_TO_POINTER(id));
}

Job *jobs_by_key(Jobs *jobs, gint64 key)
{
    return g_tree_lookup(jobs->by_key, &key);
}

Jobs *job_table_new(Journal *journal, TableHooks hooks)
{
    Jobs *jobs = g_new0(Jobs, 1);
    jobs->journal = journal;
    jobs->hooks = hooks;
    jobs->by_key = g_tree_new_full(compare_keys, NULL, NULL, (GDestroyNotify)job_unref);
    jobs->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    jobs->by_id = g_hash_table_new(NULL, NULL);
    jobs->by_staging_dir = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)job_unref);
    jobs->days = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, day_free);
    jobs->archived = g_hash_table_new(NULL, NULL);
    jobs->dirty = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)job_unref, NULL);
    jobs->holding_content = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)job_unref, NULL);
    return jobs;
}

void jobs_free(Jobs *jobs)
{
    if (!jobs)
        return;
    forget_lists(jobs);
    g_clear_handle_id(&jobs->trim_source, g_source_remove);
    g_hash_table_unref(jobs->holding_content);
    g_hash_table_unref(jobs->dirty);
    g_hash_table_unref(jobs->archived);
    g_hash_table_unref(jobs->days);
    g_hash_table_unref(jobs->by_staging_dir);
    g_hash_table_unref(jobs->by_id);
    g_hash_table_unref(jobs->by_name);
    g_tree_unref(jobs->by_key);
    g_free(jobs);
}
