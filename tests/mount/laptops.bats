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
    grep . ~/*.said || :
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

# As a suspend does. The daemon is frozen first, and can then answer nobody.
freezes() { # PID...
  local state
  cd /
  # A reader of `id` waits inside the mount for its first second, and begins anew after a thaw.
  sleep 1.5
  state=$(cgroup freeze "$FREEZER" "$DAEMON_PID" "$@")
  ps -Lo pid,wchan:20,comm -p "$*"
  cgroup thaw "$FREEZER"
  [[ $state == FROZEN ]]
}

# A first try may meet a call that has only just begun.
sleep_and_wake() { # PID...
  FREEZER=${FREEZER:-$(cgroup make)} || skip 'it needs the freezer of cgroup v1'
  await freezes "$@"
}

# Its output and then its exit status go to ~/NAME.said.
start() { # NAME COMMAND...
  { "${@:2}" 2>&1 && echo 0 || echo "$?"; } >"$HOME/$1.said" 3>&- &
  await pgrep -P $!
  STARTED+=("$(pgrep -P $!)")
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

@test "the machine can sleep while programs wait for an end or an id, and they go on afterwards" {
  need_wchan
  add_gates sbatch
  mount_cluster
  submit twice <<<'command: "true"'
  assert_ends jobs/twice COMPLETED
  within cat jobs/twice/wait jobs/twice/id
  ./run name=ran -- sh -c "$(until_there go); exit 3" 2>/dev/null 3>&- &
  running=$!
  await within cat jobs/ran/id
  close_gate sbatch.before
  submit twice <<<"command: $(until_there go); false"
  submit slow <<<"$HELD"
  submit refused <<<$'command: "true"\npartition: nosuch'

  start cat.end cat jobs/twice/wait
  start python.end python3 -c 'print(open("jobs/twice/wait").read(), end="")'
  start cat.id cat jobs/slow/id
  start head.id head -n 1 jobs/slow/id
  start grep.id grep . jobs/slow/id
  start python.id python3 -c 'print(open("jobs/slow/id").read(), end="")'
  [[ ! -e $UUTILS ]] || start uutils.end "$UUTILS/cat" jobs/twice/wait
  [[ ! -e $UUTILS ]] || start uutils.id "$UUTILS/cat" jobs/slow/id
  start again cat jobs/twice/id
  start refused cat jobs/refused/id
  within cat /dev/stdin <jobs/twice/wait >~/by-descriptor 3>&- &
  for _ in 1 2; do sleep_and_wake "$running" "${STARTED[@]}"; done
  assert_no_output cat ~/*.said

  open_gate sbatch.before
  remote touch go
  for said in ~/*.end.said; do await_output $'FAILED\n0' cat "$said"; done
  for said in ~/*.id.said; do await_output "$(job_id slow)"$'\n0' cat "$said"; done
  await_output "$(job_id twice)"$'\n0' cat ~/again.said
  await_output $'cat: jobs/refused/id: No data available\n1' cat ~/refused.said
  await_output FAILED cat ~/by-descriptor
  wait "$running" || status=$?
  assert_equal "$status" 3
  await_output '' ls "$XDG_STATE_HOME/slurmfs/cluster/waiting"
}

@test "the machine can sleep during a long fetch, sync or resubmit, which is done once and still tells how it ended" {
  writers=(bash dash zsh fish tcsh python3)
  add_gates rsync sbatch
  mount_cluster
  for name in "${writers[@]}" again failing; do submit "$name" <<<'command: seq 1000 >"$SLURMFS_OUT/result"'; done
  for name in "${writers[@]}" again failing; do assert_ends "jobs/$name" COMPLETED; done
  mkdir ~/project
  head -c 5M /dev/urandom >~/project/weights
  close_gate rsync.before
  close_gate sbatch.before

  for name in "${writers[@]}"; do
    script="echo fetch $HOME/$name > jobs/$name/ctl"
    [[ $name != python3 ]] || script="open('jobs/$name/ctl', 'wb', 0).write(b'fetch $HOME/$name')"
    start "$name" "$name" -c "$script"
  done
  start sync bash -c "echo sync $HOME/project >ctl"
  # One write of three orders, from a program that makes another call on the mount before it repeats that.
  start again python3 -c 'import signal
signal.signal(signal.SIGURG, lambda *_: open("connection").read())
open("jobs/again/ctl", "wb", 0).write(b"protect\nunprotect\nresubmit\n")'
  again=${STARTED[-1]}
  start failing bash -c "echo fetch $HOME/failing >jobs/failing/ctl"
  await_gate rsync.before
  await_gate sbatch.before
  within tee jobs/bash/ctl <<<protect
  within tee ctl <<<refresh
  sleep_and_wake "${STARTED[@]}"
  (
    cd /
    for round in {1..8}; do
      cgroup freeze "$FREEZER" "$DAEMON_PID" "${STARTED[@]}"
      ((round > 2)) || kill -URG "$again"
      cgroup thaw "$FREEZER"
      sleep 0.3
    done
  )
  assert_no_output cat ~/*.said

  rm -rf ~/failing && touch ~/failing
  open_gate rsync.before
  open_gate sbatch.before
  for name in "${writers[@]}"; do
    await_output 0 cat "$HOME/$name.said"
    seq 1000 | cmp - "$(find "$HOME/$name" -name result)"
    assert_equal "$(within grep -c 'fetched' "jobs/$name/events")" 1
  done
  await_output $'0\n0' cat ~/sync.said ~/again.said
  assert_equal "$(within cat jobs/again/events history/again*/events | grep -c unprotect)" 1
  await_output 1 tail -n 1 ~/failing.said
  assert_equal "$(slurm_jobs | wc -l)" $((${#writers[@]} + 3))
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
