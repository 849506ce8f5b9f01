#include "remote/slurm/rows.h"

#include "remote/slurm/values.h"

#include <string.h>

typedef enum {
    COLUMN_ID,
    COLUMN_RAW_ID,
    COLUMN_STATE,
    COLUMN_REASON, /* from here on, a row with a wrong number of fields is not trusted */
    COLUMN_NAME,
    COLUMN_USER,
    COLUMN_PARTITION,
    COLUMN_ACCOUNT,
    COLUMN_QOS,
    COLUMN_RESERVATION,
    COLUMN_COMMENT,
    COLUMN_DEPENDENCY,
    COLUMN_NODES,
    COLUMN_BATCH_HOST,
    COLUMN_WORKDIR,
    COLUMN_COMMAND,
    COLUMN_SUBMIT_LINE,
    COLUMN_OUTPUT,
    COLUMN_ERROR,
    COLUMN_SUBMITTED,
    COLUMN_STARTED,
    COLUMN_ENDED,
    COLUMN_TIME_LIMIT,
    COLUMN_REQUESTED,
    COLUMN_ALLOCATED,
    COLUMN_NODE_GPUS,
    COLUMN_JOB_GPUS,
    COLUMN_EXIT,
    COLUMN_RESTARTS,
    COLUMN_BATCH,
    COLUMN_TASK_GPUS,
    COLUMN_TASKS,
    COLUMN_COUNT,
} Column;

typedef struct {
    const char *squeue, *sacct; /* NULL where the command has no such field */
    size_t member;              /* of Record, for text that is kept as it is; else 0 */
    int sacct_since;
} ColumnKind;

static const ColumnKind columns[COLUMN_COUNT] = {
    [COLUMN_ID] = {"JobArrayID", "JobID"},
    [COLUMN_RAW_ID] = {"JobID", "JobIDRaw"},
    [COLUMN_STATE] = {"State", "State"},
    [COLUMN_REASON] = {"Reason", "Reason"},
    [COLUMN_NAME] = {"Name", "JobName", offsetof(Record, name)},
    [COLUMN_USER] = {"UserName", "User", offsetof(Record, user)},
    [COLUMN_PARTITION] = {"Partition", "Partition", offsetof(Record, partition)},
    [COLUMN_ACCOUNT] = {"Account", "Account", offsetof(Record, account)},
    [COLUMN_QOS] = {"QOS", "QOS", offsetof(Record, qos)},
    [COLUMN_RESERVATION] = {"Reservation", "Reservation", offsetof(Record, reservation)},
    [COLUMN_COMMENT] = {"Comment", "Comment", offsetof(Record, comment)},
    [COLUMN_DEPENDENCY] = {"Dependency", NULL, offsetof(Record, dependency)},
    [COLUMN_NODES] = {"NodeList", "NodeList"},
    [COLUMN_BATCH_HOST] = {"BatchHost", NULL},
    [COLUMN_WORKDIR] = {"WorkDir", "WorkDir", offsetof(Record, workdir)},
    [COLUMN_COMMAND] = {"Command", NULL, offsetof(Record, command)},
    [COLUMN_SUBMIT_LINE] = {NULL, "SubmitLine", offsetof(Record, submit_line), SLURM_SUBMIT_LINE},
    [COLUMN_OUTPUT] = {"StdOut", "StdOut", 0, SLURM_ACCOUNTED_LOGS},
    [COLUMN_ERROR] = {"StdErr", "StdErr", 0, SLURM_ACCOUNTED_LOGS},
    [COLUMN_SUBMITTED] = {"SubmitTime", "Submit"},
    [COLUMN_STARTED] = {"StartTime", "Start"},
    [COLUMN_ENDED] = {"EndTime", "End"},
    [COLUMN_TIME_LIMIT] = {"TimeLimit", "Timelimit"},
    [COLUMN_REQUESTED] = {NULL, "ReqTRES"},
    [COLUMN_ALLOCATED] = {"tres-alloc", "AllocTRES"},
    [COLUMN_NODE_GPUS] = {"tres-per-node", NULL},
    [COLUMN_JOB_GPUS] = {"tres-per-job", NULL},
    [COLUMN_EXIT] = {"exit_code", "ExitCode"},
    [COLUMN_RESTARTS] = {"RestartCnt", NULL},
    [COLUMN_BATCH] = {"BatchFlag", NULL},
    [COLUMN_TASK_GPUS] = {"tres-per-task", NULL},
    [COLUMN_TASKS] = {"NumTasks", NULL},
};

/* One row's text by column; "" for what it lacks. */
typedef struct {
    const char *at[COLUMN_COUNT];
} Row;

static const gint64 last_second = 253402300799; /* of the year 9999 */

int slurm_release(const char *version)
{
    const char *dot = version ? strchr(version, '.') : NULL;
    int release = dot ? (int)(value_number(version, 99) * 100 + value_number(dot + 1, 99)) : 0;
    return MAX(release, SLURM_OLDEST);
}

