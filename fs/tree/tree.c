#include "fs/tree/item.h"

#include "cache/desk.h"
#include "fs/tree/save.h"
#include "remote/base/work.h"

enum {
    STIR_MS = 200,
    SWEEP_SECONDS = 15,
    RELEASES_PER_SWEEP = 2000, /* watchers' events queue behind them */
};

/* The node at a path of up to two names from the root, if the kernel knows it. */
static Node *known(Tree *tree, const char *first, const char *second)
{
    Node *node = tree->root ? node_child(&tree->root->node, first) : NULL;
    return second ? node_child(node, second) : node;
}

static GList *items_of(Tree *tree, Job *job)
{
    GHashTable *items = g_hash_table_lookup(tree->by_job, job);
    return items ? g_hash_table_get_keys(items) : NULL;
}

static void forget_attributes(Tree *tree, Job *job)
{
    g_autoptr(GList) items = items_of(tree, job);
    for (GList *link = items; link; link = link->next) {
        Node *node = link->data;
        if (!node->fleeting)
            kernel_forget_attributes(tree->kernel, node);
    }
}

static void echo_modified(Tree *tree, Node *folder, const char *const *names)
{
    for (; *names; names++)
        if (node_child(folder, *names))
            echo_send(tree->echo, ECHO_MODIFIED, folder, *names, S_IFREG);
}

/* The names that a job's directory shows now and did not show, or the reverse. */
static void echo_members(Tree *tree, Item *folder)
{
    guint64 shown = members_shown(folder);
    for (int created = 0; created <= 1; created++) {
        guint64 changed = created ? shown & ~folder->shown : folder->shown & ~shown;
        for (guint i = 0; job_member.members[i].name; i++)
            if (changed >> i & 1)
                echo_send(tree->echo, created ? ECHO_CREATED : ECHO_DELETED, &folder->node,
                          job_member.members[i].name, job_member.members[i].mode & S_IFMT);
    }
    folder->shown = shown;
}

static gboolean tell_watchers(void *data)
{
    static const char *const of_job[] = {"status", "info", "info.json", "events", "tasks.tsv", NULL};
    static const char *const of_root[] = {"queue", "queue.json", "overview.html", "events", NULL};
    Tree *tree = data;
    GHashTableIter iter;
    void *job;

    tree->stir_source = 0;
    for (g_hash_table_iter_init(&iter, tree->stirred); g_hash_table_iter_next(&iter, &job, NULL);) {
        g_autoptr(GList) items = items_of(tree, job);
        for (GList *link = items; link; link = link->next) {
            Item *item = link->data;
            if (item->node.type != &job_type)
                continue;
            if (item->node.listed_at)
                echo_members(tree, item);
            echo_modified(tree, &item->node, of_job);
            if (item->follows && item->node.parent->listed_at)
                echo_send(tree->echo, ECHO_MODIFIED, item->node.parent, item->node.name, S_IFDIR);
        }
    }
    g_hash_table_remove_all(tree->stirred);
    echo_modified(tree, &tree->root->node, of_root);
    return G_SOURCE_REMOVE;
}

static void stir(Tree *tree, Job *job)
{
    if (!tree->kernel)
        return;
    if (job && g_hash_table_contains(tree->by_job, job) && !g_hash_table_contains(tree->stirred, job))
        g_hash_table_add(tree->stirred, job_ref(job));
    if (!tree->stir_source)
        tree->stir_source = g_timeout_add(STIR_MS, tell_watchers, tree);
}

static void on_changed(Job *job, void *tree)
{
    forget_attributes(tree, job);
}

static void echo_state(Tree *tree, EchoKind kind, const Job *job, const char *status)
{
    const char *folder = state_folder(status);
    if (folder)
        echo_send(tree->echo, kind, known(tree, "by-state", folder), job->dir, S_IFLNK);
}

void tree_echo_draft(Tree *tree, EchoKind kind, const Job *job)
{
    echo_state(tree, kind, job, job_status(job, NO_TASK));
    stir(tree, NULL);
}

static void on_status(Job *job, const char *previous, void *data)
{
    Tree *tree = data;
    const char *status = job_status(job, NO_TASK);

    if (job->place == PLACE_JOBS && g_strcmp0(state_folder(previous), state_folder(status)) != 0) {
        echo_state(tree, ECHO_DELETED, job, previous);
        echo_state(tree, ECHO_CREATED, job, status);
    }
    if (tree->hook)
        hook_run(tree->hook, job, previous);
    stir(tree, job);
}

static void echo_history(Tree *tree, const Job *job)
{
    g_autofree char *day = job_day(job), *name = job_history_name(job);
    if (!known(tree, "history", day))
        echo_send(tree->echo, ECHO_CREATED, known(tree, "history", NULL), day, S_IFDIR);
    echo_send(tree->echo, ECHO_CREATED, known(tree, "history", day), name, S_IFDIR);
}

