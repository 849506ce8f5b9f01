#!/usr/bin/env bats
# The generated batch scripts, run by real Slurm. The tests run on the login node.
# bats file_tags=link:local
# shellcheck disable=SC2016,SC2030,SC2031,SC2088
load ../harness/harness

setup() {
  export HOME=$REMOTE_HOME
  cd "$HOME" || return
  PATH=/srv/wrappers/$CLUSTER_USER:$(remote sh -c 'dirname "$(command -v sbatch)"'):$PATH
  cat >cluster.yaml <<'END'
servers:
  here: {host: local, stage_dir: "~/st age 100% #(é)'", tasks: {quick: ~/quick.sh}}
END
}

field() { # FILTER
  jq -r "$1" <<<"$PLAN"
}

send() { # [DRIVER_OPTION...] <SPEC: sets PLAN
  cat >spec.yaml
  PLAN=$(within "$BUILD_DIR/tests/spec/spec-driver" --config cluster.yaml --submit "$@" spec.yaml 3>&-)
}

submit() { # [DRIVER_OPTION...] <SPEC: sets PLAN, ID, STAGE, OUT and ERR
  send "$@"
  [[ $(field .reply.accepted) == true ]] || fail "refused: $(field .reply.message)"
  ID=$(field .reply.id) STAGE=$(field .stage)
  OUT=$STAGE/slurm-$ID.out ERR=$STAGE/slurm-$ID.err
}

refused() { # PART <SPEC
  send
  assert_equal "$(field .reply.accepted)" false
  assert_contains "$(field .reply.message)" "$1"
}

job_field() { # ID FIELD
  scontrol show job "$1" | grep -o "\b$2=[^ ]*" | cut -d= -f2- | xargs
}

outcome() { # ID
  echo "$(job_field "$1" JobState) $(job_field "$1" ExitCode)"
}

marks() { # STAGE
  cut -d' ' -f1 "$1/.slurmfs/marks" | xargs
}

