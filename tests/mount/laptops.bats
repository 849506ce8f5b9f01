#!/usr/bin/env bats
# What a laptop has and the test machine lacks: other core tools, sleep, and places where mounting is refused.
# shellcheck disable=SC2016
load ../harness/harness
load slurm
load faults

UUTILS=/usr/lib/cargo/bin/coreutils

cgroup() {
  as_root "$TOP/tests/cluster/cgroup" "$@"
}

teardown() {
  if [[ ${FREEZER:-} ]]; then
    cgroup thaw "$FREEZER"
    cgroup leave "$FREEZER"
  fi
  harness_teardown
}

need_wchan() {
  sleep 60 3>&- &
  sleep 0.5
  [[ $(<"/proc/$!/wchan") != 0 ]] || skip 'this kernel does not show where a process waits'
  kill $!
}

waits_in_fifo() { # PID
  grep -Eq 'wait_for_partner|fifo_open|pipe_wait' "/proc/$1/wchan"
}

# As a suspend does, which freezes the daemon along with its callers.
sleep_and_wake() { # PID...
  local state
  FREEZER=$(cgroup make) || skip 'it needs the freezer of cgroup v1'
  # It may meet one of the short calls by which `run` follows a job.
  for _ in {1..10}; do
    state=$(cgroup freeze "$FREEZER" "$DAEMON_PID" "$@")
    cgroup thaw "$FREEZER"
    [[ $state != FROZEN ]] || break
    sleep 1
  done
  assert_equal "$state" FROZEN
}

@test "the cat of uutils waits and reads whole files, and its tail and inotifywait follow a log" {
  [[ -e $UUTILS ]] || skip 'it needs the package rust-coreutils'
  mount_cluster "$FAST_POLL"
  submit job <<<"command: echo first; $(until_there more); echo second; $(until_there go); echo last"
  assert_equal "$(within "$UUTILS/cat" jobs/job/id)" "$(job_id job)"
  # Under another name it is not known to read at once, and so waits inside the mount.
  cp "$UUTILS/cat" ~/uu-cat
  for cat in "$UUTILS/cat" ~/uu-cat; do
    (within "$cat" jobs/job/wait | cat >>~/ends) 3>&- &
  done
  await_output first within "$UUTILS/cat" jobs/job/stdout
  within inotifywait -q -e modify jobs/job/stdout >~/told 3>&- &
  await_output RUNNING within "$UUTILS/cat" jobs/job/status
  remote touch more
  await grep -q MODIFY ~/told
  timeout 170 "$UUTILS/tail" -f jobs/job/stdout >~/followed 3>&- &
  tail=$!
  await grep -q second ~/followed
  assert_no_output cat ~/ends
  remote touch go
  await_output $'COMPLETED\nCOMPLETED' cat ~/ends
  await_output $'first\nsecond\nlast' cat ~/followed
  kill "$tail"
  for file in wait status events stdout script; do
    within "$UUTILS/cat" "jobs/job/$file" | cmp - <(within cat "jobs/job/$file")
  done
  assert_equal "$(within tail -n 1 jobs/job/wait) $(within "$UUTILS/tail" -n 1 jobs/job/wait)" 'COMPLETED COMPLETED'
}

@test "the machine can sleep while cat and run wait for an end or an id, and they go on afterwards" {
  need_wchan
  add_gates sbatch
  mount_cluster
  submit twice <<<'command: "true"'
  assert_ends jobs/twice COMPLETED
  within cat jobs/twice/wait
  submit twice <<<"command: $(until_there go); false"
  cat jobs/twice/wait >~/first 3>&- &
  first=$!
  ./run name=ran -- sh -c "$(until_there go); exit 3" 2>/dev/null 3>&- &
  running=$!
  await waits_in_fifo "$running"
  close_gate sbatch.before
  submit slow <<<"$HELD"
  within cat /dev/stdin <jobs/twice/wait >~/third 3>&- &
  cat jobs/twice/wait >~/second 3>&- &
  second=$!
  cat jobs/slow/id >~/id 3>&- &
  id=$!
  for pid in "$first" "$second" "$id"; do await waits_in_fifo "$pid"; done
  within test -f jobs/twice/wait

  sleep_and_wake "$first" "$second" "$id" "$running"
  open_gate sbatch.before
  remote touch go
  await_output $'FAILED\nFAILED\nFAILED' cat ~/first ~/second ~/third
  await_output "$(job_id slow)" cat ~/id
  wait "$running" || status=$?
  assert_equal "$status" 3
  await_output '' ls "$XDG_STATE_HOME/slurmfs/cluster/waiting"
}

@test "a cat that waits fails if the mount ends or is killed, and never returns as if the job had ended" {
  need_wchan
  for end in unmount_cluster kill_daemon; do
    mount_cluster
    [[ $end == kill_daemon ]] || submit held <<<"$HELD"
    (cat "$MNT/jobs/held/wait" || echo failed) >~/"$end" 2>/dev/null 3>&- &
    await pgrep -P $! -x cat
    await waits_in_fifo "$(pgrep -P $! -x cat)"
    "$end"
    await_output failed cat ~/"$end"
  done
}

@test "a mountpoint that fusermount3 refuses gets the cause and a place that works" {
  as_root install -d -m 1777 /tmp/sticky
  run -1 within slurmfs --check cluster /tmp/sticky -F "$SSH_CONFIG"
  assert_matches "$output" "FAIL +fuse .*/tmp/sticky not owned by user.*make a folder in $HOME "
  run -1 within slurmfs cluster /tmp/sticky -F "$SSH_CONFIG"
  assert_matches "$output" "not owned by user.*make a folder in $HOME "
  run -1 within slurmfs --check cluster "$HOME" -F "$SSH_CONFIG"
  assert_contains "$output" 'would hide'
  ln -s "$MNT" ~/link
  run -0 within slurmfs --check cluster ~/link -F "$SSH_CONFIG"
  assert_matches "$output" "ok +fuse +a mount on $HOME/link works"
  refute is_mounted
  refute compgen -G "$HOME/slurmfs-trial*"
}
