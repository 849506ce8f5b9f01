#include "cache/jobs/pieces.h"

#include "cache/jobs/tasks.h"

static bool is_unsent(const Record *group)
{
    return !group->id && !group->out && state_of(group->state) == STATE_PENDING;
}

Ranges *pieces_unsent(const Job *job)
{
    Ranges *tasks = ranges_new();
    for (guint i = 0; i < job->groups->len; i++)
        if (is_unsent(job->groups->pdata[i]))
            ranges_unite(tasks, ((Record *)job->groups->pdata[i])->group);
    return tasks;
}

bool pieces_are_owed(const Job *job)
{
    for (guint i = 0; job->pieces->len && i < job->groups->len; i++)
        if (is_unsent(job->groups->pdata[i]))
            return true;
    return job->record && job->offer;
}

static bool overlap(const Ranges *some, const Ranges *others)
{
    g_autoptr(Ranges) rest = ranges_copy(some);
    ranges_subtract(rest, others);
    return ranges_count(rest) < ranges_count(some);
}

/* Those that Slurm has, and that wait or run. */
static Ranges *live_tasks(const Job *job)
{
    Ranges *live = tasks_unfinished(job);
    g_autoptr(Ranges) unsent = pieces_unsent(job), others = ranges_new();

    ranges_subtract(live, unsent);
    for (int task = -1; (task = ranges_next(live, task)) >= 0;)
        if (job_phase(job, task) == PHASE_UNKNOWN)
            ranges_add(others, task);
    ranges_subtract(live, others);
    return live;
}

GArray *pieces_ids(const Job *job, const Ranges *among)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(guint32));

    if (!job->pieces->len)
        g_array_append_val(ids, job->record->id);
    for (guint i = 0; i < job->pieces->len; i++) {
        const Piece *piece = job->pieces->pdata[i];
        if (!among || overlap(piece->tasks, among))
            g_array_append_val(ids, piece->id);
    }
    return ids;
}

char *pieces_format_ids(const Job *job, bool only_live, const char *separator)
{
    g_autoptr(Ranges) live = only_live && job->pieces->len ? live_tasks(job) : NULL;
    g_autoptr(GArray) ids = pieces_ids(job, live);
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < ids->len; i++)
        g_string_append_printf(text, "%s%u", i ? separator : "", g_array_index(ids, guint32, i));
    return g_string_free(text, FALSE);
}

guint pieces_count_live(const Job *job)
{
    if (!job->record || job_itself_has_ended(job))
        return 0;
    if (job->record->shape != SHAPE_ARRAY)
        return 1;
    g_autoptr(Ranges) live = live_tasks(job);
    guint pack = job->plan ? MAX(job->plan->pack, 1) : 1;
    return (ranges_count(live) + pack - 1) / pack;
}

guint pieces_count_slots(const Job *job)
{
    guint count = job->pieces->len ? 0 : tasks_count(job);
    for (guint i = 0; i < job->pieces->len; i++)
        count += piece_slot_count(job->pieces->pdata[i], job->plan->pack);
    return count;
}
