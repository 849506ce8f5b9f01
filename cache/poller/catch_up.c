#include "cache/poller/catch_up.h"

#include "cache/poller/sacct.h"

enum {
    DAY_SECONDS = 24 * 60 * 60,
    /* squeue forgets an ended job after minutes, at some sites after seconds. */
    GAP_SECONDS = 120,
    RECHECK_SECONDS = 15 * 60,
    OVERLAP_SECONDS = 10 * 60,
    /* How long a listing waits for it. */
    PATIENCE_MS = 3000,
};

typedef struct CatchUp {
    Question question;
    bool done;
    gint64 window_end;
} CatchUp;

CatchUp *catch_up_new(void)
{
    return g_new0(CatchUp, 1);
}

static void ask_next_day(Cache *cache);

static void answered(Cache *cache, int error, GPtrArray *records, void *unused)
{
    CatchUp *catch_up = cache->catch_up;

    if (error == -EOPNOTSUPP) {
        catch_up->window_end = clock_epoch();
        error = 0;
    }
    if (!error) {
        journal_set_number(cache->journal, "accounted_until", catch_up->window_end);
        catch_up->done = clock_epoch() - catch_up->window_end < GAP_SECONDS;
    }
    if (error || catch_up->done || cache->closing)
        question_answer(&catch_up->question, error);
    else
        ask_next_day(cache);
    cache_news(cache);
}

static void ask_next_day(Cache *cache)
{
    gint64 now = clock_epoch(), until = MIN(journal_get_number(cache->journal, "accounted_until"), now);
    gint64 from = MAX(until - OVERLAP_SECONDS, now - cache->options.keep_seconds);

    cache->catch_up->window_end = MIN(from + DAY_SECONDS, now);
    sacct_window(cache, from, cache->catch_up->window_end, answered, NULL);
}

void catch_up_after_poll(Cache *cache, gint64 previous)
{
    CatchUp *catch_up = cache->catch_up;
    gint64 now = clock_epoch(), asked_at = catch_up->question.asked_at;
    bool expired = asked_at <= cache->expired_at;

    if (expired || now - previous > MAX(GAP_SECONDS, 2 * cache_max_age(cache) / G_TIME_SPAN_SECOND) ||
        now - catch_up->window_end > RECHECK_SECONDS)
        catch_up->done = false;
    bool rested = expired || clock_now() - asked_at > G_TIME_SPAN_MINUTE;
    if (!catch_up->done && !catch_up->question.running && rested && cache->options.keep_seconds > 0) {
        question_ask(&catch_up->question);
        /* A site may lift its refusal. */
        text_set(&cache->no_accounting, NULL);
        ask_next_day(cache);
    }
}

bool catch_up_is_running(Cache *cache)
{
    const Question *question = &cache->catch_up->question;
    return question->running &&
           !cache_has_reached(cache, question->asked_at + PATIENCE_MS * G_TIME_SPAN_MILLISECOND);
}
