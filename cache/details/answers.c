#include "cache/details/answers.h"

#include "remote/base/readahead.h"

#define AHEAD_AT_MOST (5 * G_TIME_SPAN_MINUTE) /* how long an answer waits for its walk */

enum {
    MOST_BYTES = 96 << 20,
    ENTRY_BYTES = 160,
    /* All of a job's notes are loaded together, so the tasks of a large array keep only short ones. */
    TASK_NOTES_BYTES = 8 << 20,
};

typedef struct {
    const Source *source;
    gint64 job_key;
    int task;

    GBytes *content; /* or NULL */
    gint64 attempt;  /* what `content` is about */
    bool ended, final;

    Question fetch; /* one that fails leaves older content in place */
    bool unread;
    GList place; /* in Answers.oldest_first */
} Entry;

/* A call to Slurm costs much the same for one job as for many, while each file costs its own time. */
static const WalkRule call_rule = {10 * G_TIME_SPAN_SECOND, 1, 32, 32};
static const WalkRule file_rule = {10 * G_TIME_SPAN_SECOND, 2, 16, 8};

static const WalkRule *rule_of(const Source *source)
{
    return source->opens_files ? &file_rule : &call_rule;
}

static guint entry_hash(const void *data)
{
    const Entry *entry = data;
    return g_direct_hash(entry->source) + (guint)entry->job_key * 1000003U + (guint)entry->task;
}

static gboolean entry_equal(const void *first, const void *second)
{
    const Entry *a = first, *b = second;
    return a->source == b->source && a->job_key == b->job_key && a->task == b->task;
}

static void entry_free(void *data)
{
    Entry *entry = data;
    g_bytes_unref(entry->content);
    g_free(entry);
}

