#include "fs/tree/tree.h"

#include "cache/jobs/files.h"
#include "fs/kernel/caller_linux.h"
#include "fs/save/save.h"
#include "fs/tree/hook.h"
#include "fs/tree/log_events.h"
#include "fs/tree/root.h"
#include "remote/base/clock.h"

enum {
    SWEEP_MS = 15000,
    RELEASES_PER_SWEEP = 2000, /* watchers' events queue behind them */
};

Tree *tree_new(const MountOptions *options, InotifyHelper *helper)
{
    Tree *tree = g_new0(Tree, 1);
    tree->options = options;
    tree->helper = helper;
    tree->mounted_at = tree->jobs_changed_at = clock_epoch();
    tree->by_job = g_hash_table_new(NULL, NULL);
    tree->unnotified = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)job_unref, NULL);
    tree->saves = g_hash_table_new(NULL, NULL);
    tree->watch_exit = caller_watch_exit;
    if (options->server->on_change)
        tree->hook = hook_new(options->server->on_change, options->server->name, options->mountpoint);
    return tree;
}

/* A save reads the files beside the spec without waiting for them, and closing the spec begins a save. */
static bool needs_content(Job *job, void *data)
{
    Tree *tree = data;
    const Node *spec = node_child(node_child(node_child(tree->root, "jobs"), job->dir), SPEC_NAME);
    return save_state(tree, job) != SAVE_IDLE || (spec && spec->writings);
}

/* For g_list_find_custom(): 0 if the node is open. */
static int compare_to_open(const void *node, const void *unused)
{
    return ((const Node *)node)->handles == 0;
}

/* Returns how many names the kernel is asked to drop. What lies below each goes with it. */
static guint release_names(Tree *tree, GList *nodes)
{
    gint64 now = clock_now();
    guint count = 0;

    for (GList *link = nodes; link; link = link->next) {
        Node *node = link->data;
        if (now - node->bound_at < JOB_UNUSED_AFTER || node->parent->job == node->job ||
            !node_is_attached(node, NULL))
            continue;
        inotify_helper_send(tree->helper, NOTIFY_UNUSED, node->parent, node->name, 0);
        node->bound_at = now;
        count++;
    }
    return count;
}

/* The kernel keeps a name until it is short of memory, and each name would keep its whole job in ours. */
static gboolean release_departed(void *data)
{
    Tree *tree = data;
    GHashTableIter iter;
    void *job, *nodes;

    g_hash_table_iter_init(&iter, tree->by_job);
    for (guint count = 0; count < RELEASES_PER_SWEEP && g_hash_table_iter_next(&iter, &job, &nodes);)
        if (((Job *)job)->place != PLACE_JOBS && !g_list_find_custom(nodes, NULL, compare_to_open))
            count += release_names(tree, nodes);
    return G_SOURCE_CONTINUE;
}

Node *tree_open(Tree *tree, Cache *cache)
{
    tree->cache = cache;
    job_files_keep_loaded_if(cache->jobs, needs_content, tree);
    tree->sweep_source = clock_timer(SWEEP_MS, release_departed, tree);
    tree->root = node_new_root(tree, root_member.type);
    tree->root->member = &root_member;
    return tree->root;
}

void tree_unmounted(Tree *tree)
{
    tree->unmounted = true;
    tree->kernel = NULL;
    tree->helper = NULL;
    saves_unmounted(tree);
    log_events_stop(tree);
    g_clear_handle_id(&tree->notify_source, g_source_remove);
    g_clear_handle_id(&tree->sweep_source, g_source_remove);
}

void tree_free(Tree *tree)
{
    if (tree->cache)
        job_files_keep_loaded_if(tree->cache->jobs, NULL, NULL);
    saves_free(tree);
    node_unref(tree->root);
    hook_free(tree->hook);
    g_hash_table_unref(tree->unnotified);
    g_hash_table_unref(tree->by_job);
    g_free(tree);
}
