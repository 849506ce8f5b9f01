#!/bin/bash
# `pack`: the batch script runs the tasks in slurmfs_tasks (cache/outbox/enter-piece.sh), each in a subshell, with the
# marks of cache/jobs/marks.h in a file that this slot alone writes. Only the main shell writes them: when Slurm ends
# the job, the wrapper stops that shell first, so a task that is cut short never counts as finished.
# shellcheck disable=SC2034,SC2154
slurmfs_marks=$SLURMFS_JOB_DIR/.slurmfs/$slurmfs_piece/marks.$SLURMFS_SLOT
slurmfs_marked_as=-

slurmfs_mark_task() { # KIND TASK DETAIL
  printf '%s %s %s %(%s)T %s\n' "$1" "$2" "${SLURM_RESTART_COUNT:-0}" -1 "$3" >>"$slurmfs_marks" || exit
}

# TAG [CPUS]: the text that marks a highlight, and what each task needs. Without CPUS they run one after another.
slurmfs_begin_tasks() {
  local kind task status LC_ALL=C
  local -A finished=()
  slurmfs_tag=$1 slurmfs_cpus=${2-} slurmfs_at_once=1 slurmfs_running=0 slurmfs_failed=0 slurmfs_next=0 slurmfs_left=()
  [[ -z $slurmfs_cpus ]] || slurmfs_at_once=$((${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE} / slurmfs_cpus))
  while read -r kind task _ _ status _; do
    [[ $kind == exit ]] || continue
    finished[$task]=yes
    [[ $status == 0 ]] || slurmfs_failed=1
  done <"$slurmfs_marks"
  for task in "${slurmfs_tasks[@]}"; do [[ ${finished[$task]-} ]] || slurmfs_left+=("$task"); done
  printf '%s\0' "$SLURMFS_JOB_DIR/out" "${slurmfs_left[@]/#/"$SLURMFS_JOB_DIR"/out/}" | xargs -0 mkdir -p
  exec {slurmfs_ends}<> <(:)
}

slurmfs_await_task() {
  local task status line LC_ALL=C
  read -r -u "$slurmfs_ends" task status line || exit
  # The signal that ended it may be Slurm's, and on its way here too.
  ((status <= 128)) || sleep 0.3
  slurmfs_mark_task exit "$task" "$status${line:+ $line}"
  ((status == 0)) || slurmfs_failed=1
  slurmfs_running=$((slurmfs_running - 1))
}

# Returns when another task may start. After the last it ends the script, with 1 if any has failed.
slurmfs_next_task() {
  slurmfs_task=${slurmfs_left[slurmfs_next++]-}
  while ((slurmfs_running > 0)) && [[ -z $slurmfs_task || $slurmfs_running -ge $slurmfs_at_once ]]; do
    slurmfs_await_task
  done
  [[ -n $slurmfs_task ]] || exit "$slurmfs_failed"
  slurmfs_running=$((slurmfs_running + 1))
  slurmfs_mark_task start "$slurmfs_task" "${SLURMD_NODENAME:-$HOSTNAME}"
}

slurmfs_enter_task() {
  local log=$SLURMFS_JOB_DIR/slurm-task-$slurmfs_task
  trap - INT QUIT
  exec >"$log.out" 2>"$log.err" {slurmfs_ends}>&-
  export SLURM_ARRAY_TASK_ID=$slurmfs_task SLURMFS_OUT=$SLURMFS_JOB_DIR/out/$slurmfs_task
  [[ -z $slurmfs_cpus ]] || export SLURM_CPUS_PER_TASK=$slurmfs_cpus
}

# The last highlight goes into the mark, so that a table of 100,000 tasks needs none of their logs.
slurmfs_report_task() {
  local status=0 log line=''
  wait $! || status=$?
  set +e
  for log in "$SLURMFS_JOB_DIR/slurm-task-$slurmfs_task".{out,err}; do
    [[ -z $line && -s $log ]] || continue
    line=$(tail -c 16M "$log" | tr '\r\0' '[\n*]' | LC_ALL=C grep -aF -e "$slurmfs_tag" | tail -n 1 | cut -b -400)
  done
  echo "$slurmfs_task $status $line" >&"$slurmfs_ends"
}
