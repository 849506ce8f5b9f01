#!/usr/bin/env bats
# Why a job waits or failed, for real jobs.
# shellcheck disable=SC2016
load ../harness/harness

says() { # JOB PART...: its diagnosis has each, wherever the lines break
  local text part
  text=$(within cat "jobs/$1/diagnosis") || return
  for part in "${@:2}"; do assert_contains "${text//$'\n'/ }" "$part" || return; done
}

@test "a waiting job names its hold, dependency, start time or throttle" {
  mount_cluster
  submit held <<<$'command: "true"\nhold: true'
  submit barred <<<$'command: "true"\nbegin: now+1hour'
  submit later <<<$'command: "true"\nbegin: now+2hours'
  submit second <<<$'command: "true"\nafter: held'
  submit broken <<<'command: exit 1'
  submit orphan <<<$'command: "true"\ndependency: afterok:'"$(job_id broken)"
  submit slow <<<$'command: sleep 600\narray: 0-3%1'
  admin scontrol hold "$(job_id barred)"
  within mkdir jobs/empty
  refute submit wrong <<<'comand: "true"'
  submit long <<<'{command: "true", time: 3d}' || :

  await says held 'It is held' 'echo release > ctl'
  await says barred 'An administrator holds it'
  await says later 'start time has not come' "Slurm's estimate of its start: 20"
  await says second 'waits for another job' "Dependency: afterok:$(job_id held)" '`after` names: held'
  await says orphan 'can never be met'
  await says slow '3 PENDING, 1 RUNNING' 'Raise `parallel`'
  await says slow/tasks/3 'Raise `parallel`'
  echo 'command: hostname' >jobs/empty/spec.yml
  await says empty 'It is a draft' 'If spec.yml is meant as the spec'
  says wrong 'It was rejected' 'spec.yaml:1:1'
  await says long 'It was rejected' 'more time than its partition' 'Lower `time`' cluster/partitions
}

@test "a failed job names its cause, the lines that show it and the key to change, also offline" {
  relay_start
  mount_cluster
  python() { submit "$1" <<<"command: [/usr/bin/python3, -c, \"$2\"]"$'\n'"${3:-}"; }
  python memory "import time; held = b'x' * (200 << 20); time.sleep(100)" 'mem: 50M'
  python cuda "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')"
  python no-gpu "raise RuntimeError('No CUDA GPUs are available')"
  python blind "raise RuntimeError('No CUDA GPUs are available')" $'gpus: 1\npartition: gpu'
  python import 'import torhc'
  python traceback "{}['lr']"
  submit typo <<<'command: pyhton train.py'
  submit fish <<<'command: [fish, -c, pyhton]'
  submit tcsh <<<'command: [tcsh, -c, pyhton]'
  submit silent <<<'command: /etc/passwd 2>/dev/null'
  submit absent <<<'command: /usr/bin/python3 train.py'
  mkdir ~/project && echo data | tee ~/project/{data,.gitignore} >/dev/null
  submit synced <<<$'command: cat data\nsync: ~/project'
  submit module <<<$'command: "true"\nmodules: [cuda/99]'
  submit crash <<<'command: sh -c "kill -SEGV \$\$"'
  submit step <<<'command: srun -N 3 true'
  submit odd <<<'command: seq 100; exit 3'
  submit local <<<$'command: rm /tmp/$USER.log; exit 1\noutput: /tmp/%u.log'
  submit tasks <<<$'command: ((SLURM_ARRAY_TASK_ID == 0)) || nosuch\narray: 0-2'
  killed=killed-$(remote sbatch --parsable -J killed --wrap 'kill -USR1 $$')
  launch=launch-$(remote sbatch --parsable -J launch -o /usr/log --wrap true)

  for job in memory cuda no-gpu blind import traceback typo fish tcsh silent absent synced module crash step odd local tasks "$killed" "$launch"; do
    await_status "$job" FAILED
  done
  explained() {
    says memory 'more memory than it asked for' 'Raise `mem`' 'memory limit'
    says cuda 'The GPU ran out of memory' '| RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB'
    says no-gpu 'Add `gpus: 1`' '| RuntimeError: No CUDA GPUs'
    says blind "could not use the node's GPU" CUDA_VISIBLE_DEVICES
    says import 'could not import' '`setup`' "| ModuleNotFoundError: No module named 'torhc'"
    says traceback 'a Python exception' 'The last traceback' "| KeyError: 'lr'"
    says typo 'A command was not found' 'pyhton: command not found' 'Exit status: 127'
    says fish 'A command was not found' 'Exit status: 127'
    says tcsh 'A command was not found' 'Exit status: 1'
    says silent 'could not be executed' 'Exit status: 126'
    says module 'no `module` command' '`modules`'
    says absent 'script is not there' '`workdir` or `sync`' "can't open file"
    says synced '| cat: data: No such file' 'a .gitignore may have kept'
    says crash 'segmentation fault'
    says "$killed" 'A signal ended it' 'Ended by: SIGUSR1'
    await within grep -q 'kill -USR1' "jobs/$killed/script"
    says step 'srun could not launch a step' '| srun: error'
    says odd 'no known cause' 'Exit status: 3' '| 99   | 100'
    says local 'only the compute node can see' 'Set `output`' "/tmp/$CLUSTER_USER.log"
    says tasks '1 COMPLETED, 2 FAILED' '2 tasks (1-2) failed like task 1' 'nosuch: command not found' 'resubmit failed'
    says tasks/tasks/2 'nosuch: command not found'
    ! slurm_is_at_least 22 || says "$launch" 'could not launch it' '`output`'
  }
  explained
  relay_cut
  allow_stderr 'offline'
  remount_cluster
  assert_contains "$(within cat connection)" 'state: offline'
  explained
}

