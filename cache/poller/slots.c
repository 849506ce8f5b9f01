#include "cache/poller/slots.h"

#include "cache/jobs/pieces.h"
#include "cache/jobs/tasks.h"
#include "cache/poller/tracker.h"
#include "remote/slurm/query.h"
#include "remote/slurm/submit.h"

#include <errno.h>
#include <string.h>

extern const char slot_marks_sh[];

enum {
    MOST_BYTES = 64 << 20
};

typedef struct {
    Cache *cache;
    GPtrArray *records;
    SlurmDone done;
    void *data;

    Job *job; /* for slots_read_marks() */
    MarksRead marks_read;
} Reading;

/* Whether Slurm's `row` of its slot can tell anything new of a packed task. */
static bool is_settled(const Record *known, const Record *row)
{
    return record_has_exit_mark(known) || (known && known->ended && state_is_final(known->state) &&
                                           state_is_final(row->state) && known->restarts >= row->restarts);
}

/* Each finished task has written two lines, so that many have been read before. */
static void want_marks(GString *wanted, const Job *job, const Piece *piece, const Record *row)
{
    g_autoptr(Ranges) tasks = piece_tasks_in(piece, job->plan->pack, row->task);
    guint finished = 0, open = 0;

    for (int task = -1; (task = ranges_next(tasks, task)) >= 0;) {
        const Record *known = g_hash_table_lookup(job->tasks, GINT_TO_POINTER(task));
        finished += record_has_exit_mark(known);
        open += !is_settled(known, row);
    }
    g_autofree char *name = open ? piece_name(piece, job->plan->staging_dir) : NULL;
    if (open)
        g_string_append_printf(wanted, "%" G_GINT64_FORMAT " %u %s/" STAGE_PRIVATE "/%s/marks.%d\n", job->key,
                               2 * finished, job->plan->staging_dir, name, row->task);
}

static void ask(Reading reading, GString *wanted, LinkDone done)
{
    g_autoptr(GBytes) payload = g_string_free_to_bytes(wanted);
    LinkRequest request = {
        .lane = LANE_SLURM,
        .script = slot_marks_sh,
        .payload = payload,
        .max_output = MOST_BYTES,
        .timeout_ms = ACCOUNT_TIMEOUT_MS,
        .slow = true,
    };
    link_request(reading.cache->link, &request, done, g_memdup(&reading, sizeof reading));
}

/* What the marks say of a task's latest attempt. */
typedef struct {
    gint64 started, ended;
    int restart, exit_code;
    const char *highlight; /* as a Record has it */
} Fate;

static void fate_free(void *fate)
{
    record_set(&((Fate *)fate)->highlight, NULL);
    g_free(fate);
}

/* Job -> task -> Fate. If a file of a job could not be read, it has one for NO_TASK. */
static GHashTable *parse_fates(Cache *cache, GBytes *out)
{
    GHashTable *by_job = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    g_autofree char *text = text_from_bytes(out);

    for (const char *part = *text ? text : NULL, *end; part; part = end ? end + 1 : NULL) {
        end = strstr(part, "\njob ");
        Job *job = jobs_by_key(cache->jobs, g_ascii_strtoll(part + strlen("job "), NULL, 10));
        g_autoptr(GPtrArray) marks = marks_parse(part, end ? (size_t)(end + 1 - part) : strlen(part));
        if (!g_hash_table_contains(by_job, job))
            g_hash_table_insert(by_job, job, g_hash_table_new_full(NULL, NULL, NULL, fate_free));
        GHashTable *fates = g_hash_table_lookup(by_job, job);
        if (g_strstr_len(part, end ? end + 1 - part : -1, "\nunreadable\n"))
            g_hash_table_insert(fates, GINT_TO_POINTER(NO_TASK), g_new0(Fate, 1));
        for (guint i = 0; i < marks->len; i++) {
            const Mark *mark = marks->pdata[i];
            Fate *fate = g_hash_table_lookup(fates, GINT_TO_POINTER(mark->task));
            if (!fate)
                g_hash_table_insert(fates, GINT_TO_POINTER(mark->task), fate = g_new0(Fate, 1));
            fate->restart = mark->restart;
            *(mark->kind == MARK_START ? &fate->started : &fate->ended) = mark->time;
            fate->exit_code = mark->kind == MARK_EXIT ? (int)g_ascii_strtoll(mark->detail, NULL, 10) : -1;
            record_set(&fate->highlight, mark->highlight);
        }
    }
    return by_job;
}

