/* For tests of Slurm's rows. */
#pragma once

#include "remote/slurm/record.h"

/* "12", "12_3", "12_[4-9]" or "12+1", as Slurm writes it. */
static inline char *record_id(const Record *record)
{
    if (record->group) {
        g_autofree char *tasks = ranges_format(record->group);
        return g_strdup_printf("%u_[%s]", record->id, tasks);
    }
    if (record->shape == SHAPE_SINGLE || record->task == NO_TASK)
        return g_strdup_printf("%u", record->id);
    return g_strdup_printf("%u%c%d", record->id, record->shape == SHAPE_ARRAY ? '_' : '+', record->task);
}
