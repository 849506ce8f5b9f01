#include "remote/slurm/usage.h"

#include "remote/slurm/rows.h"
#include "remote/slurm/values.h"

#include <errno.h>
#include <string.h>

extern const char usage_sh[];

/* sstat prints the first three. */
enum {
    FIELD_RAW_ID,
    FIELD_MAX_RSS,
    FIELD_TOTALS,
    SSTAT_FIELDS,
    FIELD_ID = SSTAT_FIELDS,
    FIELD_STATE,
    FIELD_START,
    FIELD_ELAPSED,
    FIELD_CPU_TIME,
    FIELD_CPUS,
    SACCT_FIELDS,
};

enum {
    TIMEOUT_MS = 60 * 1000
};

typedef struct {
    UsageDone done;
    void *data;
} Call;

typedef struct {
    GArray *usages;
    GHashTable *places;  /* raw id -> index in `usages`, plus one */
    GHashTable *sampled; /* the steps that sstat reported */
} Parser;

static gint64 parse_count(const char *text, gint64 most)
{
    return CLAMP(g_ascii_strtoll(text, NULL, 10), 0, most);
}

gint64 usage_parse_clock(const char *text)
{
    gint64 days = 0, seconds = 0;
    int parts = 0;
    char *end = NULL;

    for (const char *at = text; parts < 3; at = end + 1) {
        if (!g_ascii_isdigit(*at))
            return -1;
        gint64 number = g_ascii_strtoll(at, &end, 10);
        if (number > G_MAXINT32)
            return -1;
        if (*end == '-' && at == text) {
            days = number;
            continue;
        }
        seconds = seconds * 60 + number;
        parts++;
        if (*end != ':')
            break;
    }
    /* Slurm has written 213503982334 days for a step that it could not sample. */
    if (parts < 2 || (*end && *end != '.') || days > 1000000)
        return -1;
    double fraction = *end && !strpbrk(end, "eE") ? g_ascii_strtod(end, NULL) : 0;
    return (days * 86400 + seconds) * 1000 + (gint64)(fraction * 1000 + 0.5);
}

/* The value of `key` in "cpu=00:01:00,mem=12K"; "" if it is not there. */
static char *find_total(const char *totals, const char *key)
{
    size_t length = strlen(key);

    for (const char *at = totals; at; at = strchr(at, ',')) {
        at += *at == ',';
        if (strncmp(at, key, length) == 0 && at[length] == '=')
            return g_strndup(at + length + 1, strcspn(at + length + 1, ","));
    }
    return g_strdup("");
}

static Usage *usage_for(Parser *parser, const char *raw_id)
{
    guint32 id = (guint32)parse_count(raw_id, G_MAXUINT32);
    guint place = GPOINTER_TO_UINT(g_hash_table_lookup(parser->places, GUINT_TO_POINTER(id)));

    if (!place) {
        Usage usage = {
            .id = id, .raw_id = id, .task = NO_TASK, .elapsed = -1, .gpu_percent = -1, .gpu_memory = -1};
        place = g_array_append_val(parser->usages, usage)->len;
        g_hash_table_insert(parser->places, GUINT_TO_POINTER(id), GUINT_TO_POINTER(place));
    }
    return &g_array_index(parser->usages, Usage, place - 1);
}

static void add_memory(Usage *usage, char **fields)
{
    g_autofree char *total = find_total(fields[FIELD_TOTALS], "mem");
    gint64 task = value_size(fields[FIELD_MAX_RSS], 1), step = value_size(total, 1);

    usage->peak_task = MAX(usage->peak_task, task);
    usage->peak_memory = MAX(usage->peak_memory, MAX(task, step));

    /* For a step that has ended, Slurm puts the highest reading here; for one that runs, the latest. */
    g_autofree char *percent = find_total(fields[FIELD_TOTALS], "gres/gpuutil");
    g_autofree char *memory = find_total(fields[FIELD_TOTALS], "gres/gpumem");
    if (g_ascii_isdigit(*percent)) {
        usage->gpu_percent = MAX(usage->gpu_percent, parse_count(percent, G_MAXINT));
        usage->gpu_memory = MAX(usage->gpu_memory, value_size(memory, 1));
    }
}

