#include "remote/slurm/values.h"

#include <string.h>
#include <sys/wait.h>

enum {
    MAX_COUNT = 1 << 24, /* keeps sums and products of counts within their types */
    MAX_WAIT_STATUS = 0xffff,
    /*
     * Slurm gives a job that its cgroup killed for memory the made-up wait status 253, which reads as this.
     */
    OUT_OF_MEMORY_SIGNAL = 125,
};

static const char digits[] = "0123456789";

gint64 value_number(const char *text, gint64 limit)
{
    if (!g_ascii_isdigit(*text))
        return 0;
    guint64 number = g_ascii_strtoull(text, NULL, 10);
    return number <= (guint64)limit ? (gint64)number : 0;
}

/* A list that was cut short still tells of the tasks before the cut. */
static Ranges *read_group(const char *text)
{
    Ranges *group = ranges_parse(text);
    if (group)
        return group;
    g_autofree char *start = g_strndup(text + 1, strspn(text + 1, "0123456789,-:"));
    char *comma = strrchr(start, ',');
    if (comma) {
        *comma = '\0';
        group = ranges_parse(start);
    }
    return group ? group : ranges_new();
}

bool value_read_id(Record *record, const char *text)
{
    guint32 id = (guint32)value_number(text, G_MAXUINT32);
    const char *rest = text + strspn(text, digits);
    if (!id || (*rest && *rest != '_' && *rest != '+'))
        return false;

    if (g_str_has_prefix(rest, "_["))
        record->group = read_group(rest + 1);
    else if (*rest && !g_ascii_isdigit(rest[1]))
        return false;
    else if (*rest)
        record->task = (int)value_number(rest + 1, MAX_COUNT);
    record->id = id;
    record->shape = *rest == '_' ? SHAPE_ARRAY : *rest == '+' ? SHAPE_HETEROGENEOUS : SHAPE_SINGLE;
    return true;
}

void value_read_exit(Record *record, const char *text)
{
    if (!g_ascii_isdigit(*text))
        return;
    const char *colon = strchr(text, ':');
    if (colon) {
        record->exit_code = (int)value_number(text, MAX_WAIT_STATUS);
        record->signal = (int)value_number(colon + 1, MAX_WAIT_STATUS);
    } else if (g_ascii_strtoull(text, NULL, 10) <= MAX_WAIT_STATUS) {
        int status = (int)value_number(text, MAX_WAIT_STATUS);
        record->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
        record->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    }
    if (record->signal == OUT_OF_MEMORY_SIGNAL)
        record->exit_code = record->signal = -1;
}

gint64 value_size(const char *text, gint64 bare)
{
    static const char units[] = "KMGTP";
    char *end;
    double amount = g_ascii_strtod(text, &end);
    const char *unit = *end ? strchr(units, *end) : NULL;
    amount *= (double)(unit ? G_GINT64_CONSTANT(1) << 10 * (unit - units + 1) : bare);
    return amount > 0 && amount < 1e18 ? (gint64)amount : 0;
}

static const char *after_prefix(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static const char *next_item(const char *item)
{
    const char *comma = strchr(item, ',');
    return comma ? comma + 1 : NULL;
}

void value_read_resources(Record *record, const char *text)
{
    int gpus = 0, typed_gpus = 0;
    for (const char *item = text; item; item = next_item(item)) {
        const char *value = item + strcspn(item, "=,");
        if (*value++ != '=')
            continue;
        int count = (int)value_number(value, MAX_COUNT);
        if (after_prefix(item, "cpu="))
            record->cpus = count;
        else if (after_prefix(item, "node="))
            record->node_count = count;
        else if (after_prefix(item, "mem="))
            record->memory = value_size(value, 1 << 20);
        else if (after_prefix(item, "gres/gpu="))
            gpus = count;
        else if (after_prefix(item, "gres/gpu:"))
            typed_gpus = MIN(typed_gpus + count, MAX_COUNT);
    }
    if (gpus || typed_gpus)
        record->gpus = gpus ? gpus : typed_gpus;
}

int value_gpus(const char *text)
{
    int total = 0;
    for (const char *item = text; item; item = next_item(item)) {
        bool prefixed = after_prefix(item, "gres:") || after_prefix(item, "gres/");
        const char *rest = after_prefix(prefixed ? item + strlen("gres:") : item, "gpu");
        if (!rest || !strchr(":=,", *rest))
            continue;
        const char *end = rest + strcspn(rest, ","), *count = end;
        while (count > rest && g_ascii_isdigit(count[-1]))
            count--;
        bool counted = count < end && (count[-1] == ':' || count[-1] == '=');
        total = MIN(total + (counted ? (int)value_number(count, MAX_COUNT) : 1), MAX_COUNT);
    }
    return total;
}

gint64 value_duration(const char *text)
{
    gint64 days = 0, seconds = 0;
    const char *dash = strchr(text, '-');
    if (dash) {
        days = value_number(text, MAX_COUNT);
        text = dash + 1;
    }
    for (int part = 0; part < 3 && g_ascii_isdigit(*text); part++) {
        seconds = seconds * 60 + value_number(text, MAX_COUNT);
        text += strspn(text, digits);
        text += *text == ':';
    }
    return days * 24 * 3600 + seconds;
}

char *value_first_node(const char *nodes)
{
    GString *name = g_string_new(NULL);
    for (const char *at = nodes; *at && *at != ',';) {
        if (*at != '[') {
            g_string_append_c(name, *at++);
            continue;
        }
        g_string_append_len(name, at + 1, (gssize)strspn(at + 1, digits));
        at += strcspn(at, "]");
        at += *at == ']';
    }
    return g_string_free(name, false);
}
