#include "cache/outbox/outcome.h"

struct Ticket {
    int result;
    guint64 commit_seq;
};

Ticket *ticket_issue(Asker asker)
{
    Ticket *ticket = g_rc_box_new(Ticket);
    *ticket = (Ticket){NOT_YET};
    return *asker.ticket = g_rc_box_acquire(ticket);
}

int ticket_result(Cache *cache, const Ticket *ticket)
{
    return ticket->result ? ticket->result : journal_reached(cache->journal, ticket->commit_seq);
}

void ticket_close(Cache *cache, Ticket *ticket, int result)
{
    ticket->result = result;
    ticket_release(ticket);
    cache_news(cache);
}

void ticket_close_durably(Cache *cache, Ticket *ticket)
{
    ticket->commit_seq = journal_commit(cache->journal);
    ticket_close(cache, ticket, 0);
}

void ticket_release(Ticket *ticket)
{
    if (ticket)
        g_rc_box_release(ticket);
}
