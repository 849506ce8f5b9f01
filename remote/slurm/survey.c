#include "remote/slurm/survey.h"

#include "remote/slurm/slurm.h"

#include <string.h>

extern const char survey_sh[];

enum {
    MOST_TIMEOUTS = 17, /* that survey.sh can take, one after another */
    MOST_OUTPUT = 2 << 20,
};

/* In the order of survey.sh. */
static const size_t findings[] = {
    offsetof(Survey, controller), offsetof(Survey, sinfo),     offsetof(Survey, accounting),
    offsetof(Survey, staging),    offsetof(Survey, rsync),     offsetof(Survey, pyxis),
    offsetof(Survey, enroot),     offsetof(Survey, apptainer), offsetof(Survey, accounts),
};

typedef struct {
    void (*done)(Survey *survey, const char *error, void *data);
    void *data;
} Call;

static void partition_free(void *data)
{
    SurveyPartition *partition = data;

    g_free(partition->name);
    g_free(partition->time_limit);
    g_free(partition->gres);
    g_free(partition);
}

void survey_free(Survey *survey)
{
    if (!survey)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(findings); i++)
        g_free(G_STRUCT_MEMBER(Finding, survey, findings[i]).text);
    g_ptr_array_unref(survey->partitions);
    g_free(survey);
}

const SurveyPartition *survey_partition(const Survey *survey, const char *name)
{
    for (guint i = 0; i < survey->partitions->len; i++) {
        const SurveyPartition *partition = survey->partitions->pdata[i];
        if (g_str_equal(partition->name, name))
            return partition;
    }
    return NULL;
}

/* A partition has a row for each kind of node. */
static void add_row(Survey *survey, const char *row)
{
    g_auto(GStrv) fields = g_strsplit(row, "|", 4);
    if (g_strv_length(fields) != 4)
        return;
    bool is_default = g_str_has_suffix(fields[0], "*");
    g_autofree char *name = g_strndup(fields[0], strlen(fields[0]) - is_default);
    SurveyPartition *partition = (SurveyPartition *)survey_partition(survey, name);

    if (!partition) {
        partition = g_new0(SurveyPartition, 1);
        *partition = (SurveyPartition){.name = g_steal_pointer(&name),
                                       .time_limit = g_strdup(fields[2]),
                                       .is_default = is_default,
                                       .is_up = g_str_equal(fields[1], "up")};
        g_ptr_array_add(survey->partitions, partition);
    }
    if (!strstr(fields[3], "gpu:"))
        partition->has_nodes_without_gpus = true;
    else if (!partition->gres)
        partition->gres = g_strdup(fields[3]);
}

static char *next_field(const char **at, const char *end)
{
    const char *start = *at, *stop = start < end ? memchr(start, '\0', (size_t)(end - start)) : NULL;

    if (!stop)
        return NULL;
    *at = stop + 1;
    return g_strdup(start);
}

static Survey *parse(GBytes *output)
{
    gsize size = 0;
    const char *at = g_bytes_get_data(output, &size);
    if (!at)
        return NULL;
    const char *end = at + size;
    g_autoptr(Survey) survey = g_new0(Survey, 1);

    survey->partitions = g_ptr_array_new_with_free_func(partition_free);
    for (size_t i = 0; i < G_N_ELEMENTS(findings); i++) {
        Finding *finding = G_STRUCT_MEMBER_P(survey, findings[i]);
        g_autofree char *status = next_field(&at, end);
        finding->ok = status && g_str_has_prefix(status, "0 ");
        finding->seconds = finding->ok ? g_ascii_strtod(status + 2, NULL) / 1000 : 0;
        finding->text = next_field(&at, end);
        if (!finding->text)
            return NULL;
    }
    g_auto(GStrv) rows = g_strsplit(survey->sinfo.ok ? survey->sinfo.text : "", "\n", -1);
    for (GStrv row = rows; *row; row++)
        add_row(survey, *row);
    return g_steal_pointer(&survey);
}

static void answered(const LinkReply *reply, void *data)
{
    g_autofree Call *call = data;
    Survey *survey = reply->error ? NULL : parse(reply->out);
    const char *cause = *reply->err ? reply->err : "the answer was cut short";

    call->done(survey, survey ? NULL : cause, call->data);
}

void survey_take(Link *link, const char *stage_dir, unsigned timeout_ms,
                 void (*done)(Survey *survey, const char *error, void *data), void *data)
{
    unsigned seconds = (timeout_ms + 999) / 1000;
    g_autofree char *limit = g_strdup_printf("%u", seconds);
    const char *const args[] = {stage_dir, limit, NULL};
    Call *call = g_new(Call, 1);

    *call = (Call){done, data};
    LinkRequest request = {.lane = LANE_SLURM,
                           .script = survey_sh,
                           .args = args,
                           .timeout_ms = MOST_TIMEOUTS * seconds * 1000,
                           .max_output = MOST_OUTPUT};
    slurm_request(link, &request, answered, call);
}