/* `row` is a copy of its slot's. */
static void unpack(Record *row, const Record *known, const Fate *fate)
{
    bool had_started = known && known->packed && known->restarts >= row->restarts;
    bool exited = fate && fate->ended;

    row->started = fate && fate->started && (exited || fate->restart >= row->restarts) ? fate->started
                   : had_started || (exited && known)                                  ? known->started
                                                                                       : 0;
    /* One that its slot never reached has the slot's log, which says why. */
    row->packed = exited || row->started || !state_is_final(row->state);
    if (row->packed)
        row->exit_code = row->signal = -1;
    if (exited) {
        record_set_state(row, fate->exit_code ? STATE_FAILED : STATE_COMPLETED);
        record_set(&row->reason, NULL);
        row->ended = fate->ended;
        row->exit_code = fate->exit_code;
        row->signal = 0;
        row->restarts = fate->restart;
        record_set(&row->highlight, fate->highlight);
    } else if (!row->started && state_of(row->state) == STATE_RUNNING) {
        record_set_state(row, STATE_PENDING);
        record_set(&row->reason, REASON_PACKED);
    }
}

/* One group serves all running slots of a piece, so it says nothing of where they run. */
static void add_waiting(GHashTable *waiting, GPtrArray *rows, const Record *row, const Ranges *tasks)
{
    Record *group = g_hash_table_lookup(waiting, GUINT_TO_POINTER(row->id));
    if (!group) {
        group = record_copy(row);
        unpack(group, NULL, NULL);
        group->task = NO_TASK;
        group->group = ranges_new();
        group->raw_id = group->restarts = 0;
        record_set(&group->nodes, NULL);
        record_set(&group->batch_host, NULL);
        record_set(&group->log_host, NULL);
        g_hash_table_insert(waiting, GUINT_TO_POINTER(row->id), group);
        g_ptr_array_add(rows, group);
    }
    ranges_unite(group->group, tasks);
}

/* Adds rows for the slot's tasks. Returns those that only wait for their turn in it. */
static Ranges *add_packed(GPtrArray *rows, const Job *job, const Ranges *tasks, const Record *row,
                          GHashTable *fates)
{
    Ranges *waiting = ranges_new();

    for (int task = -1; (task = ranges_next(tasks, task)) >= 0;) {
        const Record *known = g_hash_table_lookup(job->tasks, GINT_TO_POINTER(task));
        const Fate *fate = fates ? g_hash_table_lookup(fates, GINT_TO_POINTER(task)) : NULL;
        if (!known && !fate && state_of(row->state) == STATE_RUNNING) {
            ranges_add(waiting, task);
        } else if (!is_settled(known, row)) {
            Record *own = record_copy(row);
            own->task = task;
            g_clear_pointer(&own->earlier, g_ptr_array_unref);
            unpack(own, known, fate);
            /* It may have completed before its slot failed. The next poll reads its marks again. */
            if (fates && g_hash_table_contains(fates, GINT_TO_POINTER(NO_TASK)) &&
                !record_has_exit_mark(own) && state_is_final(own->state) &&
                state_of(own->state) != STATE_COMPLETED)
                record_set_state(own, STATE_UNKNOWN);
            g_ptr_array_add(rows, own);
        }
    }
    return waiting;
}

static void add_single(GPtrArray *rows, const Record *row, int task)
{
    Record *own = record_copy(row);
    own->task = task;
    for (guint i = 0; own->earlier && i < own->earlier->len; i++)
        ((Record *)own->earlier->pdata[i])->task = task;
    g_ptr_array_add(rows, own);
}

/* Once waiting slots are cancelled, their row no longer says which they are. The last is among them. */
static void add_group(GPtrArray *rows, const Job *job, const Piece *piece, const Record *row)
{
    Record *group = record_copy(row);
    int pack = MAX(job->plan->pack, 1), rank = 0, last = (int)piece_slot_count(piece, pack) - 1;

    ranges_free(group->group);
    group->group = ranges_new();
    group->shape = SHAPE_ARRAY;
    group->packed = job->plan->pack;
    for (int task = -1; (task = ranges_next(piece->tasks, task)) >= 0; rank++)
        if ((row->group ? ranges_has(row->group, rank / pack) : rank / pack == last) &&
            !record_has_exit_mark(g_hash_table_lookup(job->tasks, GINT_TO_POINTER(task))))
            ranges_add(group->group, task);
    if (ranges_count(group->group))
        g_ptr_array_add(rows, group);
    else
        record_free(group);
}

