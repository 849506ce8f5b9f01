#include "cache/outbox/room.h"

#include "cache/jobs/pieces.h"
#include "cache/outbox/submission.h"
#include "cache/poller/poller.h"

#include <string.h>

/* Other users' jobs may hold the room, and squeue does not show them end. So a full queue is tried again. */
static const gint64 first_pause = G_TIME_SPAN_MINUTE, longest_pause = 10 * G_TIME_SPAN_MINUTE;
/* Long enough for an squeue to show a job that was submitted elsewhere. */
static const gint64 pause_if_empty = 10 * G_TIME_SPAN_SECOND;

static guint count_live(Cache *cache)
{
    GPtrArray *known = jobs_known(cache->jobs);
    guint count = 0;
    for (guint i = 0; i < known->len; i++)
        count += pieces_count_live(known->pdata[i]);
    return count;
}

/* Jobs at the same limit take their turns in the order of saving, so that one opening costs one sbatch. */
static bool is_behind_another(const OutboxEntry *entry)
{
    for (GList *link = entry->cache->outbox->entries.head; link->data != entry; link = link->next) {
        const OutboxEntry *other = link->data;
        if (other->room.wanted && other->room.limit == entry->room.limit &&
            (job_is_submitting(other->job) || pieces_are_owed(other->job)) &&
            g_strcmp0(other->job->plan->partition, entry->job->plan->partition) == 0)
            return true;
    }
    return false;
}

/* Whether it is sure that the user had no job in the queue from the last refusal until this one. */
static bool has_been_alone(OutboxEntry *entry)
{
    for (GList *link = entry->cache->outbox->entries.head; link; link = link->next) {
        const Job *other = ((OutboxEntry *)link->data)->job;
        if (other != entry->job &&
            (other->offer || (job_is_submitting(other) && submission_may_have_left(other))))
            return false;
    }
    return entry->room.empty_at && poller_refresh(entry->cache, entry->room.empty_at) == 0;
}

guint room_for(OutboxEntry *entry, guint wanted, char **why)
{
    Room *room = &entry->room;
    guint slots = MIN(wanted, room->size ? room->size : G_MAXUINT);

    slots = MIN(slots, room->largest ? room->largest : G_MAXUINT);
    room->wanted = slots && room->limit;
    if (slots && room->most_live && pieces_count_live(entry->job) + slots > MAX(room->most_live, slots)) {
        text_set(why, "one sweep takes at most half of the cluster's MaxJobCount");
        return 0;
    }
    if (!room->wanted)
        return slots;

    bool waits = is_behind_another(entry);
    if (!waits && room->retry_at && !cache_has_reached(entry->cache, room->retry_at)) {
        guint live = count_live(entry->cache);
        room->full_at = MAX(room->full_at, live);
        waits = !room->full_at || live + MIN(slots, room->full_at) > room->full_at;
    }
    if (!waits)
        return slots;
    g_free(*why);
    *why = g_strdup_printf("your jobs are at the limit %s", room->limit);
    return 0;
}

void room_note_accepted(OutboxEntry *entry)
{
    Room *room = &entry->room;
    room->retry_at = room->empty_at = room->refusals = 0;
    if (room->size && pieces_count_live(entry->job) >= 4 * room->size)
        room->size *= 2;
}

static char *find(const char *pattern, const char *words)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, words, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static guint find_number(const char *pattern, const char *words)
{
    g_autofree char *digits = find(pattern, words);
    return digits ? (guint)MIN(g_ascii_strtoull(digits, NULL, 10), G_MAXINT) : 0;
}

/* The words are those of remote/slurm/sbatch.sh. */
static bool note_too_large(OutboxEntry *entry, guint slots, const char *words)
{
    guint largest = find_number("An array may have (\\d+) tasks", words);
    guint all = find_number("MaxJobCount of (\\d+)", words);

    entry->room.largest = all ? MIN(largest, MAX(all / 4, 1)) : largest;
    entry->room.most_live = all / 2;
    /* A piece's numbers start at 0, so its size alone can be the fault. */
    return largest && (!entry->job->offer || slots > entry->room.largest);
}

bool room_note_refused(OutboxEntry *entry, guint slots, const char *words, const char **advice)
{
    const Plan *plan = entry->job->plan;
    Room *room = &entry->room;
    g_autofree char *limit = find("(\\w*(Max|Grp)SubmitJob\\w*)", words);

    *advice = NULL;
    if (!limit)
        return plan->splits && note_too_large(entry, slots, words);
    if (!plan->splits && !plan->waits_for_room) {
        *advice = "Each waiting or running job or array task counts towards this limit. Save again once some "
                  "have ended, or add `wait_for_room: true`.";
        return false;
    }

    guint live = count_live(entry->cache);
    room->limit = g_intern_string(limit);
    room->retry_at = 0;
    /* With two pieces in the queue, one can be replaced while the other runs. */
    if (slots > 1 && pieces_count_live(entry->job) < 2 * slots) {
        room->size = (slots + 1) / 2;
        return true;
    }
    bool is_shared = strstr(limit, "Grp") || strstr(limit, "PerAccount");
    if (!live && !is_shared && !entry->job->record && has_been_alone(entry)) {
        *advice = "It can never fit: you have no other job in the queue.";
        return false;
    }
    room->empty_at = live ? 0 : clock_now();
    room->full_at = live;
    gint64 pause = MIN(first_pause << MIN(room->refusals, 4), longest_pause);
    room->retry_at = clock_now() + (live || room->refusals ? pause : pause_if_empty);
    room->refusals++;
    poller_hurry(entry->cache);
    return true;
}