static void add_cpu_time(Usage *usage, const char *clock)
{
    gint64 ms = usage_parse_clock(clock);
    if (ms > 0 && usage->cpu_ms < G_MAXINT64 / 2)
        usage->cpu_ms += ms;
}

static bool is_final(const char *state)
{
    g_autofree char *word = g_strndup(state, strcspn(state, " +"));
    return state_is_final(word);
}

/* A running step, which sacct's total for the job lacks. sstat repeats the steps of an array's own id. */
static void read_sstat(Parser *parser, char **fields)
{
    if (!g_hash_table_add(parser->sampled, g_strdup(fields[FIELD_RAW_ID])))
        return;
    Usage *usage = usage_for(parser, fields[FIELD_RAW_ID]);
    g_autofree char *cpu = find_total(fields[FIELD_TOTALS], "cpu");

    usage->sampled = true;
    add_memory(usage, fields);
    add_cpu_time(usage, cpu);
}

static void read_sacct(Parser *parser, char **fields)
{
    /* Tasks that wait share a row, and a raw id with the last of them. */
    if (strchr(fields[FIELD_ID], '['))
        return;
    Usage *usage = usage_for(parser, fields[FIELD_RAW_ID]);

    if (strchr(fields[FIELD_RAW_ID], '.')) {
        add_memory(usage, fields);
        usage->final &= is_final(fields[FIELD_STATE]);
        return;
    }
    const char *task = strpbrk(fields[FIELD_ID], "_+");
    usage->id = (guint32)parse_count(fields[FIELD_ID], G_MAXUINT32);
    usage->task = task ? (int)parse_count(task + 1, G_MAXINT) : NO_TASK;
    usage->started = parse_count(fields[FIELD_START], G_MAXUINT32);
    usage->elapsed = parse_count(fields[FIELD_ELAPSED], G_MAXINT);
    usage->cpus = (int)parse_count(fields[FIELD_CPUS], 1 << 24);
    usage->final = is_final(fields[FIELD_STATE]);
    add_cpu_time(usage, fields[FIELD_CPU_TIME]);
}

GArray *usage_parse(const char *text)
{
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) sampled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Parser parser = {g_array_new(FALSE, FALSE, sizeof(Usage)), places, sampled};
    g_autofree char *copy = g_strdup(text);
    char *rest = NULL;

    for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        g_auto(GStrv) fields = g_strsplit(line, "|", SACCT_FIELDS + 1);
        guint count = g_ascii_isdigit(*line) ? g_strv_length(fields) : 0;
        if (count == SSTAT_FIELDS)
            read_sstat(&parser, fields);
        else if (count == SACCT_FIELDS)
            read_sacct(&parser, fields);
    }
    return parser.usages;
}

static void on_reply(const LinkReply *reply, void *data)
{
    g_autofree Call *call = data;
    SlurmReply result = slurm_account_reply_from(reply);
    int error = result.error;
    bool accounting = error != -EOPNOTSUPP && (error != -EIO || result.outage);

    if (error && accounting) {
        call->done(&(UsageReply){.error = error}, call->data);
        return;
    }
    g_autofree char *text = text_from_bytes(reply->out);
    g_autoptr(GArray) usages = usage_parse(text);
    call->done(&(UsageReply){.accounting = accounting, .usages = usages}, call->data);
}

static bool are_federated(const char *ids)
{
    g_auto(GStrv) each = g_strsplit(ids, ",", -1);
    for (GStrv id = each; *id; id++)
        if (g_ascii_strtoull(*id, NULL, 10) < FIRST_FEDERATED_ID)
            return false;
    return true;
}

void usage_ask(Link *link, const char *ids, const char *running, UsageDone done, void *data)
{
    LinkRequest request = {
        .lane = LANE_SLURM,
        .script = usage_sh,
        .args = (const char *[]){ids, running, are_federated(ids) ? "--allclusters" : "", NULL},
        .timeout_ms = TIMEOUT_MS,
        .slow = true,
    };
    slurm_request(link, &request, on_reply, g_memdup(&(Call){done, data}, sizeof(Call)));
}
