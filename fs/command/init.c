/* slurmfs --init: a server in ~/.cluster.yaml, and templates that name its real partitions. */
#include "fs/command/add_server.h"
#include "fs/command/inspect.h"
#include "fs/command/say.h"
#include "fs/command/verbs.h"
#include "fs/config/settings.h"
#include "remote/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

/* 0 if it will not do. */
static int fitness(const SitePartition *partition, bool with_gpus)
{
    if (!partition->is_up || (with_gpus && !partition->gres))
        return 0;
    return 1 + partition->is_default + (with_gpus && !partition->has_nodes_without_gpus ? 2 : 0);
}

static const SitePartition *pick_partition(const Site *site, bool with_gpus)
{
    const SitePartition *picked = NULL;

    for (guint i = 0; i < site->partitions->len; i++) {
        const SitePartition *partition = site->partitions->pdata[i];
        if (fitness(partition, with_gpus) > (picked ? fitness(picked, with_gpus) : 0))
            picked = partition;
    }
    return picked;
}

static char *template_text(const Site *site, const SitePartition *partition, bool with_gpus)
{
    GString *out = g_string_new("#!/bin/bash\n");

    if (partition) {
        g_autofree char *name = text_printable(partition->name);
        g_string_append_printf(out, "#SBATCH --partition=%s\n", name);
    }
    g_string_append_printf(out, "#SBATCH --time=10:00\n%s", with_gpus ? "#SBATCH --gres=gpu:1\n" : "");
    g_string_append_printf(out, "\n# A spec's keys override the lines above.%s\n",
                           site->partitions->len ? " The cluster's partitions:" : "");
    for (guint i = 0; i < site->partitions->len; i++) {
        const SitePartition *each = site->partitions->pdata[i];
        g_autofree char *row = text_message("%-16s time limit %-12s %s", each->name, each->time_limit,
                                            each->gres ? each->gres : "");
        g_string_append_printf(out, "#   %s\n", g_strchomp(row));
    }
    g_string_append(out, "\n{command}\n");
    return g_string_free(out, FALSE);
}

/* A template that is there already is the user's, and stays. */
static bool add_task(json_t *tasks, const char *task, const Server *server, const char *text)
{
    g_autofree char *stem = text_component(server->name, 100);
    g_autofree char *name = g_strdup_printf("%s_%s.sh", stem, task);
    g_autofree char *folder = options_absolute_path(server->spec->slurm_dir);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GError) error = NULL;

    json_object_set_new(tasks, task, text_json(name));
    if (g_file_test(path, G_FILE_TEST_EXISTS)) {
        say("kept %s, the template of `task: %s`", path, task);
        return true;
    }
    if (g_mkdir_with_parents(folder, 0777) != 0)
        return complain("cannot make %s: %s; set slurm_dir in ~/.cluster.yaml", folder, g_strerror(errno));
    if (!g_file_set_contents(path, text, -1, &error))
        return complain("%s", error->message);
    say("wrote %s, the template of `task: %s`", path, task);
    return true;
}

static json_t *settings_for(const MountOptions *options, const Site *site)
{
    const SitePartition *gpus = pick_partition(site, true);
    g_autofree char *quick = template_text(site, pick_partition(site, false), false);
    g_autofree char *gpu = template_text(site, gpus, true);
    g_autoptr(json_t) tasks = json_object();

    if (!add_task(tasks, "quick", options->server, quick) ||
        (gpus && !add_task(tasks, "gpu", options->server, gpu)))
        return NULL;
    json_t *settings = json_object();
    if (options->ssh_config)
        json_object_set_new(settings, "ssh_config", text_json(options->ssh_config));
    json_object_set(settings, "tasks", tasks);
    return settings;
}

/* The file is replaced in one step. A symlink to it, as dotfile managers make, and its mode stay. */
static bool add_to_file(const char *path, const char *name, json_t *settings)
{
    char real[PATH_MAX];
    struct stat status = {.st_mode = 0666};
    g_autoptr(GError) error = NULL;
    char *content = NULL;
    gsize size = 0;

    if (realpath(path, real))
        path = real;
    if (stat(path, &status) == 0 && !g_file_get_contents(path, &content, &size, &error))
        return complain("%s", error->message);
    g_autoptr(GBytes) before = g_bytes_new_take(content, size);
    g_autoptr(GBytes) after = add_server_to_text(before, name, settings);
    if (!after) {
        g_autofree char *lines = add_server_lines(name, settings, 2);
        complain("cannot add to %s as it is laid out; put these lines under `servers:` yourself", path);
        fputs(lines, stdout);
        return false;
    }
    const char *bytes = g_bytes_get_data(after, &size);
    GFileSetContentsFlags flags = G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE;
    return g_file_set_contents_full(path, bytes, (gssize)size, flags, (int)(status.st_mode & 0777), &error) ||
           complain("%s", error->message);
}

static bool add_server(const Arguments *arguments, const char *path, const char *name)
{
    g_autoptr(MountOptions) options = options_new(arguments, name);
    if (!options)
        return false;
    g_autoptr(Inspection) inspection = inspect_cluster(options);
    if (!inspection->site)
        return complain("%s", inspection->problem);
    if (!inspection->site->controller.ok)
        return complain("Slurm does not answer: %.300s; try later", inspection->site->controller.text);

    g_autoptr(json_t) settings = settings_for(options, inspection->site);
    if (!settings || !add_to_file(path, name, settings))
        return false;
    /* Most sites delete old files there, so that is for the user to choose. */
    g_autofree char *scratch = text_printable(inspection->site->scratch.text);
    if (inspection->site->scratch.ok)
        say("jobs' folders go to %s. Your $SCRATCH probably has more room, but may lose old files; to use it, add under %s:\n"
            "    stage_dir: %s/slurmfs",
            options->server->stage_dir, name, scratch);
    g_autofree char *quoted = text_quote(name);
    say("added %s to %s; to mount it: mkdir -p ~/hpc && slurmfs %s ~/hpc", name, path, quoted);
    return true;
}

int verb_init(const Arguments *arguments)
{
    const char *name = arguments->words->pdata[0];
    g_autofree char *path = options_config_path();
    g_autoptr(Config) config = options_load_config();
    if (!config)
        return EXIT_FAILURE;

    g_auto(GStrv) names = config_server_names(config);
    if (g_strv_contains((const char *const *)names, name)) {
        say("%s is in %s already; nothing was changed", name, path);
        return EXIT_SUCCESS;
    }
    return add_server(arguments, path, name) ? EXIT_SUCCESS : EXIT_FAILURE;
}
