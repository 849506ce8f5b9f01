#include "cache/outbox/outcome.h"

struct Outcome {
    int result;
    guint64 commit_seq;
};

Outcome *outcome_issue(Requester requester)
{
    Outcome *outcome = g_rc_box_new(Outcome);
    *outcome = (Outcome){NOT_YET};
    return *requester.outcome = g_rc_box_acquire(outcome);
}

int outcome_result(Cache *cache, const Outcome *outcome)
{
    return outcome->result ? outcome->result : journal_reached(cache->journal, outcome->commit_seq);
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

void outcome_release(Outcome *outcome)
{
    if (outcome)
        g_rc_box_release(outcome);
}
