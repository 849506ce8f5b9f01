#include "fs/spec/keys.h"

#include <stddef.h>

#define AT(field) .offset = offsetof(Spec, field)

static const SpecKey after_keys[] = {
    {"ok", &type_lines, "Run after these jobs have succeeded.", AT(after.ok)},
    {"failed", &type_lines, "Run after these jobs have failed.", AT(after.failed)},
    {"any", &type_lines, "Run after these jobs have ended in any way.", AT(after.any)},
    {"started", &type_lines, "Run after these jobs have started.", AT(after.started)},
    {"each", &type_lines, "Run each task after the same task of these arrays has succeeded.", AT(after.each)},
    {NULL},
};

static const SpecKey pack_keys[] = {
    {"points", &type_positive, "How many points each job in Slurm runs.", AT(pack.points)},
    {"cpus", &type_positive, "CPUs for each point: as many run at once as fit. Default: one at a time.",
     AT(pack.cpus)},
    {NULL},
};

static const SpecKey sync_keys[] = {
    {"from", &type_line, "The project folder on this computer, absolute or under ~.", AT(sync.from)},
    {"exclude", &type_lines, "Further patterns to leave out, as in .gitignore.", AT(sync.exclude)},
    {"link", &type_inner_paths, "Paths in remote_path to symlink into the job's copy.", AT(sync.link)},
    {"in_place", &type_flag, "Run in remote_path itself instead of a copy.", AT(sync.in_place)},
    {"max_size", &type_size, "Refuse a project larger than this. Default: 2G.", AT(sync.max_size)},
    {NULL},
};

static const SpecKey fetch_keys[] = {
    {"paths", &type_inner_paths, "Paths or globs in the working directory.", AT(fetch.paths)},
    {"to", &type_line, "The folder on this computer; {job} stands for NAME-ID.", AT(fetch.to)},
    {"exclude", &type_lines, "Patterns to leave on the cluster, as in .gitignore.", AT(fetch.exclude)},
    {"every", &type_interval, "Also fetch this often while the job runs, such as 10m.", AT(fetch.every)},
    {NULL},
};

static const SpecKey container_keys[] = {
    {"image", &type_line, "An image in a registry, or an image file on the cluster.", AT(container.image)},
    {"mounts", &type_lines, "Further folders to mount, as SOURCE[:TARGET[:FLAGS]].", AT(container.mounts)},
    {"workdir", &type_line, "The working directory inside the container.", AT(container.workdir)},
    {"writable", &type_flag, "Let the job change the container's files.", AT(container.writable)},
    {"mount_home", &type_flag, "Whether the home folder is mounted.", AT(container.mount_home)},
    {"runtime", &type_runtime, "What runs the container. Default: pyxis.", AT(container.runtime)},
    {"cache", &type_line, "Pyxis: the folder of imported images, or false for none.", AT(container.cache)},
    {"refresh", &type_flag, "Fetch the image again although it is cached.", AT(container.refresh)},
    {"import", &type_options, "Pyxis: sbatch options for the job that imports it.", AT(container.import)},
    {"arch", &type_arch, "Pyxis: the kind of CPU to import it for. Default: the partition's.",
     AT(container.arch)},
    {NULL},
};

static const SpecKey environment_keys[] = {
    {"file", &type_line, "uv.lock, requirements.txt or environment.yml, in the synced project.",
     AT(environment.file)},
    {"build", &type_shell, "Your own shell lines, which build it in $SLURMFS_ENV.", AT(environment.build)},
    {"on", &type_builder, "Where it is built: job (the default) or login.", AT(environment.on)},
    {"sbatch", &type_options, "sbatch options for the job that builds it.", AT(environment.sbatch)},
    {NULL},
};

static const SpecKey distributed_keys[] = {
    {"port", &type_port, "MASTER_PORT. Default: 29500, or a free one.", AT(distributed.port)},
    {NULL},
};

static const SpecKey checkpoint_keys[] = {
    {"signal", &type_signal_name, "What tells the program to save. Default: USR1.", AT(checkpoint.signal)},
    {"before", &type_before, "How long before the time limit. Default: 120s.", AT(checkpoint.before)},
    {"max", &type_count, "How many times the job is requeued. Default: 10.", AT(checkpoint.max)},
    {NULL},
};

