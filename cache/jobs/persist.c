#include "cache/jobs/persist.h"

#include "cache/jobs/document.h"

/* A job's plan is large and seldom changes, so it has a row of its own, as the task of this number. */
#define PLAN_ROW (-1)

/* The jobs' rows, oldest first, and then their tasks' rows: key, task or -1, document, plan. */
#define JOBS_WHERE(condition)                                                                 \
    "SELECT * FROM (SELECT key, -1, jobs.doc, tasks.doc FROM jobs LEFT JOIN tasks"            \
    "               ON job = key AND task = -1 WHERE " condition " ORDER BY +key) UNION ALL " \
    "SELECT job, task, doc, NULL FROM tasks WHERE task >= 0"                                  \
    "    AND job IN (SELECT key FROM jobs WHERE " condition ")"

static void note_archived(Jobs *jobs, gint64 id, gint64 submitted)
{
    gint64 latest =
        MAX((gint64)GPOINTER_TO_SIZE(g_hash_table_lookup(jobs->archived, GUINT_TO_POINTER(id))), submitted);
    g_hash_table_insert(jobs->archived, GUINT_TO_POINTER(id), GSIZE_TO_POINTER(latest));
}

/* `value` is of `type`, or NULL to delete the row. */
static void store_row(Jobs *jobs, const Job *job, gint64 task, const FieldType *type, const void *value)
{
    g_autofree char *slot = g_strdup_printf("task %" G_GINT64_FORMAT " %d", job->key, (int)task);
    g_autofree char *text = value ? document_write_value(type, value) : NULL;
    journal_write(jobs->journal, slot,
                  text ? "REPLACE INTO tasks VALUES(?, ?, ?)"
                       : "DELETE FROM tasks WHERE job = ? AND task = ?",
                  text ? "iit" : "ii", job->key, task, text);
}

static void store_tasks(Jobs *jobs, Job *job)
{
    g_autoptr(GHashTable) dirty = g_steal_pointer(&job->dirty_tasks);
    GHashTableIter iter;
    void *task;

    if (!job->plan_is_stored && !job->foreign)
        store_row(jobs, job, PLAN_ROW, &plan_type, job->plan);
    job->plan_is_stored = job->record != NULL;
    if (!dirty)
        return;
    for (g_hash_table_iter_init(&iter, dirty); g_hash_table_iter_next(&iter, &task, NULL);) {
        const Record *row = g_hash_table_lookup(job->tasks, task);
        Record brief = row ? *row : (Record){0};
        /* These paths are most of a row's size, and say nothing of a packed task that has finished. */
        if (record_has_exit_mark(row))
            brief.command = brief.submit_line = brief.output = brief.error = brief.workdir = NULL;
        store_row(jobs, job, GPOINTER_TO_INT(task), &record_type, row ? &brief : NULL);
    }
}

static void store_job(Jobs *jobs, Job *job)
{
    g_autofree char *slot = g_strdup_printf("job %" G_GINT64_FORMAT, job->key);
    if (job->place == PLACE_NOWHERE && !job_is_open(job)) {
        journal_write(jobs->journal, slot, "DELETE FROM jobs WHERE key = ?", "i", job->key);
        store_row(jobs, job, PLAN_ROW, &plan_type, NULL);
        return;
    }
    gint64 active = job->place == PLACE_JOBS || job->place == PLACE_KEPT || job_is_open(job);
    gint64 id = job->record ? job->record->id : 0, submitted = job->record ? job->record->submitted : 0;
    const char *day = job->place == PLACE_HISTORY ? job->day : NULL;
    g_autofree char *text = document_write(job, jobs->hooks.store);

    for (guint i = 1; day && i < job->pieces->len; i++) {
        g_autofree char *name = g_strdup_printf(PIECE_ID_FORMAT, ((Piece *)job->pieces->pdata[i])->id);
        journal_set_number(jobs->journal, name, id);
        submitted = MAX(submitted, MAX(job->record->ended, job->changed));
    }
    journal_write(jobs->journal, slot, "REPLACE INTO jobs VALUES(?, ?, ?, ?, ?, ?)", "iitiit", job->key,
                  active, day, id, submitted, text);
    store_tasks(jobs, job);
    if (day && id)
        note_archived(jobs, id, submitted);
}