# bats test_tags=own_cluster
@test "a job that the cluster holds back or stops names the queue, limit, reservation, node or time limit" {
  cluster configure AccountingStorageEnforce=limits,qos 'PartitionName=closed Nodes=n2 State=DOWN'
  admin sh -ec 'sacctmgr -i add qos small MaxTRESPerJob=cpu=1
    sacctmgr -i add qos single MaxJobsPerUser=1
    sacctmgr -i add account poor GrpTRES=cpu=1
    sacctmgr -i add user "$0" account=poor
    sacctmgr -i modify user "$0" set qos+=small,single
    scontrol create reservation reservation=course users="$0" nodes=n2 starttime=now+3days duration=60' "$CLUSTER_USER" >/dev/null
  mount_cluster
  nap() { submit "$1" < <(printf '%s\n' 'command: sleep 600' 'time: 10m' "${@:2}"); }
  nap overdue 'nodelist: n2' 'qos: single'
  nap hog 'partition: gpu' 'nodes: 2' 'gpus_per_node: 8'
  nap victim 'nodelist: n1' 'requeue: false'
  for job in overdue hog victim; do await_status $job RUNNING; done

  nap next 'partition: gpu' 'gpus: 1'
  nap behind 'partition: gpu' 'gpus: 1'
  nap large 'qos: small' 'cpus_per_task: 2'
  nap another 'qos: single'
  nap group 'account: poor' 'cpus_per_task: 2'
  nap booked 'reservation: course'
  nap shut 'partition: closed'
  await says next 'to come free' cluster/gpus "Slurm's estimate of its start: 20"
  await says behind 'higher priority'
  await says large 'more than one job may have' QOSMaxCpuPerJobLimit
  await says another 'limit of its QOS or account' QOSMaxJobsPerUserLimit
  await says group 'limit of its QOS or account' AssocGrpCpuLimit
  await says booked 'Its reservation has not begun'
  await says shut 'partition is closed'

  admin scontrol update "job=$(job_id overdue)" endtime=now+1
  admin scontrol update nodename=n1 state=down reason=test
  # A node that is only down comes back as soon as it reports.
  admin scontrol update nodename=n1 state=drain reason=test
  submit picky <<<$'command: "true"\nnodelist: n1'
  await says picky 'down, drained or reserved' cluster/nodes
  await says victim 'A node failed under it' '`retry`' 'Nodes: n1'
  await says overdue 'reached its time limit' 'Raise `time`' 'DUE TO TIME LIMIT'
  assert_matches "$(within cat jobs/overdue/usage)" 'time: [0-9]+m  # it reached the limit'
}

# bats test_tags=site:qos
@test "a job names the staging folder that its node cannot write or see, and the rule of its partition" {
  cluster configure EnforcePartLimits=NO 'PartitionName=theirs Nodes=n3 DenyAccounts=research'
  on_node() { admin sh -c 'exec nsenter --mount --target "$(cat "/run/$0.part")" "$@"' "$@"; }
  on_node n1 mount --bind -o ro "$REMOTE_HOME" "$REMOTE_HOME"
  on_node n2 mount -t tmpfs -o mode=755 none "$REMOTE_HOME"
  mount_cluster
  for node in n1 n2; do
    submit "$node" <<<"{command: 'true', nodelist: $node}"
    submit "$node-logged" <<<"{command: touch \$SLURMFS_OUT/x, nodelist: $node, output: /srv/scratch/%j.log}"
  done
  submit deleted <<<'{command: exit 3, nodelist: n3}'
  submit long <<<'{command: "true", time: 3d}'
  submit barred <<<'{command: "true", partition: theirs}'
  for job in n{1,2}{,-logged} deleted; do await_status "$job" FAILED; done
  remote rm -r "$(within jq -r .workdir jobs/deleted/info.json)"

  says deleted 'no known cause' 'Exit status: 3' 'No log at'
  for node in n1 n2; do says "$node" 'cannot see that folder, or cannot write in it' 'Set `stage_dir`'; done
  says n1-logged 'can only read' '`stage_dir`'
  says n2-logged 'cannot see its working directory' '`stage_dir`'
  await says long 'more time than is allowed' 'Lower `time`' 'Time limit: 3-00:00:00'
  await says barred 'may not run here' '`account`'
}
