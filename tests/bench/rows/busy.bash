# A busy site behind a slow line: see `busy_site`. The peer has the same delays.
# shellcheck shell=bash disable=SC2034,SC2153

SITE=busy_site

# As `master`, with the wrappers that a login shell would find.
peer() { # COMMAND...
  master "PATH=/srv/wrappers/$CLUSTER_USER:\$PATH" "$@"
}

live_count() {
  remote squeue -h --me -o %i | wc -l
}

hold_jobs() { # COUNT: the user then has that many live jobs, submitted behind the mount's back
  remote scancel --me
  seq "$1" | remote xargs -P "$(nproc)" -I{} sbatch -Q -H -J 'held{}' train.sh
}

# Each mount starts without jobs, and has had its first answer from squeue.
mount_fresh() { # [OPTION]
  [[ ! ${DAEMON_PID:-} ]] || unmount_cluster
  rm -rf "$XDG_STATE_HOME/slurmfs" "$XDG_CACHE_HOME/slurmfs"
  mount_settled "${1:-keep=0}"
}

# A failure is a result here, and must not end the run.
counting_failures() { # COMMAND...: adds to FAILURES
  "$@" 2>>"$TMPFS/errors" || FAILURES=$((FAILURES + 1))
}

grep_states() {
  timeout 90 grep . jobs/*/status
}

row_states() { # COUNT
  local before FAILURES=0
  hold_jobs "$1"
  timed_peer "peer-squeue-$1" 1 peer squeue --me
  mount_fresh
  # What the mount knows is then too old, and the controller has had its rest.
  sleep 7
  before=$(calls squeue)
  timed ours counting_failures grep_states
  compare "grep . jobs/*/status, $1 jobs" ours 'ssh squeue' "peer-squeue-$1" 1.1
  report_amount '  states that it lacks' $(($1 - $(grep -c PENDING "$OUT" || :))) jobs 0
  report_amount '  squeue calls' $(($(calls squeue) - before)) calls 1
  before=$(calls squeue)
  counting_failures grep_states >/dev/null
  report_amount '  squeue calls, again at once' $(($(calls squeue) - before)) calls 0
}

# A call and its rest take 12 s, and the span may hold the edge of one more.
row_rest() {
  local before end FAILURES=0
  hold_jobs 10
  mount_fresh
  before=$(calls squeue) end=$((SECONDS + 46))
  while ((SECONDS < end)); do
    counting_failures cat jobs/held1-*/status >/dev/null
    sleep 0.1
  done
  report_amount 'squeue calls in 46 s of reading' $(($(calls squeue) - before)) calls 4
  report_amount '  reads that failed' "$FAILURES" reads 0
}

row_late() {
  local FAILURES=0 job
  hold_jobs 1
  # The job's directory must outlast its end.
  mount_fresh keep=1
  job=jobs/held1-$(remote squeue -h --me -o %i)
  slow_down squeue=20
  sleep 7
  remote scancel --me
  timed read counting_failures cat "$job/status"
  report_amount 'squeue takes 20 s: cat status' "$(median read)" us 15500000
  timed wait counting_failures timeout 90 cat "$job/wait"
  report_amount '  wait learns of an end' "$(median wait)" us 60000000
  report_amount '  reads that failed' "$FAILURES" reads 0
  slow_down squeue=6
}

save_with_upload() { # NAME
  mkdir "jobs/$1"
  head -c 40M /dev/urandom >"jobs/$1/data"
  printf 'command: python train.py\nhold: true\n' >"jobs/$1/spec.yaml"
}

has_sent() { # BYTES
  (($(relay_count up) >= $1))
}

# Reading the files first keeps squeue's time out of both samples.
remove_some() { # SAMPLE FIRST LAST
  local i job
  for ((i = $2; i <= $3; i++)); do
    job=$(echo "jobs/held$i"-*)
    ls -l "$job" >/dev/null
    timed "$1" counting_failures rm -r "$job"
    sleep 0.7
  done
}

row_cancel() {
  local i before FAILURES=0
  hold_jobs 15
  mount_fresh
  remove_some idle 1 5
  before=$(relay_count up)
  save_with_upload "upload-$LINK"
  for i in {1..100}; do save "waiting-$LINK-$i"; done
  await has_sent $((before + 4000000))
  remove_some upload 6 10
  await_output 1 eval "remote squeue -h --me -n waiting-$LINK-5 | wc -l"
  remove_some sbatch 11 15
  compare 'rm -r, while 100 saves and 40 MB wait' upload idle idle 2
  compare '  while those saves are submitted' sbatch idle idle 2
  report_amount '  jobs that live on' "$(remote squeue -h --me -o %j | grep -c ^held || :)" jobs 0
}

