#include "cache/outbox/offer.h"

#include "cache/events.h"
#include "cache/jobs/pieces.h"
#include "cache/outbox/after.h"
#include "cache/outbox/room.h"
#include "cache/poller/poller.h"
#include "remote/base/invariant.h"
#include "remote/base/words.h"

#include <string.h>
#include <sys/stat.h>

extern const char prepare_piece_sh[], enter_piece_sh[];

enum {
    MOST_PIECE_SLOTS = 100000
};

bool offer_is_needed(const Job *job)
{
    return !job->plan->dry_run && (job->offers || job->plan->pack || plan_waits_for_each(job->plan));
}

static void note_wait(OutboxEntry *entry, guint tasks, const char *why)
{
    Job *job = entry->job;
    g_autofree char *what = tasks == 1 ? g_strdup("1 task is")
                            : tasks    ? g_strdup_printf("%u tasks are", tasks)
                                       : g_strdup("it is");
    g_autofree char *notice =
        g_strdup_printf("%s not submitted yet: %s. This needs a running mount.", what, why);

    if (!job->notice)
        events_add(entry->cache, job, NULL, "%s", notice);
    if (g_strcmp0(job->notice, notice) == 0)
        return;
    text_set(&job->notice, notice);
    jobs_touch(entry->cache->jobs, job);
}

/* Only the first piece has the job's dependencies, so the others wait until Slurm has found them met. */
static bool first_piece_waits(const Job *job)
{
    if (job->pieces->len != 1 || job->record->started)
        return false;
    const Piece *first = job->pieces->pdata[0];
    int task = ranges_next(first->tasks, -1);
    return job_phase(job, task) == PHASE_PENDING && (job->after_ids || job_record(job, task)->dependency);
}

int offer_make(OutboxEntry *entry, char **error)
{
    Cache *cache = entry->cache;
    Job *job = entry->job;
    const Plan *plan = job->plan;

    if (job->offer)
        return journal_reached(cache->journal, entry->offer_seq);
    if (!cache_has_reached(cache, entry->next_offer_at))
        return NOT_YET;

    g_autoptr(Ranges) tasks = job->record    ? pieces_unsent(job)
                              : plan->splits ? ranges_parse(plan->array)
                                             : NULL;
    g_autofree char *why = NULL;
    guint unsent = ranges_count(tasks);
    int pack = MAX(plan->pack, 1), result = tasks ? after_keep_ready(entry, tasks, &why) : 0;

    entry->room.wanted = false;
    if (result == -EINVAL)
        *error = g_steal_pointer(&why);
    if (result)
        return result;
    guint slots = tasks ? MIN((ranges_count(tasks) + pack - 1) / pack, MOST_PIECE_SLOTS) : 1;
    if (first_piece_waits(job)) {
        slots = 0;
        text_set(&why, "the first piece has yet to start");
    }
    if (!(slots = room_for(entry, slots, &why))) {
        /* Looking costs time for each task, and news can come a thousand times a second. */
        entry->next_offer_at = clock_now() + G_TIME_SPAN_SECOND / 4 * (1 + unsent / 5000);
        if (entry->room.wanted || pieces_count_live(job))
            poller_note_listing(cache);
        note_wait(entry, unsent, why);
        return NOT_YET;
    }

    job->offer = g_new(Piece, 1);
    *job->offer =
        (Piece){++job->offers, 0, tasks ? ranges_slice(tasks, 0, slots * pack) : NULL, clock_epoch()};
    jobs_touch(cache->jobs, job);
    entry->offer_seq = journal_commit(cache->journal);
    entry->offer_is_new = true;
    entry->searched = false;
    return NOT_YET;
}

static void add_file(GPtrArray *files, const char *folder, const char *name, guint32 mode, char *taken)
{
    g_autofree char *path = g_build_filename(STAGE_PRIVATE, folder, name, NULL);
    g_autoptr(GBytes) content = text_to_bytes(taken);
    g_ptr_array_add(files, staged_file_new(path, mode, clock_epoch(), content));
}