static void store_changed(void *data)
{
    Jobs *jobs = data;
    GHashTableIter iter;
    void *job;

    for (g_hash_table_iter_init(&iter, jobs->dirty); g_hash_table_iter_next(&iter, &job, NULL);)
        store_job(jobs, job);
    g_hash_table_remove_all(jobs->dirty);
    journal_set_number(jobs->journal, "last_key", jobs->last_key);
}

typedef struct {
    Jobs *jobs;
    GHashTable *loaded; /* the keys that this reading brought in */
    Question *question;
} Reading;

static void load_row(Row *row, void *data)
{
    Reading *reading = data;
    gint64 key = row->cells[0].number, task = row->cells[1].number;
    Job *job = jobs_by_key(reading->jobs, key);

    if (task < 0 && !job &&
        (job = document_read(row->cells[2].bytes, row->cells[3].bytes, reading->jobs->hooks.load))) {
        job->key = key;
        job_table_add(reading->jobs, job);
        g_hash_table_add(reading->loaded, job);
    } else if (task >= 0 && job && job->tasks && g_hash_table_contains(reading->loaded, job)) {
        Record *record = document_read_value(&record_type, row->cells[2].bytes);
        if (record)
            g_hash_table_insert(job->tasks, GINT_TO_POINTER(task), record);
    }
}

static void load_archived(Row *row, void *jobs)
{
    note_archived(jobs, row->cells[0].number, row->cells[1].number);
}

static void load_day(Row *row, void *jobs)
{
    g_autofree char *day = text_from_bytes(row->cells[0].bytes);
    job_table_day(jobs, day);
}

Jobs *jobs_new(Journal *journal, TableHooks hooks)
{
    Jobs *jobs = job_table_new(journal, hooks);
    g_autoptr(GHashTable) loaded = g_hash_table_new(NULL, NULL);
    Reading reading = {.jobs = jobs, .loaded = loaded};

    jobs->last_key = journal_get_number(journal, "last_key");
    if (journal_error(journal) || !journal_read_now(journal, JOBS_WHERE("active"), load_row, &reading) ||
        !journal_read_now(journal, "SELECT DISTINCT day FROM jobs WHERE day IS NOT NULL", load_day, jobs) ||
        !journal_read_now(journal, "SELECT id, submitted FROM jobs WHERE id > 0 AND +day IS NOT NULL",
                          load_archived, jobs)) {
        jobs_free(jobs);
        return NULL;
    }
    /* A kept run is older than its owner, and so was read before it. */
    for (guint i = 0; i < jobs_known(jobs)->len; i++) {
        Job *run = jobs_known(jobs)->pdata[i];
        Job *owner = run->place == PLACE_KEPT ? jobs_by_key(jobs, run->owner) : NULL;
        if (owner)
            g_ptr_array_add(owner->kept_runs, run);
    }
    journal_set_gather(journal, store_changed, jobs);
    return jobs;
}

static void recalled(GArray *rows, void *data)
{
    g_autofree Reading *reading = data;
    g_autoptr(GHashTable) loaded = g_hash_table_new(NULL, NULL);

    reading->loaded = loaded;
    for (guint i = 0; rows && i < rows->len; i++)
        load_row(&g_array_index(rows, Row, i), reading);
    question_answer(reading->question, rows ? 0 : -EIO);
}

static Reading *reading_new(Jobs *jobs, Question *question)
{
    Reading *reading = g_new(Reading, 1);
    *reading = (Reading){.jobs = jobs, .question = question};
    return reading;
}

int jobs_recall_day(Jobs *jobs, const char *name, gint64 since)
{
    Day *day = g_hash_table_lookup(jobs->days, name);
    if (!day || question_serves(&day->read, since, G_MAXINT64, day->evicted_at))
        return day ? day->read.error : 0;
    if (!day->read.running) {
        question_ask(&day->read);
        journal_read(jobs->journal, recalled, reading_new(jobs, &day->read), JOBS_WHERE("day = ?1"), "t",
                     name);
    }
    return NOT_YET;
}

void jobs_recall_id(Jobs *jobs, guint32 id, Question *question)
{
    journal_read(jobs->journal, recalled, reading_new(jobs, question), JOBS_WHERE("id = ?1"), "i",
                 (gint64)jobs_first_id(jobs, id));
}

void jobs_recall_key(Jobs *jobs, gint64 key, Question *question)
{
    journal_read(jobs->journal, recalled, reading_new(jobs, question), JOBS_WHERE("key = ?1"), "i", key);
}
