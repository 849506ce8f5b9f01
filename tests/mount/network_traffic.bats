#!/usr/bin/env bats
# What goes over the network, counted and never timed. ./dev bench has the times.
load ../harness/harness

# With a poll this slow, nothing but the test asks anything.
mount_quietly() { # [OPTION,...]
  remount_cluster poll=600,poll_floor=600,keep=0 "$@"
  within cat queue >/dev/null
}

# Leaves a job NAME that has ended, with a log that SCRIPT has written to "$0", and a mount that has not read it.
ended_job() { # NAME SCRIPT
  remount_cluster keep=0
  submit "$1" <<<$'command: "true"\n'"output: $REMOTE_HOME/$1.log"
  assert_equal "$(within cat "jobs/$1/wait")" COMPLETED
  remote sh -c "$2" "$1.log"
}

assert_log() { # NAME: the mount gives the very bytes
  assert_equal "$(within cksum <"jobs/$1/stdout")" "$(remote sh -c 'cksum <"$0"' "$1.log")"
}

# bats test_tags=ssh_links
@test "a submission takes one request, and a fresh status none" {
  mount_quietly
  before=$(connection_field requests)
  submit held <<<$'command: sleep 600\nhold: true'
  id=$(job_id held)
  assert_equal "$(connection_field requests)" $((before + 1))

  for _ in 1 2 3; do assert_equal "$(within cat jobs/held/status)" PENDING; done
  assert_equal "$(connection_field requests)" $((before + 1))
  assert_equal "$(slurm_jobs)" "$id"
}

# bats test_tags=ssh_links
@test "tail of a 10 GB log moves under 1 MB" {
  relay_start
  ended_job long 'truncate -s 10G "$0" && head -c 3M /dev/urandom | base64 >>"$0"'
  mount_quietly
  bytes=$(relay_count down)
  assert_equal "$(within tail -n 20 jobs/long/stdout)" "$(remote tail -n 20 long.log)"
  (($(relay_count down) - bytes < 1000000))
}

@test "an ended job's log moves no bytes again after a remount, and reads offline" {
  relay_start
  ended_job kept 'head -c 3M /dev/urandom >"$0"'
  assert_log kept

  mount_quietly
  bytes=$(relay_count down)
  assert_log kept
  (($(relay_count down) - bytes < 10000))

  unmount_cluster
  relay_cut
  allow_stderr 'mounting offline'
  mount_cluster
  assert_equal "$(connection_field state)" offline
  assert_log kept
}

cached_bytes() {
  find "$XDG_CACHE_HOME" -type f -printf '%s\n' | awk '{ sum += $1 } END { print sum + 0 }'
}

@test "the cache stays within cache_size, and a larger log still reads whole" {
  ended_job large 'head -c 12M /dev/urandom >"$0"'
  mount_quietly cache_size=4M
  assert_log large
  unmount_cluster
  (($(cached_bytes) > 2 << 20 && $(cached_bytes) <= 4 << 20))

  mount_quietly cache_size=1M
  assert_log large
  unmount_cluster
  (($(cached_bytes) <= 1 << 20))
}
