#!/usr/bin/env bats
# bats file_tags=root,slow,link:auto
load ../harness/harness

# The sandbox has a /tmp of its own, so whatever is there came from this demo.
nothing_is_left() {
  assert_no_output find /tmp -maxdepth 1 -name 'slurmfs-demo.*' &&
    refute grep slurmfs-demo /proc/self/mounts &&
    refute pgrep --ns $$ --nslist mnt -x 'slurmfs|unshare'
}

waits_or_has_ended() { # PID
  grep jobs/hello/wait "$HOME/said" || has_ended "$1"
}

@test "on a terminal the demo runs a job, leaves a shell in the mount, and cleans up" {
  run -0 timeout 300 script -qec "$TOP/dev demo" /dev/null <<<'echo "in $(stat -f -c %T .) $(ls jobs)"; exit' 3>&-
  assert_contains "$output" '$ mkdir jobs/hello'
  assert_matches "$output" 'COMPLETED.*Hello from n[1-4]'
  assert_matches "$output" 'in fuse[a-z]* hello'
  await nothing_is_left
}

@test "Ctrl-C in the middle of the demo leaves no process, mount or file" {
  setsid env --default-signal "$TOP/dev" demo &>"$HOME/said" 3>&- &
  demo=$!
  PATIENCE=200 await waits_or_has_ended "$demo"
  assert_contains "$(<"$HOME/said")" jobs/hello/wait
  kill -INT -- "-$demo"
  await has_ended "$demo"
  refute grep 'mkdir jobs/long' "$HOME/said"
  await nothing_is_left
}
