#include "fs/views/rules.h"

#define WAITS(why) .state = "^(PENDING|REQUEUE|RESV_DEL_HOLD|SPECIAL_EXIT)", .reason = "^(" why ")"
#define SHOWS(lines) .state = "^(FAILED|UNKNOWN)$", .log = (lines)
#define REFUSED(words) .state = "^REJECTED$", .reason = (words)
#define EXITS(status) .state = "^FAILED$", .exit_code = (status)
/* Only Slurm's lines and the batch script's own come after this one. */
#define AT_THE_END "(?=.*(\n(srun|slurm|\\[|error: ).*)*\\s*\\z)"
/* A shell's last complaint is about `name`. Its words depend on the locale, but their order does not. */
#define SHELL_MISSED(name) "(^|: )(" name ")[^!-~\n]*: [^:\n]*$" AT_THE_END
#define NO_GPU \
    "No CUDA GPUs are available|no CUDA-capable device|Found no NVIDIA driver|CUDA_ERROR_NO_DEVICE|No devices were found"
#define MEMORY_KILL "oom[-_]kill|[Ee]xceeded (job |step )?memory limit|Out Of Memory"
#define MORE_MEMORY "Raise `mem`; `cat usage` shows the peak that Slurm saw."
#define NO_MODULES                                         \
    .finding = "The job's shell has no `module` command.", \
    .remedy = "Leave `modules` out, or source the site's script for them in `setup` and load them there."
#define NO_CONDA                                        \
    .finding = "The job's shell has not set up conda.", \
    .remedy = "Begin `setup` with `source ~/miniconda3/etc/profile.d/conda.sh`, with your own path."
#define NO_LIBRARY \
    .finding = "A shared library is missing.", .remedy = "Load what provides it with `modules`."
#define FIND_COMMAND "Check its spelling, and put it on PATH with `environment`, `modules` or `setup`."
#define NO_COMMAND .finding = "A command was not found.", .remedy = FIND_COMMAND
#define LESS_TIME                                                                                          \
    "Lower `time`, or change `partition` or `qos`. cluster/partitions and cluster/accounts show the most " \
    "that each allows."
#define SHARED_STAGE \
    "Set `stage_dir` in ~/.cluster.yaml to a folder that the compute nodes can write, such as one on scratch."
#define NO_PROGRAM "The program or script is not there."
#define BRING_PROGRAM \
    "Check its spelling. A job finds only the files beside its spec, unless `workdir` or `sync` gives it others."

