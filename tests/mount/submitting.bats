#!/usr/bin/env bats
# From a saved spec to a job in Slurm, and back.
# shellcheck disable=SC2016,SC2088
load ../harness/harness

field() { # NAME JQ_FILTER
  within jq -r "$2" "jobs/$1/info.json"
}

# bats test_tags=links
@test "a job runs with its files, environment and folder, and every view tells how it went" {
  remote mkdir 'my (work)'
  mount_cluster
  within mkdir -p jobs/run/data
  printf 'a\0b\r' >jobs/run/data/input
  submit run <<'END'
workdir: ~/my (work)
env: {GREETING: "it's $HOME", LEVEL: 010}
setup: export PREPARED=yes
command: |
  echo "$PWD|$GREETING|$LEVEL|$PREPARED|$PYTHONUNBUFFERED"
  cat "$SLURMFS_JOB_DIR/data/input"
  echo trouble >&2
  exit 3
END
  id=$(job_id run)
  assert_equal "$(within cat jobs/run/wait)" FAILED
  printf '%s\na\0b\r' "$REMOTE_HOME/my (work)|it's \$HOME|010|yes|1" | within cmp - jobs/run/stdout
  assert_equal "$(within cat jobs/run/stderr)" trouble
  prints 'regular file' within stat -c %F jobs/run/stderr

  assert_equal "$(field run '[.id, .name, .state, .phase, .exit_code, .partition, .workdir] | join("|")')" \
    "$id|run|FAILED|error|3|cpu|$REMOTE_HOME/my (work)"
  assert_equal "$(field run '(.id | type), (.attempts | length), .warnings' | xargs)" 'string 1 []'
  assert_matches "$(field run '.submitted, .started, .ended' | xargs)" '^([0-9-]{10}T[0-9:]{8}[-+Z][0-9:]* ?){3}$'
  assert_contains "$(within cat jobs/run/info)" FAILED
  assert_contains "$(within cat jobs/run/script)" 'exit 3'
  assert_matches "$(within cat jobs/run/events)" "submit \(by tee\[[0-9]+\]\).*SUBMITTING.*run $id FAILED, exit code 3"
  assert_contains "$(within cat events)" "$(within cat jobs/run/events | tail -n 1)"
  assert_matches "$(within cat queue)" "run +$id +FAILED"
  assert_equal "$(within jq -r '.jobs[] | .id + .state' queue.json)" "${id}FAILED"
  assert_equal "$(within readlink -f "by-id/$id")" "$MNT/jobs/run"
  assert_matches "$(within cat connection)" $'^state: connected\n.*\nlink: '"$LINK"$'\n.*\nslurm: [0-9]'
}

# bats test_tags=links
@test "each bad spec is rejected with its cause, submits nothing, and can be mended" {
  mount_cluster
  rejected() { # SPEC CAUSE
    printf '%s\n' "$1" >jobs/bad/spec.yaml
    assert_equal "$(within cat jobs/bad/status)" REJECTED
    assert_matches "$(within cat jobs/bad/error)" "$2"
    assert_equal "$(within cat jobs/bad/spec.yaml)" "$1"
    run -1 within cat jobs/bad/id
    assert_contains "$output" 'No data available'
  }
  within mkdir jobs/bad
  rejected 'command: [unclosed' '^spec.yaml:[12]:[0-9]+: '
  rejected $'command: true\npartiton: cpu' '^spec.yaml:2:1: .*partiton.*partition'
  rejected $'command: true\ntime: soon' '^spec.yaml:2:7: .*soon'
  rejected $'command: true\nscript: also.sh' '^spec.yaml:[12]:'
  rejected 'script: missing.sh' '^spec.yaml:1:9: .*missing.sh'

  # These only the cluster can tell.
  for trouble in 'workdir: /no/such/place|/no/such/place' 'partition: nowhere|[Ii]nvalid partition'; do
    printf 'command: true\n%s\n' "${trouble%|*}" >jobs/bad/spec.yaml
    await_status bad REJECTED
    assert_matches "$(within cat jobs/bad/error)" "${trouble#*|}"
    assert_contains "$(within cat jobs/bad/spec.yaml)" "${trouble%|*}"
  done
  assert_no_output slurm_jobs

  echo 'command: true' >jobs/bad/spec.yaml
  assert_equal "$(job_id bad)" "$(slurm_jobs)"
  assert_absent jobs/bad/error
  refute within grep -q ' DRAFT$' jobs/bad/events
}

