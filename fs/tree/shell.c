#include "fs/tree/shell.h"

#include "remote/link/child.h"
#include "remote/slurm/rows.h"
#include "remote/slurm/submit.h"

#include <string.h>

extern const char shell_enter_sh[], shell_node_sh[], shell_sshd_sh[], shell_variables_sh[], shell_sh[],
    tunnel_sh[];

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
    g_autofree char *words = link_connect_words(link);
    g_string_append_printf(out, "connect() {\n  through %s\n}\n", words);
}

static bool has_yet_to_start(const Job *job, int task)
{
    return job_is_submitting(job) || job_phase(job, task) == PHASE_PENDING;
}

static char *job_refusal(const Job *job, int task, const char *name)
{
    const Record *record = job_record(job, task);
    const char *status = job_status(job, task);

    if (task == NO_TASK && (record ? record->shape == SHAPE_ARRAY : job->plan && job->plan->array))
        return g_strdup_printf("%s is an array; use the shell of one task, tasks/N/shell", name);
    if (!has_yet_to_start(job, task) && (!record || state_of(status) != STATE_RUNNING))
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

static guint32 raw_id_of(const Record *record, int task)
{
    return task != NO_TASK && record->raw_id ? record->raw_id : record->id;
}

/* The start of a command that makes a step of one task. None of its words needs quotes. */
static char *srun_for(Link *link, const Record *record, int task)
{
    GString *out = g_string_new("srun --overlap --nodes=1 --ntasks=1 --job-name=shell");

    /*
     * Before 22.05, --overlap shares only CPUs: srun would wait for the memory and GPUs of the job's steps.
     */
    bool shares_all = slurm_release(link_info(link)->slurm_version) >= 2205;
    g_string_append(out, shares_all ? " --quiet" : " --mem=0 --immediate=5");
    /* srun enters a component only through its leader. */
    if (record->shape == SHAPE_HETEROGENEOUS)
        g_string_append_printf(out, " --jobid=%u --het-group=%d", record->id, MAX(task, 0));
    else
        g_string_append_printf(out, " --jobid=%u", raw_id_of(record, task));
    return g_string_free(out, FALSE);
}

static void define_enter(GString *out, const Plan *plan, const char *workdir, const char *srun)
{
    g_autoptr(GString) enter = g_string_new(NULL);
    bool idles = plan && plan->attach_period;
    g_autofree char *attached =
        idles ? g_strconcat(plan->staging_dir, "/" STAGE_PRIVATE "/attached", NULL) : NULL;

    define(enter, "slurmfs_folder", workdir);
    define(enter, "slurmfs_srun", srun);
    define(enter, "slurmfs_keeps", plan && plan->keeps_variables ? "yes" : NULL);
    define(enter, "slurmfs_attached", attached);
    g_string_append_printf(enter, "slurmfs_period=%d\n%s%s%s", idles ? plan->attach_period : 0,
                           shell_variables_sh, shell_sshd_sh, shell_enter_sh);
    define(out, "enter", enter->str);
}

static void define_pick(GString *out, const Record *record, int task)
{
    g_autoptr(GString) pick = g_string_new(NULL);

    define(pick, "nodes", record->nodes);
    g_string_append_printf(pick, "job=%u\n%s", raw_id_of(record, task), shell_node_sh);
    define(out, "pick", pick->str);
    define(out, "several", record->node_count != 1 ? "yes" : NULL);
}

/* What shell.sh needs to enter a running job. It may add to `prelude`. */
static void define_running(GString *out, Link *link, const Job *job, int task, GString *prelude)
{
    const Record *record = job_record(job, task);
    const char *workdir = record->workdir ? record->workdir : job_workdir(job);
    g_autofree char *srun = srun_for(link, record, task);
    g_autofree char *id = job_id(job, task);
    g_autoptr(GString) launcher = g_string_new(srun);

    /* srun asks the job's origin, which takes a job that runs on a sibling for pending. */
    if (record->id >= FIRST_FEDERATED_ID && record->shape == SHAPE_SINGLE)
        g_string_append_printf(
            prelude, "export SLURM_CLUSTERS=\"$(squeue -ah --sibling -t R -j %u -O cluster: </dev/null)\"\n",
            record->id);
    if (workdir) {
        g_string_append(launcher, " --chdir=");
        text_append_quoted(launcher, workdir);
    }
    define(out, "launcher", launcher->str);
    define(out, "id", id);
    /* Only a job's first component has a batch script. */
    bool has_script = record->batch && (record->shape != SHAPE_HETEROGENEOUS || task <= 0);
    define(out, "host", has_script ? record->batch_host : NULL);
    define_pick(out, record, task);
    define_enter(out, job->plan, workdir, srun);
}

static char *name_of(const Job *job, int task)
{
    g_autofree char *dir = text_printable(job->dir);

    return task == NO_TASK ? g_strdup_printf("job %s", dir) : g_strdup_printf("task %d of job %s", task, dir);
}

char *shell_script(Link *link, const Job *job, int task)
{
    g_autofree char *name = job ? name_of(job, task) : NULL;
    bool waits = job && has_yet_to_start(job, task);
    const Record *record = waits ? job_record(job, task) : NULL;
    g_autofree char *reason = record && record->reason ? text_printable(record->reason) : NULL;
    g_autofree char *refusal = job ? job_refusal(job, task, name) : NULL;
    g_autofree char *program = child_own_program();
    GString *out = g_string_new("#!/bin/sh\n# Run this with --help.\n");

    if (!refusal)
        refusal = link_refusal(link);
    if (!refusal && !waits) {
        g_autofree char *environment = link_environment(link);
        g_autoptr(GString) prelude = g_string_new(NULL);
        g_string_printf(prelude, "cd\n%s\n", environment);
        if (job)
            define_running(out, link, job, task, prelude);
        define(out, "prelude", prelude->str);
        define(out, "slurmfs", program);
        define(out, "tunnel", tunnel_sh);
        define_connect(out, link);
    }
    define(out, "name", name);
    define(out, "state", waits ? job_status(job, task) : NULL);
    define(out, "reason", reason);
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

char *shell_run_script(const char *mountpoint, const Job *job)
{
    g_autofree char *program = child_own_program();
    GString *out = g_string_new("#!/bin/sh\n# Run this with --help.\nexec");

    append_words(out, (char *[]){program, "--run", "--", (char *)mountpoint, job ? job->dir : ""}, 5);
    return g_string_free(g_string_append(out, " \"$@\"\n"), FALSE);
}
