# Many jobs. Slurm holds them, and the journal has them as if they had been saved, behind nine times as many old ones.
# shellcheck shell=bash disable=SC2034,SC2153

LIVE=0

grow_to() { # LIVE
  seq $((LIVE + 1)) "$1" | remote sh -c 'mkdir -p .slurmfs && cd .slurmfs && cp ../train.sh . &&
    xargs -P "$(nproc)" -n 100 sh -c "$0" sh' \
    'mkdir $(printf "run%s-bench " "$@") && for i; do sbatch -Q -H -J "run$i" "$PWD/run$i-bench/../train.sh"; done'
  LIVE=$1
  rm -rf "$HOME/crowd"
  remote squeue -h --me -o '%i %j' | "$BUILD_DIR/tests/bench/fill-journal" "$HOME/crowd" "$REMOTE_HOME" $((LIVE * 9))
  mount_crowd
  assert_equal "$(find jobs -mindepth 1 -maxdepth 1 | wc -l)" "$LIVE"
  rm -rf "$TMPFS/jobs"
  printf '%s\n' jobs/* | (cd "$TMPFS" && xargs mkdir -p && for job in jobs/*; do echo PENDING >"$job/status"; done)
  unmount_cluster
}

mount_crowd() { # [OPTION,...]
  mount_settled "state=$HOME/crowd" "$@"
}

# Into a file, cat would have the kernel copy within tmpfs, which is not what reading costs.
cat_all() { # FOLDER
  cd "$1" && cat jobs/*/status >/dev/null
}

row_glob() {
  mount_crowd
  assert_equal "$(cat jobs/*/status | grep -cx PENDING)" "$LIVE"
  for _ in {1..9}; do
    timed tmpfs cat_all "$TMPFS"
    timed ours cat_all "$MNT"
  done
  compare "cat jobs/*/status, $LIVE jobs, warm" ours tmpfs tmpfs 2
}

row_list() {
  for _ in 1 2 3; do
    mount_crowd
    timed tmpfs ls -l "$TMPFS/jobs"
    timed ours ls -l jobs
  done
  compare "ls -l jobs, $LIVE jobs, cold" ours tmpfs tmpfs 1.5
}

read_until() { # SECONDS JOB
  while ((EPOCHSECONDS < $1)); do
    cat "jobs/$2/status" >/dev/null
    sleep 0.1
  done
}

# A span of three polls may hold the edge of a fourth.
row_calls() { # READERS
  local before i readers=() end
  mount_crowd poll=2
  before=$(calls) end=$((EPOCHSECONDS + 6))
  for ((i = 0; i < $1; i++)); do
    read_until "$end" "run$((i % LIVE + 1))" &
    readers+=($!)
  done
  wait "${readers[@]}"
  report_amount "Slurm calls in 3 polls, $1 reading, $LIVE jobs" $(($(calls) - before)) calls 4
}

mount_in_background() { # STATE
  mount_arguments "state=$HOME/$1"
  slurmfs "${ARGUMENTS[@]}"
}

row_mount() {
  local state
  for _ in 1 2 3; do
    rm -rf "$HOME/empty"
    for state in empty crowd; do
      timed "$state" mount_in_background "$state"
      fusermount3 -u "$MNT"
      flock "$HOME/$state/lock" true
    done
  done
  report_amount "mount, $((LIVE * 10)) in the journal, less the login" $(($(median crowd) - $(median empty))) us 1000000
}

cpu_ticks() { # PID
  awk '{ print $14 + $15 }' "/proc/$1/stat"
}

resident() { # PID
  awk '/^VmRSS:/ { print $2 * 1024 }' "/proc/$1/status"
}

# An idle mount asks once a minute, so this row takes one. All links share it, and other rows run meanwhile.
idle_begin() {
  local MNT
  declare -gA IDLE_PID IDLE_TICKS IDLE_CALLS
  for LINK in $LINKS; do
    MNT=$HOME/mnt-$LINK
    mkdir -p "$MNT"
    cp -rT "$HOME/crowd" "$HOME/crowd-$LINK"
    mount_settled "state=$HOME/crowd-$LINK"
    sleep 1
    IDLE_PID[$LINK]=$DAEMON_PID IDLE_TICKS[$LINK]=$(cpu_ticks "$DAEMON_PID") IDLE_CALLS[$LINK]=$(connection_field squeue_calls)
    DAEMON_PID=''
  done
  IDLE_SINCE=$SECONDS
  cd "$HOME" || return
}

row_idle() {
  local MNT=$HOME/mnt-$LINK minutes ticks
  while ((SECONDS <= IDLE_SINCE + 60)); do sleep 1; done
  DAEMON_PID=${IDLE_PID[$LINK]} minutes=$(((SECONDS - IDLE_SINCE) / 60))
  ticks=$(($(cpu_ticks "$DAEMON_PID") - IDLE_TICKS[$LINK]))
  report_amount "idle, $LIVE live: share of a core" \
    "$(awk "BEGIN { print $ticks * 100 / $(getconf CLK_TCK) / 60 / $minutes }")" % 0.5
  report_amount '  squeue calls a minute' $((($(connection_field squeue_calls) - IDLE_CALLS[$LINK]) / minutes)) calls 1
  report_amount "  resident, $((LIVE * 10)) in the journal" "$(resident "$DAEMON_PID")" bytes 100000000
  cat_all "$MNT"
  report_amount '  resident after cat jobs/*/status' "$(resident "$DAEMON_PID")" bytes 100000000
  unmount_cluster
}

main() {
  local live
  remote_write train.sh <<<$'#!/bin/sh\npython train.py'
  count_calls
  if wanted calls; then grow_to 10; fi
  measure calls 1
  for live in $((CROWD / 10)) "$CROWD"; do
    grow_to "$live"
    if wanted idle; then idle_begin; fi
    measure glob
    measure list
    measure mount
    measure idle
  done
  measure calls 64
}