@test "every sbatch-like key reaches Slurm" {
  mount_cluster
  submit keys <<'END'
command: "true"
name: it's "named"
partition: gpu
account: research
qos: normal
nodelist: n3
exclude: n1
nodes: 1
ntasks: 2
ntasks-per-node: 2
cpus_per_task: 3
mem: 2 GiB
gpus: 2
time: 1h30m
begin: now+1hour
hold: true
requeue: false
signal: B:USR1@60
comment: a | b
mail_user: nobody
mail_type: [END, FAIL]
dependency: singleton
sbatch: [--nice=7]
END
  job=$(remote scontrol show job "$(job_id keys)")
  for part in "JobName=it's \"named\"" Partition=gpu Account=research QOS=normal ReqNodeList=n3 ExcNodeList=n1 \
    NumTasks=2 NtasksPerN:B:S:C=2: CPUs/Task=3 MinMemoryNode=2G TimeLimit=01:30:00 Priority=0 Requeue=0 \
    'Comment=a | b' MailUser=nobody MailType=END,FAIL Nice=7; do
    assert_contains "$job" "$part"
  done
  assert_matches "$job" 'TresPerJob=(gres.)?gpu.2'

  submit more <<<'{command: "true", hold: true, partition: gpu, gpus_per_node: 1, mem_per_cpu: 100, exclusive: true}'
  submit most <<<'{command: "true", hold: true, partition: gpu, ntasks: 1, gpus_per_task: 2}'
  submit gres <<<'{command: "true", hold: true, partition: gpu, gres: "gpu:h200:3"}'
  job=$(remote scontrol show job "$(job_id more)")
  assert_matches "$job" 'TresPerNode=(gres.)?gpu.1'
  assert_contains "$job" MinMemoryCPU=100M
  assert_matches "$job" 'OverSubscribe=NO'
  assert_matches "$(remote scontrol show job "$(job_id most)")" 'TresPerTask=[^ ]*gpu.2'
  assert_matches "$(remote scontrol show job "$(job_id gres)")" 'TresPerNode=(gres.)?gpu.h200.3'

  # The cluster has neither, so Slurm's refusal shows that they arrive.
  for key in 'constraint: fast|feature' 'reservation: mine|reservation'; do
    printf 'command: "true"\n%s\n' "${key%|*}" | submit absent
    await_status absent REJECTED
    assert_contains "$(within cat jobs/absent/error)" "${key#*|}"
  done
}

# bats test_tags=links
@test "scripts, exact arguments, modules and logs in new folders work, and a dry run submits nothing" {
  remote sh -c 'echo "module() { export LOADED=\"\$LOADED \$*\"; }" >>.profile'
  mount_cluster
  submit dry <<<$'command: echo never\ndry_run: true'
  await within grep -q 'dry run passed' jobs/dry/info
  assert_equal "$(within cat jobs/dry/status)" DRAFT
  assert_contains "$(within cat jobs/dry/script)" 'echo never'
  assert_no_output slurm_jobs

  within mkdir jobs/script
  printf '#!/bin/sh\n#SBATCH --time=7\n#SBATCH --mem=300\necho out; echo err >&2\n' >jobs/script/job.sh
  submit script <<<$'script: job.sh\nmem: 400M'
  submit exact <<<'{command: [printf, "%s|", "a b", "$HOME", "*"], output: "~/new/deep/%x-%j.log"}'
  submit modules <<<'{command: "echo $LOADED", modules: [cuda/12, python]}'
  assert_equal "$(within cat jobs/{script,exact,modules}/wait | xargs)" 'COMPLETED COMPLETED COMPLETED'

  assert_matches "$(remote scontrol show job "$(job_id script)")" 'TimeLimit=00:07:00.*MinMemoryNode=400M'
  assert_equal "$(within cat jobs/script/stdout | head -n 1)" out
  assert_contains "$(within cat jobs/script/stderr)" err
  assert_equal "$(within cat jobs/exact/stdout)" 'a b|$HOME|*|'
  assert_equal "$(remote cat "new/deep/exact-$(job_id exact).log")" 'a b|$HOME|*|'
  assert_equal "$(within readlink jobs/exact/stderr)" stdout
  assert_matches "$(within cat jobs/modules/stdout)" '^load .*cuda/12.*python$'
}

