#!/usr/bin/env bats
# `run`, and what a second run in one directory shows.
# shellcheck disable=SC2016,SC2088,SC2153,SC2154
load ../harness/harness
load jobs

setup() {
  P=$HOME/bert
  mkdir -p "$P/sub"
  echo monday >"$P/version"
}

# In a session of its own and with SIGINT as a terminal's program has it. Sets RUN_PID.
start_run() { # WORD...
  timeout 170 setsid env --default-signal=INT "$MNT/run" "$@" >~/out 2>~/err </dev/null 3>&- &
  WAITER=$!
  await grep -q started ~/out
  RUN_PID=$(pgrep -P "$WAITER")
}

# bats test_tags=links
@test "run streams both logs, keeps arguments as text, and exits as the job did, after its fetch" {
  mount_cluster
  cd "$P"
  run -0 --separate-stderr within "$MNT/run" time=5m 'env.A=$x: #y' -- sh -c 'printf "[%s]" "$A" "$@"; echo warned >&2' \
    sh 'a b' '$(id)' '' lr=3e-4 $'new\nline' null
  assert_equal "$output" $'[$x: #y][a b][$(id)][][lr=3e-4][new\nline][null]'
  assert_matches "$stderr" "job [0-9]+ in $MNT/jobs/sh.*warned.*COMPLETED"

  run -7 --separate-stderr within "$MNT/run" sync=. fetch=true name=fails -- sh -c 'tee "$SLURMFS_OUT/day" <version; exit 7'
  assert_equal "$output $(cat slurm-runs/fails-*/out/day)" 'monday monday'
  assert_contains "$stderr" "$(within head -n 1 "$MNT/jobs/fails/diagnosis")"
  echo tuesday >version
  run -7 --separate-stderr within "$MNT/jobs/fails/run"
  assert_equal "$output $(slurm_jobs | wc -l)" 'tuesday 3'
}

@test "run takes a spec or a script, and finds paths from the spec, the current folder or the project" {
  mount_cluster
  printf '%s\n' 'command: cat version' 'sync: ..' 'time: 1h' >"$P/sub/train.yaml"
  printf '%s\n' '#!/bin/sh' '#SBATCH --time=3' 'echo "$#: $*"' >"$P/batch.sh"
  cd ~
  prints monday within "$MNT/run" bert/sub/train.yaml time=2m
  assert_equal "$(remote squeue -h -t all -j "$(job_id train)" -o %l)" 2:00
  echo 'mem: 1G' >>"$P/sub/train.yaml"
  assert_contains "$(within "$MNT/jobs/train/run" 2>&1)" 'sub/train.yaml has changed'
  prints '2: a b c' within "$MNT/run" bert/batch.sh -- 'a b' c

  touch "$P/.cluster.yaml"
  cd "$P/sub"
  prints monday within "$MNT/run" -- cat ../version
  prints monday within "$MNT/run" -- cat ../version
  refute within "$MNT/run" sync=false -- cat ../version
  assert_equal "$(within ls "$MNT/jobs" | xargs) $(slurm_jobs | wc -l)" 'batch cat train 6'
}

@test "Ctrl-C cancels a run and a lost terminal does not; a live job is replaced only on request" {
  mount_cluster
  start_run name=a -- sh -c 'echo started; sleep 600'
  kill -INT "$RUN_PID"
  refute -130 wait "$WAITER"
  await_output CANCELLED slurm_state "$(job_id a)"

  rm ~/out
  start_run name=a -- sh -c 'echo started; sleep 601'
  kill -HUP "$RUN_PID"
  wait "$WAITER" || :
  id=$(job_id a)
  run -2 within ./run name=a -- true
  assert_contains "$output" 'add --replace'
  assert_equal "$(slurm_state "$id")" RUNNING
  later=$(within ./run -d --replace name=a hold=true -- true)
  assert_equal "$(job_id a) $(slurm_state "$id") $(slurm_state "$later")" "$later CANCELLED PENDING"
}

