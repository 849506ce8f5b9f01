#include "fs/tree/log_events.h"

#include "fs/kernel/inotify_helper.h"
#include "remote/base/clock.h"

enum {
    LOOK_MS = 500,
    /* Asking who watches takes a scan of /proc, so it is done only soon after the stat, and then seldom. */
    FIRST_SCAN = 3,
    LOOKS_PER_SCAN = 20,
    MOST_IDLE_LOOKS = 2 * LOOKS_PER_SCAN,
};

typedef struct {
    Node *node;
    SetFollowing set_following;
    guint64 size; /* as last told */
    guint32 revision;
    guint looks, idle_looks;
    bool follows; /* for a watcher that does not have it open */
} LiveLog;

static void live_log_free(void *data)
{
    g_autofree LiveLog *log = data;
    if (log->follows)
        log->set_following(log->node, false);
    log->node->is_watched = false;
    node_unref(log->node);
}

static Attributes known_attributes(Node *node)
{
    Attributes attributes = {0};
    node_stat(&(Request){.since = clock_now(), .cached_only = true}, node, &attributes);
    return attributes;
}

/* Returns whether the node needs no further look. */
static gboolean look_at(void *key, void *value, void *unused)
{
    Node *node = key;
    LiveLog *told = value;
    Tree *tree = node->tree;
    bool is_open = node->followers > told->follows;

    told->idle_looks =
        is_open || (node->is_watched && !job_has_ended(node->job, node->task)) ? 0 : told->idle_looks + 1;
    if (told->idle_looks > MOST_IDLE_LOOKS)
        return TRUE;
    if (!is_open && ++told->looks % LOOKS_PER_SCAN == FIRST_SCAN)
        inotify_helper_send(tree->helper, NOTIFY_IS_WATCHED, node->parent, node->name, S_IFREG);
    if (told->follows != node->is_watched)
        told->set_following(node, told->follows = node->is_watched);
    if (!node->followers)
        return FALSE;

    Attributes now = known_attributes(node);
    if (now.size != told->size || now.revision != told->revision)
        inotify_helper_send(tree->helper, NOTIFY_MODIFIED, node->parent, node->name, S_IFREG);
    told->size = now.size;
    told->revision = now.revision;
    return FALSE;
}

static gboolean look(void *data)
{
    Tree *tree = data;

    g_hash_table_foreach_remove(tree->live_logs, look_at, NULL);
    if (g_hash_table_size(tree->live_logs))
        return G_SOURCE_CONTINUE;
    tree->logs_source = 0;
    return G_SOURCE_REMOVE;
}

void log_events_add(Node *node, SetFollowing set_following)
{
    Tree *tree = node->tree;

    if (!tree->kernel || (!node->followers && job_has_ended(node->job, node->task)))
        return;
    if (!tree->live_logs)
        tree->live_logs = g_hash_table_new_full(NULL, NULL, NULL, live_log_free);
    if (g_hash_table_contains(tree->live_logs, node))
        return;
    LiveLog told = {node_ref(node), set_following, node->log ? log_peek(node->log).size : 0, node->revision};
    g_hash_table_insert(tree->live_logs, node, g_memdup(&told, sizeof told));
    if (!tree->logs_source)
        tree->logs_source = clock_timer(LOOK_MS, look, tree);
}

void log_events_stop(Tree *tree)
{
    g_clear_handle_id(&tree->logs_source, g_source_remove);
    g_clear_pointer(&tree->live_logs, g_hash_table_unref);
}