const SpecKey spec_keys[] = {
    {"command", &type_command, "Shell text for a login bash, or a list of exact arguments.", AT(command)},
    {"script", &type_line, "A batch script: beside the spec, on this computer, or cluster:PATH.", AT(script)},
    {"task", &type_line, "A template from ~/.cluster.yaml.", AT(task)},
    {"args", &type_arguments, "Exact arguments for `script` or `task`.", AT(args)},

    {"name", &type_line, "The job's name. Default: the directory's.", "job-name", .update = "JobName"},
    {"partition", &type_words, "The partition, or several.", "partition", .update = "Partition"},
    {"account", &type_line, "The account to charge.", "account", .update = "Account"},
    {"qos", &type_line, "The quality of service.", "qos", .update = "QOS"},
    {"reservation", &type_words, "The reservation to run in.", "reservation", .update = "ReservationName"},
    {"constraint", &type_line, "Features that the nodes must have.", "constraint", .update = "Features"},
    {"nodelist", &type_words, "Nodes to run on.", "nodelist", .update = "ReqNodeList"},
    {"exclude", &type_words, "Nodes to avoid.", "exclude", .update = "ExcNodeList"},
    {"nodes", &type_nodes, "How many nodes, or a range.", "nodes", .update = "NumNodes"},
    {"ntasks", &type_positive, "How many tasks.", "ntasks", .update = "NumTasks"},
    {"ntasks_per_node", &type_positive, "Tasks on each node.", "ntasks-per-node", .update = "TasksPerNode"},
    {"cpus_per_task", &type_positive, "CPUs for each task.", "cpus-per-task", .update = "CPUsPerTask"},
    {"mem", &type_memory, "Memory on each node, such as 16G.", "mem", .update = "MinMemoryNode"},
    {"mem_per_cpu", &type_memory, "Memory for each CPU.", "mem-per-cpu", .update = "MinMemoryCPU"},
    {"gpus", &type_gpus, "GPUs in all, as 2 or a100:2.", "gpus"},
    {"gpus_per_node", &type_gpus, "GPUs on each node.", "gpus-per-node"},
    {"gpus_per_task", &type_gpus, "GPUs for each task.", "gpus-per-task"},
    {"gres", &type_words, "Generic resources on each node, such as gpu:2.", "gres", .update = "Gres"},
    {"exclusive", &type_exclusive, "Share the nodes with no other job.", "exclusive"},
    {"time", &type_time, "The time limit, such as 2h, 1d12h or 12:00:00.", "time", .update = "TimeLimit"},
    {"begin", &type_line, "The earliest start, such as now+1hour or 18:00.", "begin", .update = "StartTime"},
    {"hold", &type_flag, "Wait for `release` on the job's ctl.", "hold"},
    {"requeue", &type_flag, "Whether Slurm may start the job again.", "requeue", .update = "Requeue"},
    {"signal", &type_signal, "A signal before the time limit, such as B:USR1@60.", "signal"},
    {"array", &type_array, "Task numbers, such as 0-9, 1,3,5 or 0-99%4.", "array"},
    {"dependency", &type_words, "In Slurm's notation, such as singleton.", "dependency",
     .update = "Dependency"},
    {"comment", &type_line, "A comment for Slurm's records.", "comment", .update = "Comment"},
    {"mail_user", &type_words, "Who gets mail.", "mail-user", .update = "MailUser"},
    {"mail_type", &type_words, "When mail is sent, such as [END, FAIL].", "mail-type", .update = "MailType"},
    {"output", &type_log, "The log's path, with Slurm's % patterns.", "output"},
    {"error", &type_log, "The path of the error log.", "error"},
    {"workdir", &type_line, "The working directory on the cluster. It must exist.", "chdir"},
    {"sbatch", &type_options, "Any further sbatch options.", AT(sbatch)},

    {"env", &type_env, "Variables. Values stay text.", AT(env)},
    {"modules", &type_lines, "Modules to load.", AT(modules)},
    {"setup", &type_shell, "Shell lines to run first.", AT(setup)},
    {"secrets", &type_names, "Names of variables to take from the mount's environment.", AT(secrets)},
    {"secrets_file", &type_line, "A file of NAME=VALUE lines on this computer to take them from first.",
     AT(secrets_file)},
    {"environment", &type_line, "A Python environment to build once and run in.", AT(environment),
     .members = environment_keys},
    {"requires", &type_lines, "Paths that must exist on the cluster.", AT(requires)},
    {"after", &type_lines, "Jobs to wait for: directories in jobs/, or ids.", AT(after),
     .members = after_keys},
    {"sweep", &type_sweep,
     "A task for each combination of values, each map of a list, or each row of a sheet.", AT(sweep)},
    {"reuse", &type_flag, "A save runs only the points that have not COMPLETED in this directory.",
     AT(reuse)},
    {"parallel", &type_positive, "How many tasks run at once.", AT(parallel), .update = "ArrayTaskThrottle"},
    {"pack", &type_positive, "How many points share a job in Slurm, and its `time` and `mem`.", AT(pack),
     .members = pack_keys},
    {"wait_for_room", &type_flag, "At a limit on submitted jobs, wait instead of being rejected.",
     AT(wait_for_room)},
    {"sync", &type_line, "A project folder on this computer to run a copy of.", AT(sync),
     .members = sync_keys},
    {"fetch", &type_inner_paths, "What to copy back when the job ends.", AT(fetch), .members = fetch_keys,
     .switchable = true},
    {"container", &type_line, "The image to run the command in.", AT(container), .members = container_keys},
    {"distributed", NULL, "Run the command on each node, with MASTER_ADDR and NODE_RANK set.",
     AT(distributed), .members = distributed_keys, .switchable = true},
    {"srun", &type_options, "Run the command under srun, with these further options.", AT(srun)},
    {"retry", &type_count, "How many new attempts follow a failure of the machine.", AT(retry)},
    {"checkpoint", NULL, "Signal the program before the time limit, then requeue.", AT(checkpoint),
     .members = checkpoint_keys, .switchable = true},
    {"stall", &type_idle, "End the job once its logs have been silent for this long.", AT(stall)},
    {"stop_on", &type_lines, "End the job when a log line matches one of these patterns, as for grep -E.",
     AT(stop_on)},
    {"idle", &type_idle, "End the job once no shell has been attached for this long.", AT(idle)},
    {"protect", &type_flag, "Refuse removal until `unprotect`.", AT(protect)},
    {"status_file", &type_line, "A file of JSON lines to show as `progress`.", AT(status_file)},
    {"highlight", &type_line, "The text that marks a log line for `highlights`. Default: [LLM].",
     AT(highlight)},
    {"dry_run", &type_flag, "Check everything and submit nothing.", AT(dry_run)},
    {NULL},
};

const SpecKey *spec_key_find(const SpecKey *keys, const char *name)
{
    for (const SpecKey *key = keys; key->name; key++)
        if (doc_same_key(key->name, name))
            return key;
    return NULL;
}
