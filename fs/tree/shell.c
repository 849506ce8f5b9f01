#include "fs/tree/shell.h"

#include "remote/slurm/rows.h"

#include <string.h>

extern const char first_gpus_sh[], shell_sh[], tunnel_sh[];

static void append_words(GString *out, char *const *words, guint count)
{
    for (guint i = 0; i < count; i++) {
        g_string_append_c(out, ' ');
        text_append_quoted(out, words[i]);
    }
}

static void define(GString *out, const char *name, const char *value)
{
    g_string_append_printf(out, "%s=", name);
    text_append_quoted(out, value ? value : "");
    g_string_append_c(out, '\n');
}

static void define_connect(GString *out, Link *link)
{
    g_auto(GStrv) ssh = link_ssh_command(link);

    g_string_append(out, "connect() {\n  through");
    if (ssh) {
        guint count = g_strv_length(ssh);
        guint options = count - 1 - g_str_equal(ssh[count - 2], "--");
        append_words(out, ssh, options);
        g_string_append(out, " -o LogLevel=ERROR \"$1\"");
        append_words(out, ssh + options, count - options);
    } else {
        g_string_append(out, " /bin/sh -c");
    }
    g_string_append(out, " \"$2\"\n}\n");
}

/* After an upgrade the running file is gone, and its successor stands at the same path. */
static char *own_path(void)
{
    static const char gone[] = " (deleted)";
    char *path = g_file_read_link("/proc/self/exe", NULL);

    if (path && g_str_has_suffix(path, gone))
        path[strlen(path) - strlen(gone)] = '\0';
    return path ? path : g_strdup("slurmfs");
}

static char *job_refusal(const Job *job, int task, const char *name)
{
    const Record *record = job_record(job, task);
    const char *status = job_status(job, task);

    if (task == NO_TASK && record && record->shape == SHAPE_ARRAY)
        return g_strdup_printf("%s is an array; use the shell of one task, tasks/N/shell", name);
    if (!record || state_of(status) != STATE_RUNNING)
        return g_strdup_printf("%s is not running: its status is %s", name, status);
    return NULL;
}

static char *link_refusal(Link *link)
{
    const LinkInfo *info = link_info(link);

    if (info->state == LINK_UP)
        return NULL;
    g_autofree char *cause = text_printable(info->error ? info->error : "still connecting");
    return g_strdup_printf("the cluster is offline (%s); see the mount's connection file", cause);
}

static const char *workdir_of(const Job *job, int task)
{
    const Record *record = job_record(job, task);

    return record->workdir ? record->workdir : job_workdir(job);
}

/* Adds to `prelude` what the launcher needs. */
static char *launcher_for(Link *link, const Job *job, int task, GString *prelude)
{
    const Record *record = job_record(job, task);
    const char *workdir = workdir_of(job, task);
    bool heterogeneous = record->shape == SHAPE_HETEROGENEOUS;
    guint32 raw_id = task != NO_TASK && record->raw_id ? record->raw_id : record->id;
    GString *out = g_string_new("srun --overlap --nodes=1 --ntasks=1 --job-name=shell");

    /*
     * Before 22.05, --overlap shares only CPUs: srun would wait for the memory and GPUs of the job's steps.
     */
    bool shares_all = slurm_release(link_info(link)->slurm_version) >= 2205;
    g_string_append(out, shares_all ? " --quiet" : " --mem=0 --immediate=5");
    /* srun enters a component only through its leader. */
    g_string_append_printf(out, " --jobid=%u", heterogeneous ? record->id : raw_id);
    if (heterogeneous)
        g_string_append_printf(out, " --het-group=%d", MAX(task, 0));
    /* srun asks the job's origin, which takes a job that runs on a sibling for pending. */
    if (raw_id >= FIRST_FEDERATED_ID && record->shape == SHAPE_SINGLE)
        g_string_append_printf(
            prelude, "export SLURM_CLUSTERS=\"$(squeue -ah --sibling -t R -j %u -O cluster: </dev/null)\"\n",
            raw_id);
    if (record->node_count != 1) {
        g_string_append_printf(prelude, "job=%u\n%s", raw_id, first_gpus_sh);
        g_string_append(out, " --relative=0 $gpus");
    }
    if (workdir) {
        g_string_append(out, " --chdir=");
        text_append_quoted(out, workdir);
    }
    return g_string_free(out, FALSE);
}

static char *name_of(const Job *job, int task)
{
    g_autofree char *dir = text_printable(job->dir);

    return task == NO_TASK ? g_strdup_printf("job %s", dir) : g_strdup_printf("task %d of job %s", task, dir);
}

char *shell_script(Link *link, const Job *job, int task)
{
    g_autofree char *name = job ? name_of(job, task) : NULL;
    g_autofree char *place = job ? g_strconcat("the first node of ", name, NULL) : g_strdup("the login node");
    g_autofree char *refusal = job ? job_refusal(job, task, name) : NULL;
    g_autofree char *program = own_path();
    GString *out = g_string_new("#!/bin/sh\n# Run this with --help.\n");

    if (!refusal)
        refusal = link_refusal(link);
    if (!refusal) {
        g_autofree char *environment = link_environment(link);
        g_autoptr(GString) prelude = g_string_new(NULL);
        g_string_printf(prelude, "cd\n%s\n", environment);
        g_autofree char *launcher = job ? launcher_for(link, job, task, prelude) : NULL;
        define(out, "prelude", prelude->str);
        define(out, "launcher", launcher);
        define(out, "folder", job ? workdir_of(job, task) : NULL);
        define(out, "slurmfs", program);
        define(out, "tunnel", tunnel_sh);
        define_connect(out, link);
    }
    define(out, "place", place);
    define(out, "refusal", refusal);
    g_string_append(out, shell_sh);
    return g_string_free(out, FALSE);
}

char *shell_login_script(Link *link)
{
    g_auto(GStrv) command = link_login_command(link);
    GString *out = g_string_new("#!/bin/sh\n");

    if (command) {
        g_string_append(out, "cd / && exec");
        append_words(out, command, g_strv_length(command));
        g_string_append_c(out, '\n');
    }
    return g_string_free(out, FALSE);
}
