#include "fs/node/member.h"

#include "cache/jobs/files.h"

static bool has_yielded(const Member *member, const Node *folder)
{
    return member->yields && folder->task == NO_TASK &&
           ((job_is_draft(folder->job) && !member->in_drafts) || job_files_find(folder->job, member->name));
}

static bool exists(const Member *member, const Node *folder)
{
    return (!member->exists || member->exists(folder)) && !has_yielded(member, folder);
}

const Member *members_find_any(const Node *folder, const char *name)
{
    for (const Member *row = folder->member ? folder->member->members : NULL; row && row->name; row++)
        if (g_str_equal(row->name, name))
            return row;
    return NULL;
}

const Member *members_find(const Node *folder, const char *name)
{
    for (const Member *row = folder->member->members; row->name; row++)
        if (g_str_equal(row->name, name) && exists(row, folder))
            return row;
    return NULL;
}

bool members_hold(const Node *folder, const char *name)
{
    const Member *row = members_find_any(folder, name);
    return row && !has_yielded(row, folder);
}

char *members_shown(const Node *folder)
{
    GString *shown = g_string_new(NULL);
    for (const Member *row = folder->member->members; row->name; row++)
        g_string_append_c(shown, !row->unlisted && exists(row, folder) ? '1' : '0');
    return g_string_free(shown, FALSE);
}

guint64 member_ino(const Node *folder, const Member *member)
{
    guint64 run = member->type->new_each_run ? (guint64)folder->job->key << 2 : 0;
    return node_child_ino(folder, member->name, false) ^ run;
}

void members_list_shown(Node *folder, const char *shown, DirList *list)
{
    const Member *rows = folder->member->members;

    for (size_t i = 0; shown[i]; i++) {
        if (shown[i] != '1')
            continue;
        dir_list_add(list, rows[i].name, rows[i].mode, false);
        ((DirEntry *)list->pdata[list->len - 1])->ino = member_ino(folder, &rows[i]);
    }
    if (!folder->shown)
        folder->shown = g_strdup(shown);
}

int members_list(Request *request, Node *folder, DirList *list)
{
    g_autofree char *shown = members_shown(folder);
    members_list_shown(folder, shown, list);
    return 0;
}

bool member_is_stale(Node *node)
{
    Node *folder = node->parent;
    return folder && (node_is_stale(folder) || node->job != folder->job ||
                      (node->member && !exists(node->member, folder)));
}

static int look_up_anew(Request *request, Node *folder, const char *name, Node **out)
{
    g_autoptr(Node) current = node_is_stale(folder) ? NULL : node_ref(folder);
    int error = current ? 0 : look_up_anew(request, folder->parent, folder->name, &current);
    return error                   ? error
           : current->type->lookup ? current->type->lookup(request, current, name, out)
                                   : -ENOENT;
}

int member_prepare_successor(Request *request, Node *folder, const char *name)
{
    g_autoptr(Node) node = NULL;
    int error = look_up_anew(request, folder, name, &node);
    if (error)
        return error == NOT_YET ? error : 0;
    return node->member && node->member->prepare ? node->member->prepare(request, node) : 0;
}