@test "run says why its job waits, and outlasts a lost link" {
  relay_start
  mount_cluster "$FAST_POLL"
  within ./run name=a hold=true -- sh -c 'echo started; until [ -e ~/go ]; do sleep 0.2; done; echo ended' >~/out 2>~/err 3>&- &
  await grep 'PENDING: JobHeldUser' ~/err
  waiter=$!
  within tee jobs/a/ctl <<<release
  await grep started ~/out
  relay_cut
  await grep offline ~/err
  remote touch go
  relay_start
  wait "$waiter"
  assert_equal "$(xargs <~/out)" 'started ended'
}

@test "run without a command is a shell in an allocation that ends with it" {
  mount_cluster
  run -4 within script -qec './run partition=gpu gpus=1' /dev/null <<<'echo "in $SLURM_JOB_PARTITION"; exit 4'
  assert_contains "$output" 'in gpu'
  within grep -qx 'idle: 10m' jobs/shell/spec.yaml
  await_output CANCELLED slurm_state "$(job_id shell)"
}

@test "bad input to run gets the spec's message and leaves nothing" {
  mount_cluster
  refused() { # PART WORD...
    run -2 within ./run "${@:2}"
    assert_contains "$output" "$1"
    assert_no_output within ls jobs
  }
  printf '%s\n' 'command: x' '' 'time: soon' >~/bad.yaml
  refused 'gups=1: unknown key `gups`; did you mean `gpus`' gups=1 -- true
  refused "$HOME/bad.yaml:3:" ~/bad.yaml
  refused 'No such file' ~/none.yaml
  refused 'a command goes after --' python train.py
  refused 'nvalid partition' partition=none -- true
  refused "$HOME/none" sync=~/none -- true
  refused 'cannot be a directory' name=../x -- true
  refused 'no flag --gpus' --gpus 1
  run -0 within ./run dry_run=true -- true
  assert_contains "$output" 'dry run passed'
  assert_no_output slurm_jobs

  within cp run ~/run
  unmount_cluster
  run -2 within ~/run -- true
  assert_contains "$output" 'nothing is mounted'
}

@test "a spec in a subfolder says why nothing runs" {
  mount_cluster
  within mkdir -p jobs/a/b
  within tee jobs/a/b/spec.yaml <<<'command: "true"'
  await within grep 'not submitted: b/spec.yaml lies in a subfolder' jobs/a/events
  assert_no_output slurm_jobs
}

@test "after a rerun the first read of each file is the new run's, and tail -F follows it" {
  mount_cluster
  for round in 1 2 3; do
    submit a <<<"{command: 'echo \"[LLM] r$round\"; echo {\\\"round\\\":$round} >\$SLURMFS_OUT/s; nosuch$round', status_file: \$SLURMFS_OUT/s}"
    submit many <<<"{command: 'echo \"[LLM] r$round\"', array: 0-1}"
    ((round > 1)) || { timeout 170 tail -F -s 0.1 jobs/a/stdout >~/followed 2>/dev/null 3>&- & }
    assert_equal "$(within cat jobs/{a,many}/wait | xargs)" 'FAILED COMPLETED'
    assert_matches "$(within cat jobs/a/{diagnosis,highlights,progress} jobs/many/tasks.tsv)" \
      "^A command was not found.*nosuch$round.*r$round.*round\": *$round.*r$round.*r$round"
    await grep "r$round" ~/followed
  done
  assert_equal "$(xargs <~/followed)" '[LLM] r1 [LLM] r2 [LLM] r3'
  kill $!
}

@test "a log that a later run has overwritten is not shown as the earlier one's" {
  mount_cluster "$FAST_POLL"
  submit first <<<'{command: echo one, output: ~/train.log}'
  within cat jobs/first/wait
  # Times on the cluster count in seconds.
  sleep 2
  submit second <<<'{command: echo two, output: ~/train.log}'
  assert_equal "$(within cat jobs/second/{wait,stdout} | xargs)" 'COMPLETED two'
  assert_matches "$(within cat jobs/first/stdout)" "not shown, since job $(job_id second) has written"
}

@test "sync brings later edits into a live job, on request only" {
  mount_cluster
  submit live <<<'{sync: ~/bert, command: sleep 600}'
  submit other <<<'{sync: ~/bert, command: sleep 600, hold: true}'
  submit plain <<<'{command: sleep 600, hold: true}'
  await_status live RUNNING
  echo tuesday | tee "$P/version" >"$P/sub/new"
  prints monday within jobs/live/shell cat version
  within tee jobs/live/ctl <<<sync
  assert_equal "$(within jobs/live/shell cat version sub/new | xargs)" 'tuesday tuesday'
  prints monday within cat jobs/other/work/version
  within grep 'sync into the live job' jobs/live/events
  assert_matches "$(job_field live synced_again)" '^2[0-9-]+T'
  refute within tee jobs/plain/ctl <<<sync
}

