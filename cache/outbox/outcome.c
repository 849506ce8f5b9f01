#include "cache/outbox/outcome.h"

struct Outcome {
    int result;
    guint64 commit_seq;
    bool is_done_anyway;
};

Outcome *outcome_issue(Requester requester)
{
    Outcome *outcome = g_rc_box_new(Outcome);
    *outcome = (Outcome){NOT_YET};
    return *requester.outcome = g_rc_box_acquire(outcome);
}

int outcome_result(Cache *cache, const Outcome *outcome)
{
    if (outcome->result)
        return outcome->result;
    int error = journal_reached(cache->journal, outcome->commit_seq);
    return error != NOT_YET && outcome->is_done_anyway ? 0 : error;
}

void outcome_close(Cache *cache, Outcome *outcome, int result)
{
    outcome->result = result;
    outcome_release(outcome);
    cache_news(cache);
}

void outcome_await_commit(Cache *cache, Outcome *outcome)
{
    outcome->commit_seq = journal_commit(cache->journal);
}

void outcome_await_attempt(Cache *cache, Outcome *outcome)
{
    outcome_await_commit(cache, outcome);
    outcome->is_done_anyway = true;
}

void outcome_release(Outcome *outcome)
{
    if (outcome)
        g_rc_box_release(outcome);
}