void answers_init(Answers *answers, Cache *cache)
{
    *answers = (Answers){.cache = cache,
                         .entries = g_hash_table_new_full(entry_hash, entry_equal, entry_free, NULL),
                         .walks = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void answers_clear(Answers *answers)
{
    g_hash_table_unref(answers->walks);
    g_hash_table_unref(answers->entries);
}

static Entry *find_entry(Answers *answers, const Source *source, const Job *job, int task)
{
    return g_hash_table_lookup(answers->entries, &(Entry){source, job->key, task});
}

static Entry *make_entry(Answers *answers, const Source *source, const Job *job, int task)
{
    Entry *entry = find_entry(answers, source, job, task);

    if (!entry) {
        entry = g_new(Entry, 1);
        *entry = (Entry){source, job->key, task, .place.data = entry};
        g_hash_table_add(answers->entries, entry);
        g_queue_push_tail_link(&answers->oldest_first, &entry->place);
        answers->bytes += ENTRY_BYTES;
    }
    return entry;
}

static void set_content(Answers *answers, Entry *entry, GBytes *content)
{
    answers->bytes -= entry->content ? g_bytes_get_size(entry->content) : 0;
    g_bytes_unref(entry->content);
    entry->content = content ? g_bytes_ref(content) : NULL;
    answers->bytes += content ? g_bytes_get_size(content) : 0;
}

static void drop_entry(Answers *answers, Entry *entry)
{
    if (entry->fetch.running)
        return;
    set_content(answers, entry, NULL);
    answers->bytes -= ENTRY_BYTES;
    g_queue_unlink(&answers->oldest_first, &entry->place);
    g_hash_table_remove(answers->entries, entry);
}

void answers_sweep(Answers *answers)
{
    for (GList *link = answers->oldest_first.head, *next = NULL; link; link = next) {
        Entry *entry = link->data;
        next = link->next;
        if (!jobs_by_key(answers->cache->jobs, entry->job_key))
            drop_entry(answers, entry);
    }
}

static void make_room(Answers *answers)
{
    for (GList *link = answers->oldest_first.head, *next = NULL; link && answers->bytes > MOST_BYTES;
         link = next) {
        next = link->next;
        drop_entry(answers, link->data);
    }
}

/* Tells a requeued job's attempts apart. An array's start stays when a task runs again, but its end moves. */
static gint64 attempt_of(const Source *source, const Job *job, int task)
{
    const Record *record = job_record(job, task);

    if (!record || source->timeless)
        return 0;
    return task == NO_TASK && job->tasks && job_has_ended(job, task) ? record->ended : record->started;
}

/* An early note is an answer about an ended job that was not final. It serves only if nothing else does. */
static char *note_name(const Source *source, const Job *job, int task, bool final)
{
    return g_strdup_printf("%s/%d/%" G_GINT64_FORMAT "%s", source->note, task, attempt_of(source, job, task),
                           final ? "" : "/early");
}

static GBytes *find_note(const Source *source, const Job *job, int task, bool final)
{
    if (!source->note || !job->kept_details || !g_hash_table_size(job->kept_details) ||
        !(source->timeless || job_has_ended(job, task)))
        return NULL;
    g_autofree char *name = note_name(source, job, task, final);
    return g_hash_table_lookup(job->kept_details, name);
}

static bool is_current(const Entry *entry, const Job *job)
{
    return entry->attempt == attempt_of(entry->source, job, entry->task) &&
           (entry->source->timeless || entry->ended == job_has_ended(job, entry->task));
}

/* Notes are written as they are read, so that one batch is no burst of writes to the journal. */
static void keep_note(Answers *answers, const Entry *entry, Job *job)
{
    const Source *source = entry->source;
    bool early = entry->ended && !source->timeless;

    if (!source->note || !entry->content || !is_current(entry, job) || !(entry->final || early))
        return;
    if (entry->task != NO_TASK &&
        g_bytes_get_size(entry->content) * ranges_count(job->all_tasks) > TASK_NOTES_BYTES)
        return;
    GBytes *kept = find_note(source, job, entry->task, entry->final);
    if (kept && g_bytes_get_size(kept) >= g_bytes_get_size(entry->content))
        return;
    g_autofree char *name = note_name(source, job, entry->task, entry->final);
    job_files_keep_note(answers->cache->jobs, job, name, entry->content);
}

GBytes *answers_peek(Answers *answers, const Source *source, Job *job, int task)
{
    const Entry *entry = find_entry(answers, source, job, task);
    GBytes *note = find_note(source, job, task, true);

    if (note)
        return note;
    if (entry && entry->content &&
        (is_current(entry, job) || entry->attempt == attempt_of(source, job, task)))
        return entry->content;
    return find_note(source, job, task, false);
}

static Walk *find_walk(Answers *answers, const Source *source, int task)
{
    Walk *walks = g_hash_table_lookup(answers->walks, source);

    if (!walks)
        g_hash_table_insert(answers->walks, (void *)source, walks = g_new0(Walk, 2));
    return &walks[task != NO_TASK];
}

static bool serves(Answers *answers, const Entry *entry, const Job *job, gint64 since)
{
    const Question *fetch = &entry->fetch;
    const Walk *walk = find_walk(answers, entry->source, entry->task);
    gint64 expired_at = entry->source->always_anew ? G_MAXINT64 : answers->cache->expired_at;

    if (!fetch->error && (!entry->content || !is_current(entry, job)))
        return false;
    /* A failure waits for its walk as an answer does, or a walk during an outage would ask for every job. */
    bool awaits_walk = entry->unread && fetch->began_at >= walk->started_at && fetch->began_at > expired_at &&
                       since - fetch->ended_at < AHEAD_AT_MOST;
    return awaits_walk || (!fetch->error && entry->final) ||
           question_serves(fetch, since, cache_max_age(answers->cache), expired_at);
}

bool answers_is_settled(Answers *answers, const Source *source, Job *job, int task, gint64 since)
{
    const Entry *entry = find_entry(answers, source, job, task);

    return (entry && (entry->fetch.running || serves(answers, entry, job, since))) ||
           !source->applies(job, task) || find_note(source, job, task, true);
}

static void target_free(void *data)
{
    Target *target = data;
    job_unref(target->job);
    g_bytes_unref(target->previous);
    g_bytes_unref(target->content);
    g_free(target);
}

static void add_target(Batch *batch, Job *job, int task)
{
    Target *target = g_new(Target, 1);
    GBytes *previous = answers_peek(batch->answers, batch->source, job, task);
    Entry *entry = make_entry(batch->answers, batch->source, job, task);

    *target = (Target){job_ref(job), task, job_has_ended(job, task), attempt_of(batch->source, job, task),
                       previous ? g_bytes_ref(previous) : NULL};
    target->previous_is_whole = previous && (previous != entry->content || entry->ended);
    g_ptr_array_add(batch->targets, target);
    question_ask(&entry->fetch);
}

static void add_if_unsettled(Batch *batch, Job *job, int task)
{
    if (!answers_is_settled(batch->answers, batch->source, job, task, clock_now()))
        add_target(batch, job, task);
}

static void add_tasks(Batch *batch, Job *job, int after, guint size)
{
    for (int task = after; batch->targets->len < size && (task = ranges_next(job->all_tasks, task)) >= 0;)
        add_if_unsettled(batch, job, task);
}

/* Adds what follows the reader's target, and then what precedes it, since a walk may take any order. */
static void add_neighbours(Batch *batch, Job *job, int task, guint size)
{
    const Source *source = batch->source;
    GPtrArray *known = jobs_known(batch->answers->cache->jobs);
    guint place = 0, jobs = 1;

    if (task != NO_TASK) {
        add_tasks(batch, job, task, size);
        add_tasks(batch, job, -1, size);
    }
    g_ptr_array_find(known, job, &place);
    for (guint i = 0; i < known->len && batch->targets->len < size && jobs != source->most_jobs; i++) {
        Job *other = known->pdata[(place + i) % known->len];
        guint before = batch->targets->len;

        if (other == job || (source->alike && !source->alike(job, other)))
            continue;
        if (task == NO_TASK)
            add_if_unsettled(batch, other, NO_TASK);
        else
            add_tasks(batch, other, -1, size);
        jobs += batch->targets->len > before;
    }
}

static void start_batch(Answers *answers, Walk *walk, const Entry *entry, Job *job)
{
    const Source *source = entry->source;
    Batch *batch = g_new(Batch, 1);

    *batch = (Batch){answers, answers->cache->link, source, g_ptr_array_new_with_free_func(target_free)};
    add_target(batch, job, entry->task);
    if (walk_miss(walk, rule_of(source), source->most_targets) > 1)
        add_neighbours(batch, job, entry->task, walk->batch);
    source->fetch(batch);
}

static void take_answer(Answers *answers, const Batch *batch, const Target *target, int error)
{
    Entry *entry = make_entry(answers, batch->source, target->job, target->task);

    entry->fetch.running = false;
    if (!error && !target->content)
        return;
    question_answer(&entry->fetch, error);
    entry->unread = true;
    g_queue_unlink(&answers->oldest_first, &entry->place);
    g_queue_push_tail_link(&answers->oldest_first, &entry->place);
    if (error)
        return;
    set_content(answers, entry, target->content);
    entry->attempt = target->attempt;
    entry->ended = target->ended;
    entry->final = target->final && (target->ended || batch->source->timeless);
}

GArray *batch_ids(const Batch *batch)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(guint32));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < batch->targets->len; i++) {
        const Target *target = batch->targets->pdata[i];
        if (g_hash_table_add(seen, GUINT_TO_POINTER(target->job->record->id)))
            g_array_append_val(ids, target->job->record->id);
        const Ranges *tasks =
            (target->job->carried_state || target->job->pieces->len) && target->task == NO_TASK
                ? target->job->all_tasks
                : NULL;
        for (int task = tasks ? ranges_next(tasks, -1) : target->task; task >= 0;
             task = ranges_next(tasks, task)) {
            const Record *row = job_record(target->job, task);
            if (row && row->id && g_hash_table_add(seen, GUINT_TO_POINTER(row->id)))
                g_array_append_val(ids, row->id);
        }
    }
    return ids;
}

