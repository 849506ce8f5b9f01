#include "fs/tree/period.h"

#include "cache/details/periods.h"
#include "fs/tree/generated.h"
#include "fs/views/views.h"

/* A month is several calls of sacct, each of which may be slow. */
static int prepare(Request *request, Node *node)
{
    return while_connected(request, node, period_need(node->tree->cache, node->parent->name, request->since));
}

static char *render(const Node *node)
{
    const Period *period = period_peek(node->tree->cache, node->parent->name);
    if (!period)
        return g_strdup("# Not fetched from the cluster yet.\n");
    return (node->member->variant ? view_period_usage : view_period_jobs)(period);
}

static const Member period_members[] = {
    {"jobs.tsv", &generated_type, FILE_MODE, NULL, prepare, render, .costly = true},
    {"usage", &generated_type, FILE_MODE, NULL, prepare, render, .costly = true, .variant = 1},
    {NULL},
};

const Member period_member = {"", &table_folder_type, S_IFDIR, .members = period_members};
