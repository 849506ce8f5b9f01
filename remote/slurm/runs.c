#include "remote/slurm/runs.h"

#include "remote/slurm/query.h"
#include "remote/slurm/usage.h"
#include "remote/slurm/values.h"

#include <string.h>

extern const char runs_sh[];

enum {
    FIELD_RAW_ID,
    FIELD_ID,
    FIELD_ACCOUNT,
    FIELD_PARTITION,
    FIELD_QOS,
    FIELD_STATE,
    FIELD_SUBMIT,
    FIELD_START,
    FIELD_END,
    FIELD_ELAPSED,
    FIELD_CPUS,
    FIELD_CPU_TIME,
    FIELD_RESOURCES,
    FIELD_NAME,
    FIELDS,
};

enum {
    MOST_BYTES = 64 << 20
};

typedef struct {
    RunsDone done;
    void *data;
} Call;

void run_clear(void *data)
{
    Run *run = data;
    char *texts[] = {run->key, run->id, run->name, run->account, run->partition, run->qos, run->state};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
}

static Run read_run(char **fields)
{
    Record given = {0};
    value_read_resources(&given, fields[FIELD_RESOURCES]);
    return (Run){
        .key = g_strjoin(" ", fields[FIELD_RAW_ID], fields[FIELD_SUBMIT], fields[FIELD_START], NULL),
        .id = g_strdup(fields[FIELD_ID]),
        .name = g_strdup(fields[FIELD_NAME]),
        .account = g_strdup(fields[FIELD_ACCOUNT]),
        .partition = g_strdup(fields[FIELD_PARTITION]),
        .qos = g_strdup(fields[FIELD_QOS]),
        .state = g_strndup(fields[FIELD_STATE], strcspn(fields[FIELD_STATE], " +")),
        .submitted = value_number(fields[FIELD_SUBMIT], G_MAXUINT32),
        .started = value_number(fields[FIELD_START], G_MAXUINT32),
        .ended = value_number(fields[FIELD_END], G_MAXUINT32),
        .elapsed = value_number(fields[FIELD_ELAPSED], G_MAXINT),
        .cpu_ms = usage_parse_clock(fields[FIELD_CPU_TIME]),
        .cpus = (int)value_number(fields[FIELD_CPUS], G_MAXINT),
        .gpus = given.gpus,
    };
}

static void answered(const LinkReply *reply, void *data)
{
    g_autofree Call *call = data;
    SlurmReply result = slurm_account_reply_from(reply);
    g_autofree char *text = text_from_bytes(result.error ? NULL : reply->out);
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(Run));
    char *rest = NULL;

    g_array_set_clear_func(runs, run_clear);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        g_auto(GStrv) fields = g_strsplit(line, "\037", FIELDS);
        if (g_strv_length(fields) == FIELDS) {
            Run run = read_run(fields);
            g_array_append_val(runs, run);
        }
    }
    call->done(&result, result.error ? NULL : runs, call->data);
}

void runs_ask(Link *link, gint64 from, gint64 to, RunsDone done, void *data)
{
    g_autofree char *start = g_strdup_printf("%" G_GINT64_FORMAT, from),
                    *end = g_strdup_printf("%" G_GINT64_FORMAT, to);
    LinkRequest request = {
        .lane = LANE_SLURM,
        .script = runs_sh,
        .args = (const char *[]){start, end, NULL},
        .max_output = MOST_BYTES,
        .timeout_ms = 2 * ACCOUNT_TIMEOUT_MS,
        .slow = true,
    };
    slurm_request(link, &request, answered, g_memdup(&(Call){done, data}, sizeof(Call)));
}
