/* One row of squeue or sacct, the same whichever command and version it came from. Pure. */
#pragma once

#include "remote/base/text.h"
#include "remote/slurm/ranges.h"
#include "remote/slurm/state.h"

enum {
    NO_TASK = -1
};

typedef enum {
    SHAPE_SINGLE,
    SHAPE_ARRAY,
    SHAPE_HETEROGENEOUS,
} Shape;

/* Unknown is NULL for text, 0 for ids, times and amounts, and -1 for exit_code and signal. */
typedef struct {
    guint32 id;     /* the job's; for a task the array's, for a component the leader's */
    guint32 raw_id; /* what %j stands for */
    Shape shape;
    int task;      /* the array task or the component; NO_TASK for a single job and for a group */
    Ranges *group; /* the tasks that share this row because they have not started; else NULL */

    /* Interned, so that 10,000 rows share them: change them with record_set() only. */
    const char *state;  /* one word: "CANCELLED", never "CANCELLED by 1001" */
    const char *reason; /* NULL for "None" */
    const char *name, *user, *partition, *account, *qos, *reservation, *comment, *dependency;
    const char *nodes;       /* the node list */
    const char *batch_host;  /* the first node */
    const char *log_host;    /* what %N stands for, where that is not `batch_host` */
    const char *workdir;     /* absolute */
    const char *command;     /* the script's path, from squeue */
    const char *submit_line; /* from sacct */
    /* Log names as patterns for log_path_expand(); Slurm's default name if it has that; NULL if not told. */
    const char *output;
    const char *error; /* NULL if merged into `output` */

    /* Seconds since 1970, set only once they have happened. A job that is COMPLETING has ended. */
    gint64 submitted, started, ended;
    gint64 expected_start; /* Slurm's estimate for a waiting job */
    gint64 time_limit;     /* seconds */
    gint64 memory;         /* bytes asked for, over all nodes */
    int node_count, cpus, gpus;
    int exit_code, signal; /* of an ended job */
    int restarts;
    int release; /* of the Slurm that reported it, as slurm_release() counts */
    /*
     * From sacct: the rows of its earlier attempts, oldest first; else NULL. Shared by copies, never stored.
     */
    GPtrArray *earlier;
    bool batch;            /* false for srun's and salloc's allocations */
    bool packed;           /* it shares its task of Slurm's with others, and has logs and marks of its own */
    bool accounted;        /* from sacct, whose text is less exact than squeue's */
    const char *highlight; /* of a packed task with an exit mark, its last highlighted line; else NULL */

    /* Only in the copy that a later run of the same array has (cache/jobs/carried.h). */
    const char *out;  /* the folder that holds its $SLURMFS_OUT */
    const char *code; /* see job_code() */
    int shift;        /* the number that the task had then, less `task` */
    int slot;         /* if it ran in a piece, one more than its number there, or -1 in a group; else 0 */
} Record;

Record *record_new(void);
Record *record_copy(const Record *record);
void record_free(Record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Record, record_free)

void record_set(const char **field, const char *text);
void record_set_state(Record *record, State state);
/* Whether it is of a packed task whose own marks have told its end. It may be NULL. */
bool record_has_exit_mark(const Record *record);
bool record_equal(const Record *a, const Record *b);

/* Fills what `fresh` does not know and cannot have changed (names, paths, the request) from `old`. */
void record_inherit(Record *fresh, const Record *old);

/* A row for the task that `old` is about, which squeue has folded back into the waiting `group`. */
Record *record_waiting_again(const Record *group, const Record *old);

/* The journal's form: lossless, and every later release reads it. */
extern const struct FieldType record_type;

/* The pattern that Slurm uses for a job that names no log. */
const char *log_path_default(const Record *record);

/*
 * The absolute path that `pattern` stands for in this row, for `task` (which picks a member of a group, else
 * NO_TASK). NULL while something that it needs, such as %N or a task's %j, is unknown.
 */
char *log_path_expand(const char *pattern, const Record *record, int task);

/*
 * Works out `output` and `error` for a row that lacks them: from its submit line, else from `script` (or
 * NULL), else Slurm's default name. Returns false if it had to assume the default without seeing a script.
 */
bool log_path_infer(Record *record, const char *script);
