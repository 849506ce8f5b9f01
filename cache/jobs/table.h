/* The jobs that are in memory, and the ways to find one. jobs.h has the calls that change them. */
#pragma once

#include "cache/jobs/job.h"
#include "cache/journal/journal.h"
#include "cache/question.h"

typedef struct {
    void (*changed)(Job *job, void *data);
    void (*status)(Job *job, const char *previous, void *data);
    void (*moved)(Job *job, JobPlace from, void *data);
    /* For what the modules above the table keep in a job's document. */
    void (*store)(const Job *job, json_t *document);
    void (*load)(Job *job, const json_t *document);
    void *data;
} TableHooks;

/* Only cache/ uses the fields. */
typedef struct {
    Journal *journal;
    TableHooks hooks;
    GTree *by_key;              /* holds a reference to every job in memory */
    GHashTable *by_name;        /* of jobs/ */
    GHashTable *by_id;          /* the latest job of each id */
    GHashTable *by_staging_dir; /* submissions without an id, by the staging directory's own name */
    GHashTable *days;           /* day -> Day, for every day of history/ */
    GHashTable *archived;       /* id -> its latest submission time, for every job in the journal's history */
    GHashTable *dirty;          /* the jobs to write at the next commit */
    GPtrArray *listed, *known;  /* made on demand */
    gint64 last_key;

    /* For cache/jobs/files.c. */
    GHashTable *holding_content; /* the jobs that may have content of files in memory */
    guint trim_source;
    bool (*needs_content)(Job *job, void *data);
    void *needs_content_data;
} Jobs;

typedef struct {
    GHashTable *by_name; /* its jobs that are in memory */
    Question read;       /* of the others, from the journal */
    gint64 evicted_at;   /* when one last left memory */
} Day;

/* The jobs in jobs/, oldest first. The array is borrowed, and holds until the loop's next turn. */
GPtrArray *jobs_listed(Jobs *jobs);
/* Every job in memory, those of history/ that were looked at too, in the order of their keys. Borrowed. */
GPtrArray *jobs_known(Jobs *jobs);

Job *jobs_by_name(Jobs *jobs, const char *dir);
/* Only among the jobs in memory; see history_find_id(). */
Job *jobs_by_id(Jobs *jobs, guint32 id);
Job *jobs_by_key(Jobs *jobs, gint64 key);
/* In the journal's `meta`, the id of a later piece of a job in history/; its value is the job's own id. */
#define PIECE_ID_FORMAT "piece %u"
/* That value, or else `id`. */
guint32 jobs_first_id(Jobs *jobs, guint32 id);
/* The latest submission time of a job with that id in the journal's history; 0 if it has none. */
gint64 jobs_archived_at(Jobs *jobs, guint32 id);

/* Has the job written at the next commit, and tells nobody. */
void jobs_store(Jobs *jobs, Job *job);
/* The same after a change to its plan, which is otherwise written only until the job has an id. */
void jobs_store_plan(Jobs *jobs, Job *job);

/* The rest is for this folder. */
Jobs *job_table_new(Journal *journal, TableHooks hooks);
/* After journal_free(). */
void jobs_free(Jobs *jobs);
void job_table_add(Jobs *jobs, Job *job);
void job_table_remove(Jobs *jobs, Job *job);
/* `dir` is NULL to keep the name. */
void job_table_set_place(Jobs *jobs, Job *job, JobPlace place, const char *dir);
/* After its id or its life has changed. */
void job_table_index_slurm(Jobs *jobs, Job *job);
Day *job_table_day(Jobs *jobs, const char *name);
