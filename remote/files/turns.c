#include "remote/files/turns.h"

#include "remote/base/clock.h"
#include "remote/link/request.h"

enum {
    LONG_MS = 5000,
    MOST_RUNNING = 2,
};

typedef struct {
    Turns *turns;
    Link *link;
    Request *copy;
    LinkDone done;
    void *data;
} Turn;

static void start_next(Turns *turns);

static gboolean on_taking_long(void *data)
{
    Turns *turns = data;
    turns->timer = 0;
    start_next(turns);
    return G_SOURCE_REMOVE;
}

static void on_reply(const LinkReply *reply, void *data)
{
    g_autofree Turn *turn = data;
    turn->turns->running--;
    g_clear_handle_id(&turn->turns->timer, g_source_remove);
    start_next(turn->turns);
    turn->done(reply, turn->data);
}

static void start_next(Turns *turns)
{
    if (turns->timer || turns->running == MOST_RUNNING || !turns->waiting.length)
        return;
    Turn *turn = g_queue_pop_head(&turns->waiting);
    turns->running++;
    turns->timer = clock_timer(LONG_MS, on_taking_long, turns);
    link_request(turn->link, &turn->copy->asked, on_reply, turn);
    request_free(turn->copy);
}

void turns_request(Turns *turns, Link *link, const LinkRequest *request, LinkDone done, void *data)
{
    Turn *turn = g_new(Turn, 1);
    *turn = (Turn){turns, link, request_new(request, 0, NULL, NULL), done, data};
    g_queue_push_tail(&turns->waiting, turn);
    start_next(turns);
}