static const char *column_name(const RowFormat *format, int column)
{
    if (format->source == ROWS_SQUEUE)
        return columns[column].squeue;
    return format->release >= columns[column].sacct_since ? columns[column].sacct : NULL;
}

char *rows_columns(const RowFormat *format)
{
    GString *out = g_string_new(NULL);
    for (int column = 0; column < COLUMN_COUNT; column++) {
        const char *name = column_name(format, column);
        if (!name)
            continue;
        g_string_append_printf(out, out->len ? ",%s" : "%s", name);
        if (format->source == ROWS_SQUEUE)
            g_string_append_printf(out, ":%s", format->delimiter);
    }
    return g_string_free(out, false);
}

static const char *if_told(const char *text)
{
    return *text && strcmp(text, "(null)") != 0 ? text : NULL;
}

static void read_state(Record *record, const Row *row)
{
    const char *text = row->at[COLUMN_STATE], *reason = row->at[COLUMN_REASON];
    g_autofree char *state = g_strndup(text, strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"));
    record_set(&record->state, *state ? state : "UNKNOWN");

    /* sacct keeps the last reason for waiting long after the wait. */
    if (strcmp(reason, "None") != 0 && (!record->accounted || state_of(state) == STATE_PENDING))
        record_set(&record->reason, if_told(reason));

    /* What a failed node leaves as an exit code differs by command and release, and is not the job's. */
    if (state_is_final(state) && state_of(state) != STATE_NODE_FAIL)
        value_read_exit(record, row->at[COLUMN_EXIT]);
    record->restarts = (int)value_number(row->at[COLUMN_RESTARTS], G_MAXUINT16);
}

static bool is_batch(const Record *record, const Row *row)
{
    if (!record->submit_line)
        return strcmp(row->at[COLUMN_BATCH], "0") != 0;
    g_autofree char *path = g_strndup(record->submit_line, strcspn(record->submit_line, " "));
    g_autofree char *program = g_path_get_basename(path);
    return strcmp(program, "srun") != 0 && strcmp(program, "salloc") != 0;
}

static void read_run(Record *record, const Row *row)
{
    const char *nodes = if_told(row->at[COLUMN_NODES]), *host = if_told(row->at[COLUMN_BATCH_HOST]);
    gint64 start = value_number(row->at[COLUMN_STARTED], last_second);
    record->submitted = value_number(row->at[COLUMN_SUBMITTED], last_second);
    record->time_limit = value_duration(row->at[COLUMN_TIME_LIMIT]);
    if (state_is_final(record->state) || (record->accounted && state_of(record->state) == STATE_REQUEUED))
        record->ended = value_number(row->at[COLUMN_ENDED], last_second);

    if (state_of(record->state) == STATE_PENDING) {
        record->expected_start = record->accounted ? 0 : start;
        return;
    }
    /* A job that was cancelled while it waited has a start time too, but no nodes. */
    if (!nodes || strcmp(nodes, "None assigned") == 0)
        return;
    record->started = start;
    /* Its processes have been told to end, and Slurm counts no more time. */
    gint64 end = value_number(row->at[COLUMN_ENDED], last_second);
    if (state_of(record->state) == STATE_COMPLETING && end >= start)
        record->ended = end;
    record_set(&record->nodes, nodes);
    bool has_host = record->batch && host && strcmp(host, "n/a") != 0;
    g_autofree char *first = has_host ? NULL : value_first_node(nodes);
    record_set(&record->batch_host, has_host ? host : first);
}

/* Whether a list of resources has `shard` or `mps`, each of which is a part of one GPU on a node. */
static bool has_gpu_part(const char *list)
{
    return (strstr(list, "shard") || strstr(list, "mps")) &&
           g_regex_match_simple("(^|,)(gres[:/])?(shard|mps)([:=,]|$)", list, G_REGEX_RAW, 0);
}

/* GPUs are among a job's accounted resources only where the site accounts for them. */
static gint64 requested_gpus(const Row *row, gint64 nodes)
{
    gint64 tasks = MAX(value_number(row->at[COLUMN_TASKS], G_MAXINT), 1);
    gint64 gpus = value_gpus(row->at[COLUMN_JOB_GPUS]);
    if (!gpus)
        gpus =
            MAX(value_gpus(row->at[COLUMN_NODE_GPUS]) * nodes, value_gpus(row->at[COLUMN_TASK_GPUS]) * tasks);
    if (!gpus && (has_gpu_part(row->at[COLUMN_NODE_GPUS]) || has_gpu_part(row->at[COLUMN_ALLOCATED]) ||
                  has_gpu_part(row->at[COLUMN_REQUESTED])))
        gpus = nodes;
    return gpus;
}

static void read_resources(Record *record, const Row *row)
{
    value_read_resources(record, row->at[COLUMN_REQUESTED]);
    value_read_resources(record, row->at[COLUMN_ALLOCATED]);
    gint64 gpus = record->gpus ? record->gpus : requested_gpus(row, MAX(record->node_count, 1));
    record->gpus = (int)MIN(gpus, G_MAXINT);
}

/* Older releases make up WORKDIR/slurm-RAW_ID.out for the default name, which is wrong for an array task. */
static bool is_default_log(const Record *record, const char *path)
{
    if (!record->workdir || !g_str_has_prefix(path, record->workdir))
        return false;
    const char *name = path + strlen(record->workdir);
    name += *name == '/';
    char made_up[64], unsplit[64];
    g_snprintf(made_up, sizeof made_up, "slurm-%u.out", record->raw_id);
    g_snprintf(unsplit, sizeof unsplit, "slurm-%u_4294967294.out", record->id);
    return strcmp(name, made_up) == 0 || strcmp(name, unsplit) == 0;
}

static void read_logs(Record *record, const Row *row)
{
    const char *output = if_told(row->at[COLUMN_OUTPUT]), *error = if_told(row->at[COLUMN_ERROR]);
    /* From squeue, "(null)" is the default name; from sacct, nothing means that nothing was recorded. */
    if (!record->batch || (!*row->at[COLUMN_OUTPUT] && !error))
        return;
    if (g_strcmp0(error, output) != 0)
        record_set(&record->error, error);
    record_set(&record->output,
               output && !is_default_log(record, output) ? output : log_path_default(record));
}

static Record *read_row(const RowFormat *format, const Row *row)
{
    g_autoptr(Record) record = record_new();
    if (!value_read_id(record, row->at[COLUMN_ID]) && !value_read_id(record, row->at[COLUMN_RAW_ID]))
        return NULL;
    record->raw_id = (guint32)value_number(row->at[COLUMN_RAW_ID], G_MAXUINT32);
    record->accounted = format->source == ROWS_SACCT;
    record->release = format->release;
    for (int column = 0; column < COLUMN_COUNT; column++)
        if (columns[column].member)
            record_set(G_STRUCT_MEMBER_P(record, columns[column].member), if_told(row->at[column]));
    record->batch = is_batch(record, row);
    read_state(record, row);
    read_run(record, row);
    read_resources(record, row);
    read_logs(record, row);
    if (record->group)
        record->raw_id = 0;
    return g_steal_pointer(&record);
}

/* The fields of `text`, cut in place, and last what follows the last delimiter. */
static GPtrArray *split_fields(char *text, size_t length, const char *delimiter)
{
    GPtrArray *fields = g_ptr_array_new();
    size_t width = strlen(delimiter);
    char *end = text + length;
    for (char *found; (found = memmem(text, (size_t)(end - text), delimiter, width)); text = found + width) {
        *found = '\0';
        g_ptr_array_add(fields, text);
    }
    g_ptr_array_add(fields, text);
    return fields;
}

/* A row's first field holds the end of the row before it, and any notice that was printed between them. */
static const char *last_line(const char *field)
{
    const char *newline = strrchr(field, '\n');
    return newline ? newline + 1 : field;
}

static bool is_header(const char *field)
{
    return g_ascii_strncasecmp(last_line(field), "JobID", strlen("JobID")) == 0;
}

/* The index of the field that starts the row after the one at `first`, or of the tail. */
static guint find_next_row(const GPtrArray *fields, guint first, guint width)
{
    const char *const *field = (const char *const *)fields->pdata;
    guint tail = fields->len - 1, next = first + width;
    if (next <= tail && field[next][0] == '\n')
        return next;
    for (next = first + 1; next < tail; next++)
        if (field[next][0] == '\n' && g_ascii_isdigit(*last_line(field[next])))
            break;
    return next;
}

GPtrArray *rows_parse(const RowFormat *format, const char *text, size_t length)
{
    int order[COLUMN_COUNT] = {0};
    guint width = 0;
    for (int column = 0; column < COLUMN_COUNT; column++)
        if (column_name(format, column))
            order[width++] = column;

    g_autoptr(GString) copy = g_string_new_len(text, (gssize)length);
    g_autoptr(GPtrArray) fields = split_fields(copy->str, copy->len, format->delimiter);
    const char *const *field = (const char *const *)fields->pdata;
    guint tail = fields->len - 1;
    if (tail < width || !is_header(field[0]) || field[width][0] != '\n' || field[tail][0] != '\n' ||
        !g_str_has_suffix(field[tail], "\n"))
        return NULL;

    GPtrArray *records = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    for (guint first = width, next; first < tail; first = next) {
        next = find_next_row(fields, first, width);
        guint trusted = next - first == width ? width : MIN(next - first, COLUMN_REASON);
        Row row;
        for (int column = 0; column < COLUMN_COUNT; column++)
            row.at[column] = "";
        for (guint i = 0; i < trusted; i++)
            row.at[order[i]] = i ? field[first + i] : last_line(field[first]);
        Record *record = read_row(format, &row);
        if (record)
            g_ptr_array_add(records, record);
    }
    return records;
}
