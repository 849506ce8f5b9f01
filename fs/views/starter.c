/* starter.yaml: a first spec, for a directory that has none. */
#include "fs/views/format.h"
#include "fs/views/views.h"
#include "remote/base/object.h"

/* JSON's quotes are YAML's too. */
static void append_value(GString *out, const char *text)
{
    g_autofree char *printable = text_printable(text);
    g_autoptr(json_t) json = text_json(printable);
    bool is_plain = g_regex_match_simple("^\\w[\\w.-]*\\z", printable, G_REGEX_RAW, 0);
    g_autofree char *quoted = is_plain ? NULL : json_dumps(json, JSON_ENCODE_ANY);
    g_string_append(out, is_plain ? printable : quoted);
}

static void append_partition(GString *out, const json_t *partition)
{
    const json_t *limit = json_object_get(partition, "time_limit");
    g_autofree char *time = json_is_integer(limit) ? format_span(json_integer_value(limit)) : NULL;
    g_autofree char *gpus = format_value(json_object_get(partition, "gpu_types"));

    append_value(g_string_append(out, "# partition: "), object_text(partition, "name"));
    g_string_append_printf(out, "    # %s%s%s",
                           json_is_true(json_object_get(partition, "default")) ? "the default; " : "",
                           time ? "up to " : "no time limit", time ? time : "");
    if (object_number(partition, "gpus"))
        format_append_printable(g_string_append(out, "; GPUs "), gpus);
    g_string_append_c(out, '\n');
}

char *view_starter(const json_t *partitions, const char *script)
{
    GString *out = g_string_new(
        "# Edit this, and save it in this folder as spec.yaml. That submits the job.\n"
        "# If a file named `error` then appears, it says what to fix.\n"
        "# Take the # off the lines that you need. spec.txt at the top of the mount has every key.\n\n");

    if (script)
        append_value(g_string_append(out, "script: "), script);
    g_string_append(out, script
                             ? "    # its #SBATCH lines hold, unless a key here says otherwise\n# time: 2h\n"
                             : "command: echo hello from $(hostname)\ntime: 10m\n");
    g_string_append(out, "# cpus_per_task: 4\n# mem: 16G\n# gpus: 1\n\n");
    for (size_t i = 0; i < json_array_size(partitions); i++)
        append_partition(out, json_array_get(partitions, i));
    g_string_append(out,
                    "\n# sync: ~/code/project    # a folder on this computer; the job runs in a copy of it\n"
                    "# fetch: true    # with sync: the logs and $SLURMFS_OUT come back when it ends\n");
    return g_string_free(out, FALSE);
}