void batch_finish(Batch *batch, int error)
{
    Answers *answers = batch->answers;
    const Target *first = batch->targets->pdata[0];

    if (!error && !first->content)
        error = -EIO;
    if (error == -ETIMEDOUT && link_info(batch->link)->state != LINK_UP)
        error = -EHOSTUNREACH;
    make_room(answers);
    for (guint i = 0; i < batch->targets->len; i++)
        take_answer(answers, batch, batch->targets->pdata[i], error);
    /* Waiting for the cluster is no pause in a walk. */
    find_walk(answers, batch->source, first->task)->stepped_at = clock_now();
    g_ptr_array_unref(batch->targets);
    g_free(batch);
    cache_news(answers->cache);
}

int answers_need(Answers *answers, const Source *source, Job *job, int task, gint64 since)
{
    if (!source->applies(job, task) || find_note(source, job, task, true))
        return 0;

    Entry *entry = make_entry(answers, source, job, task);
    Walk *walk = find_walk(answers, source, task);
    LinkState link = link_info(answers->cache->link)->state;
    gint64 now = clock_now();
    int error = -EHOSTUNREACH;

    /*
     * A reader who returns to a job is watching it, so what was fetched ahead about others must age after
     * all.
     */
    if (entry != walk->last_step && entry->fetch.ended_at && !entry->unread && !entry->fetch.running)
        walk->started_at = MAX(walk->started_at, now - cache_max_age(answers->cache));
    walk_step(walk, rule_of(source), entry, now);
    if (serves(answers, entry, job, since)) {
        error = entry->fetch.error;
        entry->unread = false;
        keep_note(answers, entry, job);
    } else if (entry->fetch.running) {
        return NOT_YET;
    } else if (link == LINK_UP || link == LINK_CONNECTING) {
        start_batch(answers, walk, entry, job);
        return NOT_YET;
    }
    return !source->always_anew && answers_peek(answers, source, job, task) ? 0 : error;
}