static const Rule rules[] = {
    {REFUSED("time limit is invalid|MaxWallDuration"),
     .finding = "It asks for more time than its partition, QOS or account allows.", .remedy = LESS_TIME},

    {WAITS("NotSubmitted"),
     .finding = "Slurm does not have it yet. The mount submits it when its turn comes."},
    {WAITS("Packed"), .finding = "Its job in Slurm runs, and has other points to do first."},
    {WAITS("Priority"), .finding = "Jobs of higher priority are ahead of it.",
     .remedy = "Wait. A shorter `time` lets Slurm fit it into a gap."},
    {WAITS("Resources"), .finding = "It waits for the nodes, CPUs, memory or GPUs it asked for to come free.",
     .remedy = "Wait, or ask for less. cluster/partitions and cluster/gpus show what is free."},
    {WAITS("DependencyNeverSatisfied"),
     .finding = "Its dependency can never be met: the job that it waits for did not end as it requires.",
     .remedy = "Fix and rerun that job, or remove this one and change `after` or `dependency`."},
    {WAITS("Dependency"), .finding = "It waits for another job, as `after` or `dependency` says."},
    {WAITS("JobHeldAdmin"), .finding = "An administrator holds it.",
     .remedy = "Ask the cluster's support to release it."},
    {WAITS("JobHeldUser|job.requeued.in.held"), .finding = "It is held.",
     .remedy = "Run `echo release > ctl`, and leave `hold` out of the spec."},
    {WAITS("job.requeued.in.special"),
     .finding = "It was requeued and held, as this cluster does after some exit statuses.",
     .remedy = "See stderr for why it ended, then run `echo release > ctl`."},
    {WAITS("user.env.retrieval"),
     .finding = "Slurm holds it, because your login profile failed or took too long on the node.",
     .remedy = "Fix the profile, or leave --export and --get-user-env out; then run `echo release > ctl`."},
    {WAITS("launch.fail|JobHoldMaxRequeue"),
     .finding = "It was requeued after failing to start, and Slurm now holds it.",
     .remedy = "Run `echo release > ctl`; if it happens again, put the node in `exclude`."},
    {WAITS("BeginTime"), .finding = "Its start time has not come: `begin` says so, or it was just requeued."},
    {WAITS("JobArrayTaskLimit"), .finding = "As many of its tasks run as the array allows at once.",
     .remedy = "Raise `parallel`, or the number after % in `array`."},
    {WAITS("Reservation"), .finding = "Its reservation has not begun, is full, or was deleted.",
     .remedy = "Check `reservation`."},
    {WAITS("ReqNodeNotAvail|NodeDown|Nodes.required"),
     .finding = "Nodes that it needs are down, drained or reserved, as before maintenance.",
     .remedy = "See cluster/nodes. A shorter `time`, or another `nodelist` or `partition`, may help."},
    {WAITS("PartitionTimeLimit|\\w+MaxWall"),
     .finding = "It asks for more time than is allowed, and will not start as it is.",
     .remedy = LESS_TIME " `echo set time=1h > ctl` keeps its place."},
    {WAITS("Partition(Down|Inactive)"), .finding = "Its partition is closed for now.",
     .remedy = "Wait, or choose another `partition`."},
    {WAITS("PartitionConfig"),
     .finding = "Its partition refuses what it asks for, or its account or QOS may not run here.",
     .remedy =
         "Compare `time`, `nodes`, `mem` and `gpus` with cluster/partitions, or change `account` or `qos`."},
    {WAITS("Partition|BadConstraints|MaxMemPerLimit"),
     .finding = "Its partition cannot give what it asks for.",
     .remedy = "Compare `nodes`, `mem`, `gpus` and `constraint` with cluster/partitions."},
    {WAITS("Invalid(Account|QOS)|(Account|QOS)NotAllowed|Job's.(QOS|account).not.permitted"),
     .finding = "Its account or QOS may not run here, so it will not start as it is.",
     .remedy = "Choose an `account` and `qos` from cluster/accounts, or another `partition`."},
    {WAITS("uid.\\d+.not.in.group"),
     .finding = "Its partition is only for groups that you are not in, so it will not start as it is.",
     .remedy = "Choose another `partition`."},
    {WAITS("QOSMin"), .finding = "It asks for less than its QOS demands, such as no GPU on a GPU partition.",
     .remedy = "Raise what the reason names (`gpus`, `nodes`), or change `partition` or `qos`."},
    {WAITS("(QOS|Assoc)Max\\w+Per(Job|Node)"),
     .finding = "It asks for more than one job may have, and will not start as it is.",
     .remedy = "Lower what the reason names, or change `qos` or `account`; see cluster/accounts."},
    {WAITS("(QOS|Assoc)Grp\\w*(?<!Run)(Minutes|Wall)"),
     .finding = "What is left of its account's or QOS's budget does not cover it.",
     .remedy = "Lower `time`, choose another `account`, or ask for more budget."},
    {WAITS("QOS|Assoc|Max\\w+PerAccount"),
     .finding = "A limit of its QOS or account is used up by jobs that run now, or is too low for it.",
     .remedy = "Wait for some of them to end, or choose another `qos` or `account` from cluster/accounts."},
    {WAITS("Licenses"), .finding = "It waits for a software licence."},

    {.state = "^OUT_OF_MEMORY$",
     .log = MEMORY_KILL,
     .finding = "It was killed for using more memory than it asked for.",
     .remedy = MORE_MEMORY},
    {.state = "^OUT_OF_MEMORY$",
     .finding = "It was killed for using more memory than it asked for.",
     .remedy = MORE_MEMORY},
    {.state = "^TIMEOUT$",
     .finding = "It reached its time limit.",
     .remedy = "Raise `time`, or use `checkpoint` to carry on in a new attempt."},
    {.state = "^DEADLINE$",
     .finding = "It could not finish before its deadline.",
     .remedy = "Lower `time`, or move the deadline in `sbatch`."},
    {.state = "^(NODE|BOOT)_FAIL$",
     .finding = "A node failed under it. This is not the program's fault.",
     .remedy = "Run `echo resubmit > ctl`. With `retry`, that happens by itself."},
    {.state = "^PREEMPTED$",
     .finding = "A job of higher priority took its nodes.",
     .remedy = "Set `requeue`, or choose a `qos` or `partition` that is not preempted."},
    {.state = "^CANCELLED$",
     .reason = "^Dependency",
     .finding = "It was cancelled while its dependency was not met.",
     .remedy = "See the job that `after` or `dependency` names."},
    {.state = "^CANCELLED$",
     .log = "^slurmfs: no shell has been attached",
     .finding = "It ended itself, since no shell had been attached for as long as `idle` allows."},
    {.state = "^CANCELLED$",
     .finding = "It was cancelled. If that was done through this mount, events says by whom."},

    /* Facts come before a log's words, which may be in any language, or about an error that was survived. */
    {.state = "^FAILED$",
     .when = WHEN_NO_STAGED_LOG,
     .finding =
         "It left no log in its staging folder. Most likely the compute node cannot see that folder, or "
         "cannot write in it; but a shared filesystem can also show a new file a minute late.",
     .remedy = SHARED_STAGE},
    {.state = "^FAILED$",
     .signal = 53,
     .finding = "Slurm could not launch it. It reports this when it cannot open the log.",
     .remedy = "Check that the folders of `output` and `error` exist and are writable."},
    {.state = "^FAILED$",
     .reason = "^JobLaunchFailure",
     .when = WHEN_NO_LOG,
     .finding = "Slurm could not launch it, and there is no log.",
     .remedy = "Check `output`, `error` and `workdir`."},
    {EXITS(76), .log = "^slurmfs: stall: ", .needs_context = true,
     .finding = "It stalled: its logs were silent for as long as `stall` allows, so it was ended.",
     .remedy =
         "With `retry` it then starts again by itself. If it was only busy, raise `stall`, or print more often."},
    {EXITS(77), .log = "^slurmfs: stop_on: ", .finding = "A log line matched `stop_on`, so it was ended."},
    {SHOWS("^slurmfs: the program does not handle .*" AT_THE_END),
     .finding = "The program does not handle the checkpoint's signal, which killed it. A requeue would have "
                "started from nothing.",
     .remedy =
         "Make it save at that signal, or name the one it handles as `signal` under `checkpoint`. If it "
         "saves by itself at intervals, name URG, which programs ignore."},
    {EXITS(75), .log = "^slurmfs: Slurm did not requeue this job",
     .finding = "It stopped at a checkpoint, unfinished, and Slurm would not requeue it.",
     .remedy =
         "Submit it again with the same `workdir`. If the site forbids requeues, chain jobs with `after`."},
    {EXITS(75), .log = "^slurmfs: no requeue follows this checkpoint",
     .finding = "It stopped at a checkpoint, unfinished, with no requeue left.",
     .remedy = "Raise `max` under `checkpoint`, and submit it again with the same `workdir`."},
    {SHOWS("Exec format error" AT_THE_END),
     .finding = "A program was built for another kind of CPU, or is a script without a #! line.",
     .remedy = "Choose a `partition` or `constraint` that suits the program or the container's image."},
    {SHOWS("(bad interpreter|required file not found)" AT_THE_END),
     .finding = "The interpreter that a script's #! line names is not there, or the line ends as on Windows.",
     .remedy = "Fix that line, or name the interpreter in `command`."},
    {EXITS(2),
     .log =
         "(: error: (unrecognized arguments|argument |the following arguments)|^Error: (No such option|Missing "
         "(option|argument)|Invalid value for))" AT_THE_END,
     .finding = "The program refused its arguments.", .remedy = "Fix them in the job's command."},
    {EXITS(126), .finding = "A command could not be executed.",
     .remedy = "Make it executable, or name its interpreter in `command`."},
    {EXITS(127), .log = "error while loading shared libraries|symbol lookup error", NO_LIBRARY},
    {EXITS(127), .log = SHELL_MISSED("module"), NO_MODULES},
    {EXITS(127), .log = SHELL_MISSED("conda|mamba"), NO_CONDA},
    {EXITS(127), .log = SHELL_MISSED("[^\\s:]*/[^\\s:]*"), .finding = NO_PROGRAM, .remedy = BRING_PROGRAM},
    {EXITS(127), NO_COMMAND},
    {.state = "^FAILED$",
     .signal = 11,
     .finding = "The program crashed with a segmentation fault (SIGSEGV).",
     .remedy = "For Python, `PYTHONFAULTHANDLER: 1` in `env` shows where."},
    {.state = "^FAILED$",
     .signal = 7,
     .finding = "The program crashed with a bus error (SIGBUS).",
     .remedy = "That follows when shared memory runs out or a mapped file changes. Try more `mem`."},
    {.state = "^FAILED$",
     .signal = 4,
     .finding = "The program used an instruction that this node's CPU lacks (SIGILL).",
     .remedy = "Build it for these nodes, or choose others with `constraint`."},

    {SHOWS("couldn't chdir to"),
     .finding = "The compute node cannot see its working directory, so Slurm ran it in /tmp.",
     .remedy = SHARED_STAGE " The same goes for `workdir`."},
    {SHOWS(MEMORY_KILL), .finding = "It was killed for using more memory than it asked for.",
     .remedy = MORE_MEMORY},
    {SHOWS("CUDA (error: )?out of memory|CUDA_ERROR_OUT_OF_MEMORY|HIP out of memory|OOM when allocating"),
     .finding = "The GPU ran out of memory. `mem` does not change that.",
     .remedy = "Use a smaller batch or model, or ask for a larger type in `gpus`; see cluster/gpus."},
    {SHOWS(NO_GPU), .when = WHEN_NO_GPU_ASKED,
     .finding = "The program found no GPU, and Slurm shows none in the job's request.",
     .remedy = "Add `gpus: 1`, with a `partition` from cluster/gpus."},
    {SHOWS(NO_GPU "|driver version is insufficient|driver on your system is too old"),
     .finding = "The program could not use the node's GPU.",
     .remedy =
         "Check that `modules` or `container` suit the driver, and that `env` leaves CUDA_VISIBLE_DEVICES alone."},
    {SHOWS("uncorrectable ECC|fallen off the bus|NVRM: Xid|ncclSystemError"),
     .finding = "The log shows a fault of a GPU or of the network.",
     .remedy = "Set `retry`, and put the node in `exclude`."},
    {SHOWS("Disk quota exceeded|No space left on device|\\[Errno (28|122)\\]"),
     .finding = "A disk or quota is full.",
     .remedy = "Free some space, or move `workdir` to a larger filesystem."},
    {SHOWS("Read-only file system|\\[Errno 30\\]"),
     .finding = "It tried to write where the compute node or the container can only read.",
     .remedy =
         "Write to $SLURMFS_OUT. If that is the place, set `stage_dir` in ~/.cluster.yaml to another filesystem."},
    {SHOWS("module: (command )?not found"), NO_MODULES},
    {SHOWS("module\\(s\\) are unknown|Unable to locate a modulefile"),
     .finding = "An environment module could not be loaded.",
     .remedy = "Check `modules` against `./shell module avail`, run at the top of the mount."},
    {SHOWS("^(\\[\\w+\\]: )?(ModuleNotFoundError|ImportError): "),
     .finding = "Python could not import a module.",
     .remedy =
         "If it is your own, check its name and folder. Otherwise add it to the file that `environment` names, "
         "activate the right environment in `setup`, or load it with `modules`."},
    {SHOWS("error while loading shared libraries"), NO_LIBRARY},
    {SHOWS("can't open file .*\\[Errno 2\\]"), .finding = NO_PROGRAM, .remedy = BRING_PROGRAM},
    {SHOWS("(conda|mamba): (command )?not found$|before .conda activate|not been properly configured"),
     NO_CONDA},
    /* csh exits with 1 where other shells exit with 127. */
    {SHOWS(": Command not found\\.$"), NO_COMMAND},
    {SHOWS("execve\\(\\): .*: No such file"), .finding = "A command was not found by srun.",
     .remedy = FIND_COMMAND},
    {SHOWS("Unable to create step|Task launch for .* failed|srun: error: Only allocated"),
     .finding = "srun could not launch a step.",
     .remedy = "Check that it asks for no more than `nodes`, `ntasks` and `gpus` give."},
    {.state = "^FAILED$", .signal = 6, .finding = "The program aborted itself (SIGABRT)."},
    {.state = "^FAILED$",
     .signal = 9,
     .finding = "It was killed (SIGKILL), and nothing says by what.",
     .remedy = "Compare `mem` with the peak that `cat usage` shows."},
    {.state = "^FAILED$",
     .when = WHEN_SIGNALLED,
     .finding = "A signal ended it.",
     .remedy = "If `signal` or ctl sent it, the program must handle it; events lists what ctl sent."},
    {EXITS(141), .log = "^slurmfs: pipefail ended ",
     .finding =
         "A pipeline's reader, such as head, stopped early, so its writer got SIGPIPE. The job's shell "
         "runs with -e and pipefail, and took that for a failure.",
     .remedy = "Add `|| true` to that line, or put `set +o pipefail` before it."},
    {SHOWS("^slurmfs: (pipefail ended|-e stopped at) "), .when = WHEN_NO_TRACEBACK, .needs_context = true,
     .finding = "A command gave a status other than 0, and the job's shell, which runs with -e and pipefail, "
                "ended there.",
     .remedy = "If that is no failure, as when grep finds nothing, add `|| true` to the line."},
    {.state = "^FAILED$",
     .when = WHEN_LOCAL_LOG,
     .finding = "Its log is not there: it went to a folder that usually only the compute node can see.",
     .remedy = "Set `output` to a path on a shared filesystem, or leave it out."},
};

