#include "cache/jobs/tasks.h"

static Ranges *intersection(const Ranges *a, const Ranges *b)
{
    g_autoptr(Ranges) only_a = ranges_copy(a);
    Ranges *both = ranges_copy(a);
    ranges_subtract(only_a, b);
    ranges_subtract(both, only_a);
    return both;
}

void tasks_note_changed(Job *job, int task)
{
    if (!job->dirty_tasks)
        job->dirty_tasks = g_hash_table_new(NULL, NULL);
    g_hash_table_add(job->dirty_tasks, GINT_TO_POINTER(task));
}

static int compare_ints(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

/* Those with a row of their own. */
static Ranges *own_tasks(const Job *job)
{
    Ranges *ranges = ranges_copy(job->all_tasks);
    for (guint i = 0; i < job->groups->len; i++)
        ranges_subtract(ranges, ((Record *)job->groups->pdata[i])->group);
    return ranges;
}

static Ranges *own_unfinished_tasks(const Job *job)
{
    g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(int));
    Ranges *ranges = ranges_new();
    GHashTableIter iter;
    Record *row;

    for (g_hash_table_iter_init(&iter, job->tasks); g_hash_table_iter_next(&iter, NULL, (void **)&row);)
        if (!row->out && !state_is_final(row->state))
            g_array_append_val(numbers, row->task);
    g_array_sort(numbers, compare_ints);
    for (guint i = 0; i < numbers->len; i++)
        ranges_add(ranges, g_array_index(numbers, int, i));
    return ranges;
}

guint tasks_count(const Job *job)
{
    guint count = job->carried_state ? 0 : ranges_count(job->all_tasks);
    for (int task = -1; job->carried_state && (task = ranges_next(job->all_tasks, task)) >= 0;)
        count += !job_record(job, task)->out;
    return count;
}

Ranges *tasks_unfinished(const Job *job)
{
    Ranges *ranges = own_unfinished_tasks(job);
    for (guint i = 0; i < job->groups->len; i++) {
        const Record *group = job->groups->pdata[i];
        if (!group->out && !state_is_final(group->state))
            ranges_unite(ranges, group->group);
    }
    return ranges;
}

bool tasks_have_ended(const Job *job, const Ranges *which)
{
    g_autoptr(Ranges) unfinished = tasks_unfinished(job), both = intersection(which, unfinished);
    return ranges_count(both) == 0;
}

Ranges *tasks_never_started(const Job *job, const Ranges *which)
{
    g_autoptr(Ranges) own = own_tasks(job);
    Ranges *others = ranges_copy(which);
    ranges_subtract(others, own);
    return others;
}

Ranges *tasks_of_rows(Record *const *rows, guint count)
{
    Ranges *ranges = ranges_new();
    for (guint i = 0; i < count; i++)
        if (rows[i]->task != NO_TASK)
            ranges_add(ranges, rows[i]->task);
    for (guint i = 0; i < count; i++)
        if (rows[i]->group)
            ranges_unite(ranges, rows[i]->group);
    return ranges;
}

void tasks_find_requeued(const Job *job, const Record *row, GPtrArray *rows)
{
    GHashTableIter iter;
    Record *own;

    if (!job->tasks || !row->group || state_is_final(row->state))
        return;
    for (g_hash_table_iter_init(&iter, job->tasks); g_hash_table_iter_next(&iter, NULL, (void **)&own);)
        if (ranges_has(row->group, own->task))
            g_ptr_array_add(rows, record_waiting_again(row, own));
}

static void leave_groups(Job *job, const Ranges *tasks)
{
    for (guint left = job->groups->len; left > 0; left--) {
        Record *group = job->groups->pdata[left - 1];
        ranges_subtract(group->group, tasks);
        if (ranges_count(group->group) == 0)
            g_ptr_array_remove_index(job->groups, left - 1);
    }
}

/* Takes `group`. One that differs from another only in its tasks joins it, so that groups stay few. */
static void add_group(Job *job, Record *group)
{
    for (guint i = 0; i < job->groups->len; i++) {
        Record *other = job->groups->pdata[i], twin = *group;
        twin.group = other->group;
        if (record_equal(other, &twin)) {
            ranges_unite(other->group, group->group);
            record_free(group);
            return;
        }
    }
    g_ptr_array_add(job->groups, group);
}

static bool put_group(Job *job, const Record *row)
{
    g_autoptr(Record) group = record_copy(row);
    g_autoptr(Ranges) own = own_tasks(job);

    ranges_subtract(group->group, own);
    if (ranges_count(group->group) == 0)
        return false;
    for (guint i = 0; i < job->groups->len; i++)
        if (record_equal(job->groups->pdata[i], group))
            return false;
    leave_groups(job, group->group);
    ranges_unite(job->all_tasks, group->group);
    add_group(job, g_steal_pointer(&group));
    return true;
}