@test "a command runs in a quiet login shell, and its exit status or signal is the job's" {
  echo 'echo banner; echo noise >&2; export FROM_PROFILE=yes; cd /; exec sh' >.bash_profile
  mkdir 'w %d'
  TOKEN="s'e \$cret" submit <<'END'
name: "a \"b\" #c \\ d"
workdir: ~/w %d
output: logs/%x/%j.txt
env: {A: "$(x) 'y'", N: 010}
secrets: [TOKEN]
setup: greet() { echo "$FROM_PROFILE $A $N $TOKEN ${PWD##*/} $SLURM_JOB_NAME"; }
command: |
  greet
  shopt -q login_shell && test -d "$SLURMFS_OUT"
  (exit 137) | true
  echo not reached
END
  first=$ID first_stage=$STAGE
  submit <<<'command: kill -SEGV $$'
  await_output 'FAILED 137:0' outcome "$first"
  assert_equal "$(cat "w %d"/logs/*/"$first.txt")" "yes \$(x) 'y' 010 s'e \$cret w %d a \"b\" #c \\ d
slurmfs: pipefail ended line 3 of \`command\`, whose pipeline gave the statuses 137 0: (exit 137) | true"
  assert_equal "$(marks "$first_stage")" 'start exit'
  [[ ! -e $first_stage/.slurmfs/secrets ]]
  await_output 'FAILED 0:11' outcome "$ID"
  assert_no_output cat "$OUT" "$ERR"
}

@test "a signal reaches the program once, however it is sent, and ends no shell around it" {
  cat >count.sh <<'END'
trap 'echo usr1' USR1
trap 'echo term; sleep 0.5; echo saved; exit' TERM
echo ready
while :; do sleep 600 & wait $!; done 2>/dev/null
END
  for spec in 'command: sh ~/count.sh | cat; echo after' '{command: sh ~/count.sh; echo after, srun: []}' \
    "command: |"$'\n'"  trap true EXIT"$'\n'"$(sed 's/^/  /; s/wait $!/& || true/' count.sh)"; do
    submit <<<"$spec"
    await_output ready cat "$OUT"
    scancel --batch --signal=USR1 "$ID"
    await_output $'ready\nusr1' cat "$OUT"
    scancel --full --signal=USR1 "$ID"
    await_output $'ready\nusr1\nusr1' cat "$OUT"
    scancel --batch --signal=USR1 "$ID"
    await_output $'ready\nusr1\nusr1\nusr1' cat "$OUT"
    scancel "$ID"
  done
  submit <<<'command: sh ~/count.sh; echo after'
  await_output ready cat "$OUT"
  scancel "$ID"
  await_output CANCELLED slurm_state "$ID"
  assert_equal "$(<"$OUT")" $'ready\nterm\nsaved'
  assert_equal "$(marks "$STAGE")" start
}

# Slurm sends CONT just before its warning of the time limit. On a busy node the two arrive as one.
@test "a signal that arrives together with CONT reaches the program" {
  submit <<'END'
command: |
  trap 'echo warned; exit' USR1
  sleep 0.5
  kill -STOP $PPID; sleep 0.1; kill -USR1 $PPID; kill -CONT $PPID
  for _ in {1..200}; do sleep 0.1; done
END
  await_output COMPLETED slurm_state "$ID"
  assert_equal "$(remote cat "$OUT")" warned
}

@test "a fault of the machine is retried, and one of the program is not" {
  TOKEN=kept submit <<'END'
retry: 3
secrets: TOKEN
command: |
  echo "attempt ${SLURM_RESTART_COUNT:-0} $TOKEN"
  [[ $SLURM_RESTART_COUNT ]] || { echo 'ncclSystemError: System call failed' >&2; exit 1; }
  exit 7
END
  retried=$ID retried_stage=$STAGE retried_out=$OUT
  printf '%s\n' '#!/bin/sh' '#SBATCH -a 0-1' '[ $SLURM_ARRAY_TASK_ID = 0 ] && echo CUDA out of memory' \
    'echo GPU has fallen off the bus' 'exit 2' >job.sh
  submit --beside job.sh <<<'{script: job.sh, retry: 1}'
  await_output 'FAILED 7:0' outcome "$retried"
  assert_equal "$(<"$retried_out")" $'attempt 0 kept\nattempt 1 kept'
  assert_equal "$(marks "$retried_stage")" 'start retry start exit'
  await_output 'FAILED FAILED 2:0 2:0' outcome "$ID"
  assert_equal "$(cut -d' ' -f1,2 "$STAGE/.slurmfs/marks" | grep -v start | sort | xargs)" 'exit 0 exit 1 retry 1'
}

@test "a checkpoint signals the program and requeues, up to its limit" {
  printf '%s\n' '#!/bin/bash' '#SBATCH -t 10' 'trap "echo bye" EXIT' '{command}' >quick.sh
  echo 'trap "echo saved; exit 0" TERM; echo ready; while :; do sleep 0.1; done' >save.sh
  submit <<'END'
task: quick
checkpoint: {signal: TERM, before: 30, max: 1}
command: sh ~/save.sh --on TERM
END
  await_output ready cat "$OUT"
  scancel --batch --signal=USR1 "$ID"
  await_output 2 grep -c ready "$OUT"
  scancel --batch --signal=USR1 "$ID"
  await_output 'FAILED 75:0' outcome "$ID"
  assert_equal "$(grep -Ev 'slurm|error:' "$OUT" | xargs)" 'ready saved bye ready saved bye'
  assert_equal "$(marks "$STAGE")" 'start checkpoint start exit'
}

@test "each node of a distributed job has its own rank, and each task of a sweep its values" {
  submit <<'END'
{distributed: {port: 1234}, nodes: 2, gpus_per_node: 2, cpus_per_task: 2, partition: gpu, command:
  'getent hosts $MASTER_ADDR >/dev/null; echo $NODE_RANK $NNODES $WORLD_SIZE $NUM_GPU_PER_NODE $MASTER_PORT'}
END
  ranks=$OUT
  submit <<<'{distributed: true, nodes: 2, command: test $NODE_RANK = 1 || sleep 600; exit 5}'
  failing=$ID
  submit --only-tasks 1,5 <<'END'
sweep: {LR: [1e-3, "a b"], SEED: [1, 2, 3]}
parallel: 1
command: echo "$LR $SEED" >"$SLURMFS_OUT/got"
END
  await_output $'0 2 2 2 1234\n1 2 2 2 1234' sort "$ranks"
  await_output 'FAILED 5:0' outcome "$failing"
  await_output $'1e-3 2\na b 3' cat "$STAGE"/out/{1,5}/got
}

@test "an existing script runs as it is, from here or on the cluster, between the defaults and the spec" {
  sed -i 's/stage_dir/defaults: {time: 9, mem: 900M, comment: usual}, &/' cluster.yaml
  mkdir -p own/sub
  printf '%s\r\n' '#!/usr/bin/env perl' '# a comment' '' '#SBATCH –job-name “my job” -t5 # -t 7' \
    '#SBATCH --mem-per-cpu=10 --hold –c 2' '#SBATCH --out logs/%x/o -D sub' \
    'print "@ENV{qw(A SLURM_JOB_NAME SLURM_CPUS_PER_TASK SLURM_MEM_PER_CPU)} ", `pwd`;' >own/job.pl
  cp own/job.pl own/second.pl
  for script in '~/own/job.pl' cluster:own/second.pl; do
    mkdir -p sub && rm -rf own/sub/logs
    [[ $script == cluster:* ]] && workdir='' || workdir='workdir: own/sub'
    submit <<<"{script: '$script', env: {A: b}, cpus_per_task: 3, hold: false, $workdir}"
    await_output 'COMPLETED 0:0' outcome "$ID"
    assert_equal "$(<"own/sub/logs/my job/o")" "b my job 3 10 $HOME/own/sub"
    assert_equal "$(job_field "$ID" TimeLimit) $(job_field "$ID" Comment)" '00:05:00 usual'
  done

  printf '%s\n' '#!/bin/sh' '#SBATCH -c1 --mem-per-cpu 5' '#SBATCH hetjob' '#SBATCH -c2' \
    'echo $SLURM_HET_SIZE $SLURM_MEM_PER_NODE' >own/het.sh
  for script in '~/own/het.sh' cluster:own/het.sh; do
    submit <<<"{script: '$script', mem: 20M}"
    await_output '2 20' cat "$OUT"
    assert_equal "$(job_field "$ID" Comment)" 'usual usual'
  done

  printf '%s\n' '#!/bin/sh' '#SBATCH --array=0-9%2 -d singleton -H' true >own/array.sh
  submit <<<'{command: "true", hold: true}'
  earlier=$ID
  submit --only-tasks 3,4 <<<"{script: 'cluster:own/array.sh', after: $earlier}"
  assert_equal "$(job_field "$ID" ArrayTaskId)" '3-4%2'
  assert_equal "$(job_field "$ID" Dependency | tr , "\n" | cut -d"(" -f1 | sort | xargs)" "afterok:$earlier singleton"
}

@test "what is missing on the cluster is refused with its place in the spec, and a dry run makes nothing" {
  refused 'spec.yaml:2:10: the working directory /no/where does not exist' <<<$'command: x\nworkdir: /no/where'
  refused "the required path $HOME/data does not exist" <<<'{command: x, requires: [/etc, ~/data]}'
  refused "the script $HOME/none.sh does not exist" <<<'script: cluster:none.sh'
  refused 'the log folder /etc/logs cannot be made' <<<'{command: x, output: /etc/logs/x}'
  srun --help | grep -q container-image || refused 'no Pyxis' <<<'{command: x, container: ubuntu}'
  submit <<<'{command: x, dry_run: true, output: ~/logs/x, error: /tmp/mine/x}'
  assert_contains "$(field '.reply.warnings[0]')" 'local to each node'
  [[ ! -e logs && ! $(slurm_jobs) ]]
}