const GRegex *rules_regex(const char *pattern)
{
    static GHashTable *compiled;

    if (!compiled)
        compiled = g_hash_table_new(g_str_hash, g_str_equal);
    if (!g_hash_table_contains(compiled, pattern))
        g_hash_table_insert(compiled, (char *)pattern,
                            g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL));
    return g_hash_table_lookup(compiled, pattern);
}

static bool matches(const char *pattern, const char *text)
{
    return !pattern || (text && g_regex_match(rules_regex(pattern), text, 0, NULL));
}

static bool holds(When when, const Record *record, const char *log, When log_state)
{
    if (when == WHEN_NO_TRACEBACK)
        return !matches("Traceback \\(most recent call last", log);
    if (when == WHEN_NO_GPU_ASKED)
        return !record->gpus;
    if (when == WHEN_SIGNALLED)
        return record->signal > 0;
    return when == WHEN_ALWAYS || when == log_state || (when == WHEN_NO_LOG && log_state != WHEN_ALWAYS);
}

const Rule *rules_match(const Record *record, const char *log, When log_state)
{
    for (const Rule *rule = rules; rule < rules + G_N_ELEMENTS(rules); rule++)
        if (matches(rule->state, record->state) && matches(rule->reason, record->reason) &&
            (!rule->exit_code || rule->exit_code == record->exit_code) &&
            (!rule->signal || rule->signal == record->signal ||
             (rule->signal < 32 && 128 + rule->signal == record->exit_code)) &&
            holds(rule->when, record, log, log_state) && matches(rule->log, log))
            return rule;
    return NULL;
}