static bool put_single(Job *job, const Record *row)
{
    if (job->tasks || record_equal(job->record, row))
        return false;
    record_free(job->record);
    job->record = record_copy(row);
    return true;
}

bool tasks_put(Job *job, Record *const *rows, guint count)
{
    if (rows[0]->shape == SHAPE_SINGLE)
        return put_single(job, rows[count - 1]);
    g_autoptr(Ranges) added = ranges_new();
    bool changed = false;

    job_expect_tasks(job);
    for (guint i = 0; i < count; i++) {
        int task = rows[i]->task;
        const Record *old = g_hash_table_lookup(job->tasks, GINT_TO_POINTER(task));
        if (task == NO_TASK || (old && record_equal(old, rows[i])))
            continue;
        if (!old)
            ranges_add(added, task);
        g_hash_table_insert(job->tasks, GINT_TO_POINTER(task), record_copy(rows[i]));
        tasks_note_changed(job, task);
        changed = true;
    }
    if (ranges_count(added)) {
        leave_groups(job, added);
        ranges_unite(job->all_tasks, added);
    }
    for (guint i = 0; i < count; i++)
        if (rows[i]->group)
            changed |= put_group(job, rows[i]);
    return changed;
}

static bool assume(Record *row, State state)
{
    if (row->out || state_is_final(row->state))
        return false;
    record_set_state(row, state);
    record_set(&row->reason, NULL);
    return true;
}

void tasks_assume(Job *job, const Ranges *which, State state)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    GHashTableIter iter;
    Record *row;

    if (!job->tasks) {
        assume(job->record, state);
        return;
    }
    for (g_hash_table_iter_init(&iter, job->tasks); g_hash_table_iter_next(&iter, NULL, (void **)&row);)
        if (ranges_has(which, row->task) && assume(row, state))
            tasks_note_changed(job, row->task);
    for (guint i = 0; i < job->groups->len; i++) {
        Record part = *(Record *)job->groups->pdata[i];
        g_autoptr(Ranges) both = intersection(part.group, which);
        part.group = both;
        if (!part.out && !state_is_final(part.state) && ranges_count(both))
            g_ptr_array_add(parts, record_copy(&part));
    }
    for (guint i = 0; i < parts->len; i++) {
        Record *part = parts->pdata[i];
        assume(part, state);
        leave_groups(job, part->group);
        add_group(job, part);
    }
}

typedef struct {
    const Record *leader; /* the lowest task of the first state */
    Phase phase;
    gint64 started, ended;
    bool all_ended;
} Summary;

static void summary_add(Summary *summary, const Record *row)
{
    /* Between two packed tasks, none runs but their slot does. */
    bool in_running_slot = row->packed && g_strcmp0(row->reason, REASON_PACKED) == 0;
    Phase phase = in_running_slot ? PHASE_RUNNING : state_phase(row->state);
    if (!summary->leader || phase < summary->phase ||
        (phase == summary->phase && (guint)row->task < (guint)summary->leader->task)) {
        summary->leader = row;
        summary->phase = phase;
    }
    if (row->started && (!summary->started || row->started < summary->started))
        summary->started = row->started;
    summary->ended = MAX(summary->ended, row->ended);
    summary->all_ended &= row->ended || state_is_final(row->state);
}

static Summary summarise(const Job *job, bool carried)
{
    Summary summary = {.all_ended = true};
    GHashTableIter iter;
    Record *row;

    for (g_hash_table_iter_init(&iter, job->tasks); g_hash_table_iter_next(&iter, NULL, (void **)&row);)
        if ((row->out != NULL) == carried)
            summary_add(&summary, row);
    for (guint i = 0; i < job->groups->len; i++)
        if ((((Record *)job->groups->pdata[i])->out != NULL) == carried)
            summary_add(&summary, job->groups->pdata[i]);
    return summary;
}

void tasks_summarise_carried(Job *job)
{
    Summary summary = summarise(job, true);
    text_set(&job->carried_state, summary.leader ? state_word(phase_state(summary.phase)) : NULL);
}

void tasks_summarise(Job *job)
{
    Summary summary = summarise(job, false);
    if (!summary.leader)
        return;

    Record *record = record_copy(summary.leader);
    g_clear_pointer(&record->group, ranges_free);
    record->task = NO_TASK;
    record->raw_id = record->id = job->record->id;
    if (record->packed && summary.phase == PHASE_RUNNING)
        record_set(&record->reason, NULL);
    record->started = summary.started;
    record->ended = summary.all_ended ? summary.ended : 0;
    record_set_state(record, phase_state(summary.phase));
    record_free(job->record);
    job->record = record;
}