# Prints the number of the user's processes on the login node and their kB, twice a second. The `sleep` of a
# wrapper stands for the time that its command takes, and the peer's sshd is not the mount's.
watch_login_node() {
  admin sh -c 'while sleep 0.5; do
    set -- $(ps -u "$0" -o pid=,args= | awk "!/ sleep [0-9]+\$/ { print \"/proc/\" \$1 \"/smaps_rollup\" }")
    echo $(($# - 1)) $(cat "$@" 2>/dev/null | awk "/^Pss:/ { kb += \$2 } END { print kb }") || exit
    [ -e "/srv/home/$0/watched" ] || exit 0
  done' "$CLUSTER_USER"
}

row_sweep() {
  local watcher FAILURES=0
  remote scancel --me
  timed_peer peer-sbatch 1 peer_sbatch 10
  sample hundred $(($(median peer-sbatch) * 10))
  mount_fresh
  remote touch watched
  watch_login_node >"$TMPFS/watched" &
  watcher=$!
  timed ours counting_failures save_many "sweep-$LINK" 100
  remote rm watched
  wait "$watcher"
  compare '100 saves, then all ids' ours '10 x 10 sbatch' hundred 0.3
  report_amount '  ids that it lacks' $((100 - $(sort -u "$OUT" | wc -l))) ids 0
  report_amount '  processes on the login node' "$(sort -n "$TMPFS/watched" | awk 'END { print $1 }')" '' 30
  report_amount '  their memory' "$(sort -nk2 "$TMPFS/watched" | awk 'END { print $2 * 1024 }')" bytes 100000000
}

peer_sbatch() { # COUNT
  local i
  for ((i = 0; i < $1; i++)); do peer sbatch --parsable --hold train.sh; done
}

# No sbatch has started for longer than one takes.
has_settled() {
  local before
  before=$(calls sbatch)
  sleep 5
  (($(calls sbatch) == before))
}

row_undo() {
  local i before FAILURES=0
  remote scancel --me
  mount_fresh
  before=$(calls sbatch)
  for i in {1..30}; do save "undo-$LINK-$i"; done
  timed ours counting_failures rm -r jobs/undo-*
  await has_settled
  report_amount '30 saves, then rm -r of them all' "$(median ours)" us
  report_amount '  jobs that reached Slurm' $(($(calls sbatch) - before)) jobs 12
  report_amount '  jobs that live on' "$(remote squeue -h --me -o %j | grep -c ^undo- || :)" jobs 0
}

row_patient() {
  local FAILURES=0
  mount_fresh
  slow_down sbatch=20
  counting_failures save_and_read_id "patient-$LINK" >/dev/null
  report_amount 'cat id while sbatch takes 20 s: failures' "$FAILURES" reads 0
  slow_down sbatch=2
  FAILURES=0
  save_with_upload "patient-upload-$LINK"
  counting_failures cat "jobs/patient-upload-$LINK/id" >/dev/null
  report_amount 'cat id during a 40 MB upload: failures' "$FAILURES" reads 0
}

# An array of 1,500 tasks that have ended, each with a log. It runs once.
ended_array() {
  if ! remote test -e array.id; then
    remote scancel --me
    remote sh -c 'mkdir tasks && sbatch --parsable -J array -a 1-1500%16 -o tasks/%a --wrap "exec seq 20000" >array.id'
    PATIENCE=900 await queue_is_empty
  fi
  ARRAY=by-id/$(remote cat array.id)
}

mount_with_array() {
  mount_fresh
  await ls "$ARRAY/tasks"
}

row_peek() {
  ended_array
  mount_with_array
  timed one tail "$ARRAY/tasks/700/stdout"
  mount_with_array
  timed two tail "$ARRAY"/tasks/{700,701}/stdout
  compare 'tail of two logs of 1,500 tasks' two 'one log' one 2.5
  mount_with_array
  timed walk tail -qn1 "$ARRAY"/tasks/{1..100}/stdout
  compare '  of 100, which keeps its prefetch' walk 'one log' one 50
}

row_followers() {
  local i followers=() dead=0
  ended_array
  mount_with_array
  for i in {1..200}; do
    tail -f "$ARRAY/tasks/$i/stdout" >/dev/null 2>"$TMPFS/follower-$i" &
    followers+=($!)
  done
  sleep 40
  for i in {1..200}; do
    if has_ended "${followers[i - 1]}" || [[ -s $TMPFS/follower-$i ]]; then dead=$((dead + 1)); fi
  done
  kill "${followers[@]}" 2>/dev/null || :
  wait "${followers[@]}" || :
  report_amount '200 tail -f at once: those that failed' "$dead" '' 0
}

cancel_all() {
  echo cancel all >ctl
}

row_all() {
  local before FAILURES=0
  if [[ ! ${SAMPLES[peer-scancel]:-} ]]; then
    hold_jobs 1000
    timed peer-scancel peer scancel --me
  fi
  hold_jobs 1000
  mount_fresh
  before=$(calls scancel)
  timed ours counting_failures cancel_all
  compare 'echo cancel all > ctl, 1,000 jobs' ours 'ssh scancel' peer-scancel 1.5
  report_amount '  scancel calls' $(($(calls scancel) - before)) calls 1
  report_amount '  jobs that live on' "$(live_count)" jobs 0
}

main() {
  remote_write train.sh <<<$'#!/bin/sh\npython train.py'
  measure states 10
  measure rest
  measure late
  measure cancel
  measure sweep
  measure undo
  measure patient
  measure states 1000
  measure all
  measure peek
  measure followers
}