static const Piece *find_piece(Cache *cache, const Record *row, Job **job)
{
    *job = jobs_by_id(cache->jobs, row->id);
    return *job && (*job)->pieces->len && tracker_job_of(cache, row) ? job_piece(*job, row->id) : NULL;
}

/* Takes `fates`, which may be NULL. */
static void deliver(const Reading *reading, GHashTable *fates)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    g_autoptr(GHashTable) waiting = g_hash_table_new(NULL, NULL);
    Job *job = NULL;

    for (guint i = 0; i < reading->records->len; i++) {
        const Record *row = reading->records->pdata[i];
        const Piece *piece = find_piece(reading->cache, row, &job);
        g_autoptr(Ranges) tasks =
            piece && row->task != NO_TASK ? piece_tasks_in(piece, job->plan->pack, row->task) : NULL;
        g_autoptr(Ranges) left = NULL;
        if (!piece)
            g_ptr_array_add(rows, record_copy(row));
        else if (!tasks)
            add_group(rows, job, piece, row);
        else if (job->plan->pack)
            left = add_packed(rows, job, tasks, row, fates ? g_hash_table_lookup(fates, job) : NULL);
        else if (ranges_count(tasks))
            add_single(rows, row, ranges_next(tasks, -1));
        if (ranges_count(left))
            add_waiting(waiting, rows, row, left);
    }
    g_clear_pointer(&fates, g_hash_table_unref);
    reading->done(&(SlurmReply){.message = "", .records = rows}, reading->data);
}

static void marks_came(const LinkReply *reply, void *data)
{
    g_autofree Reading *reading = data;
    g_autoptr(GPtrArray) records = reading->records;

    if (reply->error || reply->status || reading->cache->closing) {
        g_autofree char *message =
            g_strconcat("the states of the packed points cannot be read on the cluster: ", reply->err, NULL);
        reading->done(&(SlurmReply){.error = -EIO, .message = message, .outage = true}, reading->data);
        return;
    }
    deliver(reading, parse_fates(reading->cache, reply->out));
}

void slots_translate(Cache *cache, const SlurmReply *reply, SlurmDone done, void *data)
{
    Reading reading = {cache, reply->records, done, data};
    g_autoptr(GString) wanted = g_string_new(NULL);
    bool any = false;
    Job *job = NULL;

    for (guint i = 0; !cache->closing && !reply->error && i < reply->records->len; i++) {
        const Record *row = reply->records->pdata[i];
        const Piece *piece = find_piece(cache, row, &job);
        any |= piece != NULL;
        if (piece && job->plan->pack && row->task != NO_TASK)
            want_marks(wanted, job, piece, row);
    }
    if (wanted->len) {
        g_ptr_array_ref(reading.records);
        ask(reading, g_steal_pointer(&wanted), marks_came);
    } else if (any) {
        deliver(&reading, NULL);
    } else {
        done(reply, data);
    }
}

static void missing_marks_came(const LinkReply *reply, void *data)
{
    g_autofree Reading *reading = data;
    g_autoptr(Job) job = reading->job;
    g_autofree char *text = reply->error || reply->status ? NULL : text_from_bytes(reply->out);
    g_autoptr(GPtrArray) marks = text ? marks_parse(text, strlen(text)) : NULL;

    if (reading->cache->closing)
        return;
    reading->marks_read(reading->cache, job, marks, false);
    cache_news(reading->cache);
}

void slots_read_marks(Cache *cache, Job *job, MarksRead done)
{
    GString *wanted = g_string_new(NULL);

    for (guint i = 0; i < job->pieces->len; i++) {
        const Piece *piece = job->pieces->pdata[i];
        for (int slot = 0, count = (int)piece_slot_count(piece, job->plan->pack); slot < count; slot++)
            want_marks(wanted, job, piece, &(Record){.task = slot});
    }
    ask((Reading){cache, .job = job_ref(job), .marks_read = done}, wanted, missing_marks_came);
}
