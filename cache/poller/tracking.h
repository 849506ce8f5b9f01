/* How sure the mount is of a job's state, and where it looks next. tracking.c describes the machine. */
#pragma once

#include "cache/context.h"
#include "remote/slurm/slurm.h"

typedef enum {
    TRACKING_LISTED,
    TRACKING_ASKING_SACCT,
    TRACKING_READING_MARKS,
    TRACKING_OVERDUE,
    TRACKING_GIVEN_UP,
} TrackingState;

typedef enum {
    SACCT_LACKS_JOB, /* also where there is no accounting */
    SACCT_KNOWS_JOB,
    SACCT_SAYS_LIVE, /* of a part that squeue lacks */
    SACCT_FAILED,
} SacctAnswer;

/* What may be read of the machine. Times are clock_now(), and 0 for never. */
typedef struct {
    TrackingState state;
    gint64 seen_at;  /* when the query began that last told the job's state; 0 if that no longer holds */
    gint64 acted_at; /* when this mount last changed the job: an earlier query knows nothing of that */
    gint64 missing_since;
    Ranges *missing; /* of an array, the tasks that are missing */
    bool displaced;  /* the last row that squeue had under its id was another job's */
} TrackingFacts;

/* Every call is about a job that has a `record`. */
const TrackingFacts *tracking_facts(const Job *job);
/* Whether the last squeue lacked that task, or the whole job. */
bool tracking_lacks(const Job *job, int task);
/* Whether it has just gone missing, so that readers wait for what sacct and its marks say. */
bool tracking_is_deciding(const Job *job);
/* Whether it reads as ended, and another squeue soon is likely to confirm that. */
bool tracking_is_settling(const Job *job);
/* How long after the last sacct another should ask about it; -1 for never. `asked_at` is that sacct's. */
gint64 tracking_sacct_interval(const Cache *cache, const Job *job, gint64 asked_at);

/* For the table: the machine's part of the job's document. */
void tracking_store(const Job *job, json_t *document);
void tracking_load(Job *job, const json_t *document);

/* Works out whether the job is `provisional`, and announces it. It follows each of the changes below. */
void tracking_settle(Cache *cache, Job *job);

/* Gives a job from elsewhere its first record. */
void tracking_begin(Job *job, Record *taken);
/* Gives a submission the record that its plan lets one expect. `answered_at` is 0 if a row showed the id. */
void tracking_accepted(Job *job, guint32 id, gint64 answered_at, bool by_sbatch);
/* Makes the job's offer, which has an id now, a piece. */
void tracking_add_piece(Job *job, bool by_sbatch);
/* Shows at once what Slurm has agreed to do, and has the next reader ask. */
void tracking_acted(Job *job, int task, Action action);
/* An action may or may not have been carried out. */
void tracking_distrust(Job *job);

/* What a query has put into the job's rows. */
typedef struct {
    const Ranges *tasks; /* NULL for a single job */
    gint64 squeue_at;    /* when the squeue began; 0 for sacct */
    bool revocable;      /* Slurm may take one of these states back */
    bool new_array;      /* only now does the job turn out to be an array */
    bool requeued;
} Sighting;

/* These two return whether there is anything to settle. */
bool tracking_seen(Job *job, const Sighting *sighting);
bool tracking_absent(Job *job, gint64 squeue_at);
/*
 * squeue has a row under its id: its own or not, and perhaps only a federation's pointer to another cluster.
 */
void tracking_id_listed(Job *job, bool own, bool revoked);

/* These two call tracking_settle() themselves. The first returns whether the marks should be read now. */
bool tracking_sacct_answered(Cache *cache, Job *job, SacctAnswer answer);
/* `failed` if they could not be read; `whole` if every start has a mark. */
void tracking_marks_read(Cache *cache, Job *job, bool failed, bool whole);
