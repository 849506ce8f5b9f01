#!/usr/bin/env bats
# A mount stays up for months, so what one job needed must be given back.
load faults

use_a_job() { # NUMBER
  local job=jobs/job$1 follower id
  submit "job$1" <<<'command: seq 20000; sleep 1; echo "[LLM] done"'
  id=$(job_id "job$1")
  tail -f "$job/stdout" >"$HOME/followed" 3>&- &
  follower=$!
  assert_equal "$(within cat "$job/wait")" COMPLETED
  await grep -qF '[LLM] done' "$HOME/followed"
  kill "$follower"
  wait "$follower" || :
  within cat queue queue.json overview.html connection "$job"/{info,info.json,script,events,usage,highlights} >/dev/null
  within ls -lR jobs by-state "$job/work/" >/dev/null
  within rm -r "$job"
  assert_equal "$(within cat "by-id/$id/status")" COMPLETED
}

descriptors() {
  local open=("/proc/$DAEMON_PID/fd"/*)
  echo "${#open[@]}"
}

has_at_most_descriptors() { # COUNT
  (($(descriptors) <= $1)) || fail "more than $1 descriptors:" "$(ls -l "/proc/$DAEMON_PID/fd")"
}

memory() { # in KiB, without the libraries' pages, which the kernel may drop
  awk '/^(RssAnon|VmSwap):/ { sum += $2 } END { print sum }' "/proc/$DAEMON_PID/status"
}

# A job in history/ leaves memory five minutes after its last use, so the first ten only fill the caches.
use_for_twenty_minutes() {
  local began=$SECONDS minute used=0 kib=() open=()
  for minute in {1..20}; do
    while ((SECONDS < began + minute * 60)); do use_a_job $((++used + 100)); done
    kib[minute]=$(memory) open[minute]=$(descriptors)
    echo "# minute $minute: $used jobs, ${kib[minute]} KiB, ${open[minute]} descriptors" >&3
  done
  await has_at_most_descriptors "${open[10]}"
  ((kib[20] - kib[10] < 1024)) || fail "memory grew from ${kib[10]} to ${kib[20]} KiB in the last ten minutes"
}

@test "jobs that come and go leave no descriptors or memory behind" {
  mount_cluster "$FAST_POLL" cache_size=8M # the logs that it holds in memory are bounded, and this is soon reached
  use_a_job 1
  use_a_job 2
  before=$(descriptors)
  for job in 3 4 5; do use_a_job "$job"; done
  await has_at_most_descriptors "$before"
  [[ ! $SOAK ]] || use_for_twenty_minutes
}

# bats test_tags=slow
@test "departed jobs leave memory though the kernel knows their names, but not one that a program is in" {
  use_faulty_machine
  mount_cluster "$FAST_POLL"
  for name in seen entered held; do
    submit "$name" <<<"command: echo $name"
    within cat "jobs/$name/wait"
  done
  seen=$(job_id seen) entered=$(job_id entered) held=$(job_id held)
  within ls -lR jobs/ by-state by-id >/dev/null
  echo clean >ctl
  within cat by-id/{"$seen","$entered"}/stdout
  exec 7<"by-id/$held/stdout"
  cd -P "by-id/$entered"
  assert_equal "$(connection_field jobs_in_memory)" 3

  set_machine slept 400
  await_output 2 connection_field jobs_in_memory
  assert_equal "$(within /bin/pwd -P)" "$PWD"
  assert_equal "$(within cat stdout - "$MNT/by-id/$seen/stdout" <&7)" $'entered\nheld\nseen'
  exec 7<&-
}