static void on_moved(Job *job, JobPlace from, void *data)
{
    Tree *tree = data;
    Item *folder = item_of(known(tree, "jobs", job->dir));
    bool stays = from == PLACE_JOBS && job->successor;

    tree->jobs_changed_at = clock_epoch();
    forget_attributes(tree, job);
    if (stays && folder && folder->job == job)
        item_bind(folder, job->successor, NO_TASK);
    if (from == PLACE_JOBS)
        save_pass_on(tree, job, job->successor);

    /* The kernel itself tells of the user's own mkdir and rmdir. */
    if (!stays && (from == PLACE_JOBS || job->place == PLACE_JOBS)) {
        EchoKind kind = from == PLACE_JOBS ? ECHO_DELETED : ECHO_CREATED;
        if (kind == ECHO_CREATED ? !job_is_draft(job) : !folder || !folder->removals)
            echo_send(tree->echo, kind, known(tree, "jobs", NULL), job->dir, S_IFDIR);
        echo_state(tree, kind, job, job_status(job, NO_TASK));
        stir(tree, NULL);
    }
    if (job->place == PLACE_HISTORY && from == PLACE_JOBS)
        echo_history(tree, job);
}

static bool is_saving(const Job *job, void *tree)
{
    return save_is_under_way(tree, job);
}

static void on_event(Job *job, void *tree)
{
    stir(tree, job);
}

CacheHooks tree_hooks(Tree *tree)
{
    return (CacheHooks){tree_wake, on_changed, on_status, on_moved, is_saving, on_event, tree};
}

Tree *tree_new(const MountOptions *options, Echo *echo)
{
    Tree *tree = g_new0(Tree, 1);
    tree->options = options;
    tree->echo = echo;
    tree->mounted_at = tree->jobs_changed_at = clock_epoch();
    tree->by_job = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    tree->stirred = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)job_unref, NULL);
    tree->edits = g_hash_table_new(NULL, NULL);
    if (options->server->on_change)
        tree->hook = hook_new(options->server->on_change, options->server->name, options->mountpoint);
    return tree;
}

/* A save reads the files beside the spec without waiting for them, and closing the spec begins a save. */
static bool is_being_saved(Job *job, void *tree)
{
    const Item *spec = item_of(node_child(known(tree, "jobs", job->dir), SPEC_NAME));
    return save_is_under_way(tree, job) || (spec && spec->writers);
}

static gboolean is_open(void *item, void *value, void *data)
{
    return ((Item *)item)->node.handles > 0;
}

/* Returns how many names the kernel is asked to drop. What lies below each goes with it. */
static guint release_names(Tree *tree, GHashTable *items)
{
    gint64 now = clock_now();
    guint count = 0;
    GHashTableIter iter;
    Item *item;

    for (g_hash_table_iter_init(&iter, items); g_hash_table_iter_next(&iter, (void **)&item, NULL);) {
        Node *node = &item->node;
        if (now - item->bound_at < JOB_UNUSED_AFTER || item_of(node->parent)->job == item->job ||
            !node_is_attached(node))
            continue;
        echo_send(tree->echo, ECHO_UNUSED, node->parent, node->name, 0);
        item->bound_at = now;
        count++;
    }
    return count;
}

/* The kernel keeps a name until it is short of memory, and each name would keep its whole job in ours. */
static void release_departed(Tree *tree)
{
    GHashTableIter iter;
    void *job, *items;

    g_hash_table_iter_init(&iter, tree->by_job);
    for (guint count = 0; count < RELEASES_PER_SWEEP && g_hash_table_iter_next(&iter, &job, &items);)
        if (((Job *)job)->place != PLACE_JOBS && !g_hash_table_find(items, is_open, NULL))
            count += release_names(tree, items);
}

static gboolean sweep(void *tree)
{
    release_departed(tree);
    return G_SOURCE_CONTINUE;
}

Node *tree_open(Tree *tree, Cache *cache)
{
    tree->cache = cache;
    desk_keep_loaded_if(cache->jobs, is_being_saved, tree);
    tree->sweep_source = g_timeout_add_seconds(SWEEP_SECONDS, sweep, tree);
    tree->root = item_new_root(tree, &root_member);
    return &tree->root->node;
}

void tree_set_kernel(Tree *tree, Kernel *kernel)
{
    tree->kernel = kernel;
    if (kernel)
        return;
    tree->echo = NULL;
    save_note_unmount(tree);
    g_clear_handle_id(&tree->stir_source, g_source_remove);
    g_clear_handle_id(&tree->sweep_source, g_source_remove);
}

void tree_free(Tree *tree)
{
    if (!tree)
        return;
    if (tree->cache)
        desk_keep_loaded_if(tree->cache->jobs, NULL, NULL);
    save_forget_all(tree);
    if (tree->root)
        node_unref(&tree->root->node);
    hook_free(tree->hook);
    g_hash_table_unref(tree->edits);
    g_hash_table_unref(tree->stirred);
    g_hash_table_unref(tree->by_job);
    g_free(tree);
}
