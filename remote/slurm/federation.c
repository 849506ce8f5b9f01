/* In a federation, each cluster that was offered a job has a row of it. */
#include "remote/slurm/rows.h"

static bool is_revoked(const Record *row)
{
    return state_of(row->state) == STATE_REVOKED;
}

/* Whether `a` tells of the job better than `b`: its cluster kept the job, and its news is later. */
static bool tells_better(const Record *a, const Record *b)
{
    gint64 a_time = MAX(a->submitted, a->started), b_time = MAX(b->submitted, b->started);
    if (is_revoked(a) != is_revoked(b))
        return is_revoked(b);
    if (!a->started != !b->started && a_time == b_time)
        return a->started;
    if (!a->started && !b->started && state_is_final(a->state) != state_is_final(b->state))
        return state_is_final(a->state);
    return a_time > b_time;
}

/* Arrays and heterogeneous jobs stay on the cluster that they were submitted to. */
static bool is_federated(const Record *row)
{
    return row->id >= FIRST_FEDERATED_ID && row->shape == SHAPE_SINGLE;
}

void rows_merge_siblings(GPtrArray *records)
{
    g_autoptr(GHashTable) best = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < records->len; i++) {
        Record *row = records->pdata[i], *other = g_hash_table_lookup(best, GUINT_TO_POINTER(row->id));
        if (is_federated(row) && (!other || tells_better(row, other)))
            g_hash_table_insert(best, GUINT_TO_POINTER(row->id), row);
    }
    for (guint left = g_hash_table_size(best) ? records->len : 0; left > 0; left--) {
        Record *row = records->pdata[left - 1], *kept = g_hash_table_lookup(best, GUINT_TO_POINTER(row->id));
        bool earlier_attempt = row->accounted && row->started && !is_revoked(row);
        if (!is_federated(row) || row == kept || earlier_attempt)
            continue;
        /* A sibling's copy is a moment younger, which would make the origin's pass for another job. */
        if (!row->accounted && !kept->restarts && row->submitted)
            kept->submitted = MIN(kept->submitted, row->submitted);
        g_ptr_array_remove_index_fast(records, left - 1);
    }
}
