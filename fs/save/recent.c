#include "fs/save/recent.h"

#include "remote/base/clock.h"

enum {
    THREADS = 32 /* remembered for each kind; the one that has been quiet longest gives way */
};

static const int lifetime_seconds[RECENT_KINDS] = {
    [RECENT_READ] = 30,         [RECENT_LOOKED_UP] = 60, [RECENT_REMOVED] = 2,  [RECENT_MADE_DRAFT] = 300,
    [RECENT_MADE_DISCARD] = 30, [RECENT_MET_LINK] = 300, [RECENT_LISTED] = 300,
};

/* The thread's slot, else the oldest. */
static RecentCall *find_slot(Tree *tree, RecentKind kind, pid_t thread)
{
    if (!tree->recents)
        tree->recents = g_new0(RecentCall, RECENT_KINDS * THREADS);
    RecentCall *calls = tree->recents + kind * THREADS, *slot = calls;

    for (RecentCall *call = calls; call < calls + THREADS && slot->thread != thread; call++)
        if (call->thread == thread || call->at < slot->at)
            slot = call;
    return slot;
}

RecentCall *recent_note(Node *in, RecentKind kind, pid_t thread, const char *name)
{
    RecentCall *call = find_slot(in->tree, kind, thread);
    *call = (RecentCall){thread, (in->job ? in->job : node_job(in))->key, clock_now()};
    g_strlcpy(call->name, name, sizeof call->name);
    return call;
}

RecentCall *recent_last(Tree *tree, RecentKind kind, pid_t thread)
{
    RecentCall *call = find_slot(tree, kind, thread);
    bool fresh = clock_now() - call->at <= lifetime_seconds[kind] * G_TIME_SPAN_SECOND;
    return call->thread == thread && fresh ? call : NULL;
}

RecentCall *recent_find(Node *in, RecentKind kind, pid_t thread, const char *name)
{
    RecentCall *call = recent_last(in->tree, kind, thread);
    return call && call->job_key == node_job(in)->key && g_str_equal(call->name, name) ? call : NULL;
}