# bats test_tags=ssh_links
@test "ssh, sftp, rsync and a forwarded port enter a job, and ssh is as before without the mount" {
  mount_cluster
  { echo "Include $(connection_field ssh_include)" && cat "$SSH_CONFIG"; } >~/config
  submit lab <<<'{idle: 5m, partition: gpu, gpus: 1, setup: export OURS=yes}'
  id=$(job_id lab) host=lab.$HOST
  prints "$id yes gpu" within ssh -F ~/config "$host" 'echo $SLURM_JOB_ID $OURS ${CUDA_VISIBLE_DEVICES:+gpu}'
  refute -3 within ssh -F ~/config "$id.$HOST" 'exit 3'
  within sftp -F ~/config -b - "$host" <<<"put $P/version $REMOTE_HOME/by-sftp"
  within rsync -a -e "ssh -F $HOME/config" "$P/" "$host:$REMOTE_HOME/by-rsync/"
  assert_equal "$(remote cat by-sftp by-rsync/version | xargs)" 'monday monday'

  port=$((20000 + UID % 10000))
  within ssh -F ~/config -L "$HOME/socket:127.0.0.1:$port" "$host" \
    "socat TCP-LISTEN:$port,bind=127.0.0.1 'EXEC:printenv SLURM_JOB_ID'" 3>&- &
  await_output "$id" within socat -u "UNIX-CONNECT:$HOME/socket" -
  wait $!
  await_output '' remote find /tmp -mindepth 1 -maxdepth 2 ! -user "$CLUSTER_USER" -prune -o -name host -print

  run -0 within ssh -F ~/config -G "none.$HOST"
  refute grep -i proxycommand <<<"$output"
  unmount_cluster
  prints "$CLUSTER_USER" within ssh -F ~/config "$HOST" whoami
  run -0 within ssh -F ~/config -G "$host"
  refute grep -i proxycommand <<<"$output"
}

@test "ssh into a job gives a terminal, and returns when the job ends under it" {
  mount_cluster
  { echo "Include $(connection_field ssh_include)" && cat "$SSH_CONFIG"; } >~/config
  submit lab <<<'{idle: 5m, setup: export OURS=yes}'
  run -4 within ssh -F ~/config -tt "lab.$HOST" <<<'echo "$(tty) is $OURS"; exit 4'
  assert_matches "$output" '/dev/pts/[0-9]+ is yes'

  within ssh -F ~/config "lab.$HOST" 'touch ~/entered; sleep 600' 3>&- &
  await remote test -e entered
  remote scancel "$(job_id lab)"
  refute -255 wait $!
  await_status lab CANCELLED
  run -255 within ssh -F ~/config "lab.$HOST" true
  assert_contains "$output" 'its status is CANCELLED'
}

@test "run does not announce a start after the job's own output" {
  mount_cluster "$FAST_POLL"
  wrap squeue <<<'until [ -e ~/answer ]; do sleep 0.1; done; exec "$REAL" "$@"'
  within ./run name=early -- sh -c 'echo first; until [ -e ~/end ]; do sleep 0.1; done' &>~/said 3>&- &
  await grep -q first ~/said
  remote touch answer
  await_status early RUNNING
  # It looks at the state twice a second.
  sleep 2
  remote touch end
  wait $!
  assert_equal "$(sed -n '/^first/,$p' ~/said | xargs)" 'first slurmfs: COMPLETED'
}

@test "run submits without waiting for squeue" {
  mount_cluster "$FAST_POLL,timeout=600"
  within ./run -- true
  wrap squeue <<<'while [ ! -e ~/answer ]; do sleep 0.1; done; exec "$REAL" "$@"'
  # What is known of the queue is then older than `poll`.
  sleep 2
  within ./run -- true 3>&- &
  await_output 2 eval 'slurm_jobs | wc -l'
  remote touch answer
  wait $!
}
