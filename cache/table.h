/* The side of the job table that only cache/ uses: its fields, and the calls that change it. */
#pragma once

#include "cache/jobs.h"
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

struct Jobs {
    Journal *journal;
    TableHooks hooks;
    GTree *by_key;             /* holds a reference to every job in memory */
    GHashTable *by_name;       /* of jobs/ */
    GHashTable *by_id;         /* the latest job of each id */
    GHashTable *by_stage;      /* submissions without an id, by the staging directory's own name */
    GHashTable *days;          /* day -> Day, for every day of history/ */
    GHashTable *archived;      /* id -> its latest submission time, for every job in the journal's history */
    GHashTable *dirty;         /* the jobs to write at the next commit */
    GPtrArray *listed, *known; /* made on demand */
    gint64 last_key;

    /* For cache/desk.c. */
    GHashTable *holding_content; /* the jobs that may have content of files in memory */
    guint trim_source;
    bool (*needs_content)(Job *job, void *data);
    void *needs_content_data;
};

typedef struct {
    GHashTable *by_name; /* its jobs that are in memory */
    Question read;       /* of the others, from the journal */
    gint64 evicted_at;   /* when one last left memory */
} Day;

/* Reads the jobs that are listed or still owed something. NULL if the journal cannot be read. */
Jobs *jobs_new(Journal *journal, TableHooks hooks);
/* After journal_free(). */
void jobs_free(Jobs *jobs);

/* Takes a new job, with its `dir` and `place` set. */
void jobs_add(Jobs *jobs, Job *job);
/* To be called after any change to a job: it is indexed, stored and announced. */
void jobs_touch(Jobs *jobs, Job *job);
/* Only stores it. */
void jobs_store(Jobs *jobs, Job *job);
/* `dir` is NULL to keep the name. A job that is nowhere and owed nothing leaves the journal. */
void jobs_move(Jobs *jobs, Job *job, JobPlace place, const char *dir);
/* Gives an ended job's directory to a new draft with the same files, and moves the job to history/. */
Job *jobs_succeed(Jobs *jobs, Job *job);

/* Brings a job that turns out to be live back into jobs/, as NAME-ID. */
void jobs_relist(Jobs *jobs, Job *job);
/* NAME-ID, or a variant of it that no directory in jobs/ has. */
char *jobs_free_name(Jobs *jobs, const char *name, guint32 id);
/* The latest submission time of a job with that id in the journal's history; 0 if it has none. */
gint64 jobs_archived_at(Jobs *jobs, guint32 id);

/* Whether the mount must go on polling it or acting for it. */
bool job_is_open(const Job *job);

/* Brings jobs of history/ back into memory: 0 once they are, or -EIO. */
int jobs_recall_day(Jobs *jobs, const char *name, gint64 since);
/* The same, answering `question`. */
void jobs_recall_id(Jobs *jobs, guint32 id, Question *question);
void jobs_recall_key(Jobs *jobs, gint64 key, Question *question);
/* Drops from memory what history/ holds and nobody has used for a while. */
void jobs_evict(Jobs *jobs, void (*leaving)(Job *job, void *data), void *data);

/* Between the table's own files. */
void table_index(Jobs *jobs, Job *job);
void table_unindex(Jobs *jobs, Job *job);
Day *table_day(Jobs *jobs, const char *name);
void table_store(void *data);
bool table_load(Jobs *jobs);
void table_erase_files(Jobs *jobs, Job *job);
void table_pass_files(Jobs *jobs, Job *from, Job *to);
