/* The one squeue that lists all of the user's jobs. */
#include "remote/slurm/query.h"

void slurm_queue(Link *link, SlurmDone done, void *data)
{
    RowQuery query = {
        .source = ROWS_SQUEUE,
        .command = "exec squeue --me --all --sibling --states=all --noconvert --sort=i --Format=\"$1\"",
    };
    query_rows(link, &query, done, data);
}
