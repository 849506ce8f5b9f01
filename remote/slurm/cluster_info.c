/* Sends cluster_info.sh, and parses the queue and the accounts. */
#include "remote/slurm/cluster_info.h"
#include "remote/slurm/qos.h"
#include "remote/slurm/values.h"

#include <errno.h>
#include <string.h>

extern const char cluster_info_sh[];

enum {
    TIMEOUT_MS = 60 * 1000
};

typedef struct {
    ClusterQuery group;
    ClusterInfoDone done;
    void *data;
} Call;

typedef struct {
    const char *key;
    json_t *(*parse)(const char *field);
} Field;

static json_t *parse_integer(const char *field)
{
    return g_ascii_isdigit(*field) ? json_integer(g_ascii_strtoll(field, NULL, 10)) : json_null();
}

static json_t *parse_list(const char *field)
{
    g_auto(GStrv) items = g_strsplit(field, ",", -1);
    json_t *list = json_array();

    for (char **item = items; *item; item++)
        json_array_append_new(list, text_json(*item));
    return list;
}

/* "gres/gpu=2" counts every type; without it, the types are added up. */
static json_t *parse_gpus(const char *field)
{
    Record record = {0};
    value_read_resources(&record, field);
    return record.gpus ? json_integer(record.gpus) : json_null();
}

static json_t *parse_row(const Field *fields, size_t count, char **values)
{
    json_t *row = json_object();

    for (size_t i = 0; i < count; i++)
        json_object_set_new(row, fields[i].key, fields[i].parse(values[i]));
    return row;
}

static json_t *parse_queue(const char *text)
{
    static const Field fields[] = {
        {"id", text_json},
        {"user", cluster_info_text},
        {"account", cluster_info_text},
        {"partition", cluster_info_text},
        {"state", cluster_info_text},
        {"elapsed", cluster_info_seconds},
        {"time_limit", cluster_info_seconds},
        {"node_count", parse_integer},
        {"cpus", parse_integer},
        {"gpus", parse_gpus},
        {"nodes", cluster_info_text},
        {"reason", cluster_info_text},
        {"name", text_json},
    };
    g_autoptr(GPtrArray) rows = cluster_info_split(text, G_N_ELEMENTS(fields));
    json_t *queue = json_array();

    for (guint i = 0; i < rows->len; i++)
        json_array_append_new(queue, parse_row(fields, G_N_ELEMENTS(fields), rows->pdata[i]));
    return json_pack("{so}", "queue", queue);
}

static json_t *parse_accounts(const char *text)
{
    static const Field fields[] = {
        {"account", text_json},
        {"partition", cluster_info_text},
        {"qos", parse_list},
        {"default_qos", cluster_info_text},
        {"max_jobs", parse_integer},
        {"max_submitted", parse_integer},
        {"time_limit", cluster_info_seconds},
        {"job_limits", cluster_info_text},
        {"group_limits", cluster_info_text},
    };
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(json_t) shares = json_object();
    g_autofree char *usual = NULL;
    json_t *accounts = json_array();

    for (char **line = lines; *line; line++) {
        g_auto(GStrv) values = g_strsplit(*line, "|", -1);
        guint count = g_strv_length(values);

        if (count == 2 && g_str_equal(values[0], "default")) {
            text_set(&usual, values[1]);
        } else if (count == 3 && g_str_equal(values[0], "share") && g_ascii_isdigit(*values[2])) {
            json_object_set_new(shares, values[1], json_real(g_ascii_strtod(values[2], NULL)));
        } else if (count == 1 + G_N_ELEMENTS(fields) && g_str_equal(values[0], "account")) {
            json_t *row = parse_row(fields, G_N_ELEMENTS(fields), values + 1);
            json_t *share = json_object_get(shares, values[1]);
            json_object_set_new(row, "default", json_boolean(g_strcmp0(usual, values[1]) == 0));
            json_object_set(row, "fairshare", share ? share : json_null());
            json_object_set_new(row, "qos_limits", qos_limits(lines, json_object_get(row, "qos")));
            json_array_append_new(accounts, row);
        }
    }
    return json_pack("{so}", "accounts", accounts);
}

static const struct {
    const char *word;
    json_t *(*parse)(const char *text);
} groups[] = {
    [CLUSTER_NODES] = {"nodes", cluster_info_parse_nodes},
    [CLUSTER_ACCOUNTS] = {"accounts", parse_accounts},
    [CLUSTER_QUEUE] = {"queue", parse_queue},
};

json_t *cluster_info_parse(ClusterQuery group, const char *text)
{
    return groups[group].parse(text);
}

static void on_reply(const LinkReply *reply, void *data)
{
    g_autofree Call *call = data;
    int error = slurm_reply_from(reply).error;
    /* This is how Slurm refuses what PrivateData hides. */
    if (error == -EIO && strstr(reply->err, "Access/permission denied"))
        error = -EACCES;
    g_autofree char *text = text_from_bytes(reply->out);
    g_autoptr(json_t) topics = error ? NULL : cluster_info_parse(call->group, text);

    call->done(error, topics, call->data);
}

void cluster_info_ask(Link *link, ClusterQuery group, ClusterInfoDone done, void *data)
{
    LinkRequest request = {
        .lane = LANE_SLURM,
        .script = cluster_info_sh,
        .args = (const char *[]){groups[group].word, NULL},
        .timeout_ms = TIMEOUT_MS,
        .slow = true,
    };
    slurm_request(link, &request, on_reply, g_memdup(&(Call){group, done, data}, sizeof(Call)));
}
