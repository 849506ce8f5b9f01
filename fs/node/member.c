#include "fs/node/member.h"

#include "cache/jobs/files.h"

static bool has_yielded(const Member *member, const Node *folder)
{
    return member->yields && folder->task == NO_TASK &&
           (job_is_draft(folder->job) || job_files_find(folder->job, member->name));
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

int members_list(Request *request, Node *folder, DirList *list)
{
    const Member *rows = folder->member->members;
    g_autofree char *shown = members_shown(folder);

    for (size_t i = 0; shown[i]; i++)
        if (shown[i] == '1')
            dir_list_add(list, rows[i].name, rows[i].mode, false);
    if (!folder->shown)
        folder->shown = g_strdup(shown);
    return 0;
}

bool member_is_stale(Node *node)
{
    Node *folder = node->parent;
    return folder && (node_is_stale(folder) || node->job != folder->job ||
                      (node->member && !exists(node->member, folder)));
}