# bats test_tags=links
@test "a job from plain sbatch appears with its log, which is followed as it grows, and can be cancelled" {
  mount_cluster
  id=$(remote sbatch --parsable -J outside --wrap \
    'echo one; until [ -e go ]; do sleep 0.2; done; echo two; sleep 600')
  await_output "outside-$id" within ls jobs
  tail -f "jobs/outside-$id/stdout" >"$HOME/followed" 3>&- &
  follower=$!
  await_output one cat "$HOME/followed"
  remote touch go
  await_output $'one\ntwo' cat "$HOME/followed"
  kill "$follower"
  await has_ended "$follower"
  await_status "outside-$id" RUNNING

  count=$(slurm_jobs)
  within rmdir "jobs/outside-$id"
  await_output CANCELLED slurm_state "$id"
  assert_equal "$(within cat "by-id/$id/stdout" | head -n 2)" $'one\ntwo'
  remount_cluster
  assert_equal "$(within ls jobs)|$(slurm_jobs)" "|$count"
}

# bats test_tags=links
@test "jobs, names, drafts and rejections survive a remount and a crash" {
  mount_cluster
  submit 'live one' <<<'command: sleep 600'
  submit ended <<<'command: echo result'
  run -1 submit wrong <<<'comand: true'
  within mkdir -p jobs/draft/sub
  echo notes >jobs/draft/sub/file
  within chmod 750 jobs/draft/sub/file
  within ln -s sub/file jobs/draft/link
  within sync jobs/draft/sub/file
  assert_equal "$(within cat jobs/ended/wait)" COMPLETED
  await_status 'live one' RUNNING
  survey() {
    within grep -r . jobs/*/status jobs/{live\ one,ended}/id jobs/*/spec.yaml jobs/wrong/error jobs/ended/stdout \
      jobs/draft/link && within stat -c '%a %s %Y' jobs/draft/sub/file
  }
  before=$(survey)
  assert_contains "$before" jobs/ended/stdout:result

  remount_cluster
  assert_equal "$(survey)" "$before"
  assert_contains "$(within cat events)" 'ended - submit'
  kill_daemon
  mount_cluster
  assert_equal "$(survey)" "$before"
  assert_equal "$(slurm_jobs | wc -l)" 2
}

# bats test_tags=ssh_links
@test "a wrong host, a wrong key and a host without Slurm each get one message and mount nothing" {
  refused() { # CAUSE
    mount_arguments
    run -1 within slurmfs "${ARGUMENTS[@]}" 3>&- </dev/null
    assert_equal "${#lines[@]}" 1
    assert_matches "$output" "^slurmfs: .*$1"
    refute is_mounted
  }
  relay_start
  relay_cut
  refused refused

  start_sshd keyless 'AuthorizedKeysFile /dev/null'
  HOST=cluster-keyless refused '(key|login)'

  remote sh -c 'mkdir few && for tool in /usr/bin/* /bin/*; do
    case ${tool##*/} in sinfo | squeue | sbatch) ;; *) echo "$tool" ;; esac
  done | xargs -n 500 ln -sf -t few && echo "PATH=$HOME/few" >>.profile'
  start_sshd bare "SetEnv PATH=$REMOTE_HOME/few"
  HOST=cluster-bare refused 'has no Slurm'
}

# bats test_tags=root
@test "nobody but the mounting user can enter the mount" {
  mount_cluster
  chmod 755 "$SANDBOX"
  within setpriv --reuid 65534 --regid 65534 --clear-groups test -x "$SANDBOX"
  cd /
  run -2 within setpriv --reuid 65534 --regid 65534 --clear-groups ls "$MNT/jobs"
  assert_contains "$output" 'Permission denied'
}

@test "the mount's README holds a spec that runs" {
  mount_cluster
  within sed -n "/<<'END'/,/^END/{//!p}" README | submit train
  await within grep -q '^training on n' jobs/train/stdout
}
