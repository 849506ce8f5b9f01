#!/usr/bin/env bats
# The first things anyone does, exactly as they type them.
load ../harness/harness

transcript() {
  mount_arguments
  within slurmfs "${ARGUMENTS[@]}" 3>&-
  cd "$MNT" || return
  within mkdir jobs/hello
  echo 'command: hostname; sleep 600' >jobs/hello/spec.yaml
  run -0 within cat jobs/hello/id jobs/hello/status
  assert_matches "$output" $'^[0-9]+\n(PENDING|RUNNING)$'
  id=${lines[0]}
  assert_equal "$(slurm_jobs)" "$id"

  tail -f jobs/hello/stdout >"$HOME/followed" 3>&- &
  follower=$!
  await grep -x 'n[1-4]' "$HOME/followed"
  kill "$follower"
  await has_ended "$follower"

  within rm -r jobs/hello
  await_output CANCELLED slurm_state "$id"
  assert_absent jobs/hello
  cd "$HOME" || return
  within fusermount3 -u "$MNT"
  await refute pgrep --ns $$ --nslist mnt -x slurmfs
}

# bats test_tags=links
@test "an ordinary user mounts, submits, follows the log and cancels" {
  ((EUID != 0))
  transcript
}

# bats test_tags=root,remote
@test "root mounts, submits, follows the log and cancels" {
  ((EUID == 0))
  transcript
}
