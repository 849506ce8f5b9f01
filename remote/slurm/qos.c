#include "remote/slurm/qos.h"

#include "remote/slurm/state.h"
#include "remote/slurm/values.h"

#include <string.h>

/* Of a line that starts with "qos". */
enum {
    QOS_NAME = 1,
    QOS_RUNNING,
    QOS_SUBMITTED,
    QOS_TIME,
    QOS_OF_USER,
    QOS_OF_JOB,
    QOS_OF_GROUP,
    QOS_MINUTES,
    QOS_FIELDS,
};

/* What follows "NAME=" in a list with commas, or NULL. */
static const char *find_amount(const char *list, const char *name)
{
    for (const char *at = list; at; at = strchr(at, ',')) {
        at += *at == ',';
        if (g_str_has_prefix(at, name) && at[strlen(name)] == '=')
            return at + strlen(name) + 1;
    }
    return NULL;
}

/* Memory counts in megabytes unless it has a unit. */
static gint64 read_amount(const char *text, const char *name)
{
    g_autofree char *amount = g_strndup(text, strcspn(text, ",)"));
    return value_size(amount, g_str_equal(name, "mem") ? 1 << 20 : 1);
}

/* From the lines "jobs|COUNT|QOS|STATE|RESOURCES": a resource of the running jobs, or with NULL their number.
 */
static gint64 own_use(char *const *lines, const char *qos, const char *name, bool also_waiting)
{
    gint64 sum = 0;
    for (; *lines; lines++) {
        g_auto(GStrv) fields = g_str_has_prefix(*lines, "jobs|") ? g_strsplit(*lines, "|", -1) : NULL;
        if (!fields || g_strv_length(fields) != 5 || !g_str_equal(fields[2], qos) ||
            (!also_waiting && state_phase(fields[3]) != PHASE_RUNNING))
            continue;
        const char *amount = name ? find_amount(fields[4], name) : "1";
        sum += amount ? value_number(fields[1], 1 << 20) *
                            MIN(read_amount(amount, name ? name : ""), G_MAXINT64 >> 22)
                      : 0;
        sum = MIN(sum, G_MAXINT64 / 2);
    }
    return sum;
}

/* From a line "group|QOS|KIND|cpu=LIMIT(USED),...". -1 where the site keeps that private. */
static gint64 group_use(char *const *lines, const char *qos, const char *kind, const char *name)
{
    g_autofree char *start = g_strdup_printf("group|%s|%s|", qos, kind);
    for (; *lines; lines++) {
        const char *amount =
            g_str_has_prefix(*lines, start) ? find_amount(*lines + strlen(start), name) : NULL;
        if (amount && strchr(amount, '('))
            return read_amount(strchr(amount, '(') + 1, name);
    }
    return -1;
}

static void add(json_t *limits, const char *qos, const char *what, const char *whose, gint64 used,
                gint64 most)
{
    json_array_append_new(
        limits, json_pack("{so so ss so sI}", "qos", text_json(qos), "what", text_json(what), "for", whose,
                          "used", used < 0 ? json_null() : json_integer(used), "most", (json_int_t)most));
}

static void add_resources(json_t *limits, char *const *lines, char **fields, int field)
{
    g_auto(GStrv) items = g_strsplit(fields[field], ",", -1);
    const char *qos = fields[QOS_NAME];

    for (GStrv item = items; *item; item++) {
        g_autofree char *name = g_strndup(*item, strcspn(*item, "="));
        g_autofree char *what = g_strconcat(name, field == QOS_MINUTES ? "-minutes" : NULL, NULL);
        gint64 used = field == QOS_OF_USER ? own_use(lines, qos, name, false)
                      : field == QOS_OF_JOB
                          ? -1
                          : group_use(lines, qos, field == QOS_MINUTES ? "GrpTRESMins" : "GrpTRES", name);
        if (strchr(*item, '='))
            add(limits, qos, what,
                field == QOS_OF_USER  ? "you"
                : field == QOS_OF_JOB ? "job"
                                      : "everyone",
                used, read_amount(strchr(*item, '=') + 1, name));
    }
}

static void add_qos(json_t *limits, char *const *lines, char **fields)
{
    const char *qos = fields[QOS_NAME];

    if (*fields[QOS_RUNNING])
        add(limits, qos, "running", "you", own_use(lines, qos, NULL, false),
            value_number(fields[QOS_RUNNING], G_MAXINT));
    if (*fields[QOS_SUBMITTED])
        add(limits, qos, "submitted", "you", own_use(lines, qos, NULL, true),
            value_number(fields[QOS_SUBMITTED], G_MAXINT));
    if (*fields[QOS_TIME])
        add(limits, qos, "time", "job", -1, value_duration(fields[QOS_TIME]));
    for (int field = QOS_OF_USER; field < QOS_FIELDS; field++)
        add_resources(limits, lines, fields, field);
}

json_t *qos_limits(char *const *lines, const json_t *names)
{
    json_t *limits = json_array();

    for (char *const *line = lines; *line; line++) {
        g_auto(GStrv) fields = g_str_has_prefix(*line, "qos|") ? g_strsplit(*line, "|", -1) : NULL;
        for (size_t i = 0; fields && g_strv_length(fields) == QOS_FIELDS && i < json_array_size(names); i++)
            if (g_strcmp0(json_string_value(json_array_get(names, i)), fields[QOS_NAME]) == 0)
                add_qos(limits, lines, fields);
    }
    return limits;
}