static void add_piece_files(GPtrArray *files, const Job *job, const char *name)
{
    const Plan *plan = job->plan;
    g_autoptr(Ranges) all = ranges_parse(plan->array);
    GString *slots = g_string_new(NULL);

    for (int task = -1, count = 1; (task = ranges_next(job->offer->tasks, task)) >= 0; count++)
        g_string_append_printf(slots, "%d%c", task, count % MAX(plan->pack, 1) ? ' ' : '\n');
    add_file(files, name, "slots", S_IFREG | 0600, g_string_free(slots, FALSE));
    add_file(files, name, "enter.sh", S_IFREG | 0600,
             g_strdup_printf("slurmfs_piece=%s\nexport SLURM_ARRAY_TASK_COUNT=%u SLURM_ARRAY_TASK_MIN=%d "
                             "SLURM_ARRAY_TASK_MAX=%d\n%s",
                             name, ranges_count(all), ranges_next(all, -1), ranges_last(all),
                             enter_piece_sh));
    for (guint i = 0; i < plan->after->len; i++) {
        const After *after = plan->after->pdata[i];
        g_autofree char *link = g_strdup_printf("after.%u", i);
        if (after->kind == AFTER_EACH && after->out)
            add_file(files, name, link, S_IFLNK | 0777, g_strdup(after->out));
    }
}

static GStrv piece_arguments(const Job *job, const SubmitOrder *order)
{
    const char *throttle = strchr(job->plan->array, '%');
    g_autoptr(Words) args = words_new();
    g_autofree char *array = g_strdup_printf(
        "--array=0-%u%s", piece_slot_count(job->offer, job->plan->pack) - 1, throttle ? throttle : "");

    for (const char *const *arg = order->args; *arg; arg++)
        if (!g_str_has_prefix(*arg, "--array=") && !g_str_equal(*arg, "--hold"))
            words_add(args, *arg);
    words_add(args, array);
    if (job->record ? job->held : job->plan->hold)
        words_add(args, "--hold");
    /* This overrides the script's own, on a job that Slurm may have forgotten by now. */
    if (job->record)
        words_add(args, "--dependency=");
    return words_end(args);
}

static char *piece_prepare(const Job *job, const SubmitOrder *order, const char *name)
{
    g_autofree char *start = job->record
                                 ? g_strdup("sed -n '/^arg /p' .slurmfs/prepared")
                                 : g_strdup_printf("(\n:\n%s\n) >.slurmfs/prepared && cat .slurmfs/prepared",
                                                   order->prepare ? order->prepare : "");
    return g_strdup_printf("%s || exit\npiece=%s slots=%u pack=%d\n%s", start, name,
                           piece_slot_count(job->offer, job->plan->pack), job->plan->pack, prepare_piece_sh);
}

void offer_send(OutboxEntry *entry, SubmitOrder *order, SubmitDone done)
{
    const Job *job = entry->job;
    const Piece *offer = job->offer;
    g_autofree char *name = offer ? piece_name(offer, job->plan->staging_dir) : NULL;
    g_autofree char *prepare = offer && order->files ? piece_prepare(job, order, name) : NULL;
    g_auto(GStrv) args = prepare && offer->tasks ? piece_arguments(job, order) : NULL;

    if (offer) {
        order->piece = name;
        order->first_sent = entry->offer_is_new && prepare ? 0 : offer->made;
        order->prepare = prepare;
    }
    if (prepare && !job->record)
        add_file(order->files, "", "offer", S_IFREG | 0600, g_strconcat(name, "\n", NULL));
    if (args) {
        order->args = (const char *const *)args;
        add_piece_files(order->files, job, name);
    }
    INVARIANT(!prepare || journal_reached(entry->cache->journal, entry->offer_seq) == 0);
    order->stage = job->plan->staging_dir;
    order->await_queue = entry_await_squeue;
    order->at_once = entry->cache->options.max_sbatch;
    entry->offer_is_new = false;
    (order->files ? slurm_submit : slurm_withdraw)(entry->cache->link, order, done,
                                                   entry_begin(entry, ENTRY_CLAIMING));
}

char *offer_refused(OutboxEntry *entry, const char *words)
{
    Job *job = entry->job;
    g_autoptr(Ranges) whole = job->plan->splits && !job->offer ? ranges_parse(job->plan->array) : NULL;
    guint slots = job->offer ? piece_slot_count(job->offer, job->plan->pack) : ranges_count(whole);
    const char *advice = NULL;
    bool again = room_note_refused(entry, MAX(slots, 1), words, &advice);

    g_clear_pointer(&job->offer, piece_free);
    if (!again)
        return g_strconcat(words, advice ? "\n" : NULL, advice, NULL);
    job->offers = MAX(job->offers, 1);
    return NULL;
}
