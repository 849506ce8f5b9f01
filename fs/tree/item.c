#include "fs/tree/item.h"

#include "remote/base/work.h"

static void index_add(GHashTable *index, void *key, Item *item)
{
    GHashTable *items = g_hash_table_lookup(index, key);
    if (!items)
        g_hash_table_insert(index, key, items = g_hash_table_new(NULL, NULL));
    g_hash_table_add(items, item);
}

static void index_remove(GHashTable *index, void *key, Item *item)
{
    GHashTable *items = g_hash_table_lookup(index, key);
    if (items && g_hash_table_remove(items, item) && g_hash_table_size(items) == 0)
        g_hash_table_remove(index, key);
}

void item_bind(Item *item, Job *job, int task)
{
    Job *old = item->job;
    index_remove(item->tree->by_job, old, item);
    item->job = job ? job_ref(job) : NULL;
    item->task = task;
    item->bound_at = clock_now();
    if (job)
        index_add(item->tree->by_job, job, item);
    job_unref(old);
}

static void item_destroy(Node *node)
{
    Item *item = item_of(node);
    item_bind(item, NULL, NO_TASK);
    g_clear_pointer(&item->log, log_unref);
    g_bytes_unref(item->content);
    g_free(item->remote_path);
}

static Item *allocate(Tree *tree, Node *parent, const char *name, const NodeType *type, bool users_own)
{
    Item *item = node_new(sizeof *item, type, parent, name, users_own);
    item->node.destroy = item_destroy;
    item->tree = tree;
    item->task = NO_TASK;
    return item;
}

Item *item_new(Item *parent, const char *name, const NodeType *type, bool users_own)
{
    return allocate(parent->tree, &parent->node, name, type, users_own);
}

Item *item_new_root(Tree *tree, const Member *member)
{
    Item *root = allocate(tree, NULL, NULL, member->type, false);
    root->member = member;
    return root;
}

Item *item_job_folder(Item *item)
{
    while (item && item->node.type != &job_type)
        item = item_of(item->node.parent);
    return item;
}

Job *item_job(Item *item)
{
    return item_job_folder(item)->job;
}

Node *item_child(Item *parent, const char *name, const NodeType *type, Job *job, int task)
{
    Item *child = item_of(node_child(&parent->node, name));
    if (child && child->node.type == type && child->job == job)
        return node_ref(&child->node);
    child = item_new(parent, name, type, false);
    item_bind(child, job, task);
    return &child->node;
}

int item_folder_stat(Request *request, Node *node, Attributes *out)
{
    Item *item = item_of(node);
    out->mode = S_IFDIR | 0700;
    out->mtime = item->job ? item->job->changed : item->tree->jobs_changed_at;
    out->lasting = item->job != NULL;
    return 0;
}

bool item_is_stale(Node *node)
{
    Item *item = item_of(node), *folder = item_of(node->parent);
    if (!folder)
        return false;
    if (folder->node.type->is_stale && folder->node.type->is_stale(&folder->node))
        return true;
    return item->job != folder->job ||
           (item->member && item->member->exists && !item->member->exists(folder));
}

const Member *members_find(const Member *members, const Item *folder, const char *name)
{
    for (const Member *member = members; member->name; member++)
        if (g_str_equal(member->name, name) && (!folder || !member->exists || member->exists(folder)))
            return member;
    return NULL;
}

int members_lookup(Request *request, Node *node, const char *name, Node **out)
{
    Item *folder = item_of(node);
    if (clone_is_filling(request, folder) || clone_is_bringing(request, folder, name))
        return clone_lookup(request, folder, name, out);
    const Member *member = members_find(folder->member->members, folder, name);
    if (!member)
        return clone_lookup(request, folder, name, out);

    *out = member->type == &generated_type
               ? generated_lookup(folder, member)
               : item_child(folder, name, member->type, folder->job, folder->task);
    item_of(*out)->member = member;
    /* Until Slurm has the job its names come and go with a close(), which waits for no invalidation. */
    (*out)->fleeting = folder->job ? folder->job->stage != STAGE_SUBMITTED || member->type == &link_type
                                   : member->type == &generated_type;
    return 0;
}

guint64 members_shown(const Item *folder)
{
    guint64 shown = 0, bit = 1;
    for (const Member *member = folder->member->members; member->name; member++, bit <<= 1)
        if (!member->unlisted && (!member->exists || member->exists(folder)))
            shown |= bit;
    return shown;
}

int members_list(Request *request, Node *node, Roster *roster)
{
    Item *folder = item_of(node);
    guint64 shown = members_shown(folder);

    if (!node->listed_at)
        folder->shown = shown;
    for (const Member *member = folder->member->members; shown; member++, shown >>= 1)
        if (shown & 1)
            roster_add(roster, member->name, member->mode, false);
    return 0;
}

const NodeType table_folder_type = {.stat = item_folder_stat, .lookup = members_lookup, .list = members_list};

static void call_free(void *data)
{
    Call *call = data;
    inspection_release(call->inspection);
    ticket_release(call->ticket);
    if (call->extra)
        call->extra_free(call->extra);
    g_free(call->who);
    g_free(call);
}

Call *call_of(Request *request)
{
    if (!request->state) {
        request->state = g_new0(Call, 1);
        request->state_free = call_free;
    }
    return request->state;
}

void tree_wake(void *tree)
{
    kernel_wake(((Tree *)tree)->kernel);
}

int call_inspect(Request *request, Tree *tree, const Node *node, const Process **process)
{
    Call *call = call_of(request);
    if (!call->inspection) {
        g_autofree char *path = node ? node_path(node, NULL) : NULL;
        call->inspection = inspection_start(request->pid, path, tree_wake, tree);
    }
    *process = inspection_result(call->inspection);
    request->patient |= !*process;
    return *process ? 0 : NOT_YET;
}

int call_asker(Request *request, Tree *tree, Asker *asker)
{
    Call *call = call_of(request);
    const Process *process = NULL;
    int error = call_inspect(request, tree, NULL, &process);
    if (error)
        return error;
    if (!call->who)
        call->who = process_describe(process);
    *asker = (Asker){call->who, request->since, &call->ticket};
    return 0;
}

int unless_late(const Request *request, int result)
{
    return result == NOT_YET && (request->late || request->hasty) ? 0 : result;
}

Trace *trace_set(Trace *traces, pid_t pid, const Job *job, const char *name)
{
    Trace *slot = traces;
    for (Trace *trace = traces; trace < traces + TRACES && slot->pid != pid; trace++)
        if (trace->pid == pid || trace->at < slot->at)
            slot = trace;
    slot->pid = pid;
    slot->job_key = job->key;
    slot->at = clock_now();
    g_strlcpy(slot->name, name, sizeof slot->name);
    return slot;
}

Trace *trace_get(Trace *traces, pid_t pid, gint64 lifetime)
{
    for (Trace *trace = traces; trace < traces + TRACES; trace++)
        if (trace->pid == pid && trace->at && clock_now() - trace->at <= lifetime)
            return trace;
    return NULL;
}
