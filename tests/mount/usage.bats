#!/usr/bin/env bats
# What a job used, against what it asked for.
# shellcheck disable=SC2016
load ../harness/harness

# It holds 100 MiB, computes for two seconds, and then waits for the file `go`.
submit_worker() { # NAME [LINE...]
  submit "$1" <<END
command: |
  /usr/bin/python3 -c '
  import os, time
  held = b"x" * (100 << 20)
  while time.process_time() < 2: pass
  while not os.path.exists("$REMOTE_HOME/go"): time.sleep(0.2)'
time: 10m
mem: 1G
$(printf '%s\n' "${@:2}")
END
}

shows() { # JOB REGEX...
  local text pattern
  text=$(within cat "jobs/$1/usage") || return
  for pattern in "${@:2}"; do assert_matches "$text" "$pattern" || return; done
}

WORKED=('time +[0-9:]+ +10:00 +[0-9]+%' 'cpu +0:0[1-4] ' 'memory +1[0-9][0-9] MiB +1 GiB +1[0-9]%')

@test "usage is live while a job runs, final once it has ended, and kept offline" {
  relay_start
  mount_cluster
  submit_worker one
  submit_worker pair 'array: 0-1'
  submit held <<<$'command: "true"\nhold: true'
  submit greedy <<<$'command: [/usr/bin/python3, -c, "import time; b = b\'x\' * (200 << 20); time.sleep(100)"]\nmem: 50M'
  await shows held 'has not started'
  await shows one "${WORKED[@]}" 'still runs'
  await shows pair/tasks/1 "${WORKED[@]}" 'still runs'
  await shows pair 'Over 2 tasks' 'cpu +0:0[3-8] '
  await shows greedy 'in spec.yaml:
  mem: [0-9]+M  # '

  remote touch go
  await_status one COMPLETED
  await_status pair COMPLETED
  settled() { shows "$@" && refute shows "$1" 'still runs|not complete|no record'; }
  await settled one "${WORKED[@]}"
  await settled pair 'Over 2 tasks' "${WORKED[2]}"
  await settled pair/tasks/0 "${WORKED[@]}"
  before=$(within cat jobs/{one,pair,pair/tasks/0}/usage)

  relay_cut
  allow_stderr offline
  remount_cluster
  assert_equal "$(within cat jobs/{one,pair,pair/tasks/0}/usage)" "$before"
}

# bats test_tags=no_accounting
@test "without accounting, usage is live while a job runs and keeps the last figures afterwards" {
  mount_cluster
  submit_worker one
  submit unread <<<'command: "true"'
  await shows one "${WORKED[@]}" 'still runs'
  remote touch go
  await_status one COMPLETED
  await shows one "${WORKED[@]}" 'as last read while it ran'
  await_status unread COMPLETED
  shows unread 'time +0:[0-9]+ ' 'cpu +- ' 'known only while a job runs'
  assert_contains "$(within cat cluster/accounts)" 'keeps no accounting'
}
