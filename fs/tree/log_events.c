#include "fs/tree/log_events.h"

#include "cache/poller/poller.h"
#include "fs/kernel/inotify_helper.h"
#include "remote/base/clock.h"

enum {
    LOOK_MS = 500,
    /* Asking who watches takes a scan of /proc, so it is done only at every so many looks. */
    LOOKS_PER_SCAN = 20,
    LOOKS_AFTER_END = 2 * LOOKS_PER_SCAN,
};

typedef struct {
    guint64 size; /* as last told */
    guint32 revision;
    guint looks, looks_after_end;
} Told;

static Attributes known_attributes(Node *node)
{
    Attributes attributes = {0};
    node_stat(&(Request){.since = clock_now(), .cached_only = true}, node, &attributes);
    return attributes;
}

/* Returns whether the node needs no further look. */
static gboolean look_at(void *key, void *value, void *is_time_to_scan)
{
    Node *node = key;
    Told *told = value;
    Tree *tree = node->tree;

    if (!node->followers && (!node->lookups || told->looks_after_end > LOOKS_AFTER_END))
        return TRUE;
    told->looks_after_end = job_has_ended(node->job, node->task) ? told->looks_after_end + 1 : 0;
    if (!node->followers && (++told->looks == 3 || is_time_to_scan))
        inotify_helper_send(tree->helper, NOTIFY_IS_WATCHED, node->parent, node->name, S_IFREG);
    if (!node->followers && !node->is_watched)
        return FALSE;

    /* An open log is kept fresh anyway. */
    if (!node->followers && node->log)
        log_refresh(node->log, LOG_SIZE, clock_now());
    else if (!node->followers)
        poller_need_job(tree->cache, node->job, clock_now());
    Attributes now = known_attributes(node);
    if (now.size != told->size || now.revision != told->revision)
        inotify_helper_send(tree->helper, NOTIFY_MODIFIED, node->parent, node->name, S_IFREG);
    told->size = now.size;
    told->revision = now.revision;
    return FALSE;
}

static gboolean look(void *data)
{
    static guint looks;
    Tree *tree = data;

    g_hash_table_foreach_remove(tree->live_logs, look_at, GINT_TO_POINTER(++looks % LOOKS_PER_SCAN == 0));
    if (g_hash_table_size(tree->live_logs))
        return G_SOURCE_CONTINUE;
    tree->logs_source = 0;
    return G_SOURCE_REMOVE;
}

void log_events_add(Node *node)
{
    Tree *tree = node->tree;

    if (!tree->kernel || (!node->followers && job_has_ended(node->job, node->task)))
        return;
    if (!tree->live_logs)
        tree->live_logs = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)node_unref, g_free);
    if (g_hash_table_contains(tree->live_logs, node))
        return;
    Told told = {node->log ? log_peek(node->log).size : 0, node->revision};
    g_hash_table_insert(tree->live_logs, node_ref(node), g_memdup(&told, sizeof told));
    if (!tree->logs_source)
        tree->logs_source = clock_timer(LOOK_MS, look, tree);
}

void log_events_stop(Tree *tree)
{
    g_clear_handle_id(&tree->logs_source, g_source_remove);
    g_clear_pointer(&tree->live_logs, g_hash_table_unref);
}
